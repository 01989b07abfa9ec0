"""GGUF files on the hub, named as llama.cpp names them: `owner/repo:Q4_K_M`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import huggingface_hub as hub  # Its parts are slow to import, and load only when they are first named.
from huggingface_hub import errors

from turnrail.model.folder import hub_failure
from turnrail.model.gguf.parts import part_names
from turnrail.model.source import ModelUnusable

_DEFAULT_QUANTS = ("Q4_K_M", "Q8_0")
_NOT_A_MODEL = re.compile(r"mmproj|imatrix|mtp-|dflash-|eagle3-|dspark-")
"""Projectors, calibration data and draft heads, which lie beside the models."""
_QUANT = re.compile(r"(\w+)(-\d{5}-of-\d{5})?\.gguf\Z")
_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class HubFiles:
    """One model's parts at one commit, so that the header and the weights cannot come from two."""

    repo: str
    commit: str
    parts: tuple[str, ...]

    def fetch(self, *, offline: bool = False) -> Path:
        """The first part, once all are in the cache."""
        download = partial(hub.hf_hub_download, self.repo, revision=self.commit, local_files_only=offline)
        first, *_ = map(download, self.parts)
        return Path(first)

    def cached(self) -> Path | None:
        with suppress(errors.LocalEntryNotFoundError):
            return self.fetch(offline=True)
        return None

    def stream(self) -> Iterator[bytes]:
        """The first part from its start. Closing this early spares the download of the weights."""
        from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

        url = hub.hf_hub_url(self.repo, self.parts[0], revision=self.commit)
        try:
            with hub.get_session().stream(
                "GET", url, headers=build_hf_headers(), follow_redirects=True, timeout=_TIMEOUT_SECONDS
            ) as response:
                hub.hf_raise_for_status(response)
                yield from response.iter_bytes()
        except Exception as error:
            raise hub_failure(self.repo, error) from None


def find_on_hub(repo: str, quant: str) -> HubFiles | None:
    """The files of this quantization, or of the usual one. None if the repository has no GGUF model."""
    commit, files = _listing(repo, quant)
    models = _models(files)
    if not models:
        return None
    chosen = _choose(models, quant)
    if chosen is None:
        offered = dict.fromkeys(found[1] for model in models if (found := _QUANT.search(model)))
        raise ModelUnusable(f"'{repo}' has no {quant} file; choose one of {', '.join(offered)}.")
    parts = part_names(chosen)
    if missing := [part for part in parts if part not in files]:
        raise ModelUnusable(f"'{repo}' lacks {missing[0]}; choose another quantization or repository.")
    return HubFiles(repo, commit, tuple(parts))


def _models(files: list[str]) -> list[str]:
    """The first part of each model."""
    models = (file for file in files if file.endswith(".gguf") and not _NOT_A_MODEL.search(Path(file).name))
    return sorted({part_names(model)[0] for model in models})


def _choose(models: list[str], quant: str) -> str | None:
    for wanted in [quant] if quant else _DEFAULT_QUANTS:
        # As a whole word, so that F16 does not find BF16.
        word = re.compile(rf"(^|[-./]){re.escape(wanted)}[.-]", re.IGNORECASE)
        if found := next(filter(word.search, models), None):
            return found
    return None if quant else next(iter(models), None)


def _listing(repo: str, quant: str) -> tuple[str, list[str]]:
    """The newest commit and its files. When the hub is out of reach, the newest that the cache can serve."""
    try:
        info = hub.HfApi().model_info(repo, timeout=_TIMEOUT_SECONDS)
    except Exception as error:
        for commit, files in _cached_listings(repo):
            if _choose(_models(files), quant):
                return commit, files
        raise hub_failure(repo, error) from None
    return str(info.sha), [file.rfilename for file in info.siblings or ()]


def _cached_listings(repo: str) -> Iterator[tuple[str, list[str]]]:
    with suppress(errors.CacheNotFound):
        kept = [
            each
            for cached in hub.scan_cache_dir().repos
            if cached.repo_id == repo
            for each in cached.revisions
        ]
        for revision in sorted(kept, key=lambda revision: -revision.last_modified):
            paths = (file.file_path.relative_to(revision.snapshot_path) for file in revision.files)
            yield revision.commit_hash, [path.as_posix() for path in paths]
