"""Kimi K2, K2.5 and Kimi-Linear.

Written natively because Linear ships no template, and K2.5's gives the wrong declarations without code that
sits beside its tokenizer.

    <|im_user|>user<|im_middle|>Hi.<|im_end|><|im_assistant|>assistant<|im_middle|>
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from turnrail.chat import Call, Message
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
from turnrail.vocabulary import Segment

_DEFAULT_SYSTEM = "You are Kimi, an AI assistant created by Moonshot AI."
_ROLE_TOKENS = {
    "system": "<|im_system|>",
    "tool": "<|im_system|>",
    "user": "<|im_user|>",
    "assistant": "<|im_assistant|>",
}


@dataclass(frozen=True)
class KimiK2:
    declare: Callable[[Any], str] = sorted_json
    default_system: bool = False
    think: Literal["never", "model", "cue"] = "never"
    """Who opens the reasoning."""

    def __call__(self, source: Source) -> "KimiK2Writer":
        return KimiK2Writer(source, self)


class KimiK2Writer:
    def __init__(self, source: Source, variant: KimiK2) -> None:
        self._variant = variant
        self._token = source.control
        self._roles = {role: source.control(spelling) for role, spelling in _ROLE_TOKENS.items()}
        self._declare = JsonMemo(variant.declare)
        options = ["preserve_thinking"] if variant.think != "never" else []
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
        if self._variant.default_system and needs_system:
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
        if conversation.open:
            last = conversation.messages[-1]
            if last.text:
                return [*self._header(last), *self._reasoning(last.reasoning), last.text]
            return [*self._header(last), self._token("<think>"), last.reasoning or ""]
        header = self._header(Message("assistant"))
        if conversation.thinking is False:
            return header + self._reasoning(None)
        return [*header, self._token("<think>")] if self._variant.think == "cue" else header

    def _header(self, message: Message) -> list[Segment]:
        return [self._roles[message.role], message.name or message.role, self._token("<|im_middle|>")]

    def _reasoning(self, text: str | None) -> list[Segment]:
        if self._variant.think == "never":
            return []
        return [self._token("<think>"), text or "", self._token("</think>")]

    def _call(self, call_id: str, arguments: str) -> list[Segment]:
        begin, middle = self._token("<|tool_call_begin|>"), self._token("<|tool_call_argument_begin|>")
        return [begin, call_id, middle, arguments, self._token("<|tool_call_end|>")]
