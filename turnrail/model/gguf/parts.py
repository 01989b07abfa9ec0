"""The files that make up one GGUF model. A large one is split, as in `name-00001-of-00003.gguf`."""

import re
from pathlib import Path

from turnrail.model.source import ModelUnusable

_SPLIT = re.compile(r"(.+)-\d{5}-of-(\d{5})\.gguf", re.DOTALL)
_MAGIC = b"GGUF"
_OTHER_STARTS = {
    b"version https://git-lfs": "is a Git LFS pointer; run `git lfs pull` in that folder",
    b"<!doctype html": "is a web page; download the file itself, from a link with /resolve/ and not /blob/",
    b"tjgg": "is in GGML, the format that GGUF replaced; download a GGUF file",
}
_NOT_GGUF = "is a file, but not in GGUF; give a GGUF file, or the folder that holds the model's config.json"


def part_names(name: str) -> list[str]:
    """The names of all parts, in order, from that of any one."""
    split = _SPLIT.fullmatch(name)
    count = int(split[2]) if split else 0
    return [f"{split[1]}-{n:05}-of-{count:05}.gguf" for n in range(1, count + 1) if split] or [name]


def local_parts(path: Path) -> list[Path]:
    """All parts of the model that this file belongs to, if each is there and starts as GGUF does."""
    parts = [path.with_name(name) for name in part_names(path.name)]
    for part in parts:
        if not part.exists():
            raise ModelUnusable(f"{part} is missing; put all {len(parts)} parts of the model in one folder.")
        try:
            with part.open("rb") as file:
                check_start(str(part), file.read(64))
        except OSError as error:
            raise ModelUnusable(f"{part} cannot be read: {error.strerror}.") from None
    return parts


def check_start(name: str, start: bytes) -> None:
    if not start:
        raise ModelUnusable(f"{name} is empty; download it again.")
    if not start.startswith(_MAGIC):
        known = (problem for sign, problem in _OTHER_STARTS.items() if start.lower().startswith(sign))
        raise ModelUnusable(f"{name} {next(known, _NOT_GGUF)}.")
