"""The step loop's view of a llama.cpp context. A memory is the number of a sequence in it."""

from collections.abc import Sequence
from statistics import median
from time import perf_counter

import numpy as np

from turnrail.runtime.engines.embedded.gguf.context import Context, Shape
from turnrail.runtime.engines.embedded.network import Feed, Logits

TILE = 4
"""llama.cpp's CPU kernels take four rows at a time."""
LOOKAHEAD = 12

_TIMED_TOKENS = (1, 2, 3, 4, 6, 8, 12, 16)
_TIMING_ROUNDS = 3
_TIMING_SECONDS = 2


class LlamaNetwork:
    batches = True
    tile = TILE
    lookahead = LOOKAHEAD
    switches = ()
    longest = None

    def __init__(
        self, context: Context, shape: Shape, token_bytes: int, chunk: int, *, rewinds: bool
    ) -> None:
        self.rewinds, self.chunk = rewinds, chunk
        self._context = context
        self._token_bytes = token_bytes
        self._unused = list(range(shape.sequences))
        self._costs = self._time_passes() if rewinds else [float(tokens) for tokens in _TIMED_TOKENS]

    def cost(self, tokens: int) -> float:
        beyond = max(1, tokens / _TIMED_TOKENS[-1])
        return float(np.interp(tokens, _TIMED_TOKENS, self._costs)) * beyond

    def bytes_for(self, capacity: int) -> int:
        return capacity * self._token_bytes

    def allocate(self, capacity: int) -> int:
        return self._unused.pop()

    def resize(self, memory: int, length: int, capacity: int) -> None:
        """A sequence takes cells as it reads."""
        self._context.shorten(memory, length)

    def copy(self, memory: int, length: int, capacity: int) -> int:
        copied = self.allocate(capacity)
        try:
            self._context.share(memory, copied, length)
            if not self.rewinds:
                # A shared cell is never reused, so sharing a sliding window's would fill its small pool.
                self._context.copy_partial_state(memory, copied)
        except Exception:
            self.free(copied)
            raise
        return copied

    def free(self, memory: int) -> None:
        self._context.shorten(memory, 0)
        self._unused.append(memory)

    def run(self, feeds: Sequence[Feed[int]]) -> list[Logits]:
        for feed in feeds:
            self._context.shorten(feed.memory, feed.start)
        return self._context.read(feeds)

    def _time_passes(self) -> list[float]:
        """What a drafted row costs differs tenfold between a GPU and a small CPU, so it is measured."""
        memory, deadline = self.allocate(0), perf_counter() + _TIMING_SECONDS

        def seconds(tokens: int) -> float:
            start = perf_counter()
            self.run([Feed(memory, 0, [0] * tokens, tokens, tokens)])
            return perf_counter() - start

        rounds: list[list[float]] = []
        while not rounds or (len(rounds) < _TIMING_ROUNDS and perf_counter() < deadline):
            rounds.append([seconds(tokens) for tokens in _TIMED_TOKENS])
        self.free(memory)
        return [median(times) for times in zip(*rounds, strict=True)]
