"""The items of a response's output. Each knows its JSON and the events that open, extend and finish it."""

import json
import secrets
from abc import ABC, abstractmethod

from turnrail.protocols.body import Json
from turnrail.protocols.free_text import FreeText
from turnrail.protocols.opaque_reasoning import pack_reasoning
from turnrail.protocols.responses.tools import OriginalTool


class OutputItem(ABC):
    def __init__(self, prefix: str, index: int) -> None:
        self.id = f"{prefix}_{secrets.token_hex(16)}"
        self.status = "in_progress"
        self._index = index
        self._pieces: list[str] = []

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    @abstractmethod
    def json(self) -> Json: ...

    @abstractmethod
    def write(self, text: str) -> list[Json]: ...

    def open(self) -> list[Json]:
        return [self._item_event("added")]

    def close(self, status: str) -> list[Json]:
        self.status = status
        return [self._item_event("done")]

    def _item_event(self, phase: str) -> Json:
        return {"type": f"response.output_item.{phase}", "output_index": self._index, "item": self.json()}

    def _event(self, kind: str, **fields: object) -> Json:
        return {"type": f"response.{kind}", "item_id": self.id, "output_index": self._index, **fields}


class ReasoningOutput(OutputItem):
    """Clients differ in which of `content`, `summary` and `encrypted_content` they show or send back."""

    def __init__(self, index: int, *, summary: bool) -> None:
        super().__init__("rs", index)
        self._summary = summary

    def json(self) -> Json:
        text = self.text
        item: Json = {"id": self.id, "type": "reasoning", "status": self.status, "summary": [], "content": []}
        if text:
            item |= {"content": [self._content()], "encrypted_content": pack_reasoning(text)}
            item["summary"] = [self._summary_part()] if self._summary else []
        return item

    def open(self) -> list[Json]:
        return [*super().open(), *self._part_events("added")]

    def write(self, text: str) -> list[Json]:
        self._pieces.append(text)
        return self._text_events("delta", delta=text)

    def close(self, status: str) -> list[Json]:
        return [
            *self._text_events("done", text=self.text),
            *self._part_events("done"),
            *super().close(status),
        ]

    def _content(self) -> Json:
        return {"type": "reasoning_text", "text": self.text}

    def _summary_part(self) -> Json:
        return {"type": "summary_text", "text": self.text}

    def _part_events(self, phase: str) -> list[Json]:
        events = [self._event(f"content_part.{phase}", content_index=0, part=self._content())]
        if self._summary:
            events.append(
                self._event(f"reasoning_summary_part.{phase}", summary_index=0, part=self._summary_part())
            )
        return events

    def _text_events(self, phase: str, **fields: str) -> list[Json]:
        events = [self._event(f"reasoning_text.{phase}", content_index=0, **fields)]
        if self._summary:
            events.append(self._event(f"reasoning_summary_text.{phase}", summary_index=0, **fields))
        return events


class MessageOutput(OutputItem):
    def __init__(self, index: int, logprobs: list[Json]) -> None:
        """The caller adds to `logprobs` as tokens arrive, and each delta carries the new entries."""
        super().__init__("msg", index)
        self._logprobs = logprobs
        self._reported = 0

    def json(self) -> Json:
        content = [] if self.status == "in_progress" else [self._content(self._logprobs)]
        return {
            "id": self.id,
            "type": "message",
            "role": "assistant",
            "status": self.status,
            "content": content,
        }

    def open(self) -> list[Json]:
        return [*super().open(), self._event("content_part.added", content_index=0, part=self._content([]))]

    def write(self, text: str) -> list[Json]:
        self._pieces.append(text)
        new, self._reported = self._logprobs[self._reported :], len(self._logprobs)
        return [self._event("output_text.delta", content_index=0, delta=text, logprobs=new)]

    def close(self, status: str) -> list[Json]:
        return [
            self._event("output_text.done", content_index=0, text=self.text, logprobs=self._logprobs),
            self._event("content_part.done", content_index=0, part=self._content(self._logprobs)),
            *super().close(status),
        ]

    def _content(self, logprobs: list[Json]) -> Json:
        return {"type": "output_text", "text": self.text, "annotations": [], "logprobs": logprobs}


class CallOutput(OutputItem):
    def __init__(self, index: int, call_id: str, original: OriginalTool) -> None:
        super().__init__("ctc" if original.free_text else "fc", index)
        self._free_text = FreeText() if original.free_text else None
        self._type = "custom_tool_call" if original.free_text else "function_call"
        self._field = "input" if original.free_text else "arguments"
        namespace = {"namespace": original.namespace} if original.namespace else {}
        self._call = {"call_id": call_id, "name": original.name, **namespace}

    def json(self) -> Json:
        return {
            "id": self.id,
            "type": self._type,
            "status": self.status,
            **self._call,
            self._field: self.text,
        }

    def write(self, text: str) -> list[Json]:
        if self._free_text:
            text = self._free_text.feed(text)
        self._pieces.append(text)
        return [self._event(f"{self._type}_{self._field}.delta", delta=text)] if text else []

    def close(self, status: str) -> list[Json]:
        if status != "completed":
            # Agents run a call as soon as they see its `done`, whatever its status.
            self.status = status
            return []
        fields = {"name": self._call["name"], self._field: self.text}
        return [self._event(f"{self._type}_{self._field}.done", **fields), *super().close(status)]


class SearchOutput(OutputItem):
    """Its arguments are an object, so the protocol has no way to stream them."""

    def __init__(self, index: int, call_id: str) -> None:
        super().__init__("tsc", index)
        self._call_id = call_id

    def json(self) -> Json:
        return {
            "id": self.id,
            "type": "tool_search_call",
            "status": self.status,
            "call_id": self._call_id,
            "execution": "client",
            "arguments": json.loads(self.text) if self.status == "completed" else {},
        }

    def write(self, text: str) -> list[Json]:
        self._pieces.append(text)
        return []

    def close(self, status: str) -> list[Json]:
        events = super().close(status)
        return events if status == "completed" else []


def call_output(index: int, call_id: str, original: OriginalTool) -> OutputItem:
    return SearchOutput(index, call_id) if original.is_search else CallOutput(index, call_id, original)
