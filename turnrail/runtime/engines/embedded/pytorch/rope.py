"""Rotary position embeddings whose frequencies depend on the length of the whole sequence.

LongRoPE, as in Phi-3, has two sets of frequencies. With an original length of 4,096, a sequence of 4,096
tokens uses the short set, and one of 4,097 uses the long set at every position, even the first. transformers
chooses by the highest position in a pass, which is wrong for a chunk from the start of a long prompt. So we
show it the sequence's last position in every pass.

Dynamic NTK changes its frequencies with every token past the model's stated length, so no cached key would
stay right. Sequences end at that length.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor


class LengthAwareRope:
    def __init__(self, model: Any) -> None:
        """Takes over the model's LongRoPE layers, if it has any."""
        self.sequence_length = 1
        """Set this before each pass."""
        switches, limits = set[int](), set[int]()
        for module in model.modules():
            if not (hasattr(module, "rope_type") and hasattr(module, "original_max_seq_len")):
                continue
            if lengths := set(_original_lengths(module.config)):
                module.forward = self._with_last_position(module.forward)
                switches |= lengths
            if any("dynamic" in rope_type for rope_type, _ in _ropes(module.config)):
                limits.add(module.original_max_seq_len)
        # A model's own code may have LongRoPE layers that we cannot steer. They are right until the switch.
        limits |= set(_original_lengths(model.config.get_text_config())) - switches
        self.switches = tuple(sorted(switches))
        self.longest = min(limits, default=None)

    def _with_last_position(self, forward: Callable[..., Any]) -> Callable[..., Any]:
        def rotation(x: Tensor, position_ids: Tensor, *arguments: Any, **options: Any) -> Any:
            last = torch.full_like(position_ids[..., :1], self.sequence_length - 1)
            tables = forward(x, torch.cat([position_ids, last], -1), *arguments, **options)
            # Most models give cosines and sines, and a few one table of complex numbers.
            if isinstance(tables, Tensor):
                return tables[..., :-1, :]
            return tuple(table[..., :-1, :] for table in tables)

        return rotation


def _original_lengths(config: Any) -> Iterator[int]:
    for rope_type, rope in _ropes(config):
        if rope_type in ("longrope", "su"):
            yield rope.get("original_max_position_embeddings") or config.original_max_position_embeddings


def _ropes(config: Any) -> list[tuple[str, Mapping[str, Any]]]:
    """The type and parameters of the model's RoPE, or of each where its kinds of layer differ."""
    stated = getattr(config, "rope_parameters", None) or {}
    ropes = [value for value in stated.values() if isinstance(value, Mapping)] or [stated]
    return [(rope.get("rope_type") or rope.get("type") or "default", rope) for rope in ropes]
