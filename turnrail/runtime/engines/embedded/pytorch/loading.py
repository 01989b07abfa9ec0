"""Choosing a device and a form for the weights, and loading them."""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import torch

from turnrail.model.loading import Model
from turnrail.model.processor import Processor
from turnrail.runtime.engines.base import EngineUnusable, first_line
from turnrail.runtime.engines.embedded.backend import LoadOptions, Room, free_host_bytes
from turnrail.runtime.engines.embedded.network import Network
from turnrail.runtime.engines.embedded.pytorch.checkpoint import Checkpoint, fetch_code, fetch_weights
from turnrail.runtime.engines.embedded.pytorch.eyes import TorchEyes
from turnrail.runtime.engines.embedded.pytorch.fused import FusedNetwork, can_fuse
from turnrail.runtime.engines.embedded.pytorch.linear import can_pack, matrices_left_in, pack_layers
from turnrail.runtime.engines.embedded.pytorch.rope import LengthAwareRope
from turnrail.runtime.engines.embedded.pytorch.stock import StockNetwork

logger = logging.getLogger(__name__)


@contextmanager
def open_network(model: Model, folder: Path, options: LoadOptions) -> Iterator[tuple[Network[Any], Room]]:
    device = pick_device(options.device)
    layout = model.vision.layout if options.images else None
    network = load_network(
        model.name,
        folder,
        device,
        options.weights,
        trust_remote_code=options.trust_remote_code,
        processor=layout if isinstance(layout, Processor) else None,
    )
    cache_bytes = free_bytes(device) // 2 if options.cache_bytes is None else options.cache_bytes
    with torch.inference_mode():
        yield network, Room(cache_bytes, options.memories)


def pick_device(name: str | None) -> torch.device:
    if name in (None, "auto"):
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (AssertionError, ImportError, RuntimeError) as error:
        raise EngineUnusable(
            f"Device '{name}' cannot be used ({first_line(error)}); leave out --device to use what is here."
        ) from error
    return device


def free_bytes(device: torch.device) -> int:
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else free_host_bytes()


def load_network(
    name: str,
    folder: Path,
    device: torch.device,
    weights: str,
    *,
    trust_remote_code: bool,
    processor: Processor | None = None,
) -> Network[Any]:
    """With a `processor`, the network has eyes if the model passes their trial."""
    try:
        return _load(name, folder, device, weights, trust_remote_code, processor)
    except EngineUnusable:
        raise
    except (MemoryError, torch.OutOfMemoryError) as error:
        raise EngineUnusable(
            f"Memory on {device} ran out while '{name}' loaded; free some, or choose a smaller --model."
        ) from error
    except Exception as error:
        raise EngineUnusable(
            f"Model '{name}' could not be loaded ({first_line(error)}); "
            "check its files, or serve it with --engine vllm."
        ) from error


def _load(
    name: str,
    folder: Path,
    device: torch.device,
    weights: str,
    trust_remote_code: bool,
    processor: Processor | None,
) -> Network[Any]:
    # Importing the model classes takes seconds, which only this engine should spend.
    from transformers import AutoConfig

    # The configuration comes before the weights, so that a model which cannot run costs no download.
    own_code = _runs_own_code(name, folder, trust_remote_code)
    config = AutoConfig.from_pretrained(folder, trust_remote_code=own_code)
    if processor and own_code:
        logger.warning("Images are refused: %s runs its own code, which is given text alone", name)
        processor = None
    auto_class = _auto_class(config, own_code, sees=processor is not None)
    checkpoint = fetch_weights(name, folder)
    dtype = _dtype(weights, device, checkpoint)
    # A model's own code may compute anything, whatever its `model_type` says.
    fuse = not own_code and can_fuse(config)
    quantized = getattr(config, "quantization_config", None) is not None
    pack = weights == "auto" and device.type == "cpu" and checkpoint.dtype.itemsize == 2
    pack = pack and not quantized and can_pack()
    if not quantized:
        needed = (
            _packed_bytes(auto_class, config, own_code) if pack else checkpoint.parameters * dtype.itemsize
        )
        _require_memory(name, device, needed)

    with matrices_left_in(checkpoint.dtype) if pack and not fuse else nullcontext():
        loaded, report = auto_class.from_pretrained(
            folder,
            config=config,
            dtype=checkpoint.dtype if fuse else dtype,
            use_safetensors=True,
            trust_remote_code=own_code,
            output_loading_info=True,
        )
    if report["missing_keys"] and processor:
        # A checkpoint that was tuned for text may have lost its vision tower, and kept its other files.
        logger.warning("Images are refused: the weights of %s lack %s", name, min(report["missing_keys"]))
        del loaded
        return _load(name, folder, device, weights, trust_remote_code, None)
    if report["missing_keys"]:
        raise EngineUnusable(
            f"The weights of '{name}' lack {min(report['missing_keys'])}; "
            "use a complete checkpoint of a causal language model."
        )
    loaded.requires_grad_(False)
    logger.info("%s runs on %s in %s%s", name, device, dtype, ", from packed weights" if pack else "")
    if fuse:
        return FusedNetwork(loaded, dtype, device, pack=pack)
    if pack:
        pack_layers(loaded)
    loaded.to(device)
    build = partial(_through_transformers, name, loaded, dtype, device, pack=pack)
    return (
        _seeing(name, build, partial(TorchEyes, loaded, processor, dtype, device)) if processor else build()
    )


