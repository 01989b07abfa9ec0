"""Fetching a GGUF model's weights, proving that llama.cpp can run them, and loading them."""

import ctypes
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from turnrail.model.gguf.apart import Crashed, call_apart
from turnrail.model.gguf.hub import HubFiles
from turnrail.model.gguf.loading import unreadable
from turnrail.model.gguf.native import LlamaFailed, llama, load_weights
from turnrail.model.loading import Model
from turnrail.runtime.engines.base import EngineUnusable, first_line
from turnrail.runtime.engines.embedded.backend import LoadOptions, Room, free_host_bytes
from turnrail.runtime.engines.embedded.gguf.budget import Needs, Placement, divide, place
from turnrail.runtime.engines.embedded.gguf.context import Context, Shape
from turnrail.runtime.engines.embedded.gguf.devices import Gpu, choose_gpus, find_gpus
from turnrail.runtime.engines.embedded.gguf.network import LOOKAHEAD, TILE, LlamaNetwork
from turnrail.runtime.engines.embedded.gguf.rehearsal import SMALL_SHAPE, Outline, rehearse
from turnrail.runtime.engines.embedded.network import Feed, Network

_CPU_CHUNK, _GPU_CHUNK = 128, 512

logger = logging.getLogger(__name__)


@contextmanager
def open_network(model: Model, options: LoadOptions) -> Iterator[tuple[Network[Any], Room]]:
    if options.weights != "auto":
        raise EngineUnusable(
            f"--weights {options.weights} does not apply to a GGUF file, whose types are fixed; leave it out."
        )
    gpus = choose_gpus(options.device, find_gpus())
    path = _fetch(model)
    with ExitStack() as stack:
        try:
            loaded = _load(stack, model, path, gpus, options)
        except (Crashed, LlamaFailed) as error:
            raise EngineUnusable(_failure(model.name, str(error))) from None
        yield loaded


def _fetch(model: Model) -> Path:
    if not isinstance(model.files, HubFiles):
        return model.files
    try:
        return model.files.fetch()
    except Exception as error:
        raise EngineUnusable(
            f"The weights of '{model.name}' could not be downloaded ({first_line(error)}); "
            "check the network, the disk space and HF_TOKEN, or pass a local file as --model."
        ) from error


def _load(
    stack: ExitStack, model: Model, path: Path, gpus: list[Gpu], options: LoadOptions
) -> tuple[LlamaNetwork, Room]:
    outline = call_apart(rehearse, path)
    if outline is None:
        raise EngineUnusable(f"{model.name} is not a model that continues text; choose one that does.")
    placement = _place(model.name, outline, gpus)
    weights = _load_weights(path, gpus, placement)
    stack.callback(llama.llama_model_free, weights)

    # torch has already read OMP_NUM_THREADS and counted the cores.
    small = replace(SMALL_SHAPE, threads=torch.get_num_threads())
    needs = _measure(model.name, weights, small, outline.window, options.memories)
    sequences, cells = _divide(model, needs, placement, options)
    chunk = _GPU_CHUNK if placement.gpu_layers else _CPU_CHUNK
    tokens_a_pass = chunk + sequences * TILE + LOOKAHEAD
    shape = Shape(max(cells, small.cells), sequences, tokens_a_pass, small.threads)
    context = stack.enter_context(Context(weights, shape))
    logger.info(
        "%s runs in llama.cpp with %d of %d layers on a GPU, and a cache of %d tokens (%d MB)",
        *(model.name, placement.gpu_layers, outline.layers, cells),
        (cells * needs.token_bytes + sequences * needs.sequence_bytes) / 1e6,
    )
    network = LlamaNetwork(context, sequences, needs, chunk)
    return network, Room(cells * needs.token_bytes, sequences, shared=True)


def _place(name: str, outline: Outline, gpus: list[Gpu]) -> Placement:
    free = free_host_bytes()
    placement = place(outline.weight_bytes, outline.layers, free, sum(gpu.free_bytes for gpu in gpus))
    if placement.host_bytes > free:
        raise EngineUnusable(
            f"Model '{name}' needs {placement.host_bytes / 1e9:.1f} GB of memory and {free / 1e9:.1f} GB is "
            "free; free some memory, or choose a smaller quantization or --model."
        )
    return placement


def _load_weights(path: Path, gpus: list[Gpu], placement: Placement) -> Any:
    handles = [gpu.handle for gpu in gpus]
    devices = (ctypes.c_void_p * (len(handles) + 1))(*handles)  # llama.cpp reads up to a null pointer.
    return load_weights(
        path, devices=ctypes.addressof(devices), n_gpu_layers=placement.gpu_layers, check_tensors=True
    )


def _measure(name: str, weights: Any, shape: Shape, window: int, sequences: int) -> Needs:
    """From how a sequence's state grows over its first two tokens, which holds for any kind of layer."""
    whole, partial = [], []
    with Context(weights, shape) as context:
        empty = context.state_bytes(0, partial=True)
        for position in range(2):
            [logits] = context.read([Feed(0, position, [position], 1, position + 1)])
            if not np.isfinite(logits.max()):
                raise EngineUnusable(unreadable(name, "its logits are not finite numbers"))
            whole.append(context.state_bytes(0, partial=False))
            partial.append(context.state_bytes(0, partial=True) - empty)
    window_token_bytes = partial[1] - partial[0]
    if window_token_bytes and not window:
        # DeepSeek V4 compresses four tokens or more into a cell, which two tokens do not show, and llama.cpp
        # gives each of its sequences a whole pool.
        return Needs(window_token_bytes * sequences // 4, partial[0])
    token_bytes = whole[1] - whole[0] - window_token_bytes
    return Needs(max(token_bytes, 1), partial[0] + window_token_bytes * window)


def _divide(model: Model, needs: Needs, placement: Placement, options: LoadOptions) -> tuple[int, int]:
    if options.cache_bytes is None:
        return divide(placement.cache_bytes // 2, needs, options.memories, model.context_length)
    if options.cache_bytes > placement.cache_bytes:
        raise EngineUnusable(
            f"A cache of {options.cache_bytes / 1e9:.1f} GB does not fit beside '{model.name}', which leaves "
            f"{placement.cache_bytes / 1e9:.1f} GB; free some memory, or lower --cache-bytes."
        )
    return divide(options.cache_bytes, needs, options.memories, model.context_length * options.memories)


def _failure(name: str, reason: str) -> str:
    if any(phrase in reason for phrase in ("to allocate", "bad_alloc", "out of memory", "annot allocate")):
        return (
            f"Memory ran out while '{name}' loaded ({reason}); "
            "free some, lower --cache-bytes, or choose a smaller quantization or --model."
        )
    return unreadable(name, reason)
