"""Everything about a model but its weights."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from turnrail.chat import Sampling
from turnrail.formats import cards, catalog, description_file, plain
from turnrail.formats.stored import BadField
from turnrail.model.binding import DOES_NOT_FIT, Binder, BoundFormat
from turnrail.model.folder import DESCRIPTION_FILE, Folder, ModelUnusable, download
from turnrail.model.overrides import GivenDescription, GivenTemplate
from turnrail.model.tokenizer import read_vocabulary
from turnrail.prompt.template import Jinja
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
    format_file: str | None = None
    """The description file that gave the format."""
    given_template: GivenTemplate | None = None


def load_model(
    name_or_folder: str | Path,
    format: str | GivenDescription | None = None,
    template: GivenTemplate | None = None,
) -> Model:
    """Read a model's tokenizer and configuration, from a folder or the hub, and find its chat format.

    A model with no usable format still loads, with the reason in `problem`. But a format or a template that
    someone supplied, and that does not fit, raises `ModelUnusable`.
    """
    if isinstance(format, str) and format not in catalog.NAMES:
        raise ModelUnusable(
            f"Unknown format '{format}'; choose one of {', '.join(sorted(catalog.NAMES))}, "
            "or give the path of a description file, such as ./format.json."
        )
    name, path = str(name_or_folder), Path(name_or_folder).expanduser()
    if path.is_file():
        raise ModelUnusable(f"{name} is a file; give the folder that holds the model's config.json.")
    hub_name = None if path.is_dir() else name
    folder = Folder.read(download(hub_name) if hub_name else path)
    return describe_model(name, folder, read_vocabulary(folder), format, hub_name, template)


def describe_model(
    name: str,
    folder: Folder,
    vocabulary: Vocabulary,
    format: str | GivenDescription | None = None,
    hub_name: str | None = None,
    template: GivenTemplate | None = None,
) -> Model:
    end_ids = _end_ids(folder, vocabulary)
    binder = Binder(folder.with_template(template.text) if template else folder, vocabulary, end_ids)
    subject = f"model '{name}' with {template.source}" if template else f"model '{name}'"
    chat = problem = None
    if isinstance(format, str):
        chat = _named(binder, format, subject)
    elif format:
        chat = _described(binder, format, subject, "correct it, or leave --format out to detect the format")
    elif (folder.path / DESCRIPTION_FILE).exists():
        format = GivenDescription.read(folder.path / DESCRIPTION_FILE, ModelUnusable)
        chat = _described(binder, format, subject, "correct it, or pass it over with --format NAME")
    else:
        try:
            chat = binder.detect()
        except DOES_NOT_FIT as error:
            problem = _clause(error)
    if template:
        _check_in_use(template, chat, problem)
    return Model(
        name,
        folder.path,
        vocabulary,
        folder.context_length,
        _sampling(folder, chat.card_sampling if chat else {}),
        end_ids,
        chat,
        problem,
        hub_name,
        format_file=format.source if isinstance(format, GivenDescription) else None,
        given_template=template,
    )


def _named(binder: Binder, format: str, subject: str) -> BoundFormat:
    try:
        return binder.bind(format)
    except DOES_NOT_FIT as error:
        raise ModelUnusable(
            f"Format '{format}' does not fit {subject}: {_clause(error)}; leave --format out to detect it."
        ) from None


def _described(binder: Binder, given: GivenDescription, subject: str, way_out: str) -> BoundFormat:
    try:
        description = description_file.from_object(json.loads(given.json))
        chat = binder.bind_description(description, prove=given.prove)
        if not (why := chat.proof and chat.proof.failure):
            return chat
    except BadField as error:
        raise ModelUnusable(f"{given.source}: {error}.") from None
    except DOES_NOT_FIT as error:
        why = _clause(error)
    raise ModelUnusable(f"{given.source} does not fit {subject}: {why}; {way_out}.")


def _check_in_use(template: GivenTemplate, chat: BoundFormat | None, problem: str | None) -> None:
    if chat is None:
        raise ModelUnusable(f"No chat can be served with {template.source}: {problem}.")
    reads_it = (
        isinstance(chat.description.writer, Jinja) if chat.description else chat.name != plain.CHAT_JSON
    )
    if not reads_it:
        raise ModelUnusable(
            f"Format '{chat.name}' writes its prompts without a template, "
            f"so it would ignore {template.source}; leave out --chat-template, or use --format derived."
        )


def _clause(error: Exception) -> str:
    return str(error).removesuffix(".")


def _end_ids(folder: Folder, vocabulary: Vocabulary) -> tuple[int, ...]:
    ids: list[Any] = []
    for stated in (folder.generation_config.get("eos_token_id"), folder.setting("eos_token_id")):
        ids += stated if isinstance(stated, list) else [stated]
    ids.append(vocabulary.controls.get(folder.named_tokens.get("eos_token", "")))
    return tuple(dict.fromkeys(n for n in ids if isinstance(n, int) and 0 <= n < len(vocabulary)))


def _sampling(folder: Folder, card: Mapping[str, float]) -> Sampling:
    stated = {key: folder.generation_config.get(key) for key in _SAMPLING_KEYS}
    values: dict[str, Any] = dict(card or cards.card_sampling(folder.model_type, folder.template))
    values |= {key: value for key, value in stated.items() if isinstance(value, int | float)}
    if folder.generation_config.get("do_sample") is False:
        values["temperature"] = 0.0
    values["top_k"] = max(int(values.get("top_k", 0)), 0)
    return Sampling(**values)
