"""What the step loop needs of a model: tokens in, logits out, and a memory of what was read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

Logits = NDArray[np.float32]
Memory = TypeVar("Memory")


@dataclass(frozen=True, slots=True)
class Feed(Generic[Memory]):
    """One sequence's part in a forward pass."""

    memory: Memory
    start: int
    """The position of the first token. Whatever the memory holds from there on is overwritten."""
    token_ids: Sequence[int]
    rows: int
    """How many of the last positions need logits. It may be none."""


class Network(Protocol[Memory]):
    @property
    def rewinds(self) -> bool:
        """Whether a memory serves for any prefix of what it read. If not, a pass cannot be undone."""

    @property
    def tile(self) -> int:
        """A pass costs about the same until its token count passes a multiple of this."""

    @property
    def chunk(self) -> int:
        """Prompt tokens in one pass: enough to be efficient, few enough that streams keep flowing."""

    def bytes_for(self, capacity: int) -> int:
        """The size of a memory with room for so many tokens."""

    def allocate(self, capacity: int) -> Memory: ...

    def resize(self, memory: Memory, length: int, capacity: int) -> None:
        """Change the room in place, keeping the first `length` positions."""

    def copy(self, memory: Memory, length: int, capacity: int) -> Memory: ...

    def run(self, feeds: Sequence[Feed[Memory]]) -> list[Logits]:
        """One array a feed, of `rows` rows."""
