"""Everything about a model but its weights."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from turnrail.chat import Sampling
from turnrail.formats import cards, catalog, description_file, plain
from turnrail.formats.stored import BadField
from turnrail.lazy import cached_property
from turnrail.model.binding import DOES_NOT_FIT, Binder, BoundFormat
from turnrail.model.folder import DESCRIPTION_FILE, Folder
from turnrail.model.location import ModelFiles, is_folder, locate
from turnrail.model.overrides import GivenDescription, GivenTemplate
from turnrail.model.source import ModelSource, ModelUnusable
from turnrail.model.tokenizer import read_vocabulary
from turnrail.model.vision import Vision, find_vision
from turnrail.prompt.template import Jinja
from turnrail.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    """The hub name or the path, as it was given."""
    files: ModelFiles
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
    """Its name on the hub, unless it was given as a path."""
    format_file: str | None = None
    """The description file that gave the format."""
    given_template: GivenTemplate | None = None

    @property
    def stop_ids(self) -> tuple[int, ...]:
        return self.chat.syntax.stop_ids if self.chat else self.end_ids

    @cached_property
    def vision(self) -> Vision:
        """Found when first needed, since loading a processor blocks for seconds."""
        return find_vision(self.files, self.chat) if self.chat and is_folder(self.files) else Vision()


def load_model(
    name_or_path: str | Path,
    format: str | GivenDescription | None = None,
    template: GivenTemplate | None = None,
) -> Model:
    """Read a model's tokenizer and configuration, from a folder, a GGUF file or the hub, and find its format.

    A model with no usable format still loads, with the reason in `problem`. But a format or a template that
    someone supplied, and that does not fit, raises `ModelUnusable`.
    """
    if isinstance(format, str) and format not in catalog.NAMES:
        raise ModelUnusable(
            f"Unknown format '{format}'; choose one of {', '.join(sorted(catalog.NAMES))}, "
            "or give the path of a description file, such as ./format.json."
        )
    name = str(name_or_path)
    files, hub_name = locate(name)
    if is_folder(files):
        folder = Folder.read(files)
        return describe_model(name, files, folder, read_vocabulary(folder), format, hub_name, template)

    from turnrail.model.gguf.loading import read_gguf  # It needs an optional package.

    return describe_model(name, files, *read_gguf(name, files), format, hub_name, template)


def describe_model(
    name: str,
    files: ModelFiles,
    source: ModelSource,
    vocabulary: Vocabulary,
    format: str | GivenDescription | None = None,
    hub_name: str | None = None,
    template: GivenTemplate | None = None,
) -> Model:
    end_ids = _end_ids(source, vocabulary)
    binder = Binder(source.with_template(template.text) if template else source, vocabulary, end_ids)
    subject = f"model '{name}' with {template.source}" if template else f"model '{name}'"
    chat = problem = None
    if isinstance(format, str):
        chat = _named(binder, format, subject)
    elif format:
        chat = _described(binder, format, subject, "correct it, or leave --format out to detect the format")
    elif description_path := source.find(DESCRIPTION_FILE):
        format = GivenDescription.read(description_path, ModelUnusable)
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
        files,
        vocabulary,
        source.context_length,
        _sampling(source, chat.card_sampling if chat else {}),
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


def _end_ids(source: ModelSource, vocabulary: Vocabulary) -> tuple[int, ...]:
    ids = [*source.end_ids, vocabulary.controls.get(source.named_tokens.get("eos_token", ""))]
    return tuple(dict.fromkeys(n for n in ids if n is not None and 0 <= n < len(vocabulary)))


def _sampling(source: ModelSource, card: Mapping[str, float]) -> Sampling:
    values: dict[str, Any] = dict(card or cards.card_sampling(source.model_type, source.template))
    values |= source.sampling
    values["top_k"] = max(int(values.get("top_k", 0)), 0)
    return Sampling(**values)
