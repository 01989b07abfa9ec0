"""The order of a turn, which all formats share: `think? response? calls?`, narrowed by the request's demand.

Each method gives the rest of the turn from the place that it is named for. With Qwen3's markers, a prompt
that ends in reasoning, and a required call, `turn` gives: reasoning, `</think>`, a short text, calls.
"""

import re
from collections import defaultdict

from turnrail.chat import Refusal
from turnrail.grammar.demand import Budgets, Demand, Retry, Start, in_time
from turnrail.grammar.ebnf import EMPTY, Fragment, Rules, either, literal, sequence
from turnrail.grammar.fragments import answer_fragment, arguments_fragment
from turnrail.grammar.prose import Prose
from turnrail.grammar.target import GrammarTarget
from turnrail.grammar.tree import NOTHING, Leaf, Named, Node, maybe, one_of, then, up_to
from turnrail.lazy import cached_property
from turnrail.parsers.description import Calls, Channel, padding
from turnrail.parsers.markers import Place, text_markers

_MAY_BEGIN_JSON = re.compile(r'(\[[\[\s]*)?[{"\d\]tfn-]|\[[\[\s]*$')
_CALL_INDEX = "[0-9] [0-9]? [0-9]? [0-9]?"
_NO_CALL_AFTER_TEXT = (
    "This format cannot call a tool after text, so a call cannot be required of a continued turn"
)


def argument_rules(target: GrammarTarget, demand: Demand) -> dict[str, Fragment]:
    return {name: arguments_fragment(schema, target) for name, schema in in_time(demand.tools.items())}


def _refuse_ambiguous_answer(target: GrammarTarget, *, tools: bool) -> None:
    """A schema's rules cannot avoid a marker at the start of the answer, as free text can."""
    for marker in text_markers(target.syntax, Place.BETWEEN_CHANNELS, tools=tools):
        if _MAY_BEGIN_JSON.match(marker.text):
            message = f"This format cannot tell a JSON answer from its marker {marker.text!r}"
            raise Refusal(message, "tools" if tools else "response_format", code="unsupported_field")


