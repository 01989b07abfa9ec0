"""Deriving the markers of calls, by comparing a turn of one call with a turn of two.

    <calls>[{"name": "NAME", "arguments": ARGUMENTS}, {"name": "NAME2", "arguments": ARGUMENTS}]</calls>
    |----before-----|                              |--joint--|                                |-after-|

What `joint` and `after` begin with alike is the tail, and what `before` and `joint` end in alike begins the
head. What is left of the three is `open` and `first`, the separator, and `close`.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from turnrail.chat import Message
from turnrail.codecs.json_object import JsonObject
from turnrail.derive.arguments import KEY, VALUE, find_codec
from turnrail.derive.markup import leading_space
from turnrail.derive.turns import (
    ANSWER,
    RESULT,
    Turns,
    Underivable,
    assistant,
    tool_for,
    until_stop,
    without_empty_reasoning,
)
from turnrail.parsers.description import Calls, Channel, ReplyFormat
from turnrail.prompt.history import numbered_id

_NAME, _OTHER_NAME = "probe_tool", "probe_second"
_ONE, _OTHER = (_NAME, {KEY: VALUE}), (_OTHER_NAME, {KEY: VALUE})
TOOLS = (tool_for(_ONE), tool_for(_OTHER))

_ARGUMENTS = "\0"
"""Stands for a call's arguments while its markers are cut out."""
_ID = re.compile(f"{numbered_id(0)}|{numbered_id(1)}")
_INDEX = re.compile(r"\b[012]\b")
_ID_MEMBER = re.compile(r',\s*"\w+":\s*"?\{(id|index)\}"?')
_START_OF_DATA = re.compile(r"[\[{]")


