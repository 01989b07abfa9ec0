"""What the network has read, for running and finished sequences, within the room that there is.

Say an idle slot holds a system prompt, a question and its answer. The next turn of that chat takes the slot
over. Another chat with the same system prompt gets a copy of that part, and leaves the slot as it is.
"""

from array import array
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from turnrail.runtime.engines.embedded.backend import Room
from turnrail.runtime.engines.embedded.network import Network

_BLOCK_TOKENS = 64
# Reading a token costs far more than copying it, so a copy pays even to save a short tail.
_COPIES_PER_READ = 32


@dataclass(eq=False, slots=True)
class Slot:
    memory: Any
    capacity: int
    tokens: "array[int]"
    """What the memory has read, as `prefix_keys` writes it."""
    scope: Hashable
    """The slot serves only sequences of an equal scope, such as those with the same cache salt."""
    blocks: list[object] = field(default_factory=list)
    """In a shared pool: a tag for each of its first blocks of tokens. Slots with one tag share that block."""


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    length = min(len(first), len(second))
    differences = np.flatnonzero(np.asarray(first[:length]) != np.asarray(second[:length]))
    return int(differences[0]) if differences.size else length


class Slots:
    def __init__(self, network: Network[Any], room: Room, limit_idle: int) -> None:
        self._network = network
        self._room = room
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
        source, length = self.nearest(reusable, scope)
        slot = self._branch(source, length, capacity) if source else Slot(None, capacity, array("q"), scope)
        if not self._fit([*self._busy, slot]):
            return None
        takes_over = False
        if source and source in self._idle:
            self._idle.remove(source)
            little_lost = self._network.rewinds and (len(source.tokens) - length) * _COPIES_PER_READ <= length
            takes_over = little_lost or not self._fit([*self._busy, slot, source])
            if not takes_over:
                self._idle.append(source)
        self._evict_for([*self._busy, slot])
        if source is None:
            slot.memory = self._network.allocate(capacity)
        elif takes_over:
            slot.memory = self._taken_over(source, length, capacity)
        else:
            slot.memory = self._network.copy(source.memory, length, capacity)
        self._busy.append(slot)
        return slot

    def grow(self, slot: Slot, needed: int, ceiling: int) -> bool:
        """Make room for `needed` tokens, unless running sequences leave too little memory."""
        if needed <= slot.capacity:
            return True
        capacity = _planned(needed, ceiling)
        grown = [replace(slot, capacity=capacity) if other is slot else other for other in self._busy]
        if not self._fit(grown):
            return False
        self._evict_for(grown)
        self._network.resize(slot.memory, len(slot.tokens), capacity)
        slot.capacity = capacity
        return True

    def checkpoint(self, slot: Slot) -> None:
        """Keep a copy of a slot as it is now, if there is room."""
        length = len(slot.tokens)
        kept = self._branch(slot, length, length)
        if self._fit([*self._busy, kept]):
            self._evict_for([*self._busy, kept])
            kept.memory = self._network.copy(slot.memory, length, length)
            self._keep(kept)

    def release(self, slot: Slot, *, keep: bool) -> None:
        self._busy.remove(slot)
        if keep and slot.tokens:
            self._keep(slot)
        else:
            self._network.free(slot.memory)

    def _branch(self, source: Slot, length: int, capacity: int) -> Slot:
        """A slot for the source's first tokens. It has no memory until there is known to be room."""
        whole_blocks = length // _BLOCK_TOKENS if self._room.shared else 0
        source.blocks += [object() for _ in range(len(source.blocks), whole_blocks)]
        return Slot(None, capacity, source.tokens[:length], source.scope, source.blocks[:whole_blocks])

    def _taken_over(self, source: Slot, length: int, capacity: int) -> Any:
        try:
            if capacity != source.capacity:
                self._network.resize(source.memory, length, capacity)
        except Exception:
            self._network.free(source.memory)
            raise
        return source.memory

    def _keep(self, slot: Slot) -> None:
        for covered in [other for other in self._idle if self._covers(slot, other)]:
            self._drop(covered)
        self._idle.append(slot)
        if len(self._idle) > self._limit_idle:
            self._drop(self._idle[0])

    def _covers(self, slot: Slot, other: Slot) -> bool:
        held = slot.tokens[: len(other.tokens)] if self._network.rewinds else slot.tokens
        return other.scope == slot.scope and other.tokens == held

    def _evict_for(self, wanted: list[Slot]) -> None:
        while self._idle and not self._fit(wanted + self._idle):
            self._drop(self._idle[0])

    def _drop(self, idle: Slot) -> None:
        self._idle.remove(idle)
        self._network.free(idle.memory)

    def _fit(self, slots: list[Slot]) -> bool:
        return len(slots) <= self._room.memories and self._bytes(slots) <= self._room.size

    def _bytes(self, slots: list[Slot]) -> int:
        bytes_for = self._network.bytes_for
        tags = [tag for slot in slots for tag in slot.blocks]
        counted_again = (len(tags) - len(set(tags))) * (bytes_for(_BLOCK_TOKENS) - bytes_for(0))
        return sum(bytes_for(slot.capacity) for slot in slots) - counted_again


def _planned(needed: int, ceiling: int) -> int:
    """Room grows by an eighth, so that all the copying stays linear in the length."""
    return min(ceiling, (needed + needed // 8) // _BLOCK_TOKENS * _BLOCK_TOKENS + 2 * _BLOCK_TOKENS)
