"""Kimi K3's XTML. Tag names and attributes are ordinary text. The line breaks are not on the wire.

    <|open|>message role="user"<|sep|>Hi.<|close|>message<|sep|><|end_of_msg|>
    <|open|>message role="assistant"<|sep|><|open|>think<|sep|>I need the gauge.<|close|>think<|sep|>
    <|open|>response<|sep|>Checking.<|close|>response<|sep|>
    <|open|>tools<|sep|><|open|>call tool="tide" index="1"<|sep|>
    <|open|>argument key="port" type="string"<|sep|>Oban<|close|>argument<|sep|>
    <|close|>call<|sep|><|close|>tools<|sep|><|close|>message<|sep|><|end_of_msg|>

Moonshot ships an encoder instead of a template. That encoder tokenizes each segment on its own, so the writer
here does not join neighbouring text.
"""

import json
import re
from collections.abc import Iterator, Sequence

from turnrail.chat import Answer, Call, Message, Tool
from turnrail.codecs.keyed import Keyed
from turnrail.formats.description import FormatDescription, Signs
from turnrail.formats.kimi_k3_images import PAD, KimiK3Layout
from turnrail.parsers.description import KINDS, Calls, Channel, ReplyFormat
from turnrail.prompt.conversation import (
    Conversation,
    Source,
    Traits,
    last_answer,
    paired,
    sorted_json,
)
from turnrail.prompt.encoder import Block, Piece
from turnrail.prompt.memo import JsonMemo
from turnrail.prompt.reasoning import Reasoning
from turnrail.vocabulary import Segment

KIMI_K3 = ReplyFormat(
    controls=("<|open|>", "<|close|>", "<|sep|>"),
    stops=("<|end_of_msg|>",),
    cues=('<|open|>message role="assistant"',),
    think=Channel("<|open|>think<|sep|>", "<|close|>think<|sep|>", may_stay_open=True),
    response=Channel("<|open|>response<|sep|>", "<|close|>response<|sep|>"),
    calls=Calls(
        open="<|open|>tools<|sep|>",
        heads=('<|open|>call tool="{name}" index="{index}"<|sep|>',),
        arguments=Keyed(
            head='<|open|>argument key="{key}" type="{type}"<|sep|>',
            tail="<|close|>argument<|sep|>",
            type_marks=tuple((kind, kind) for kind in KINDS),
            escapes=(("&", "&amp;"), ('"', "&quot;")),
            whole=Channel('<|open|>json type="object"<|sep|>', "<|close|>json<|sep|>"),
        ),
        tail="<|close|>call<|sep|>",
        close="<|close|>tools<|sep|>",
        sorted_keys=True,
    ),
    end="<|close|>message<|sep|>",
)

_TOOLS = "# Tools\nHere are the available tools, described in JSONSchema.\n\n"
_LATE_TOOLS = (
    "## New Tools Available\nThe system dynamically extends the toolset via lazy-loading.\n"
    "You have access to all existing and extended tools.\nHere are the specs for the extended tools.\n\n"
)
_EFFORT = (
    "`thinking_effort` guides on how much to think in your thinking channel (not including the response "
    "channel), supported values include `low`, `medium`, `high`, and `max`.\n"
    "Now the system is invoked with `thinking_effort={}`."
)
_TOOL_CHOICE = "The system is invoked with `tool_choice={}`.\nYou {} in the next message."
_DEMANDS = {"required": "MUST call tools", "none": "MUST NOT call any tools"}
_ANSWER = (
    "The system is invoked with `response_format={}`.\nYour response must be raw JSON data without "
    "markdown code blocks (```json) or any additional formatting."
)

_KINDS = {'"': "string", "{": "object", "[": "array", "t": "boolean", "f": "boolean", "n": "null"}
_DECODER = json.JSONDecoder(strict=False)
_PUNCTUATION = re.compile(r"[ \t\n\r]*(.?)[ \t\n\r]*", re.DOTALL)


