"""A conversation's messages as the dicts that one template wants, with the caller's text escaped."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, groupby, pairwise
from typing import Any

from turnrail.chat import Call, Image, Message, Role
from turnrail.prompt.conversation import CallWriter, arguments_of, joined, last_question, merged, paired
from turnrail.prompt.escaping import GOES_ON, HERE, Escaper
from turnrail.prompt.order import acknowledged
from turnrail.prompt.parts import IMAGE_PART, with_images_after_results, with_text_added
from turnrail.prompt.wants import Wants

IS_ASIDE = "turnrail_aside"
"""The key that marks a user's text which stands beside the results of the running tool loop."""

_REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking")

_Paired = tuple[Message, Call | None]
"""A message, and for a result the call that it answers."""


@dataclass(frozen=True)
class History:
    escaper: Escaper
    wants: Wants
    blocks: bool = False
    one_system: bool = False
    write_calls: CallWriter | None = None
    """For a template that drops calls, which are then written into their message's text."""

    def fields(self, messages: Sequence[Message], *, open: bool) -> list[dict[str, Any]]:
        """With `open`, the last message ends in the mark `HERE`, since no template can leave a turn open."""
        wants = self.wants
        if not wants.images_in_results:
            messages = list(with_images_after_results(messages))
        if not (wants.takes_empty_answer and wants.takes_reasoning_alone):
            messages = [message for message in messages if not self._is_refused_as_empty(message)] or messages
        if self.one_system or not wants.takes_late_system:
            messages = _merge_runs(messages, {"system"})
        messages = [self._system_as_user(messages, position) for position in range(len(messages))]
        if not wants.takes_repeats:
            messages = _merge_runs(messages, {"user", "assistant"})
        elif wants.text_beside_calls == "lost":
            messages = _merge_runs(messages, {"assistant"})
        if not wants.keeps_system and messages[0].role == "system" and messages[-1].role != "user":
            messages = _system_in_last_question(messages)
        if not wants.takes_user_in_loop:
            messages = list(acknowledged(messages))
        pairs = list(paired(messages))
        if wants.ids != "as sent":
            pairs = list(self._with_own_ids(pairs))
        if wants.text_beside_calls == "apart":
            pairs = list(_text_apart(pairs))
        elif wants.text_beside_calls == "lost":
            # The renderer warns of this. Handed the text, some templates would refuse the whole request.
            pairs = [(replace(m, content=()) if m.calls else m, answered) for m, answered in pairs]
        if wants.one_call_a_turn:
            pairs = list(_one_call_a_turn(pairs))
        written = [self._message(message, answered) for message, answered in pairs]
        if any(message.beside_results for message in messages):
            _mark_asides(written, [message for message, _ in pairs])
        if wants.stray_end:
            _mark_text_ahead_of_calls(written)
        if open:
            _mark_end(written[-1], messages[-1])
        return written

    def _is_refused_as_empty(self, message: Message) -> bool:
        if message.role != "assistant" or message.text or message.calls:
            return False
        return not (self.wants.takes_reasoning_alone if message.reasoning else self.wants.takes_empty_answer)

    def _system_as_user(self, messages: Sequence[Message], position: int) -> Message:
        """Where the template has no system turn, the text stays in its place as a user's."""
        message = messages[position]
        takes_system_here = self.wants.takes_system if position == 0 else self.wants.takes_late_system
        if message.role != "system" or takes_system_here:
            return message
        in_loop = position > 0 and (
            messages[position - 1].role == "tool" or messages[position - 1].beside_results
        )
        return Message("user", (f"[System]\n{message.text}\n[/System]",), beside_results=in_loop)

    def _with_own_ids(self, pairs: list[_Paired]) -> Iterator[_Paired]:
        """Calls are numbered from the start, so a growing conversation keeps its ids and its cache."""
        numbers = count()
        waiting: list[tuple[Call, Call]] = []

        def renamed(call: Call) -> Call:
            number, named = next(numbers), self.wants.ids == "named"
            return replace(call, id=f"functions.{call.name}:{number}" if named else numbered_id(number))

        for message, answered in pairs:
            if message.calls:
                waiting = [(call, renamed(call)) for call in message.calls]
                yield replace(message, calls=tuple(new for _, new in waiting)), None
            elif answered:
                yield message, waiting.pop([old for old, _ in waiting].index(answered))[1]
            else:
                yield message, None

    def _message(self, message: Message, answered: Call | None) -> dict[str, Any]:
        escape, wants = self.escaper.text, self.wants
        fields: dict[str, Any] = {"role": message.role, "content": escape(message.text)}
        if message.role == "tool":
            fields["role"] = wants.result_role
            fields["tool_call_id"] = escape(answered.id if answered else message.call_id or "")
            if name := message.name or (answered and answered.name):
                fields["name"] = escape(name)
        elif self.blocks and len(message.content) != 1:
            fields["content"] = self._parts(message.content)
        elif wants.null_content and message.calls and not message.text:
            fields["content"] = None
        if message.reasoning or (wants.empty_reasoning and message.role == "assistant"):
            fields |= dict.fromkeys(_REASONING_FIELDS, escape(message.reasoning or ""))
        if message.calls and self.write_calls:
            calls = [(escape(c.name), self.escaper.data(arguments_of(c))) for c in message.calls]
            fields["content"] = escape(message.text) + self.write_calls(calls, bool(message.text))
        elif message.calls:
            fields["tool_calls"] = [self._call(call) for call in message.calls]
        if message.has_images:
            # Text is handed over whole between the images, as it is where there are none.
            fields["content"] = self._parts(message.content if self.blocks else joined(message.content))
        elif wants.parts_only and isinstance(fields["content"], str):
            fields["content"] = [{"type": "text", "text": fields["content"]}]
        return fields

    def _parts(self, content: Iterable[str | Image]) -> list[dict[str, str]]:
        return [
            {"type": "text", "text": self.escaper.text(part)} if isinstance(part, str) else IMAGE_PART
            for part in content
        ]

    def _call(self, call: Call) -> dict[str, Any]:
        escaper, as_text = self.escaper, self.wants.text_arguments
        arguments = escaper.text(call.arguments or "{}") if as_text else escaper.data(arguments_of(call))
        function = {"name": escaper.text(call.name), "arguments": arguments}
        return {"id": escaper.text(call.id), "type": "function", "function": function}


