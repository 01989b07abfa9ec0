"""What the network has read, for running and finished sequences, within a bound on bytes.

Say an idle slot holds a system prompt, a question and its answer. The next turn of that chat takes the slot
over. Another chat with the same system prompt gets a copy of that part, and leaves the slot as it is.
"""

from array import array
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from turnrail.runtime.engines.embedded.network import Network

_BLOCK_TOKENS = 64
# Reading a token costs far more than copying it, so a copy pays even to save a short tail.
_COPIES_PER_READ = 32


@dataclass(eq=False, slots=True)
class Slot:
    memory: Any
    capacity: int
    tokens: "array[int]"
    """What the memory has read."""
    scope: Hashable
    """The slot serves only sequences of an equal scope, such as those with the same cache salt."""


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    length = min(len(first), len(second))
    differences = np.flatnonzero(np.asarray(first[:length]) != np.asarray(second[:length]))
    return int(differences[0]) if differences.size else length


class Slots:
    def __init__(self, network: Network[Any], limit_bytes: int, limit_idle: int) -> None:
        self._network = network
        self._limit_bytes = limit_bytes
        self._limit_idle = limit_idle
        self._busy: list[Slot] = []
        self._idle: list[Slot] = []
        """Least recently used first."""

    @property
    def used_bytes(self) -> int:
        return self._bytes(self._busy + self._idle)

    def nearest(self, tokens: Sequence[int], scope: Hashable) -> tuple[Slot | None, int]:
        """The slot that spares most of the work of reading these tokens, and how many it spares."""
        best, spared = None, 0
        for slot in sorted(self._idle, key=lambda slot: len(slot.tokens)) + self._busy:
            length = shared_length(slot.tokens, tokens) if slot.scope == scope else 0
            if length > spared and (self._network.rewinds or length == len(slot.tokens)):
                best, spared = slot, length
        return best, spared

    def fork_point(self, tokens: Sequence[int], scope: Hashable) -> int:
        """The longest prefix that these tokens share with any slot, even one that cannot rewind to it."""
        slots = (slot for slot in self._idle + self._busy if slot.scope == scope)
        return max((shared_length(slot.tokens, tokens) for slot in slots), default=0)

    def claim(self, reusable: Sequence[int], scope: Hashable, needed: int, ceiling: int) -> Slot | None:
        """A slot that holds a prefix of `reusable` and room for `needed` tokens, unless memory is short."""
        capacity = _planned(needed, ceiling)
        size = self._network.bytes_for(capacity)
        spare = self._limit_bytes - self._bytes(self._busy) - size
        if spare < 0:
            return None
        source, length = self.nearest(reusable, scope)
        if source and source in self._idle:
            self._idle.remove(source)
            little_lost = (len(source.tokens) - length) * _COPIES_PER_READ <= length
            if (little_lost and self._network.rewinds) or self._bytes([source]) > spare:
                del source.tokens[length:]
                self._evict(size)
                self._resize(source, capacity)
                self._busy.append(source)
                return source
            self._idle.append(source)
        self._evict(size)
        if source:
            slot = self._copy(source, length, capacity)
        else:
            slot = Slot(self._network.allocate(capacity), capacity, array("i"), scope)
        self._busy.append(slot)
        return slot

    def grow(self, slot: Slot, needed: int, ceiling: int) -> bool:
        """Make room for `needed` tokens, unless running sequences leave too little memory."""
        if needed <= slot.capacity:
            return True
        capacity = _planned(needed, ceiling)
        more = self._network.bytes_for(capacity) - self._bytes([slot])
        if self._bytes(self._busy) + more > self._limit_bytes:
            return False
        self._evict(more)
        self._resize(slot, capacity)
        return True

    def checkpoint(self, slot: Slot) -> None:
        """Keep a copy of a slot as it is now, if there is room."""
        length = len(slot.tokens)
        size = self._network.bytes_for(length)
        if self._bytes(self._busy) + size <= self._limit_bytes:
            self._evict(size)
            self._keep(self._copy(slot, length, length))

    def release(self, slot: Slot, *, keep: bool) -> None:
        self._busy.remove(slot)
        if keep and slot.tokens:
            self._keep(slot)

    def _keep(self, slot: Slot) -> None:
        self._idle = [other for other in self._idle if not self._covers(slot, other)]
        self._idle.append(slot)
        del self._idle[: -self._limit_idle]

    def _covers(self, slot: Slot, other: Slot) -> bool:
        held = slot.tokens[: len(other.tokens)] if self._network.rewinds else slot.tokens
        return other.scope == slot.scope and other.tokens == held

    def _copy(self, source: Slot, length: int, capacity: int) -> Slot:
        memory = self._network.copy(source.memory, length, capacity)
        return Slot(memory, capacity, source.tokens[:length], source.scope)

    def _resize(self, slot: Slot, capacity: int) -> None:
        if capacity != slot.capacity:
            self._network.resize(slot.memory, len(slot.tokens), capacity)
            slot.capacity = capacity

    def _evict(self, wanted_bytes: int) -> None:
        while self._idle and self.used_bytes + wanted_bytes > self._limit_bytes:
            del self._idle[0]

    def _bytes(self, slots: list[Slot]) -> int:
        return sum(self._network.bytes_for(slot.capacity) for slot in slots)


def _planned(needed: int, ceiling: int) -> int:
    """Room grows by an eighth, so that all the copying stays linear in the length."""
    return min(ceiling, (needed + needed // 8) // _BLOCK_TOKENS * _BLOCK_TOKENS + 2 * _BLOCK_TOKENS)
