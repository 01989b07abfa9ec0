"""The keys and values at the start of a GGUF file, in llama.cpp's own reader and writer."""

import os
from collections.abc import Iterable, Sequence
from ctypes import POINTER, Structure, c_bool, c_char_p, c_int, c_int32, c_int64, c_size_t, c_void_p
from functools import partial
from pathlib import Path

from turnrail.model.gguf.native import LlamaFailed, ggml_function, succeeded

_INT32 = 5
_FIRST_TRY_BYTES = 4 << 20
_LARGEST_BYTES = 256 << 20
"""The largest vocabularies take about 16 MB."""


class _ReadOptions(Structure):
    _fields_ = (("no_alloc", c_bool), ("tensors", c_void_p))


_declare = partial(ggml_function, "ggml-base")
_parse = _declare("gguf_init_from_buffer", c_void_p, c_char_p, c_size_t, _ReadOptions)
_empty = _declare("gguf_init_empty", c_void_p)
_copy_keys = _declare("gguf_set_kv", None, c_void_p, c_void_p)
_find = _declare("gguf_find_key", c_int64, c_void_p, c_char_p)
_remove = _declare("gguf_remove_key", c_int64, c_void_p, c_char_p)
_count = _declare("gguf_get_arr_n", c_size_t, c_void_p, c_int64)
_get_text = _declare("gguf_get_val_str", c_char_p, c_void_p, c_int64)
_get_text_at = _declare("gguf_get_arr_str", c_char_p, c_void_p, c_int64, c_size_t)
_get_numbers = _declare("gguf_get_arr_data", POINTER(c_int32), c_void_p, c_int64)
_set_flag = _declare("gguf_set_val_bool", None, c_void_p, c_char_p, c_bool)
_set_texts = _declare("gguf_set_arr_str", None, c_void_p, c_char_p, c_void_p, c_size_t)
_set_numbers = _declare("gguf_set_arr_data", None, c_void_p, c_char_p, c_int, c_void_p, c_size_t)
_write = _declare("gguf_write_to_file", c_bool, c_void_p, c_char_p, c_bool)


class Header:
    """Without the list of tensors. It is never freed, since only a short-lived process holds one."""

    def __init__(self, start_of_file: bytes) -> None:
        self._handle = _empty()
        _copy_keys(self._handle, succeeded(_parse, start_of_file, len(start_of_file), _ReadOptions(True)))

    @classmethod
    def read(cls, chunks: Iterable[bytes]) -> "Header":
        """A header does not state its length, so ever more is read until it parses."""
        start, next_try = bytearray(), _FIRST_TRY_BYTES
        for chunk in chunks:
            start += chunk
            if len(start) >= next_try:
                try:
                    return cls(bytes(start))
                except LlamaFailed:
                    if (next_try := next_try * 2) > _LARGEST_BYTES:
                        raise
        return cls(bytes(start))

    def text(self, key: str) -> str:
        index = _find(self._handle, key.encode())
        return _get_text(self._handle, index).decode(errors="replace") if index >= 0 else ""

    def texts(self, key: str) -> list[bytes]:
        index = _find(self._handle, key.encode())
        count = _count(self._handle, index) if index >= 0 else 0
        return [_get_text_at(self._handle, index, n) for n in range(count)]

    def numbers(self, key: str) -> list[int]:
        index = _find(self._handle, key.encode())
        return _get_numbers(self._handle, index)[: _count(self._handle, index)] if index >= 0 else []

    def set_flag(self, key: str, value: bool) -> None:
        _set_flag(self._handle, key.encode(), value)

    def set_texts(self, key: str, values: Sequence[bytes]) -> None:
        _set_texts(self._handle, key.encode(), (c_char_p * len(values))(*values), len(values))

    def set_numbers(self, key: str, values: Sequence[int]) -> None:
        _set_numbers(self._handle, key.encode(), _INT32, (c_int32 * len(values))(*values), len(values))

    def remove(self, *keys: str) -> None:
        for key in keys:
            _remove(self._handle, key.encode())

    def write(self, path: Path) -> None:
        if not _write(self._handle, os.fsencode(path), False):
            raise OSError(f"{path} could not be written")
