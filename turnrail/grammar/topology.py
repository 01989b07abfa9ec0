"""The order of a turn, which all formats share: `think? response? calls?`, narrowed by the request's demand.

Each method gives the rest of the turn from the place that it is named for. With Qwen3's markers, a prompt
that ends in reasoning, and a required call, `turn` gives: reasoning, `</think>`, a short text, calls.
"""

import re

from turnrail.chat import Refusal
from turnrail.grammar.calls import CallRules
from turnrail.grammar.demand import Budgets, Demand, Retry, Start, in_time
from turnrail.grammar.ebnf import EMPTY, Fragment, Rules
from turnrail.grammar.fragments import answer_fragment, arguments_fragment
from turnrail.grammar.lookalikes import distinct_answer
from turnrail.grammar.prose import Prose
from turnrail.grammar.target import GrammarTarget
from turnrail.grammar.text_answers import AllowedText
from turnrail.grammar.tree import NOTHING, Leaf, Node, Repeat, maybe, one_of, some_of, then, up_to
from turnrail.lazy import cached_property
from turnrail.parsers.description import WHITESPACE, Channel, padding
from turnrail.parsers.markers import Place
from turnrail.parsers.openings import openings_of

_GAP = "\n\n  "
"""The whitespace that a model may put ahead of a call with no opener, where text could have begun too."""
_NO_CALL_AFTER_TEXT = (
    "This format cannot call a tool after text, so a call cannot be required of a continued turn"
)


def argument_rules(target: GrammarTarget, demand: Demand) -> dict[str, Fragment]:
    return {name: arguments_fragment(schema, target) for name, schema in in_time(demand.tools.items())}


