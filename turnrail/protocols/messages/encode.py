"""A reply as Anthropic's message, or as its stream of events, and Anthropic's error envelope."""

import json
from collections.abc import Sequence
from typing import Any

from turnrail.chat import (
    ArgumentsDelta,
    CallEnd,
    CallStart,
    ChatError,
    Event,
    Finished,
    ImageRefused,
    PromptTooLong,
    ReasoningDelta,
    Started,
    TextDelta,
    Usage,
    fold,
)
from turnrail.protocols.body import Json, sse
from turnrail.protocols.logprobs import confidence_field
from turnrail.protocols.opaque_reasoning import pack_reasoning
from turnrail.protocols.protocol import ReplyInfo

NO_THREADS = "thread_unsupported_request"
"""On this code the SDK sends the request again with its whole history, and carries on without threads."""

_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
}
_STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens"}


class MessageEncoder:
    def __init__(self, info: ReplyInfo, *, omit_thinking: bool) -> None:
        self._info = info
        self._omit_thinking = omit_thinking
        self._index = -1
        self._open: str | None = None
        self._omitted: list[str] = []

    def buffered(self, choices: Sequence[Sequence[Event]]) -> Json:
        reply = fold(choices[0])
        finished = reply.finished
        assert finished is not None
        content: list[Json] = []
        if reply.reasoning:
            shown, omitted = ("", reply.reasoning) if self._omit_thinking else (reply.reasoning, "")
            content.append({"type": "thinking", "thinking": shown, "signature": pack_reasoning(omitted)})
        if reply.text:
            content.append({"type": "text", "text": reply.text})
        cut = []
        for call in reply.calls:
            if call.complete:
                content.append(_tool_use(call.id, call.name, json.loads(call.arguments)))
            else:
                partial = {"tool_use_id": call.id, "name": call.name, "partial_json": call.arguments}
                cut.append({"type": "incomplete_tool_use", **partial})
        message = self._message(content, finished.usage, finished.warnings) | _stop(finished)
        return message | confidence_field(finished) | ({"incomplete_content": cut} if cut else {})

    def event(self, choice: int, event: Event) -> bytes:
        match event:
            case Started():
                return _event("message_start", message=self._message([], event.usage, self._info.warnings))
            case ReasoningDelta():
                opening = self._enter({"type": "thinking", "thinking": "", "signature": ""})
                if self._omit_thinking:
                    self._omitted.append(event.text)
                    return opening
                return opening + self._delta(type="thinking_delta", thinking=event.text)
            case TextDelta():
                opening = self._enter({"type": "text", "text": ""})
                return opening + self._delta(type="text_delta", text=event.text)
            case CallStart():
                return self._enter(_tool_use(event.id, event.name, {}))
            case ArgumentsDelta():
                return self._delta(type="input_json_delta", partial_json=event.text)
            case CallEnd():
                return self._close()
            case Finished():
                closing = self._close(incomplete=True) if self._open == "tool_use" else self._close()
                totals = {"usage": _usage(event.usage), "warnings": event.warnings} | confidence_field(event)
                return closing + _event("message_delta", delta=_stop(event), **totals)
        return b""

    def keep_alive(self) -> bytes:
        return _event("ping")

    def end(self) -> bytes:
        return _event("message_stop")

    def failure(self, error: ChatError) -> bytes:
        return sse(envelope(error), "error")

    def _message(self, content: list[Json], usage: Usage, warnings: Sequence[str]) -> Json:
        return {
            "id": f"msg_{self._info.id}",
            "type": "message",
            "role": "assistant",
            "model": self._info.model,
            "content": content,
            "stop_reason": None,
            "stop_sequence": None,
            "usage": _usage(usage),
            "warnings": warnings,
        }

    def _enter(self, block: Json) -> bytes:
        """Start this block, unless one of its type is open."""
        if self._open == block["type"]:
            return b""
        closing = self._close()
        self._index += 1
        self._open = block["type"]
        return closing + _event("content_block_start", index=self._index, content_block=block)

    def _delta(self, **delta: str) -> bytes:
        return _event("content_block_delta", index=self._index, delta=delta)

    def _close(self, **flags: bool) -> bytes:
        if self._open is None:
            return b""
        signature = b""
        if self._open == "thinking":
            signature = self._delta(type="signature_delta", signature=pack_reasoning("".join(self._omitted)))
        self._open = None
        return signature + _event("content_block_stop", index=self._index, **flags)


def envelope(error: ChatError) -> Json:
    kind = _ERROR_TYPES.get(error.status, "api_error" if error.status >= 500 else "invalid_request_error")
    details = {"details": {"error_code": error.code}} if error.code == NO_THREADS else {}
    return {"type": "error", "error": {"type": kind, "message": _error_message(error), **details}}


def _error_message(error: ChatError) -> str:
    """Anthropic's envelope has no `param`, so the message starts with the field's path."""
    if isinstance(error, PromptTooLong):
        return f"prompt is too long: {error.tokens} tokens > {error.context_length} maximum"
    if isinstance(error, ImageRefused):
        return f"{error.image_param}: {error.message}"
    if error.param is None or error.code == "unsupported_chat_format":
        return error.message
    return f"{error.param}: {error.message.removeprefix(f'{error.param}: ')}"


def _event(kind: str, **fields: Any) -> bytes:
    return sse({"type": kind, **fields}, kind)


def _tool_use(call_id: str, name: str, arguments: Json) -> Json:
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def _stop(finished: Finished) -> Json:
    if finished.reason == "stop" and finished.stop_string is not None:
        return {"stop_reason": "stop_sequence", "stop_sequence": finished.stop_string}
    reason = "model_context_window_exceeded" if finished.context_full else _STOP_REASONS[finished.reason]
    return {"stop_reason": reason, "stop_sequence": None}


def _usage(usage: Usage) -> Json:
    """Anthropic's `input_tokens` leaves out what was read from the cache."""
    return {
        "input_tokens": usage.prompt_tokens - usage.cached_tokens,
        "cache_read_input_tokens": usage.cached_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": usage.completion_tokens,
        "output_tokens_details": {"thinking_tokens": usage.reasoning_tokens},
    }