class KimiK3Writer:
    # The rule for tools' names is that of Moonshot's API, whose verifier demands it of every host.
    traits = Traits(
        names=True,
        images=True,
        own_layout=KimiK3Layout,
        any_first_character=False,
        options=frozenset({"preserve_thinking"}),
        uncounted=3,
    )

    def __init__(self, source: Source) -> None:
        spellings = ("<|open|>", "<|close|>", "<|sep|>", "<|end_of_msg|>")
        self._opener, self._closer, self._sep, end = map(source.control, spellings)
        self._end = [*self._close("message"), end]
        self._vocabulary = source.vocabulary
        self._fenced = JsonMemo(lambda value: f"```json\n{sorted_json(value)}\n```")

    def write(self, conversation: Conversation) -> list[Piece]:
        thinking = conversation.thinking is not False
        out: list[Piece] = [*self._declare(_TOOLS, conversation.tools)]
        if thinking:
            out += self._note("thinking-effort", _EFFORT.format(conversation.effort or "max"))
        out += self._history(conversation, thinking)
        # These notes end the conversation, so they go ahead of a turn that is left open.
        if (kind := conversation.tool_choice.kind) in _DEMANDS:
            out += self._note("tool-choice", _TOOL_CHOICE.format(kind, _DEMANDS[kind]))
        if conversation.answer:
            out += self._note("response-format", self._answer(conversation.answer))
        return [*out, *self._last_turn(conversation.last_turn, thinking)]

    def _history(self, conversation: Conversation, thinking: bool) -> Iterator[Piece]:
        """A message has dozens of small segments, so each is a block."""
        preserve = conversation.options.get("preserve_thinking", True)
        forgotten = -1 if preserve else last_answer(conversation.closed)
        results = 0
        for position, (message, answered) in enumerate(paired(conversation.closed)):
            if message.role == "tool":
                results += 1
                block = Block(self._result, (_tool_name(message, answered), results, self._body(message)))
                yield from _shown(block, message)
            elif message.role == "assistant":
                results = 0
                reasoning = (message.reasoning or "") if position > forgotten else ""
                calls = tuple([(call.name, call.arguments) for call in message.calls])
                shown = reasoning if thinking else None
                yield Block(self._assistant, (message.name, shown, self._body(message), calls))
            else:
                yield from self._declare(_LATE_TOOLS, message.tools)
                if message.text or not message.tools:
                    block = Block(self._turn, (message.role, message.name, self._body(message)))
                    yield from _shown(block, message)

    def _body(self, message: Message) -> tuple[Segment, ...]:
        controls = self._vocabulary.controls
        return tuple([part if isinstance(part, str) else controls[PAD] for part in message.content if part])

    def _turn(self, role: str, name: str | None, body: Sequence[Segment]) -> list[Segment]:
        return [*self._header(role, name), *body, *self._end]

    def _result(self, tool: str, index: int, body: Sequence[Segment]) -> list[Segment]:
        return [*self._open("message", role="tool", tool=tool, index=str(index)), *body, *self._end]

    def _assistant(
        self,
        name: str | None,
        reasoning: str | None,
        body: Sequence[Segment],
        calls: Sequence[tuple[str, str]],
    ) -> list[Segment]:
        out = self._header("assistant", name)
        if reasoning is not None:
            out += self._element("think", [reasoning] if reasoning else [])
        out += self._element("response", body)
        if calls:
            out += self._open("tools")
            for index, (tool, arguments) in enumerate(calls, 1):
                out += self._element("call", self._arguments(arguments), tool=tool, index=str(index))
            out += self._close("tools")
        return out + self._end

    def _last_turn(self, message: Message, thinking: bool) -> list[Segment]:
        header = self._header("assistant", message.name)
        reasoning = [message.reasoning] if thinking and message.reasoning else []
        if thinking and not message.text:
            return [*header, *self._open("think"), *reasoning]
        think = self._element("think", reasoning) if reasoning else []
        return [*header, *think, *self._open("response"), *self._body(message)]

    def _arguments(self, arguments: str) -> list[Segment]:
        try:
            members = _members(arguments) if arguments else []
        except (ValueError, RecursionError):
            return self._element("json", [arguments], type="object")
        out: list[Segment] = []
        for key, kind, text in members:
            out += self._element("argument", [text] if text else [], key=key, type=kind)
        return out

    def _answer(self, answer: Answer) -> str:
        if answer.schema is None:
            return _ANSWER.format("json_object")
        schema = self._fenced(answer.schema)
        return f"{_ANSWER.format('json_schema')}\nThe JSON data must match the following schema:\n{schema}"

    def _declare(self, heading: str, tools: Sequence[Tool]) -> list[Segment]:
        if not tools:
            return []
        return self._note("tool-declare", heading + self._fenced([tool.declaration for tool in tools]))

    def _note(self, kind: str, text: str) -> list[Segment]:
        return [*self._open("message", role="system", type=kind), text, *self._end]

    def _header(self, role: str, name: str | None) -> list[Segment]:
        return self._open("message", role=role, name=name) if name else self._open("message", role=role)

    def _element(self, tag: str, body: Sequence[Segment], **attributes: str) -> list[Segment]:
        return [*self._open(tag, **attributes), *body, *self._close(tag)]

    def _open(self, tag: str, **attributes: str) -> list[Segment]:
        out: list[Segment] = [self._opener, tag]
        for key, value in attributes.items():
            out += (" " + key, '="', value.replace("&", "&amp;").replace('"', "&quot;"), '"')
        out.append(self._sep)
        return out

    def _close(self, tag: str) -> list[Segment]:
        return [self._closer, tag, self._sep]


def _tool_name(result: Message, call: Call | None) -> str:
    assert call, "the renderer gives every result a call"
    return result.name if result.name and call.id != result.call_id else call.name


def _shown(block: Block, message: Message) -> Sequence[Piece]:
    """A block would hide its placeholders from the renderer, which has to expand them."""
    return block.segments() if message.has_images else [block]


def _members(source: str) -> list[tuple[str, str, str]]:
    """The key, kind and text of each member of a JSON object. Only strings are decoded: `1e2` stays `1e2`.

    As in Moonshot's encoder, whatever follows the closing brace is ignored.
    """

    def punctuation(start: int, expected: str) -> tuple[str, int]:
        match = _PUNCTUATION.match(source, start)
        if not match or not match[1] or match[1] not in expected:
            raise ValueError(f"expected one of {expected}")
        return match[1], match.end()

    members: list[tuple[str, str, str]] = []
    mark, position = punctuation(0, "{")
    if source.startswith("}", position):
        return members
    while mark != "}":
        key, position = _DECODER.raw_decode(source, position)
        if not isinstance(key, str):
            raise ValueError("expected a key")
        _, start = punctuation(position, ":")
        value, end = _DECODER.raw_decode(source, start)
        kind = _KINDS.get(source[start], "number")
        members.append((key, kind, value if kind == "string" else source[start:end]))
        mark, position = punctuation(end, ",}")
    return members


FORMATS = (
    FormatDescription(
        "kimi_k3",
        Signs("kimi_k3"),
        KimiK3Writer,
        KIMI_K3,
        Reasoning(("low", "high", "max")),
        by_vocabulary=True,
    ),
)