class CallFinder:
    def __init__(self, turns: Turns, reply: ReplyFormat, ends: Sequence[str]) -> None:
        self._turns = turns
        self._markup = turns.markup
        if reply.end.strip() and turns.written(assistant(_ONE)).startswith(reply.end):
            # What ends an answer stands ahead of calls too, so it closes the response and not the message.
            reply = replace(reply, response=Channel(close=reply.end), end="")
        self._reply = reply
        self._stops = tuple(dict.fromkeys([*reply.stops, *self._call_stops(ends)]))
        self._ends = (*self._stops, *ends)
        self._codec, self._arguments = find_codec(self._past_name, turns.markup)

    def example(self) -> str:
        """A call as the template writes it, to show a model whose template does not."""
        return self._body(assistant(("tool_call_name", {"argument_name": "argument_value"}))).strip()

    def replies(self) -> Iterator[ReplyFormat]:
        """The ways to read the template's calls, the likeliest first."""
        one = self._skeleton(assistant(_ONE))
        if len(one) != 2:
            raise Underivable("the template does not write a call as its name and then its arguments")
        before, _, rest = one[0].partition("{name}")
        two = self._skeleton(assistant(_ONE, _OTHER))
        joint = two[1].partition("{name}")[0] if len(two) == 3 else None
        # Where a response has an opener, whitespace may be the start of a head, as in ` to={name}`.
        is_lead = not self._reply.response.open or self._markup.tag.match(before.lstrip())
        lead = leading_space(before) if is_lead else ""
        reply = replace(self._reply, stops=self._stops, lead=max(self._reply.lead, lead, key=len))
        before = before.removeprefix(lead).removeprefix(reply.response.close)
        with_text = self._body(assistant(_ONE, text=ANSWER)).rpartition(_NAME)[0]
        for opener in self._openers(before, follows_text=ANSWER in with_text):
            calls = self._cut(opener, before, rest, joint, two[-1] if joint is not None else one[1])
            calls = replace(
                calls,
                sorted_keys=self._sorts_keys(),
                may_stay_open=calls.close.isspace()
                or len(one[1].strip()) < len((calls.tail + calls.close).strip()),
            )
            yield replace(reply, calls=_with_optional_id(self._placed(calls, with_text)))

    def opens_only_once(self, reply: ReplyFormat) -> bool:
        """Whether only a conversation's first calls get their opener, as in DeepSeek R1's template."""
        openers = self._markup.controls(reply.calls.open) if reply.calls else []
        step = assistant(_ONE), Message("tool", (RESULT,), call_id=numbered_id(0))
        once, twice = self._turns.past(*step), self._turns.past(*step, *step)
        return any(0 < once.count(opener) == twice.count(opener) for opener in openers)

    def _call_stops(self, ends: Sequence[str]) -> list[str]:
        """Where a template leaves a turn of calls open, the token that opens the results ends it."""
        calls = [_ONE] if self._turns.writer.wants.one_call_a_turn else [_ONE, _OTHER]
        results = [Message("tool", (RESULT,), call_id=numbered_id(number)) for number in range(len(calls))]
        alone = self._turns.past(assistant(*calls)).rpartition(VALUE)[2]
        if closing := [stop for stop in self._markup.controls(alone) if stop in (*self._reply.stops, *ends)]:
            return closing[:1]
        answered = self._turns.past(assistant(*calls), *results).rpartition(VALUE)[2]
        following = self._markup.past_shared_start(alone, answered)[1].lstrip()
        return [control for control in self._markup.controls(following)[:1] if following.startswith(control)]

    def _body(self, message: Message) -> str:
        reply = self._reply
        written = without_empty_reasoning(self._turns.written(message), reply.think, reply.between)
        return until_stop(written, self._ends).removesuffix(reply.end)

    def _past_name(self, arguments: Mapping[str, Any]) -> str:
        return self._body(assistant((_NAME, arguments))).rpartition(_NAME)[2]

    def _skeleton(self, message: Message) -> list[str]:
        """The markup around the arguments of each call, with holes for all that varies."""
        text = re.sub(self._arguments, _ARGUMENTS, self._body(message))
        text = _INDEX.sub("{index}", _ID.sub("{id}", re.sub(f"{_NAME}|{_OTHER_NAME}", "{name}", text)))
        pieces = text.split(_ARGUMENTS)
        return pieces if all("{name}" in piece for piece in pieces[:-1]) else []

    def _openers(self, before: str, *, follows_text: bool) -> list[str]:
        """What may be the opener, of the markup ahead of the first call's name."""
        if tag := self._markup.tag.match(before):
            # If a tag can begin an answer too, the calls have no opener of their own.
            return ["", tag[0]] if self._reply.response.open.startswith(tag[0]) else [tag[0], ""]
        if self._reply.response.open:
            return [""]
        word = _START_OF_DATA.split(before)[0].partition("\n")[0]
        if word or follows_text:
            return [word or before, ""]
        return [before, ""] if before == "[" else [""]

    def _cut(self, opener: str, before: str, rest: str, joint: str | None, after: str) -> Calls:
        inside = before.removeprefix(opener)
        if joint is None:
            start, tail, separator = inside, after.rstrip(), None
        else:
            tail = self._markup.shared_start(joint, after).rstrip()
            start = self._markup.shared_end(inside, joint.removeprefix(tail))
        start = start.lstrip() if opener else start
        if joint is not None:
            separator = joint.removeprefix(tail).removesuffix(start)
        return Calls(
            open=opener,
            first=inside.removesuffix(start),
            heads=(f"{start}{{name}}{rest}",),
            arguments=self._codec,
            tail=tail,
            separator=separator,
            close=after.removeprefix(tail),
        )

    def _placed(self, calls: Calls, with_text: str) -> Calls:
        """How calls stand to text. `with_text` is a turn that has both, as far as the tool's name."""
        response = self._reply.response
        ahead, found, gap = with_text.partition(ANSWER)
        is_reasoning = self._reply.think is not None and ahead == self._reply.think.open
        if not found or is_reasoning:
            if response.open or not calls.open:
                return replace(calls, after_response=False)
            is_data = _START_OF_DATA.fullmatch(calls.open) is not None
            return replace(calls, only_first=is_data, after_response=not is_data)
        if not response.open:
            return replace(calls, open=leading_space(gap).strip(" ") + calls.open if calls.open else "")
        if ahead.strip() == response.open.strip() and response.close:
            return calls
        preamble = Channel(ahead, "".join(self._markup.atoms(gap)[:1]))
        return replace(calls, preamble=preamble, after_response=False)

    def _sorts_keys(self) -> bool:
        call = (_NAME, {"probe_z": VALUE, "probe_a": VALUE})
        texts = replace(self._turns, tools=(tool_for(call),)).prompt(), self._body(assistant(call))
        return any(0 <= text.find("probe_a") < text.find("probe_z") for text in texts)


def _with_optional_id(calls: Calls) -> Calls:
    """An id is the server's to give, so the weights often leave out one that the template shows."""
    if calls.arguments == JsonObject() and (member := _ID_MEMBER.match(calls.tail)):
        return replace(calls, trailer=member[0], tail=calls.tail.removeprefix(member[0]))
    without = re.sub(r"(?<=\{name\})\[\w+\]\{id\}", "", calls.heads[0])
    return replace(calls, heads=tuple(dict.fromkeys([calls.heads[0], without])))
