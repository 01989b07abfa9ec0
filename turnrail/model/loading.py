"""Everything about a model but its weights."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from turnrail.chat import Sampling
from turnrail.formats import catalog
from turnrail.model.folder import Folder, ModelUnusable, download, read_object
from turnrail.model.tokenizer import read_vocabulary
from turnrail.parsers.description import ReplyFormat
from turnrail.parsers.syntax import MissingMarker, Syntax
from turnrail.prompt import Renderer
from turnrail.prompt.conversation import Source, Unwritable
from turnrail.prompt.encoder import Encoder
from turnrail.prompt.plain import ChatJsonWriter, PlainTemplateWriter
from turnrail.vocabulary import Vocabulary

__all__ = ["BoundFormat", "Model", "ModelUnusable", "describe_model", "load_model"]

_SAMPLING_KEYS = ("temperature", "top_p", "top_k", "min_p", "presence_penalty", "repetition_penalty")
_NO_FIT = (Unwritable, MissingMarker, ModelUnusable)


@dataclass(frozen=True)
class BoundFormat:
    name: str
    syntax: Syntax
    renderer: Renderer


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
    binder = _Binder(folder, Source(vocabulary, folder.template, folder.named_tokens), end_ids)
    chat = problem = None
    try:
        chat = binder.bind(format) if format else binder.detect()
    except _NO_FIT as error:
        problem = str(error).removesuffix(".")
        if format:
            raise ModelUnusable(
                f"Format '{format}' does not fit model '{name}': {problem}; leave --format out to detect it."
            ) from None
    sampling = _sampling(folder, chat.name if chat else "")
    return Model(
        name, folder.path, vocabulary, folder.context_length, sampling, end_ids, chat, problem, hub_name
    )


@dataclass(frozen=True)
class _Binder:
    folder: Folder
    source: Source
    end_ids: tuple[int, ...]

    def detect(self) -> BoundFormat:
        # Someone put a chat.json there on purpose, so a broken one is reported even if it would not be used.
        chat_json = self.bind(catalog.CHAT_JSON) if (self.folder.path / "chat.json").exists() else None
        candidates = [entry for entry in catalog.WITH_TOOLS if entry.signs.fit(self.folder)]
        near_miss = None
        for entry in candidates + [e for e in catalog.WITH_TOOLS if chat_json and e.by_vocabulary]:
            try:
                return self.bind(entry.name)
            except _NO_FIT as error:
                near_miss = near_miss or f"it looks like {entry.name}, but {error}"
        if chat_json:
            return chat_json
        if not self.folder.template:
            raise Unwritable(
                near_miss
                or f"it has no chat template and model type '{self.folder.model_type}' has no built-in one; "
                "add a chat.json to its folder, or name a format with --format"
            )
        return self.bind(
            next(name for name, signs in catalog.PLAIN_TEMPLATES.items() if signs.fit(self.folder))
        )

    def bind(self, name: str) -> BoundFormat:
        vocabulary = self.source.vocabulary
        for entry in catalog.WITH_TOOLS:
            if entry.name == name:
                syntax = Syntax(entry.reply, vocabulary, self.end_ids)
                renderer = Renderer(entry.writer(self.source), Encoder(vocabulary), entry.reasoning)
                return BoundFormat(name, syntax, renderer)
        writer = (
            ChatJsonWriter(self.source, read_object(self.folder.path / "chat.json"))
            if name == catalog.CHAT_JSON
            else PlainTemplateWriter(self.source)
        )
        syntax = Syntax(ReplyFormat(stops=writer.stops), vocabulary, self.end_ids)
        if not syntax.stop_ids:
            raise Unwritable("neither its chat template nor its configuration has a token that ends a reply")
        return BoundFormat(name, syntax, Renderer(writer, Encoder(vocabulary)))


def _end_ids(folder: Folder, vocabulary: Vocabulary) -> tuple[int, ...]:
    ids: list[Any] = []
    for stated in (folder.generation_config.get("eos_token_id"), folder.setting("eos_token_id")):
        ids += stated if isinstance(stated, list) else [stated]
    ids.append(vocabulary.controls.get(folder.named_tokens.get("eos_token", "")))
    return tuple(dict.fromkeys(n for n in ids if isinstance(n, int) and 0 <= n < len(vocabulary)))


def _sampling(folder: Folder, format: str) -> Sampling:
    stated = {key: folder.generation_config.get(key) for key in _SAMPLING_KEYS}
    values: dict[str, Any] = catalog.CARD_SAMPLING.get(format, {}) | {
        key: value for key, value in stated.items() if isinstance(value, int | float)
    }
    if folder.generation_config.get("do_sample") is False:
        values["temperature"] = 0.0
    values["top_k"] = max(int(values.get("top_k", 0)), 0)
    return Sampling(**values)
