"""Remembered results within a bound on bytes."""

from collections.abc import Callable
from threading import Lock
from typing import Any, Generic, TypeVar

import orjson

Key = TypeVar("Key")
Value = TypeVar("Value")

_ENTRY_BYTES = 200


class Memo(Generic[Key, Value]):
    """Two dicts. When the young one is full it replaces the old one, so only what is kept again survives.

    A prompt makes thousands of lookups, so a hit must be one `dict.get`, with no lock and no bookkeeping.
    """

    def __init__(self, capacity: int) -> None:
        self.young: dict[Key, Value] = {}
        self._old: dict[Key, Value] = {}
        self._bytes_per_dict = capacity // 2
        self._used = 0
        self._lock = Lock()

    def get(self, key: Key) -> Value | None:
        value = self.young.get(key)
        return self._old.get(key) if value is None else value

    def keep(self, key: Key, value: Value, size: int) -> None:
        size += _ENTRY_BYTES
        if key in self.young or size > self._bytes_per_dict:
            return
        with self._lock:
            if self._used + size > self._bytes_per_dict:
                self._old, self.young, self._used = self.young, {}, 0
            self.young[key] = value
            self._used += size


class JsonMemo(Generic[Value]):
    """A function of JSON data, such as tool declarations, remembered by the data's serialized form."""

    _BYTES_PER_JSON_BYTE = 10  # Generous enough for a result that is a tree of Python objects.

    def __init__(self, function: Callable[[Any], Value], capacity: int = 64 << 20) -> None:
        self._function = function
        self._memo: Memo[bytes, Value] = Memo(capacity)

    def __call__(self, data: Any) -> Value:
        try:
            key = bytes(memoryview(orjson.dumps(data)))  # A copy, without orjson's spare buffer.
        except TypeError:  # Integers beyond 64 bits, lone surrogates or deep nesting.
            return self._function(data)
        value = self._memo.get(key)
        if value is None:
            value = self._function(data)
        self._memo.keep(key, value, len(key) * self._BYTES_PER_JSON_BYTE)
        return value
