"""Any model that transformers can run, through its own forward pass and its own cache.

Nothing is assumed of that cache. A recurrent layer's state cannot be cropped, so it only moves forward.
"""

import copy
import inspect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import Any

import numpy as np
import torch
from torch import nn

from turnrail.runtime.engines.embedded.network import Eyes, Feed, Logits
from turnrail.runtime.engines.embedded.pytorch.features import image_arguments
from turnrail.runtime.engines.embedded.pytorch.rope import LengthAwareRope

_CACHE_NAMES = ("cache", "past_key_values", "cache_params")
_PROBE_START, _PROBE_REST = [1, 2, 3, 4], [5, 6, 7]


@dataclass(slots=True)
class State:
    cache: Any = None


class StockNetwork:
    rewinds = batches = False
    tile = 1
    lookahead = 0
    eyes: Eyes | None = None

    def __init__(self, model: Any, rope: LengthAwareRope, device: torch.device) -> None:
        self._model, self._rope, self._device = model, rope, device
        self.chunk = 128 if device.type == "cpu" else 1024
        parameters = inspect.signature(model.forward).parameters
        self._cache_name = next((name for name in _CACHE_NAMES if name in parameters), "past_key_values")
        self._trims_logits = "logits_to_keep" in parameters
        self.switches, self.longest = rope.switches, rope.longest

        whole, start = State(), State()
        expected = self._forward(_probe(whole, 0, _PROBE_START + _PROBE_REST))
        self._forward(_probe(start, 0, _PROBE_START))
        small, large = _tensor_bytes(start.cache), _tensor_bytes(whole.cache)
        self._token_bytes = max(1, ceil((large - small) / len(_PROBE_REST)))
        self._fixed_bytes = max(0, small - len(_PROBE_START) * self._token_bytes)

        # Some recurrent layers take several tokens for the start of a sequence, and forget their state.
        rest = _probe(start, len(_PROBE_START), _PROBE_REST)
        at_once = np.abs(self._forward(replace(rest, memory=copy.deepcopy(start))) - expected).max()
        singly = np.abs(self._one_by_one(rest) - expected).max()
        self._continues_singly = at_once > 10 * singly + 1e-4

    def cost(self, rows: int, depth: int) -> float:
        return rows

    def bytes_for(self, capacity: int) -> int:
        return self._fixed_bytes + capacity * self._token_bytes

    def allocate(self, capacity: int) -> State:
        return State()

    def resize(self, memory: State, length: int, capacity: int) -> None:
        """transformers grows its cache by itself."""

    def copy(self, memory: State, length: int, capacity: int) -> State:
        return copy.deepcopy(memory)

    def free(self, memory: State) -> None:
        memory.cache = None

    def run(self, feeds: Sequence[Feed[State]]) -> list[Logits]:
        return [self._read(feed) for feed in feeds]

    def _read(self, feed: Feed[State]) -> Logits:
        self._rope.sequence_length = feed.sequence_length
        read = self._one_by_one if self._continues_singly and feed.start else self._forward
        return read(feed)

    def _one_by_one(self, feed: Feed[State]) -> Logits:
        first, parts = len(feed.token_ids) - feed.rows, []
        for at, token in enumerate(feed.token_ids):
            start = feed.start + at
            image = feed.image if feed.image and start in feed.image.span else None
            single = replace(feed, start=start, token_ids=[token], rows=int(at >= first), image=image)
            parts.append(self._forward(single))
        return np.concatenate(parts)

    def _forward(self, feed: Feed[State]) -> Logits:
        state, token_ids, rows = feed.memory, feed.token_ids, feed.rows
        options = {self._cache_name: state.cache, "use_cache": True}
        if feed.shift:
            positions = torch.arange(len(token_ids), device=self._device) + feed.start + feed.shift
            options["position_ids"] = positions[None]
        options |= image_arguments(feed, self._device)
        if self._trims_logits:
            options["logits_to_keep"] = max(rows, 1)
        output = self._model(input_ids=torch.tensor([list(token_ids)], device=self._device), **options)
        state.cache = getattr(output, self._cache_name)
        logits: Logits = output.logits[0, output.logits.shape[1] - rows :].float().cpu().numpy()
        return logits


def _probe(state: State, start: int, token_ids: list[int]) -> Feed[State]:
    return Feed(state, start, token_ids, 1, start + len(token_ids))


def _tensor_bytes(root: object) -> int:
    """The size of the tensors that a cache holds, whatever its class."""
    total, seen, pending = 0, set(), [root]
    while pending:
        value = pending.pop()
        if id(value) in seen or isinstance(value, type | nn.Module):
            continue
        seen.add(id(value))
        if isinstance(value, torch.Tensor):
            total += value.nbytes
        elif isinstance(value, list | tuple):
            pending += value
        else:
            pending += (value if isinstance(value, dict) else getattr(value, "__dict__", {})).values()
    return total
