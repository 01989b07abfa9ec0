"""Recent responses, kept in memory for `previous_response_id`, `item_reference` and retrieval.

Each record holds its whole conversation, so that losing an ancestor never breaks it. Equal items are held
once, so a conversation costs its length and not the square of it, whether it is chained or resent.
"""

import threading
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from turnrail.protocols.body import dumps

# What Python spends beside the bytes themselves, rounded up.
_ENTRY_BYTES = 256
_POINTER_BYTES = 8


@dataclass(frozen=True, slots=True)
class _Record:
    response: bytes
    conversation: tuple[bytes, ...]
    output_ids: tuple[str, ...]
    """The ids of the conversation's last items."""

    @property
    def own_size(self) -> int:
        entries = 2 + len(self.output_ids)
        return len(self.response) + _ENTRY_BYTES * entries + _POINTER_BYTES * len(self.conversation)


@dataclass(slots=True)
class _SharedItem:
    item: bytes
    holders: int = 0


class ResponseStore:
    """Thread-safe. Past `capacity` bytes, the response that was used longest ago is forgotten."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.size = 0
        self._records: OrderedDict[str, _Record] = OrderedDict()
        self._items: dict[bytes, _SharedItem] = {}
        self._response_of_item: dict[str, str] = {}
        self._lock = threading.Lock()

    def save(self, response: Mapping[str, Any], history: Sequence[bytes]) -> bool:
        """Keeps a response and the items that led to it. False if it would not fit an empty store."""
        conversation = (*history, *map(dumps, response["output"]))
        body = _trimmed(dumps(response))
        output_ids = tuple(item["id"] for item in response["output"])
        alone = _Record(body, conversation, output_ids).own_size + sum(map(_item_size, set(conversation)))
        if alone > self.capacity:
            return False
        with self._lock:
            record = _Record(body, tuple(map(self._hold, conversation)), output_ids)
            self._records[response["id"]] = record
            self._response_of_item.update(dict.fromkeys(output_ids, response["id"]))
            self.size += record.own_size
            while self.size > self.capacity:
                self._forget(next(iter(self._records)))
        return True

    def response(self, response_id: str) -> bytes | None:
        record = self._use(response_id)
        return record.response if record else None

    def conversation(self, response_id: str) -> tuple[bytes, ...] | None:
        """The items that led to a response, and its output, each as JSON."""
        record = self._use(response_id)
        return record.conversation if record else None

    def item(self, item_id: str) -> bytes | None:
        record = self._use(self._response_of_item.get(item_id, ""))
        if record is None:
            return None
        output = record.conversation[-len(record.output_ids) :]
        return output[record.output_ids.index(item_id)]

    def delete(self, response_id: str) -> bool:
        with self._lock:
            known = response_id in self._records
            if known:
                self._forget(response_id)
            return known

    def _use(self, response_id: str) -> _Record | None:
        with self._lock:
            if response_id in self._records:
                self._records.move_to_end(response_id)
            return self._records.get(response_id)

    def _hold(self, item: bytes) -> bytes:
        shared = self._items.get(item)
        if shared is None:
            item = _trimmed(item)
            shared = self._items[item] = _SharedItem(item)
            self.size += _item_size(item)
        shared.holders += 1
        return shared.item

    def _forget(self, response_id: str) -> None:
        record = self._records.pop(response_id)
        self.size -= record.own_size
        for item_id in record.output_ids:
            del self._response_of_item[item_id]
        for item in record.conversation:
            shared = self._items[item]
            shared.holders -= 1
            if not shared.holders:
                del self._items[item]
                self.size -= _item_size(item)


def _item_size(item: bytes) -> int:
    return len(item) + _ENTRY_BYTES


def _trimmed(data: bytes) -> bytes:
    """A copy. What orjson returns keeps its whole working buffer, however little is used."""
    return bytes(memoryview(data))