class Topology:
    def __init__(self, target: GrammarTarget, demand: Demand, budgets: Budgets, *, continued: bool) -> None:
        self.rules = Rules()
        self.arguments = argument_rules(target, demand)
        self.answer = answer_fragment(demand.answer, target) if demand.answer else None
        self._target = target
        self._format = target.syntax.format
        self._calls = self._format.calls if demand.tools else None
        self._demand = demand
        self._budgets = budgets
        self._continued = continued
        if demand.answer and not demand.required and not self._format.response.open:
            _refuse_ambiguous_answer(target, tools=bool(demand.tools))

    def turn(self, start: Start) -> Node:
        return then(self._from(start), maybe(self._format.end))

    def _from(self, start: Start) -> Node:
        think = self._format.think
        if isinstance(start, Retry):
            return self._at_value(start)
        if start == "response" and (self._continued or self._format.response.open):
            if response := self._in_response(may_end=self._continued):
                return response
            raise Refusal(_NO_CALL_AFTER_TEXT, "tool_choice", code="unsupported_field")
        if think is None or start == "response" or (start == "none" and self._budgets.think is None):
            return self._at_channel()
        return self._in_think(think, opened=start == "think")

    def _in_think(self, think: Channel, *, opened: bool) -> Node:
        opener = "" if opened else padding(think.open)[1]
        _, close, after = padding(think.close)
        # Free text takes in the newlines after the marker. An answer does not, nor does a call.
        no_text_follows = self.answer or (self._calls and not self._calls.after_response)
        closer = then(close, up_to(after, "\n") if no_text_follows else NOTHING, self._format.between)
        budget, response = self._budgets.think, self._format.response
        prose = Prose(self._target, self.rules, Place.THINK, self._demand, close)
        reasoning = self._text("reasoning", prose, budget)
        slips = []
        if think.may_stay_open and response.open:
            closer = maybe(closer)
        elif think.may_stay_open and self._calls:
            slips.append(then(opener, reasoning, self._tools))
        # The model may write its response here and close that. No schema can be held to such a response.
        if think.may_stay_open and response.close and budget != 0 and self.answer is None:
            written = self._text("reasoning", prose, budget, visible=True)
            tools = self._tools if self._calls else NOTHING
            rest = tools if self._demand.required else maybe(tools)
            slips.append(then(opener, written, response.close, rest))
            reasoning = one_of([written, self._within("blank", prose.blank(), budget)])
        thought = then(reasoning, closer) if opened else maybe(opener, reasoning, closer)
        return one_of([then(thought, self._at_channel()), *slips])

    def _at_channel(self) -> Node:
        """Where the response or the calls may open."""
        response, opener = self._in_response(may_end=False), self._format.response.open
        paths = [then(opener, response)] if response else []
        # A response without an opener may be empty, and then its own rules lead to the calls.
        if self._calls and (opener or not self._calls.after_response):
            paths.append(self._tools)
        return one_of(paths)

    def _in_response(self, *, may_end: bool) -> Node | None:
        """None if a response would end the turn without the call that is required.

        `may_end` says that the turn has its text already.
        """
        close, required = self._format.response.close, self._demand.required
        calls = self._calls if self._calls and self._calls.after_response else None
        if required and not calls:
            return None
        if self.answer is None:
            return self._in_text(calls, may_end=may_end)
        # SDKs parse any text as the answer, so calls come with none.
        paths = [] if required else [then(self._answer, close)]
        if calls:
            paths.append(then(up_to(padding(calls.open)[0], "\n"), close, self._format.between, self._tools))
        return one_of(paths)

    def _in_text(self, calls: Calls | None, *, may_end: bool) -> Node:
        close = self._format.response.close
        follower = close or (padding(calls.open)[1] if calls else "")
        prose = Prose(self._target, self.rules, Place.RESPONSE, self._demand, follower)
        text = self._text("text", prose, None, visible=not may_end) if not self._demand.required else NOTHING
        if calls is None:
            return then(text, close)
        ways, paths = [then(self._format.between, self._tools)], []
        # If no text may come first, the opener is the only way on. It is then forced, which saves a pass.
        if calls.bare and not (self._demand.required and self._budgets.preamble == 0):
            ways.append(self._bare_calls(calls, prose, first=False))
            paths.append(self._bare_calls(calls, prose, first=True))
        if self._demand.required:
            preamble = self._text("text", prose, self._budgets.preamble)
            return one_of([then(preamble, close, one_of(ways)), *paths])
        declined = [then(padding(calls.open)[1], calls.first, calls.close)] if calls.may_be_empty else []
        said = then(text, close, maybe(one_of(ways + declined)))
        if may_end:
            return one_of([said, *paths])
        blank = Leaf("blank", prose.blank())
        # A model that declines to call, and has said nothing, still owes a reply.
        hesitation = maybe(blank, *declined) if declined else NOTHING
        return then(hesitation, one_of([said, then(blank, close, one_of(ways)), *paths]))

    def _at_value(self, retry: Retry) -> Node:
        if retry.tool is None or self._calls is None:
            return then(self._answer, self._format.response.close)
        arguments = Leaf(f"arguments of {retry.tool}", self._use(self.arguments[retry.tool]))
        rest = self._after_call(self._calls, retry.calls_before + 1)
        return then(arguments, self._calls.tail, rest, self._calls.close)

    def _after_call(self, calls: Calls, written: int) -> Node:
        if calls.separator is None:
            return NOTHING
        return up_to(self._demand.most_calls - written, calls.separator, self._call)

    @cached_property
    def _tools(self) -> Node:
        calls = self._calls
        assert calls, "asked for only where a tool may be called"
        some = then(self._call, self._after_call(calls, 1))
        return Named("tools", then(padding(calls.open)[1], calls.first, some, calls.close))

    def _bare_calls(self, calls: Calls, prose: Prose, *, first: bool) -> Node:
        """Calls without their opener, after a break in the text or, if `first`, with no text."""
        rests = [rest for _, rest in calls.bare_heads]
        named = either(
            sequence(prose.bare_name(name), self._after_name(name, rests)) for name in self.arguments
        )
        call = Leaf("call", self.rules.add("call", sequence(named, self._target.marker(calls.tail))))
        rest = Named("bare", then(call, self._after_call(calls, 1), calls.close))
        return then(Leaf("start" if first else "break", prose.bare_opening(first=first)), rest)

    @cached_property
    def _call(self) -> Node:
        calls = self._calls
        assert calls, "asked for only where a tool may be called"
        # What the heads share is written once, or the matcher would follow it once for every tool.
        rests: defaultdict[str, list[str]] = defaultdict(list)
        for head in calls.heads:
            lead, rest = head.split("{name}", 1)
            rests[lead].append(rest)
        paths = [
            sequence(
                self._target.marker(lead),
                either(sequence(literal(name), self._after_name(name, heads)) for name in self.arguments),
            )
            for lead, heads in rests.items()
        ]
        return Leaf("call", self.rules.add("call", sequence(either(paths), self._target.marker(calls.tail))))

    def _after_name(self, name: str, rests: list[str]) -> str:
        """One tool's call, from past its name to the end of its arguments."""
        rest = either(self._filled(rest.replace("{name}", name)) for rest in rests)
        body = sequence(self.rules.add("head", rest), self._use(self.arguments[name]))
        return self.rules.add("tool", body)

    def _filled(self, head: str) -> str:
        """The rest of a head, whose only holes are for the call's index."""
        return f" {_CALL_INDEX} ".join(map(self._target.marker, head.split("{index}")))

    @cached_property
    def _answer(self) -> Node:
        assert self.answer, "asked for only where the request has an answer schema"
        return Leaf("answer", self._use(self.answer))

    def _text(self, label: str, prose: Prose, budget: int | None, *, visible: bool = False) -> Node:
        if budget == 0:
            return Leaf(f"{label}(none)", EMPTY)
        return self._within(f"{label}+" if visible else label, prose.text(visible=visible), budget)

    def _within(self, label: str, text: str, budget: int | None) -> Node:
        if budget is None:
            return Leaf(label, text)
        return Leaf(f"{label}(up to {budget} tokens)", self.rules.add("within", text, f"max_tokens={budget}"))

    def _use(self, fragment: Fragment) -> str:
        self.rules.merge(fragment.rules)
        return fragment.expression
