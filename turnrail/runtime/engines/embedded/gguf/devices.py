"""The GPUs that this build of llama.cpp can use, and what `--device` means among them."""

import re
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_void_p
from dataclasses import dataclass

from turnrail.model.gguf.native import ggml_function
from turnrail.runtime.engines.base import EngineUnusable

_DEDICATED, _INTEGRATED = 1, 2
_TORCH_NAMES = {"mps": "mtl", "metal": "mtl"}

_count = ggml_function("ggml", "ggml_backend_dev_count", c_size_t)
_at = ggml_function("ggml", "ggml_backend_dev_get", c_void_p, c_size_t)
_kind = ggml_function("ggml-base", "ggml_backend_dev_type", c_int, c_void_p)
_name = ggml_function("ggml-base", "ggml_backend_dev_name", c_char_p, c_void_p)
_memory = ggml_function("ggml-base", "ggml_backend_dev_memory", None, c_void_p, *[POINTER(c_size_t)] * 2)


@dataclass(frozen=True, slots=True)
class Gpu:
    name: str
    """Its backend and its number there, as in `CUDA0`."""
    free_bytes: int
    integrated: bool = False
    handle: int = 0

    @property
    def backend(self) -> str:
        return self.name.rstrip("0123456789").lower()


def find_gpus() -> list[Gpu]:
    gpus = []
    for handle in map(_at, range(_count())):
        if (kind := _kind(handle)) in (_DEDICATED, _INTEGRATED):
            free, total = c_size_t(), c_size_t()
            _memory(handle, byref(free), byref(total))
            gpus.append(Gpu(_name(handle).decode(), free.value, kind == _INTEGRATED, handle))
    return gpus


def choose_gpus(device: str | None, gpus: list[Gpu]) -> list[Gpu]:
    """`device` is spelled as torch spells it (`cuda`, `cuda:1`, `mps`) or as llama.cpp does (`Vulkan0`)."""
    if device is None or device == "auto":
        # Two backends may both list one card, so only the first is used.
        best = [gpu for gpu in gpus if not gpu.integrated] or gpus
        return [gpu for gpu in best if gpu.backend == best[0].backend]
    if device.lower() == "cpu":
        return []
    if spelled := re.fullmatch(r"([a-z]+):?(\d*)", device.lower()):
        backend, number = _TORCH_NAMES.get(spelled[1], spelled[1]), spelled[2]
        named = [
            gpu
            for gpu in gpus
            if gpu.name.lower() == backend + number or (gpu.backend == backend and not number)
        ]
        if named:
            return named
    offered = ", ".join(["cpu", *(gpu.name for gpu in gpus)])
    raise EngineUnusable(
        f"Device '{device}' cannot be used (this build of llama-cpp-python has {offered}); "
        "leave out --device to use what is here, or build it for that device."
    )