def _auto_class(config: Any, own_code: bool, *, sees: bool) -> Any:
    """Where transformers can load a model without its vision tower, that is done unless it is to see."""
    import transformers

    has_tower = type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING and not own_code
    if has_tower and (sees or type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING):
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM


def _seeing(name: str, build: Callable[[], Network[Any]], open_eyes: Callable[[], TorchEyes]) -> Network[Any]:
    """The trial begins before the network is built, which may replace the model's attention."""
    network = None
    try:
        with torch.inference_mode():
            eyes = open_eyes()
            check = eyes.trial()
            network = build()
            check(network)
        network.eyes = eyes
    except Exception as error:
        logger.warning("Images are refused: %s failed its trial with one: %s", name, first_line(error))
    return network or build()


def _through_transformers(
    name: str, loaded: Any, dtype: torch.dtype, device: torch.device, *, pack: bool
) -> Network[Any]:
    from turnrail.runtime.engines.embedded.pytorch.attention import Unbatchable
    from turnrail.runtime.engines.embedded.pytorch.batched import BatchedNetwork

    rope = LengthAwareRope(loaded)
    try:
        return BatchedNetwork(loaded, rope, dtype, device, pack=pack)
    except Unbatchable as reason:
        logger.info("%s runs one job at a time and without drafts: %s", name, reason)
    return StockNetwork(loaded, rope, device)


def _packed_bytes(auto_class: Any, config: Any, own_code: bool) -> int:
    """Counted on a model without weights. Only linear layers are packed, which most experts are not."""
    with torch.device("meta"):
        outline = auto_class.from_config(deepcopy(config), trust_remote_code=own_code)
    return sum(
        parameter.numel() * (2 if type(module) is torch.nn.Linear else 4)
        for module in outline.modules()
        for parameter in module.parameters(recurse=False)
    )


def _runs_own_code(name: str, folder: Path, trust_remote_code: bool) -> bool:
    """Whether the model's classes come from its repository. If they do, their code is fetched."""
    from transformers import CONFIG_MAPPING

    stated = json.loads((folder / "config.json").read_bytes())
    if not {"AutoConfig", "AutoModelForCausalLM"} & set(stated.get("auto_map") or ()):
        return False
    if trust_remote_code:
        fetch_code(folder)
    elif stated.get("model_type") in CONFIG_MAPPING:
        message = "%s runs as transformers' %s, and its own code is ignored without --trust-remote-code"
        logger.warning(message, name, stated["model_type"])
    else:
        raise EngineUnusable(
            f"Model '{name}' needs code from its own repository; "
            "read that code, then pass --trust-remote-code."
        )
    return trust_remote_code


def _dtype(weights: str, device: torch.device, checkpoint: Checkpoint) -> torch.dtype:
    if weights != "auto":
        stated: torch.dtype = getattr(torch, weights)
        return stated
    if device.type == "cpu":
        # Without native support 16-bit arithmetic is several times slower, and it is never as exact.
        return torch.float32
    try:
        probe = torch.ones(8, 8, dtype=checkpoint.dtype, device=device)
        (probe @ probe).sum().item()
    except (RuntimeError, TypeError):
        return torch.float16
    return checkpoint.dtype


def _require_memory(name: str, device: torch.device, needed: int) -> None:
    if needed > (free := free_bytes(device)):
        raise EngineUnusable(
            f"Model '{name}' needs {needed / 1e9:.1f} GB on {device} and {free / 1e9:.1f} GB is free; "
            "free some memory, or choose a smaller --model."
        )
