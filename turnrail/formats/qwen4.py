"""Qwen4. Its maker ships an encoder instead of a template, and this writer follows vLLM's port of that.

    <|im_start|>system
    Reasoning effort is set to high.<|im_end|>
    <|im_start|>user
    Hi.<|im_end|>
    <|im_start|>assistant
    <think>I need the gauge.</think>Checking.<tool_call>
    <function=tide>
    <parameter=port>
    Oban
    </parameter>
    </function>
    </tool_call><|im_end|>
    <|im_start|>tool
    4.1 m
    <|im_end|>

A call is Qwen3.5's, with the same limit on raw values. No newline pads a marker, and a call counts only after
its control token. The encoder tokenizes each part of a turn by itself, so neighbouring texts are not joined.
"""

from collections.abc import Sequence
from dataclasses import replace

from turnrail.chat import Call, Message, Tool
from turnrail.codecs.keyed import Keyed
from turnrail.formats.description import FormatDescription, Signs
from turnrail.formats.qwen import QWEN3_5
from turnrail.parsers.description import Channel
from turnrail.prompt.conversation import (
    Conversation,
    Source,
    Traits,
    arguments_of,
    last_question,
    paired,
    spaced_json,
    with_answer_note,
    with_late_tools_as_text,
    with_tools_first,
)
from turnrail.prompt.memo import JsonMemo
from turnrail.prompt.reasoning import Reasoning
from turnrail.vocabulary import Segment

assert QWEN3_5.calls and isinstance(QWEN3_5.calls.arguments, Keyed), "Qwen3.5 writes parameter tags"
_ARGUMENTS = replace(QWEN3_5.calls.arguments, python_scalars=False)

QWEN4 = replace(
    QWEN3_5,
    think=Channel("<think>", "</think>", may_stay_open=True),
    calls=replace(
        QWEN3_5.calls, open="<tool_call>", arguments=_ARGUMENTS, separator="<tool_call>\n", bare=()
    ),
)

_BEFORE_TOOLS = """# Tools

You may call one or more functions to assist with the user query.

You are provided with function signatures within <tools></tools> XML tags:
<tools>
"""
_AFTER_TOOLS = "</tools>\n\nIf you choose to call a function, use exactly this format:\n"
_EXAMPLE = Call("", "{function-name}", '{"{parameter-name}": "{parameter-value}"}')
_PRESERVE = "preserve_thinking"


class Qwen4Writer:
    traits = Traits(options=frozenset([_PRESERVE]))

    def __init__(self, source: Source) -> None:
        self._start = source.control("<|im_start|>")
        self._end = source.control("<|im_end|>")
        self._think = source.control("<think>")
        self._end_think = source.control("</think>")
        self._call = source.control("<tool_call>")
        self._end_call = source.control("</tool_call>")
        self._declare = JsonMemo(spaced_json)

    def write(self, conversation: Conversation) -> list[Segment]:
        conversation = with_answer_note(with_tools_first(with_late_tools_as_text(conversation)))
        thinking = conversation.thinking is not False
        effort = (conversation.effort or "high") if thinking else "off"
        out = self._turn(
            "system", [f"Reasoning effort is set to {effort}.", *self._tools(conversation.tools)]
        )

        messages, forgotten = conversation.closed, -1
        if conversation.options.get(_PRESERVE) is False:
            forgotten = last_question(messages)
        for position, (message, _) in enumerate(paired(messages)):
            body: list[Segment] = [*_texts(message)]
            if message.role == "assistant":
                body = self._reply(message, with_reasoning=position > forgotten)
            elif message.role == "tool":
                body.append("\n")
            out += self._turn(message.role, body)

        last = conversation.last_turn
        out += [self._start, "assistant\n"]
        if thinking and not last.text:
            out += [self._think, (last.reasoning or "").lstrip()]
        else:
            out += self._reply(last, with_reasoning=True)
        return [segment for segment in out if segment != ""]

    def _turn(self, role: str, body: list[Segment]) -> list[Segment]:
        return [self._start, f"{role}\n", *body, self._end, "\n"]

    def _tools(self, tools: Sequence[Tool]) -> list[Segment]:
        if not tools:
            return []
        lines = [segment for tool in tools for segment in (self._declare(tool.declaration), "\n")]
        return ["\n\n", _BEFORE_TOOLS, *lines, _AFTER_TOOLS, *self._written(_EXAMPLE)]

    def _reply(self, message: Message, *, with_reasoning: bool) -> list[Segment]:
        reasoning = (message.reasoning or "").strip() if with_reasoning else ""
        calls = [segment for call in message.calls for segment in self._written(call)]
        return [self._think, reasoning, self._end_think, *_trimmed(_texts(message)), *calls]

    def _written(self, call: Call) -> list[Segment]:
        function = f"<function={call.name}>\n{_ARGUMENTS.write(arguments_of(call))}</function>\n"
        return [self._call, "\n", function, self._end_call]


def _texts(message: Message) -> list[str]:
    return [part for part in message.content if isinstance(part, str)]


def _trimmed(parts: list[str]) -> list[str]:
    """The parts without the whitespace at either end of their whole text."""
    visible = [position for position, part in enumerate(parts) if part.strip()]
    if not visible:
        return []
    kept = parts[visible[0] : visible[-1] + 1]
    kept[0] = kept[0].lstrip()
    kept[-1] = kept[-1].rstrip()
    return kept


FORMATS = (
    FormatDescription("qwen4", Signs("qwen4_moe"), Qwen4Writer, QWEN4, Reasoning(("low", "high", "xhigh"))),
)
