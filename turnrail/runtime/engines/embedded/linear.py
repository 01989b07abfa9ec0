"""Matrix products with the weights in their fastest faithful form.

Decoding on a CPU waits for weights to arrive from memory. FBGEMM stores them as float16 and computes in
float32, which halves that traffic and loses nothing of a checkpoint that was saved in 16 bits.
"""

import logging
from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor, nn

logger = logging.getLogger(__name__)

Product = Callable[[Tensor], Tensor]

PACKED_TILE = 6
"""The rows that FBGEMM's AVX2 kernel multiplies in one sweep over the weights."""

# float16 holds a bfloat16 weight exactly, but for steps of 2**-24 near zero and a ceiling. A matrix is packed
# if its largest weight is under that ceiling and dwarfs those steps.
_LEAST_PEAK, _MOST_PEAK = 2.0**-8, torch.finfo(torch.float16).max


@cache
def can_pack() -> bool:
    """The operators are deprecated and x86 only, so try them."""
    weight = torch.arange(64 * 48, dtype=torch.float32).reshape(64, 48) % 7
    rows = torch.ones(3, 48)
    try:
        return torch.equal(_packed(weight, None)(rows), rows @ weight.T)
    except (AttributeError, RuntimeError) as error:
        logger.info("float16 packing is not available, so weights stay in float32: %s", error)
        return False


def product(layers: Sequence[nn.Linear], dtype: torch.dtype, device: torch.device, *, pack: bool) -> Product:
    """One product whose output is the layers' outputs side by side. Their input must be a matrix."""
    weight = _joined([layer.weight for layer in layers], dtype, device)
    biases = [layer.bias for layer in layers if layer.bias is not None]
    bias = _joined(biases, dtype, device) if biases else None
    if pack and _LEAST_PEAK <= max(abs(bound.item()) for bound in weight.aminmax()) <= _MOST_PEAK:
        return _packed(weight, bias)
    return lambda rows: nn.functional.linear(rows, weight, bias)


class PackedLinear(nn.Module):
    """Takes the place of an `nn.Linear` inside a model that transformers runs."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self._product = product([layer], torch.float32, torch.device("cpu"), pack=True)

    def forward(self, hidden: Tensor) -> Tensor:
        return self._product(hidden.reshape(-1, hidden.shape[-1])).view(*hidden.shape[:-1], -1)


def _joined(parts: Sequence[Tensor], dtype: torch.dtype, device: torch.device) -> Tensor:
    if len(parts) == 1:
        return parts[0].detach().to(device, dtype)
    return torch.cat(tuple(parts)).detach().to(device, dtype)


def _packed(weight: Tensor, bias: Tensor | None) -> Product:
    packed = torch.ops.quantized.linear_prepack_fp16(weight, bias)
    # The bare operator: its wrapper searches the arguments in Python, which shows on a small model.
    multiply = torch.ops.quantized.linear_dynamic_fp16.op
    return lambda rows: multiply(rows, packed)
