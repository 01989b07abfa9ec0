"""A llama.cpp context: numbered sequences in one pool of cells. A cell has a token's keys and values."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from turnrail.model.gguf.native import LlamaFailed, llama, succeeded
from turnrail.runtime.engines.embedded.network import Feed, Logits

_TO_THE_END = -1


@dataclass(frozen=True, slots=True)
class Shape:
    cells: int
    sequences: int
    tokens_a_pass: int
    threads: int


class Context:
    """llama.cpp aborts on a sequence number that is out of range, so callers must keep below the shape's."""

    def __init__(self, weights: Any, shape: Shape) -> None:
        parameters = llama.llama_context_default_params()
        parameters.n_ctx, parameters.n_seq_max = shape.cells, shape.sequences
        parameters.n_batch = parameters.n_ubatch = shape.tokens_a_pass
        parameters.n_threads = parameters.n_threads_batch = shape.threads
        # Otherwise each sequence gets an equal part of the pool, and a copy must be of a whole part.
        parameters.kv_unified = True
        # Cells that have left a sliding window may be overwritten even in a cache of full size.
        parameters.swa_full = False
        self._handle = succeeded(llama.llama_init_from_model, weights, parameters)
        self._memory = llama.llama_get_memory(self._handle)
        self._batch = llama.llama_batch_ext_init(self._handle)
        self._width = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(weights))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        llama.llama_batch_ext_free(self._batch)
        llama.llama_free(self._handle)

    @property
    def remembers(self) -> bool:
        """Models that embed or denoise a whole text at once have no memory."""
        return bool(self._memory) and bool(llama.llama_get_causal_attn(self._handle))

    def read(self, feeds: Sequence[Feed[int]]) -> list[Logits]:
        """One pass. Each sequence must hold exactly the positions before its feed's."""
        llama.llama_batch_ext_clear(self._batch)
        wanted = [self._add(feed) for feed in feeds]
        if status := llama.llama_process(self._handle, llama.LLAMA_PROCESS_TYPE_DECODE, self._batch):
            raise LlamaFailed(f"a pass ended with status {status}")
        llama.llama_synchronize(self._handle)
        return [self._logits(indexes) for indexes in wanted]

    def shorten(self, sequence: int, length: int) -> None:
        if not llama.llama_memory_seq_rm(self._memory, sequence, length, _TO_THE_END):
            raise LlamaFailed(f"a sequence cannot go back to position {length}")

    def share(self, source: int, target: int) -> None:
        llama.llama_memory_seq_cp(self._memory, source, target, 0, _TO_THE_END)

    def state_bytes(self, sequence: int, *, partial: bool) -> int:
        """The partial state is that of recurrent and sliding-window layers."""
        flags = llama.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY if partial else 0
        size: int = llama.llama_state_seq_get_size_ext(self._handle, sequence, flags)
        return size

    def copy_partial_state(self, source: int, target: int) -> None:
        state = (ctypes.c_uint8 * self.state_bytes(source, partial=True))()
        flags = llama.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY
        size = succeeded(llama.llama_state_seq_get_data_ext, self._handle, state, len(state), source, flags)
        succeeded(llama.llama_state_seq_set_data_ext, self._handle, state, size, target, flags)

    def _add(self, feed: Feed[int]) -> list[int]:
        """Returns the places in the batch of the tokens that need logits."""
        indexes = []
        for position, token in enumerate(feed.token_ids, feed.start):
            if (index := llama.llama_batch_ext_add_token(self._batch, feed.memory, token)) < 0:
                raise LlamaFailed(f"a token was refused with status {index}")
            llama.llama_batch_ext_set_pos(self._batch, index, ctypes.byref(llama.llama_pos(position)))
            indexes.append(index)
        wanted = indexes[len(indexes) - feed.rows :]
        for index in wanted:
            llama.llama_batch_ext_set_output_logits(self._batch, index, True)
        return wanted

    def _logits(self, indexes: list[int]) -> Logits:
        logits = np.empty((len(indexes), self._width), np.float32)
        for row, index in zip(logits, indexes, strict=True):
            ctypes.memmove(
                row.ctypes.data, succeeded(llama.llama_get_logits_ith, self._handle, index), row.nbytes
            )
        return logits
