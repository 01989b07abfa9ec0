"""Loading a model and planning a pass without reading a weight. This runs in a process of its own."""

import ctypes
from dataclasses import dataclass
from pathlib import Path

from turnrail.model.gguf.native import llama, load_weights
from turnrail.runtime.engines.embedded.gguf.context import Context, Shape

SMALL_SHAPE = Shape(cells=256, sequences=1, tokens_a_pass=32, threads=1)


@dataclass(frozen=True, slots=True)
class Outline:
    weight_bytes: int
    layers: int
    """With the output layer, as llama.cpp counts them for a GPU."""
    window: int
    """The length of its sliding window, or zero."""


def rehearse(path: Path) -> Outline | None:
    """None if the model is sound, but does not continue text."""
    no_gpus = ctypes.c_void_p()
    weights = load_weights(
        path, devices=ctypes.addressof(no_gpus), no_alloc=True, load_mode=llama.LLAMA_LOAD_MODE_NONE
    )
    if llama.llama_model_has_encoder(weights) or llama.llama_model_is_diffusion(weights):
        return None
    with Context(weights, SMALL_SHAPE) as context:
        if not context.remembers:
            return None
    return Outline(
        weight_bytes=llama.llama_model_size(weights),
        layers=llama.llama_model_n_layer(weights) + 1,
        window=llama.llama_model_n_swa(weights),
    )
