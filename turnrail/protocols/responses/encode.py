"""A reply as a response object, or as its stream of events."""

import time
from collections.abc import Callable, Mapping, Sequence

from turnrail.chat import (
    ArgumentsDelta,
    CallEnd,
    CallStart,
    ChatError,
    Event,
    Finished,
    ReasoningDelta,
    TextDelta,
    Token,
    Usage,
    join_deltas,
)
from turnrail.protocols.body import Json, sse
from turnrail.protocols.logprobs import confidence_field, logprob_entries
from turnrail.protocols.protocol import ReplyInfo, openai_envelope
from turnrail.protocols.responses.items import MessageOutput, OutputItem, ReasoningOutput, call_output
from turnrail.protocols.responses.models import ResponsesBody
from turnrail.protocols.responses.store import StoreFault
from turnrail.protocols.responses.tools import OriginalTool
from turnrail.vocabulary import Vocabulary


def envelope(error: ChatError) -> Json:
    """OpenAI's envelope, but the conversation that other layers call `messages` is `input` here."""
    body = openai_envelope(error)
    if error.param == "messages":
        body["error"]["param"] = "input"
    return body


class ResponseEncoder:
    def __init__(
        self,
        info: ReplyInfo,
        body: ResponsesBody,
        originals: Mapping[str, OriginalTool],
        vocabulary: Vocabulary,
        save: Callable[[Json], bool] | None,
    ) -> None:
        """`save` stores a response, or says that it cannot."""
        self._originals = originals
        self._summary = body.reasoning_summary is not None
        self._vocabulary = vocabulary
        self._save = save
        self.stores = save is not None
        self._response = _fresh_response(info, body)
        self._items: list[OutputItem] = []
        self._open: OutputItem | None = None
        self._logprobs: list[Json] = []
        self._sent = 0

    def buffered(self, choices: Sequence[Sequence[Event]]) -> Json:
        for event in join_deltas(choices[0]):
            self._advance(event)
        return self._response

    def event(self, choice: int, event: Event) -> bytes:
        return self._opening() + self._send(self._advance(event))

    def keep_alive(self) -> bytes:
        if self._items or self._response["status"] != "in_progress":
            return b": keep-alive\n\n"
        # Codex times the gaps between events, not bytes, and the longest gap comes before the first token.
        return self._opening() or self._send([self._lifecycle("in_progress")])

    def store(self) -> Json:
        response = self._response
        try:
            if self._save is None or self._save(response):
                return response
            reason = "it is larger than this server's store"
        except StoreFault as fault:
            reason = f"the store failed: {fault.reason}"
        warnings = (*response["warnings"], f"store: not stored, since {reason}")
        self._response = response | {"store": False, "warnings": warnings}
        return self._response

    def end(self) -> bytes:
        return self._send([self._lifecycle(self._response["status"])])

    def failure(self, error: ChatError) -> bytes:
        """SDKs raise on an `error` key; Codex and the AI SDK wait for `response.failed`."""
        opening = self._opening()
        if self._open:
            self._open.close("incomplete")
        fault = envelope(error)["error"]
        self._conclude("failed", error={"code": "server_error", "message": error.message})
        return opening + self._send([fault | {"type": "error", "error": fault}, self._lifecycle("failed")])

    def _advance(self, event: Event) -> list[Json]:
        """Add an event to the response, and return the stream events that tell of the change."""
        match event:
            case ReasoningDelta():
                opening = []
                if not isinstance(self._open, ReasoningOutput):
                    opening = self._begin(ReasoningOutput(len(self._items), summary=self._summary))
                return opening + self._items[-1].write(event.text)
            case TextDelta():
                opening = [] if isinstance(self._open, MessageOutput) else self._begin_message()
                return opening + self._items[-1].write(event.text)
            case CallStart():
                original = self._originals.get(event.name) or OriginalTool(event.name, None, free_text=False)
                return self._begin(call_output(len(self._items), event.id, original))
            case ArgumentsDelta():
                return self._items[-1].write(event.text)
            case CallEnd():
                return self._close("completed")
            case Token():
                self._logprobs += logprob_entries(event, self._vocabulary)
            case Finished():
                return self._finish(event)
        return []

    def _begin(self, item: OutputItem) -> list[Json]:
        closing = self._close("completed")
        self._items.append(item)
        self._open = item
        return closing + item.open()

    def _begin_message(self) -> list[Json]:
        return self._begin(MessageOutput(len(self._items), self._logprobs))

    def _close(self, status: str) -> list[Json]:
        item, self._open = self._open, None
        return item.close(status) if item else []

    def _finish(self, finished: Finished) -> list[Json]:
        events = []
        if finished.reason == "stop" and not isinstance(self._open, MessageOutput):
            # Agent loops ask again, without end, until they get a message.
            events += self._begin_message()
        if finished.reason == "length":
            status, outcome = "incomplete", {"incomplete_details": {"reason": "max_output_tokens"}}
        else:
            status, outcome = "completed", {}
            self._response["completed_at"] = int(time.time())
        events += self._close(status)
        outcome |= confidence_field(finished)
        self._conclude(status, usage=_usage(finished.usage), warnings=finished.warnings, **outcome)
        return events

    def _conclude(self, status: str, **fields: object) -> None:
        # A new object, since a stream can fail while another thread is storing the old one.
        output = [item.json() for item in self._items]
        self._response = self._response | {"status": status, "output": output, **fields}

    def _opening(self) -> bytes:
        return b"" if self._sent else self._send([self._lifecycle("created"), self._lifecycle("in_progress")])

    def _lifecycle(self, phase: str) -> Json:
        return {"type": f"response.{phase}", "response": self._response}

    def _send(self, events: list[Json]) -> bytes:
        numbered = enumerate(events, self._sent)
        self._sent += len(events)
        return b"".join(sse(event | {"sequence_number": number}, event["type"]) for number, event in numbered)


def _fresh_response(info: ReplyInfo, body: ResponsesBody) -> Json:
    return {
        "id": f"resp_{info.id}",
        "object": "response",
        "created_at": info.created,
        "completed_at": None,
        "model": info.model,
        "status": "in_progress",
        "output": [],
        "error": None,
        "incomplete_details": None,
        "usage": None,
        "instructions": body.instructions,
        "previous_response_id": body.previous_response_id,
        "tools": body.tools or [],
        "tool_choice": body.tool_choice or "auto",
        "parallel_tool_calls": body.parallel_tool_calls is not False,
        "text": {"format": (body.text and body.text.format) or {"type": "text"}},
        "reasoning": {"effort": body.reasoning and body.reasoning.effort, "summary": body.reasoning_summary},
        "max_output_tokens": body.max_output_tokens,
        "temperature": body.temperature,
        "top_p": body.top_p,
        "truncation": "disabled",
        "metadata": body.metadata or {},
        "store": body.store is not False,
        "warnings": info.warnings,
    }


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.prompt_tokens,
        "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
        "output_tokens": usage.completion_tokens,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        "total_tokens": usage.prompt_tokens + usage.completion_tokens,
    }
