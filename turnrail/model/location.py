"""From what `--model` says to where the model's files are."""

import re
from pathlib import Path
from typing import TypeGuard

from turnrail.model.folder import download
from turnrail.model.gguf.hub import HubFiles, find_on_hub
from turnrail.model.gguf.parts import local_parts
from turnrail.model.source import ModelUnusable

ModelFiles = Path | HubFiles
"""A folder, the first part of a GGUF model, or a GGUF model whose weights may still be on the hub."""

_REPO_AND_QUANT = re.compile(r"([\w.-]+/[\w.-]+):([\w.-]+)")
_TOKENIZERS = ("tokenizer.json", "tiktoken.model")


def is_folder(files: ModelFiles) -> TypeGuard[Path]:
    return isinstance(files, Path) and files.is_dir()


def locate(name: str) -> tuple[ModelFiles, str | None]:
    """The files, and the name again if it is the hub's. No weights are downloaded."""
    path = Path(name).expanduser()
    if path.is_dir():
        return path, None
    if path.exists():
        return local_parts(path)[0], None
    if spelled := _REPO_AND_QUANT.fullmatch(name):
        if files := find_on_hub(*spelled.groups()):
            return files, name
        raise ModelUnusable(
            f"'{spelled[1]}' has no GGUF model; leave out :{spelled[2]}, or name one that has."
        )
    if path.suffix == ".gguf":
        raise ModelUnusable(
            f"There is no file {name}; check the path, or give a hub name as owner/repo:Q4_K_M."
        )
    folder = download(name)
    if any((folder / file).exists() for file in _TOKENIZERS):
        return folder, name
    return find_on_hub(name, "") or folder, name
