"""Matrix products with the weights in their fastest faithful form.

Decoding on a CPU waits for weights to arrive from memory. FBGEMM stores them as float16 and computes in
float32, which halves that traffic and loses nothing of a checkpoint that was saved in 16 bits.
"""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook
from tqdm.auto import tqdm

logger = logging.getLogger(__name__)

Product = Callable[[Tensor], Tensor]
_Source = TypeVar("_Source")
_Result = TypeVar("_Result")

PACKED_TILE = 6
"""The rows that FBGEMM's AVX2 kernel multiplies in one sweep over the weights."""

# float16 holds a bfloat16 weight exactly, but for steps of 2**-24 near zero and a ceiling. A matrix is packed
# if its largest weight is under that ceiling and dwarfs those steps.
_LEAST_PEAK, _MOST_PEAK = 2.0**-8, torch.finfo(torch.float16).max
_PACKING_THREADS = 4


@cache
def can_pack() -> bool:
    """The operators are deprecated and x86 only, so try them."""
    weight = torch.arange(64 * 48, dtype=torch.float32).reshape(64, 48) % 7
    rows = torch.ones(3, 48)
    try:
        return torch.equal(_Packed(weight, None)(rows), rows @ weight.T)
    except (AttributeError, RuntimeError) as error:
        logger.info("float16 packing is not available, so weights stay in float32: %s", error)
        return False


def product(layers: Sequence[nn.Linear], dtype: torch.dtype, device: torch.device, *, pack: bool) -> Product:
    """One product whose output is the layers' outputs side by side. Their input must be a matrix."""
    weight = _joined([layer.weight for layer in layers], dtype, device)
    biases = [layer.bias for layer in layers if layer.bias is not None]
    bias = _joined(biases, dtype, device) if biases else None
    if pack and _fits_float16(weight):
        return _Packed(weight, bias)
    return lambda rows: nn.functional.linear(rows, weight, bias)


def convert_all(convert: Callable[[_Source], _Result], sources: Sequence[_Source]) -> list[_Result]:
    """Packing a matrix takes one core, and most of the time to start."""
    with ThreadPoolExecutor(min(_PACKING_THREADS, torch.get_num_threads())) as pool:
        results = pool.map(convert, sources)
        return list(tqdm(results, "Preparing layers", len(sources), leave=False, disable=None))


@contextmanager
def matrices_left_in(dtype: torch.dtype) -> Iterator[None]:
    """A model that loads meanwhile keeps its linear layers in the checkpoint's type, for `pack_layers`.

    They then stay mapped from the file, and never exist all at once in float32. Loading the whole model in
    that type would round its constants too, such as the scale of Gemma's embeddings.
    """
    thread = threading.get_ident()

    def narrowed(module: nn.Module, name: str, parameter: nn.Parameter) -> Any:
        declared = type(module) is nn.Linear and name == "weight" and not hasattr(module, name)
        # The hook sees the modules that any thread builds.
        ours = declared and parameter.is_meta and threading.get_ident() == thread
        return nn.Parameter(parameter.to(dtype)) if ours else None

    with register_module_parameter_registration_hook(narrowed):
        yield


def pack_layers(model: nn.Module) -> None:
    """Replace the linear layers of a model that transformers runs in float32."""

    def replace(path: str) -> None:
        layer = model.get_submodule(path).float()
        if isinstance(layer, nn.Linear) and _fits_float16(layer.weight):
            model.set_submodule(path, PackedLinear(layer))

    convert_all(replace, [path for path, layer in model.named_modules() if type(layer) is nn.Linear])


class PackedLinear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.in_features, self.out_features, self.bias = layer.in_features, layer.out_features, layer.bias
        self._product = _Packed(layer.weight, layer.bias)

    @cached_property
    def weight(self) -> Tensor:
        """A few models reach into a layer for its matrix, which from then on exists in both forms."""
        return self._product.unpacked()

    def forward(self, hidden: Tensor) -> Tensor:
        if not hidden.numel():
            return hidden.new_empty(*hidden.shape[:-1], self.out_features)
        return self._product(hidden)


class _Packed:
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self._packed = torch.ops.quantized.linear_prepack_fp16(weight, bias)
        # The bare operator: its wrapper searches the arguments in Python, which shows on a small model.
        self._multiply: Callable[[Tensor, object], Tensor] = torch.ops.quantized.linear_dynamic_fp16.op

    def __call__(self, rows: Tensor) -> Tensor:
        return self._multiply(rows, self._packed)

    def unpacked(self) -> Tensor:
        weight: Tensor = torch.ops.quantized.linear_unpack_fp16(self._packed)[0]
        return weight.float()


def _fits_float16(weight: Tensor) -> bool:
    return _LEAST_PEAK <= max(abs(bound.item()) for bound in weight.aminmax()) <= _MOST_PEAK


def _joined(parts: Sequence[Tensor], dtype: torch.dtype, device: torch.device) -> Tensor:
    if len(parts) == 1:
        return parts[0].detach().to(device, dtype)
    return torch.cat(tuple(parts)).detach().to(device, dtype)
