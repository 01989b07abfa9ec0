"""What a vision tower made of one image, in a form that can be fed a few rows at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from turnrail.runtime.engines.embedded.network import Feed

Nested = Tensor | list["Nested"]
"""Most models have one list of one matrix. Qwen3-VL has more, which it adds to its first layers."""


@dataclass(frozen=True)
class TorchFeatures:
    output_class: type
    fields: dict[str, Nested]
    """Each tensor has a row for each pad."""
    is_pad: Tensor
    """For each token of the image's span."""
    positions: Tensor | None
    """For a model whose rotary positions have several axes: a row for each axis, counted from the span."""
    token_types: str | None
    """The argument by which a model is told to let an image's tokens see each other."""

    @property
    def size(self) -> int:
        return sum(tensor.nbytes for tensor in _tensors(list(self.fields.values())))


def rows_by_field(output: Any, pads: int) -> dict[str, Nested]:
    """Of a tower's output, the fields that have a row for each pad. The rest, often far larger, is let go."""
    fields = {name: _with_rows(value, pads) for name, value in output.items()}
    return {name: _mapped(value, Tensor.cpu) for name, value in fields.items() if value is not None}


def image_arguments(feed: Feed[Any], device: torch.device) -> dict[str, Any]:
    """What the model's forward pass needs beside the feed's ids. The feed ends within its image."""
    if feed.image is None:
        return {}
    span, features = feed.image
    assert isinstance(features, TorchFeatures)
    end = feed.start + len(feed.token_ids)
    first, last = max(feed.start - span.start, 0), end - span.start
    arguments: dict[str, Any] = {}

    rows = slice(int(features.is_pad[:first].sum()), int(features.is_pad[:last].sum()))
    if rows.stop > rows.start:
        fields = {
            name: _mapped(value, lambda tensor: tensor[..., rows, :].to(device))
            for name, value in features.fields.items()
        }
        arguments["mm_encoder_outputs"] = {"image": features.output_class(**fields)}
    if (positions := features.positions) is not None:
        text = torch.arange(min(feed.start, span.start), span.start).expand(len(positions), -1)
        shifted = torch.cat([text, positions[:, first:last] + span.start], 1) + feed.shift
        arguments["position_ids"] = shifted[:, None].to(device)
    if features.token_types:
        # The mask looks these up by a token's place in the whole sequence, and ours asks about one more.
        types = torch.zeros(1, end + 1, dtype=torch.long)
        types[0, span.start : end] = features.is_pad[:last]
        arguments[features.token_types] = types.to(device)
    return arguments


def _with_rows(value: Any, count: int) -> Nested | None:
    """The value with `count` rows in each tensor, if it has so many. Tiles become one matrix."""
    if isinstance(value, Tensor):
        fits = value.ndim > 1 and value.numel() == count * value.shape[-1]
        return value.reshape(*[1] * (value.ndim - 2), count, -1) if fits else None
    if not isinstance(value, list | tuple) or not value:
        return None
    parts = [_with_rows(part, count) for part in value]
    if all(part is not None for part in parts):
        return [part for part in parts if part is not None]
    if all(isinstance(part, Tensor) and part.shape[-1:] == value[0].shape[-1:] for part in value):
        whole = _with_rows(torch.cat([part.reshape(-1, part.shape[-1]) for part in value]), count)
        return None if whole is None else [whole]
    return None


def _mapped(value: Nested, change: Callable[[Tensor], Tensor]) -> Nested:
    return change(value) if isinstance(value, Tensor) else [_mapped(part, change) for part in value]


def _tensors(value: Nested) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    else:
        for part in value:
            yield from _tensors(part)
