"""Kimi K2 and Kimi-Linear, and K2.5, which adds reasoning. The line breaks are not on the wire.

    <|im_user|>user<|im_middle|>Hi.<|im_end|><|im_assistant|>assistant<|im_middle|>
    <think>I need the gauge.</think>Checking.<|tool_calls_section_begin|>
    <|tool_call_begin|>functions.tide:0<|tool_call_argument_begin|>{"port": "Oban"}<|tool_call_end|>
    <|tool_calls_section_end|><|im_end|>

The prompt is written without a template, because Kimi-Linear ships none, and K2.5's gives the wrong tool
declarations without code that sits beside its tokenizer.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from turnrail.chat import Call, Message
from turnrail.codecs.json_object import JsonObject
from turnrail.formats.description import FormatDescription, Signs
from turnrail.parsers.description import Calls, Channel, ReplyFormat
from turnrail.prompt import typescript
from turnrail.prompt.conversation import (
    Conversation,
    Source,
    Traits,
    joined,
    last_answer,
    paired,
    sorted_json,
    with_answer_note,
    with_tools_first,
)
from turnrail.prompt.memo import JsonMemo
from turnrail.prompt.reasoning import Reasoning
from turnrail.vocabulary import Segment

KIMI_K2 = ReplyFormat(
    controls=(
        "<|im_middle|>",
        "<|tool_calls_section_begin|>",
        "<|tool_calls_section_end|>",
        "<|tool_call_begin|>",
        "<|tool_call_argument_begin|>",
        "<|tool_call_end|>",
    ),
    stops=("<|im_end|>",),
    cues=("<|im_middle|>",),
    calls=Calls(
        open="<|tool_calls_section_begin|>",
        heads=("<|tool_call_begin|>functions.{name}:{index}<|tool_call_argument_begin|>",),
        arguments=JsonObject(),
        tail="<|tool_call_end|>",
        close="<|tool_calls_section_end|>",
        sorted_keys=True,
    ),
)

KIMI_K2_5 = replace(
    KIMI_K2,
    controls=(*KIMI_K2.controls, "<think>", "</think>"),
    think=Channel("<think>", "</think>", may_stay_open=True),
)

_DEFAULT_SYSTEM = "You are Kimi, an AI assistant created by Moonshot AI."
_ROLE_TOKENS = {
    "system": "<|im_system|>",
    "tool": "<|im_system|>",
    "user": "<|im_user|>",
    "assistant": "<|im_assistant|>",
}


class KimiK2Writer:
    def __init__(
        self,
        source: Source,
        declare: Callable[[Any], str] = sorted_json,
        default_system: bool = False,
        think: Literal["never", "model", "cue"] = "never",
    ) -> None:
        """`think` says who opens the reasoning: nobody, the model, or the prompt's last token."""
        self._default_system = default_system
        self._think = think
        self._token = source.control
        self._roles = {role: source.control(spelling) for role, spelling in _ROLE_TOKENS.items()}
        self._declare = JsonMemo(declare)
        options = ["preserve_thinking"] if think != "never" else []
        self.traits = Traits(names=True, options=frozenset(options))

    def write(self, conversation: Conversation) -> list[Segment]:
        conversation = with_tools_first(conversation)
        needs_system = conversation.messages[0].role != "system"
        conversation = with_answer_note(conversation)
        messages = conversation.closed
        end = self._token("<|im_end|>")
        out: list[Segment] = []
        if conversation.tools:
            declarations = self._declare([tool.declaration for tool in conversation.tools])
            out += [*self._header(Message("system", name="tool_declare")), declarations, end]
        if self._default_system and needs_system:
            out += [*self._header(Message("system")), _DEFAULT_SYSTEM, end, "\n"]

        forgotten = -1 if conversation.options.get("preserve_thinking") else last_answer(messages)
        # An id is the only place where a call's name appears, so the client's ids are replaced.
        ids: dict[Call, str] = {}
        count = 0
        for position, (message, answered) in enumerate(paired(messages)):
            out += self._header(message)
            if message.role == "tool":
                out.append(f"## Return of {ids[answered] if answered else message.call_id}\n")
            elif message.role == "assistant":
                out += self._reasoning(message.reasoning if position > forgotten else None)
            out.append(message.text)
            if message.calls:
                out.append(self._token("<|tool_calls_section_begin|>"))
                for call in message.calls:
                    ids[call] = f"functions.{call.name}:{count}"
                    count += 1
                    out += self._call(ids[call], call.arguments or "{}")
                out.append(self._token("<|tool_calls_section_end|>"))
            out.append(end)
        return joined(out + self._last_turn(conversation))

    def _last_turn(self, conversation: Conversation) -> list[Segment]:
        last = conversation.last_turn
        out = self._header(last)
        if last.text or conversation.thinking is False:
            out += [*self._reasoning(last.reasoning), last.text]
        elif last.reasoning or self._think == "cue":
            out += [self._token("<think>"), last.reasoning or ""]
        return out

    def _header(self, message: Message) -> list[Segment]:
        return [self._roles[message.role], message.name or message.role, self._token("<|im_middle|>")]

    def _reasoning(self, text: str | None) -> list[Segment]:
        if self._think == "never":
            return []
        return [self._token("<think>"), text or "", self._token("</think>")]

    def _call(self, call_id: str, arguments: str) -> list[Segment]:
        begin, middle = self._token("<|tool_call_begin|>"), self._token("<|tool_call_argument_begin|>")
        return [begin, call_id, middle, arguments, self._token("<|tool_call_end|>")]


FORMATS = (
    FormatDescription(
        "kimi_k2_5",
        Signs("kimi_k25"),
        partial(KimiK2Writer, declare=typescript.namespace, think="cue"),
        KIMI_K2_5,
        Reasoning(),
    ),
    FormatDescription(
        "kimi_k2_thinking",
        Signs("kimi_k2", ("<think>",)),
        partial(KimiK2Writer, default_system=True, think="model"),
        KIMI_K2_5,
        Reasoning(optional=False),
    ),
    FormatDescription("kimi_k2", Signs("kimi_k2"), partial(KimiK2Writer, default_system=True), KIMI_K2),
    FormatDescription("kimi_linear", Signs("kimi_linear"), KimiK2Writer, KIMI_K2, by_vocabulary=True),
)
