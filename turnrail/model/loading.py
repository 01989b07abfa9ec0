"""Everything about a model but its weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from turnrail.chat import Sampling
from turnrail.formats import catalog
from turnrail.model.binding import DOES_NOT_FIT, Binder, BoundFormat
from turnrail.model.folder import Folder, ModelUnusable, download
from turnrail.model.tokenizer import read_vocabulary
from turnrail.vocabulary import Vocabulary

_SAMPLING_KEYS = ("temperature", "top_p", "top_k", "min_p", "presence_penalty", "repetition_penalty")


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    """The hub name or the folder, as it was given."""
    folder: Path
    vocabulary: Vocabulary
    context_length: int
    sampling: Sampling
    """The maker's defaults."""
    end_ids: tuple[int, ...]
    """The model's own end tokens."""
    chat: BoundFormat | None
    problem: str | None = None
    """Why there is no chat format."""
    hub_name: str | None = None
    """Where to fetch the weights, unless the model is a local folder."""


def load_model(name_or_folder: str | Path, format: str | None = None) -> Model:
    """Read a model's tokenizer and configuration, from a folder or the hub, and find its chat format.

    A model with no usable format still loads, with the reason in `problem`. A `format` that is asked for and
    does not fit raises `ModelUnusable`.
    """
    if format is not None and format not in catalog.NAMES:
        raise ModelUnusable(f"Unknown format '{format}'; choose one of {', '.join(sorted(catalog.NAMES))}.")
    name, path = str(name_or_folder), Path(name_or_folder).expanduser()
    if path.is_file():
        raise ModelUnusable(f"{name} is a file; give the folder that holds the model's config.json.")
    hub_name = None if path.is_dir() else name
    folder = Folder.read(download(hub_name) if hub_name else path)
    return describe_model(name, folder, read_vocabulary(folder), format, hub_name)


def describe_model(
    name: str, folder: Folder, vocabulary: Vocabulary, format: str | None = None, hub_name: str | None = None
) -> Model:
    end_ids = _end_ids(folder, vocabulary)
    binder = Binder(folder, vocabulary, end_ids)
    chat = problem = None
    try:
        chat = binder.bind(format) if format else binder.detect()
    except DOES_NOT_FIT as error:
        problem = str(error).removesuffix(".")
        if format:
            raise ModelUnusable(
                f"Format '{format}' does not fit model '{name}': {problem}; leave --format out to detect it."
            ) from None
    sampling = _sampling(folder, chat.card_sampling if chat else {})
    return Model(
        name, folder.path, vocabulary, folder.context_length, sampling, end_ids, chat, problem, hub_name
    )


def _end_ids(folder: Folder, vocabulary: Vocabulary) -> tuple[int, ...]:
    ids: list[Any] = []
    for stated in (folder.generation_config.get("eos_token_id"), folder.setting("eos_token_id")):
        ids += stated if isinstance(stated, list) else [stated]
    ids.append(vocabulary.controls.get(folder.named_tokens.get("eos_token", "")))
    return tuple(dict.fromkeys(n for n in ids if isinstance(n, int) and 0 <= n < len(vocabulary)))


def _sampling(folder: Folder, card: Mapping[str, float]) -> Sampling:
    stated = {key: folder.generation_config.get(key) for key in _SAMPLING_KEYS}
    values: dict[str, Any] = dict(card)
    values |= {key: value for key, value in stated.items() if isinstance(value, int | float)}
    if folder.generation_config.get("do_sample") is False:
        values["temperature"] = 0.0
    values["top_k"] = max(int(values.get("top_k", 0)), 0)
    return Sampling(**values)
