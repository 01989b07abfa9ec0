"""Dividing memory between a model's weights, its cache and the GPUs. All of it is set aside at load."""

from dataclasses import dataclass

_WEIGHTS_SHARE_OF_GPU = 0.8
"""The rest is for the cache and for the work of a pass."""
_STATES_SHARE_OF_CACHE = 0.25
_FEWEST_SEQUENCES = 3
"""One that runs, and two checkpoints."""
_MOST_SEQUENCES, _MOST_CELLS = 256, 2**30
"""llama.cpp's limits."""


@dataclass(frozen=True, slots=True)
class Placement:
    gpu_layers: int
    host_bytes: int
    """The weights that stay in the host's memory."""
    cache_bytes: int
    """The largest cache that fits beside the weights. Each layer's part lies where that layer does."""


@dataclass(frozen=True, slots=True)
class Needs:
    """What a model keeps of a sequence."""

    token_bytes: int
    sequence_bytes: int
    """Recurrent states and sliding windows, which do not grow."""


def place(weight_bytes: int, layers: int, free_on_host: int, free_on_gpus: int) -> Placement:
    """As many layers as fit go to the GPUs."""
    gpu_layers = min(layers, int(layers * free_on_gpus * _WEIGHTS_SHARE_OF_GPU / weight_bytes))
    share = gpu_layers / layers
    sides = (free_on_gpus, share), (free_on_host, 1 - share)
    cache_bytes = min(free / part - weight_bytes for free, part in sides if part)
    return Placement(gpu_layers, int(weight_bytes * (1 - share)), int(cache_bytes))


def divide(cache_bytes: int, needs: Needs, most_sequences: int, most_cells: int) -> tuple[int, int]:
    """How many sequences and how many cells the cache holds."""
    sequences = min(most_sequences, _MOST_SEQUENCES)
    if needs.sequence_bytes:
        affordable = int(cache_bytes * _STATES_SHARE_OF_CACHE / needs.sequence_bytes)
        if affordable < _FEWEST_SEQUENCES:
            affordable = min(_FEWEST_SEQUENCES, cache_bytes // 2 // needs.sequence_bytes)
        sequences = min(sequences, max(affordable, 1))
    left = max(0, cache_bytes - sequences * needs.sequence_bytes)
    return sequences, min(most_cells, _MOST_CELLS, left // needs.token_bytes)