class Topology:
    def __init__(self, target: GrammarTarget, demand: Demand, budgets: Budgets, *, continued: bool) -> None:
        self.rules = Rules()
        self._target = target
        self._format = target.syntax.format
        self._openings = openings_of(target.syntax)
        self._demand = demand
        self._budgets = budgets
        self._continued = continued
        arguments, calls, answer = argument_rules(target, demand), self._format.calls, demand.answer
        self._calls = None
        if calls and arguments:
            self._calls = CallRules(calls, target, self.rules, arguments, demand)
        self._answer_rules = None
        if isinstance(answer, AllowedText):
            self._answer_rules = answer.fragment(target, tools=bool(demand.tools) and not demand.required)
        elif answer:
            if not demand.required:
                answer = distinct_answer(target.syntax, answer, demand.tools)
            self._answer_rules = answer_fragment(answer, target)
        self.loose: set[str | None] = {name for name, fragment in arguments.items() if not fragment.exact}
        """The tools, and None for the answer, whose rules admit more than their schema."""
        if self._answer_rules and not self._answer_rules.exact:
            # Loose rules for a narrowed answer may let it pass for a call after all.
            self.loose |= {None} if answer is demand.answer else {None, *arguments}

    def turn(self, start: Start) -> Node:
        end = self._format.end
        ending = then(end) if end.isspace() else self._after_answer(end)
        further = self._further_responses(ending) if self._demand.runs_on else NOTHING
        # The parser would cut the same words off the end of a text answer, unless they follow it once more.
        in_words = end and not self._target.syntax.has_control(end)
        needed = in_words and self._answer_may_match(re.escape(padding(end)[1] or end) + f"[{WHITESPACE}]*$")
        return then(self._from(start), further, ending if needed else maybe(ending))

    def _further_responses(self, ending: Node) -> Node:
        """A model that has closed its text, and may not stop yet, opens another."""
        if self._format.response.close:
            ending = maybe(ending)
        elif not self._format.end.strip():
            return NOTHING  # Nothing closes the text, so it simply goes on.
        return Repeat(then(ending, self._format.between, self._at_channel()))

    def _from(self, start: Start) -> Node:
        think, lead = self._format.think, self._ahead_of_answer(self._format.lead)
        if isinstance(start, Retry):
            if start.tool is None or self._calls is None:
                return self._answer
            return self._calls.from_arguments(start.tool, start.calls_before)
        if start == "response" and (self._continued or self._format.response.open):
            if response := self._in_response(may_end=self._continued):
                return response
            raise Refusal(_NO_CALL_AFTER_TEXT, "tool_choice", code="unsupported_field")
        if think is None or start == "response" or (start == "none" and self._budgets.think is None):
            return then(lead, self._at_channel())
        if start == "think":
            return self._in_think(think, opened=True)
        return then(lead, self._in_think(think, opened=False))

    def _in_think(self, think: Channel, *, opened: bool) -> Node:
        opener = "" if opened else padding(think.open)[1]
        before, close, after = padding(think.close)
        budget, response, calls = self._budgets.think, self._format.response, self._calls
        # Free text takes in the newlines after the marker. An answer does not, nor does a call or an opener.
        only_text_follows = not (self._demand.answer or response.open or self._starts_with_calls)
        newlines = NOTHING if only_text_follows else self._ahead_of_answer("\n" * after)
        closer = then(close, newlines, self._format.between)
        prose = Prose(self._target, self.rules, Place.THINK, self._demand, close)
        if before and budget:
            # Reasoning at its budget takes no newline, and a model may not know the marker without one.
            closer = then(maybe(Leaf("`\\n`", prose.beside_body("\n"))), closer)
        reasoning = self._text("reasoning", prose, budget)
        slips = []
        if think.may_stay_open and response.open:
            closer = maybe(closer)
        elif think.may_stay_open and calls and self._openings.opener:
            slips.append(then(opener, reasoning, calls.opened))
        # The model may write its response here and close that. No schema can be held to such a response.
        if think.may_stay_open and response.close and budget != 0 and not self._demand.answer:
            written = self._text("reasoning", prose, budget, visible=True)
            tools = calls.opened if calls else NOTHING
            rest = tools if self._demand.required else maybe(tools)
            slips.append(then(opener, written, _after_text(response.close), rest))
            reasoning = one_of([written, self._within("blank", prose.blank(), budget)])
        thought = then(reasoning, closer) if opened else maybe(opener, reasoning, closer)
        return one_of([then(thought, self._at_channel()), *slips])

    @property
    def _starts_with_calls(self) -> bool:
        """Whether some calls are not reached through a response. An empty one leads to all the others."""
        openings = self._openings
        apart = self._format.response.open or not openings.after_text or openings.heads
        return bool(self._calls and apart)

    def _at_channel(self) -> Node:
        """Where the response or the calls may open."""
        paths, calls = [], self._calls
        if response := self._in_response(may_end=False):
            before, opener, after = padding(self._format.response.open)
            text_follows = not (self._demand.answer or self._demand.required)
            newlines = NOTHING if text_follows else self._ahead_of_answer("\n" * after)
            paths.append(then(up_to(before, "\n"), opener, newlines, response))
        if calls is None:
            return one_of(paths)
        openings, preamble = self._openings, calls.description.preamble
        beside_text = not (self._format.response.open or self._demand.answer or self._demand.required)
        gap = some_of(_GAP if beside_text else "")
        if self._format.response.open or not openings.after_text:
            ahead = gap if beside_text and not openings.opener else some_of(openings.padding)
            paths.append(then(ahead, calls.opened))
        if calls.description.optional_open:
            paths.append(then(gap, calls.unopened))
        # SDKs parse any text as the answer, so calls come with none.
        if preamble and not self._demand.answer:
            paths.append(then(self._preamble(preamble), self._format.between, calls.opened))
        return one_of(paths)

    def _preamble(self, channel: Channel) -> Node:
        prose = Prose(self._target, self.rules, Place.RESPONSE, self._demand, padding(channel.close)[1])
        text = self._text("text", prose, self._budgets.preamble if self._demand.required else None)
        return then(channel.open, text, _after_text(channel.close))

    def _in_response(self, *, may_end: bool) -> Node | None:
        """None if a response would end the turn without the call that is required.

        `may_end` says that the turn has its text already.
        """
        close, required, openings = self._format.response.close, self._demand.required, self._openings
        calls = self._calls if openings.after_text else None
        if required and not calls:
            return None
        # Where a call needs no opener, text ahead of a required one could be a failed attempt at it.
        only_calls = required and openings.heads and not close
        if not (self._demand.answer or only_calls):
            return self._in_text(calls, may_end=may_end)
        paths = [] if required else [self._answer]
        # The start of an answer that the prompt holds must not be taken for the start of a call.
        if calls and (required or not may_end or openings.opener or close):
            closing = then(_padded(close), self._format.between)
            paths.append(then(closing, some_of(openings.padding), calls.opened))
        return one_of(paths)

    def _in_text(self, calls: CallRules | None, *, may_end: bool) -> Node:
        closer = padding(self._format.response.close)[1]
        close = _after_text(self._format.response.close)
        follower = closer or (calls.opener if calls else "")
        prose = Prose(self._target, self.rules, Place.RESPONSE, self._demand, follower)
        text = self._text("text", prose, None, visible=not may_end) if not self._demand.required else NOTHING
        if calls is None:
            return then(text, close)
        ahead = some_of(self._openings.padding if closer else "")
        ways, paths = [then(self._format.between, ahead, calls.opened)], []
        # If no text may come first, the opener is the only way on. It is then forced, which saves a pass.
        if calls.description.bare and not (self._demand.required and self._budgets.preamble == 0):
            ways.append(calls.bare(prose, first=False))
            paths.append(calls.bare(prose, first=True))
        if self._demand.required:
            preamble = self._text("text", prose, self._budgets.preamble)
            return one_of([then(preamble, close, one_of(ways)), *paths])
        declined = [calls.declined] if calls.description.may_be_empty else []
        said = then(text, close, maybe(one_of(ways + declined)))
        if may_end:
            return one_of([said, *paths])
        blank = Leaf("blank", prose.blank())
        # A model that declines to call, and has said nothing, still owes a reply.
        hesitation = maybe(blank, *declined) if declined else NOTHING
        return then(hesitation, one_of([said, then(blank, close, one_of(ways)), *paths]))

    @cached_property
    def _answer(self) -> Node:
        assert self._answer_rules, "asked for only where the request demands an answer"
        answer = Leaf("answer", self.rules.use(self._answer_rules))
        return then(answer, self._after_answer(self._format.response.close))

    def _ahead_of_answer(self, whitespace: str) -> Node:
        """Padding, which the parser drops. A model may skip it, unless the answer could be taken for it."""
        needed = whitespace and self._answer_may_match(f"^[{WHITESPACE}]")
        return then(whitespace) if needed else some_of(whitespace)

    def _after_answer(self, marker: str) -> Node:
        """The same, for the newlines that pad the marker after the answer."""
        newlines = "\n" * padding(marker)[0]
        needed = newlines and self._answer_may_match(r"\n$")
        return then(newlines, _after_text(marker)) if needed else _padded(marker)

    def _answer_may_match(self, pattern: str) -> bool:
        """Only a text answer is asked, since JSON neither begins nor ends like markup."""
        answer = self._demand.answer
        return isinstance(answer, AllowedText) and answer.may_match(pattern)

    def _text(self, label: str, prose: Prose, budget: int | None, *, visible: bool = False) -> Node:
        if budget == 0:
            return Leaf(f"{label}(none)", EMPTY)
        return self._within(f"{label}+" if visible else label, prose.text(visible=visible), budget)

    def _within(self, label: str, text: str, budget: int | None) -> Node:
        if budget is None:
            return Leaf(label, text)
        return Leaf(f"{label}(up to {budget} tokens)", self.rules.add("within", text, f"max_tokens={budget}"))


def _padded(marker: str) -> Node:
    return then(up_to(padding(marker)[0], "\n"), _after_text(marker))


def _after_text(marker: str) -> Node:
    """A marker whose leading newlines the text has taken in."""
    _, core, after = padding(marker)
    return then(core, up_to(after, "\n"))
