"""The one topology, `think? response? calls?`, under a demand. Methods are named for places in the turn."""

from collections import defaultdict
from functools import cached_property

from turnrail.chat import Refusal
from turnrail.grammar.demand import Budgets, Demand, Retry, Start, in_time
from turnrail.grammar.ebnf import EMPTY, Fragment, Rules, either, literal, sequence
from turnrail.grammar.fragments import answer_fragment, arguments_fragment
from turnrail.grammar.scalars import StringLimits, string_fragment
from turnrail.grammar.style import Style
from turnrail.grammar.tree import NOTHING, Leaf, Named, Node, maybe, one_of, then, up_to
from turnrail.parsers.description import HOLES, Calls, Channel, padding

_CALL_INDEX = "[0-9] [0-9]? [0-9]? [0-9]?"


def argument_rules(style: Style, demand: Demand) -> dict[str, Fragment]:
    return {name: arguments_fragment(schema, style) for name, schema in in_time(demand.tools.items())}


class TurnBuilder:
    def __init__(self, style: Style, demand: Demand, budgets: Budgets, *, continued: bool) -> None:
        self.rules = Rules()
        self.arguments = argument_rules(style, demand)
        self.answer = answer_fragment(demand.answer, style) if demand.answer else None
        self._style = style
        self._format = style.syntax.format
        self._calls = self._format.calls if demand.tools else None
        self._demand = demand
        self._budgets = budgets
        self._continued = continued

    def turn(self, start: Start) -> Node:
        return then(self._from(start), maybe(self._format.end))

    def _from(self, start: Start) -> Node:
        think = self._format.think
        if isinstance(start, Retry):
            return self._at_value(start)
        if start == "response":
            return self._in_response() or self._refuse_call_after_text()
        if think is None or (start == "none" and self._budgets.think is None):
            return self._at_channel()
        thought = self._in_think(think)
        if start == "none":
            thought = maybe(padding(think.open)[1], thought)
        return then(thought, self._at_channel())

    def _in_think(self, think: Channel) -> Node:
        _, close, after = padding(think.close)
        # Free text takes in the newlines after the marker. JSON does not.
        newlines = up_to(after, "\n") if self.answer else NOTHING
        return then(
            self._text("reasoning", close, self._budgets.think), close, newlines, self._format.between
        )

    def _at_channel(self) -> Node:
        """Where the response or the calls may open."""
        response, opener = self._in_response(), self._format.response.open
        if not opener:
            return response or NOTHING
        paths = [then(opener, response)] if response else []
        return one_of([*paths, self._tools] if self._calls else paths)

    def _in_response(self) -> Node | None:
        """None if a response would end the turn without the call that is required."""
        close, required = self._format.response.close, self._demand.required
        calls = self._calls if self._calls and self._calls.after_response else None
        if required and not calls:
            return None
        tools = then(self._format.between, self._tools) if calls else NOTHING
        if self.answer is None:
            follower = close or (padding(calls.open)[1] if calls else "")
            if required:
                return then(self._text("text", follower, self._budgets.preamble), close, tools)
            return then(self._text("text", follower, None), close, maybe(tools))
        # SDKs parse any text as the answer, so calls come with none.
        paths = [] if required else [then(self._answer, close)]
        if calls:
            paths.append(then(up_to(padding(calls.open)[0], "\n"), close, tools))
        return one_of(paths)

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
        if calls.may_be_empty and not self._demand.required and self.answer is None:
            some = maybe(some)
        return Named("tools", then(padding(calls.open)[1], calls.first, some, calls.close))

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
            sequence(self._style.marker(lead), either(self._named(name, heads) for name in self.arguments))
            for lead, heads in rests.items()
        ]
        return Leaf("call", self.rules.add("call", sequence(either(paths), self._style.marker(calls.tail))))

    def _named(self, name: str, rests: list[str]) -> str:
        """One tool's call, from its name to the end of its arguments."""
        rest = either(self._filled(rest.replace("{name}", name)) for rest in rests)
        body = sequence(self.rules.add("head", rest), self._use(self.arguments[name]))
        return sequence(literal(name), self.rules.add("tool", body))

    def _filled(self, head: str) -> str:
        parts = enumerate(HOLES.split(head))
        return sequence(
            *(_CALL_INDEX if position % 2 else self._style.marker(part) for position, part in parts)
        )

    @cached_property
    def _answer(self) -> Node:
        assert self.answer, "asked for only where the request has an answer schema"
        return Leaf("answer", self._use(self.answer))

    def _text(self, label: str, follower: str, budget: int | None) -> Node:
        """Free text ahead of the marker `follower`. It takes in that marker's padding."""
        if budget == 0:
            return Leaf(f"{label}(none)", EMPTY)
        style, calls = self._style, self._format.calls
        forbidden = style.forbidden
        text_opener = calls and calls.open and not style.syntax.has_control(calls.open)
        if calls and text_opener and self._demand.declared and label == "text":
            forbidden += (padding(calls.open)[1],)
        starts_as_text = follower and isinstance(style.syntax.pieces(follower)[0], str)
        if style.shielded or starts_as_text or forbidden != style.forbidden:
            fragment = string_fragment(StringLimits(), quoted=False, forbidden=forbidden)
            assert fragment, "the empty text is always admitted"
            body = self._use(fragment)
        else:
            # Counting in tokens lets the text quote a marker, but no token can then run into the follower.
            body = style.any_tokens(self.rules)
        if budget is None:
            return Leaf(label, body)
        return Leaf(f"{label}(up to {budget} tokens)", self.rules.add(label, body, f"max_tokens={budget}"))

    def _use(self, fragment: Fragment) -> str:
        self.rules.merge(fragment.rules)
        return fragment.expression

    def _refuse_call_after_text(self) -> Node:
        message = (
            "This format cannot call a tool after text, so a call cannot be required of a continued turn"
        )
        raise Refusal(message, "tool_choice", code="unsupported_field")
