"""Finding a model's weights. Only safetensors are read, since loading a pickle can run code."""

import json
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from safetensors import safe_open

from turnrail.runtime.engines.base import EngineUnusable, first_line

_SINGLE = "model.safetensors"
_INDEX = "model.safetensors.index.json"
_FLOATS = {"BF16": torch.bfloat16, "F16": torch.float16, "F32": torch.float32}


@dataclass(frozen=True, slots=True)
class Checkpoint:
    parameters: int
    dtype: torch.dtype
    """A type that holds every weight exactly."""


def fetch_weights(name: str, folder: Path) -> Checkpoint:
    """Complete the folder if it is a snapshot of a hub repository, and measure its weights."""
    if _missing(folder) and (origin := _origin(folder)):
        try:
            _download(folder, origin)
        except Exception as error:
            raise EngineUnusable(
                f"The weights of '{name}' could not be downloaded ({first_line(error)}); "
                "check the network, the disk space and HF_TOKEN, or pass a local folder as --model."
            ) from error
    if missing := _missing(folder):
        raise EngineUnusable(
            f"Model '{name}' has no {missing[0]}; use a copy with safetensors weights, "
            "or --engine noise to serve without weights."
        )
    parameters, dtypes = 0, set()
    for file in _files(folder):
        with safe_open(folder / file, "pt") as tensors:
            for tensor in map(tensors.get_slice, tensors.keys()):
                parameters += prod(tensor.get_shape())
                if len(tensor.get_shape()) > 1 and tensor.get_dtype() in _FLOATS:
                    dtypes.add(_FLOATS[tensor.get_dtype()])
    return Checkpoint(parameters, dtypes.pop() if len(dtypes) == 1 else torch.float32)


def fetch_code(folder: Path) -> None:
    if origin := _origin(folder):
        snapshot_download(allow_patterns="*.py", **origin)


def _files(folder: Path) -> list[str]:
    if (folder / _SINGLE).is_file() or not (folder / _INDEX).is_file():
        return [_SINGLE]
    return sorted(set(json.loads((folder / _INDEX).read_bytes())["weight_map"].values()))


def _missing(folder: Path) -> list[str]:
    return [file for file in _files(folder) if not (folder / file).is_file()]


def _origin(folder: Path) -> dict[str, Any] | None:
    """The hub revision that the folder is a snapshot of, so that all its files stay of one revision."""
    if folder.parent.name != "snapshots" or not folder.parents[1].name.startswith("models--"):
        return None
    repository = folder.parents[1].name.removeprefix("models--").replace("--", "/")
    return {"repo_id": repository, "revision": folder.name, "cache_dir": folder.parents[2]}


def _download(folder: Path, origin: dict[str, Any]) -> None:
    # By name, since some repositories hold a second copy of the weights in another layout.
    snapshot_download(allow_patterns=[_SINGLE, _INDEX], **origin)
    if (folder / _INDEX).is_file() and (shards := _missing(folder)):
        snapshot_download(allow_patterns=shards, **origin)
