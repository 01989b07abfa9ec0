"""The step loop's view of a llama.cpp context. A memory is the number of a sequence in it."""

from collections.abc import Sequence
from time import perf_counter

from turnrail.runtime.engines.embedded.gguf.budget import Needs
from turnrail.runtime.engines.embedded.gguf.context import Context
from turnrail.runtime.engines.embedded.gguf.costs import PassCosts
from turnrail.runtime.engines.embedded.network import Eyes, Feed, Logits

TILE = 4
"""llama.cpp's CPU kernels take four rows at a time."""
LOOKAHEAD = 20


class LlamaNetwork:
    batches = True
    tile = TILE
    lookahead = LOOKAHEAD
    switches = ()
    eyes: Eyes | None = None
    longest = None

    def __init__(self, context: Context, sequences: int, needs: Needs, chunk: int) -> None:
        self.chunk = chunk
        # A recurrent state or a sliding window has forgotten what an earlier position would need.
        self.rewinds = not needs.sequence_bytes
        self._context = context
        self._token_bytes = needs.token_bytes
        self._unused = list(range(sequences))
        self._costs = PassCosts(self._time_a_pass) if self.rewinds else None

    def cost(self, rows: int, depth: int) -> float:
        return self._costs.estimate(rows, depth) if self._costs else rows

    def bytes_for(self, capacity: int) -> int:
        return capacity * self._token_bytes

    def allocate(self, capacity: int) -> int:
        return self._unused.pop()

    def resize(self, memory: int, length: int, capacity: int) -> None:
        """A sequence takes cells as it reads."""
        self._rewind(memory, length)

    def copy(self, memory: int, length: int, capacity: int) -> int:
        copied = self.allocate(capacity)
        try:
            self._context.share(memory, copied)
            self._rewind(copied, length)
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
            self._rewind(feed.memory, feed.start)
        start = perf_counter()
        results = self._context.read(feeds)
        if self._costs:
            rows = sum(len(feed.token_ids) for feed in feeds)
            depth = sum(len(feed.token_ids) * feed.start for feed in feeds) // rows
            self._costs.observe(rows, depth, perf_counter() - start)
        return results

    def _rewind(self, memory: int, length: int) -> None:
        if self.rewinds:
            self._context.shorten(memory, length)

    def _time_a_pass(self, rows: int) -> float:
        memory, start = self.allocate(rows), perf_counter()
        self._context.read([Feed(memory, 0, [0] * rows, rows, rows)])
        seconds = perf_counter() - start
        self.free(memory)
        return seconds