def numbered_id(number: int) -> str:
    return f"call{number:05}"


def _mark_end(fields: dict[str, Any], message: Message) -> None:
    if not message.text:
        fields |= dict.fromkeys(_REASONING_FIELDS, fields["reasoning"] + HERE)
    else:
        fields |= with_text_added(fields, HERE)


def _mark_asides(written: list[dict[str, Any]], messages: list[Message]) -> None:
    after_result = False
    for position in range(last_question(messages) + 1, len(messages)):
        message, fields = messages[position], written[position]
        if after_result and message.beside_results and isinstance(fields["content"], str):
            fields[IS_ASIDE] = True
        else:
            after_result = message.role == "tool"


def _mark_text_ahead_of_calls(written: list[dict[str, Any]]) -> None:
    for fields, following in pairwise(written):
        is_text = fields["role"] == "assistant" and "tool_calls" not in fields
        if is_text and "tool_calls" in following and isinstance(fields["content"], str):
            fields["content"] += GOES_ON


def _merge_runs(messages: Sequence[Message], roles: set[Role]) -> list[Message]:
    """Make one message of each run of these roles."""
    runs = ((role, list(run)) for role, run in groupby(messages, key=lambda message: message.role))
    return [message for role, run in runs for message in ([merged(run)] if role in roles else run)]


def _system_in_last_question(messages: Sequence[Message]) -> Sequence[Message]:
    """That is where such a template puts it while the question is the last message."""
    system, *rest = messages
    asked = max((n for n, message in enumerate(rest) if message.role == "user"), default=None)
    if asked is None:
        return [replace(system, role="user"), *rest]
    rest[asked] = replace(rest[asked], content=tuple(joined([f"{system.text}\n\n", *rest[asked].content])))
    return rest


def _text_apart(pairs: list[_Paired]) -> Iterator[_Paired]:
    for message, answered in pairs:
        if message.calls and message.text.strip():
            yield Message("assistant", message.content), None
        yield (replace(message, content=()) if message.calls else message), answered


def _one_call_a_turn(pairs: list[_Paired]) -> Iterator[_Paired]:
    """Each later call of a turn gets a turn of its own, ahead of its result."""
    later: list[Call] = []
    for message, answered in pairs:
        if message.role != "tool":
            due = len(later)
        else:
            due = later.index(answered) + 1 if answered and answered in later else 0
        yield from ((Message("assistant", calls=(call,)), None) for call in later[:due])
        later = later[due:] + list(message.calls[1:])
        yield replace(message, calls=message.calls[:1]), answered
    yield from ((Message("assistant", calls=(call,)), None) for call in later)
