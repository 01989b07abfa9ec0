"""The memory of a network that reads many sequences in one pass: each sequence's keys and values."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import ceil, prod

import numpy as np
import torch
from torch import Tensor

from turnrail.runtime.engines.embedded.network import Eyes, Feed, Logits
from turnrail.runtime.engines.embedded.pytorch.linear import PACKED_TILE

KeyValues = list[Tensor]
"""One tensor for each layer. Positions are its third axis, so a head's keys need no gathering."""


class KeyValueNetwork:
    """What such networks share. Each adds its own `run`, and says what a layer keeps."""

    rewinds = batches = True
    lookahead = 0
    eyes: Eyes | None = None

    def __init__(self, dtype: torch.dtype, device: torch.device, *, pack: bool) -> None:
        self._dtype, self._device = dtype, device
        self._shapes: list[tuple[int, int, int]] = []
        """For each layer, the axes of its tensor other than the positions."""
        self.tile, self.chunk = (8, 128) if device.type == "cpu" else (16, 1024)
        if pack:
            self.tile, self.chunk = PACKED_TILE, 48

    def cost(self, rows: int, depth: int) -> float:
        return ceil(rows / self.tile)

    def bytes_for(self, capacity: int) -> int:
        return sum(map(prod, self._shapes)) * capacity * self._dtype.itemsize

    def allocate(self, capacity: int) -> KeyValues:
        return [self._empty_layer(index, capacity) for index in range(len(self._shapes))]

    def resize(self, memory: KeyValues, length: int, capacity: int) -> None:
        for index, layer in enumerate(memory):
            memory[index] = self._empty_layer(index, capacity)
            memory[index][:, :, :length] = layer[:, :, :length]

    def copy(self, memory: KeyValues, length: int, capacity: int) -> KeyValues:
        copied = list(memory)
        self.resize(copied, length, capacity)
        return copied

    def free(self, memory: KeyValues) -> None:
        memory.clear()

    def _empty_layer(self, index: int, capacity: int) -> Tensor:
        parts, heads, size = self._shapes[index]
        return torch.empty((parts, heads, capacity, size), dtype=self._dtype, device=self._device)


@dataclass(frozen=True, slots=True)
class Rows:
    """The tokens of all feeds, one after another and without padding."""

    token_ids: Tensor
    positions: Tensor
    """Where each token stands in its own sequence, as rotary embeddings count."""
    wanted: Tensor
    """The rows that need logits."""

    @classmethod
    def of(cls, feeds: Sequence[Feed[KeyValues]], device: torch.device) -> "Rows":
        ends = accumulate(len(feed.token_ids) for feed in feeds)
        columns = (
            [token for feed in feeds for token in feed.token_ids],
            [feed.start + feed.shift + step for feed in feeds for step in range(len(feed.token_ids))],
            [row for feed, end in zip(feeds, ends, strict=True) for row in range(end - feed.rows, end)],
        )
        return cls(*(torch.tensor(column, dtype=torch.long, device=device) for column in columns))


def by_feed(logits: Tensor, feeds: Sequence[Feed[KeyValues]]) -> list[Logits]:
    ends = list(accumulate(feed.rows for feed in feeds))
    return np.split(logits.float().cpu().numpy(), ends[:-1])
