"""What the step loop needs of a model: tokens in, logits out, and a memory of what was read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from turnrail.images.picture import Picture

Logits = NDArray[np.float32]
Memory = TypeVar("Memory")


class Features(Protocol):
    """What a network reads in place of an image's pads. Only the network knows what is in it."""

    @property
    def size(self) -> int:
        """In bytes."""


class FedImage(NamedTuple):
    span: range
    """The whole image's positions in its sequence."""
    features: Features


class Eyes(Protocol):
    """The part of a model that sees. Its methods block, and may run beside a forward pass."""

    @property
    def reads_whole(self) -> bool:
        """Whether an image's tokens attend to its later ones, so that one pass must take them all."""

    def encode(self, picture: Picture) -> Features: ...

    def shift(self, picture: Picture) -> int:
        """How far the image moves the rotary positions of what follows it.

        Qwen numbers an image by row and column, so 100 pads in a square take 10 positions: a shift of -90.
        """


@dataclass(frozen=True, slots=True)
class Feed(Generic[Memory]):
    """One sequence's part in a forward pass."""

    memory: Memory
    start: int
    """The position of the first token. Whatever the memory holds from there on is overwritten."""
    token_ids: Sequence[int]
    rows: int
    """How many of the last positions need logits. It may be none."""
    sequence_length: int
    """How many tokens precede the next one to be chosen or scored. A chunk may end long before that."""
    image: FedImage | None = None
    """The image that these tokens end within, or at the end of."""
    shift: int = 0
    """The sum of the shifts of the images before them."""


class Network(Protocol[Memory]):
    eyes: Eyes | None

    @property
    def rewinds(self) -> bool:
        """Whether a memory serves for any prefix of what it read. If not, a pass cannot be undone."""

    @property
    def batches(self) -> bool:
        """Whether one pass can take several feeds."""

    @property
    def tile(self) -> int:
        """A pass costs about the same until its token count passes a multiple of this."""

    @property
    def lookahead(self) -> int:
        """How many rows drafts may add to a pass beyond its last tile, if they seem worth their cost."""

    @property
    def chunk(self) -> int:
        """Prompt tokens in one pass: enough to be efficient, few enough that streams keep flowing."""

    @property
    def switches(self) -> tuple[int, ...]:
        """Lengths past which a sequence is read differently from its first token on, as under LongRoPE."""

    @property
    def longest(self) -> int | None:
        """The length past which its logits would be wrong, if there is one."""

    def cost(self, rows: int, depth: int) -> float:
        """The time of a pass, in any unit. `depth` is how many tokens its sequences already hold."""

    def bytes_for(self, capacity: int) -> int:
        """The size of a memory with room for so many tokens."""

    def allocate(self, capacity: int) -> Memory: ...

    def resize(self, memory: Memory, length: int, capacity: int) -> None:
        """Change the room in place, keeping the first `length` positions."""

    def copy(self, memory: Memory, length: int, capacity: int) -> Memory: ...

    def free(self, memory: Memory) -> None:
        """Called once for each memory that is no longer used."""

    def run(self, feeds: Sequence[Feed[Memory]]) -> list[Logits]:
        """One array a feed, of `rows` rows."""
