"""What the engine asks of the code that loads a network, whichever library runs it."""

from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True, slots=True)
class LoadOptions:
    device: str | None
    weights: str
    trust_remote_code: bool
    max_batch: int
    cache_bytes: int | None
    images: bool = True

    @property
    def memories(self) -> int:
        """As many finished sequences are kept as may run, and one more exists while a copy is made."""
        return 2 * self.max_batch + 1


@dataclass(frozen=True, slots=True)
class Room:
    """What all of a network's memories may take together."""

    size: int
    """In the bytes that `Network.bytes_for` counts."""
    memories: int
    shared: bool = False
    """Whether they lie in one pool, where a copy and its source store their common prefix once."""


def free_host_bytes() -> int:
    available: int = psutil.virtual_memory().available
    try:
        # A container sees its host's free memory, but is killed at its own limit.
        limit = int(Path("/sys/fs/cgroup/memory.max").read_text())
    except (OSError, ValueError):
        return available
    held: int = psutil.Process().memory_info().rss
    return min(available, limit - held)
