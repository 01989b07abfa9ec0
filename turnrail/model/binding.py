"""Finding a model's chat format, and binding it to the model's vocabulary and template."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from turnrail.files import read_object
from turnrail.formats import catalog, plain
from turnrail.model.folder import Folder, ModelUnusable
from turnrail.parsers.description import BadDescription, ReplyFormat
from turnrail.parsers.syntax import Syntax
from turnrail.parsers.validation import validate
from turnrail.prompt.conversation import Source, Unwritable
from turnrail.prompt.encoder import PromptEncoder
from turnrail.prompt.renderer import Renderer
from turnrail.vocabulary import Vocabulary

DOES_NOT_FIT = (Unwritable, BadDescription, ModelUnusable)
"""What `Binder` raises when a format does not fit the model. The message says why."""


@dataclass(frozen=True)
class BoundFormat:
    name: str
    syntax: Syntax
    renderer: Renderer
    card_sampling: Mapping[str, float] = field(default_factory=dict)


class Binder:
    def __init__(self, folder: Folder, vocabulary: Vocabulary, end_ids: tuple[int, ...]) -> None:
        self._folder = folder
        self._vocabulary = vocabulary
        self._source = Source(vocabulary, folder.template, folder.named_tokens)
        self._end_ids = end_ids

    def detect(self) -> BoundFormat:
        """A family with tools if one fits, or else plain chat by the folder's `chat.json` or its template."""
        model_type, template = self._folder.model_type, self._folder.template
        # Someone put a chat.json there on purpose, so a broken one is reported even if it would not be used.
        chat_json = self.bind(plain.CHAT_JSON) if (self._folder.path / "chat.json").exists() else None
        formats = catalog.WITH_TOOLS.values()
        candidates = [known.name for known in formats if known.signs.fit(model_type, template)]
        if chat_json:
            candidates += [known.name for known in formats if known.by_vocabulary]
        near_miss = None
        for name in candidates:
            try:
                return self.bind(name)
            except DOES_NOT_FIT as error:
                near_miss = near_miss or f"it looks like {name}, but {error}"
        if chat_json:
            return chat_json
        if not template:
            raise Unwritable(
                near_miss
                or f"it has no chat template and model type '{model_type}' has no built-in one; "
                "add a chat.json to its folder, or name a format with --format"
            )
        name = next(name for name, signs in plain.TEMPLATES.items() if signs.fit(model_type, template))
        return self.bind(name)

    def bind(self, name: str) -> BoundFormat:
        if known := catalog.WITH_TOOLS.get(name):
            syntax = Syntax(known.reply, self._vocabulary, self._end_ids)
            validate(syntax)
            renderer = Renderer(known.writer(self._source), PromptEncoder(self._vocabulary), known.reasoning)
            return BoundFormat(name, syntax, renderer, known.card_sampling)
        writer = (
            plain.ChatJsonWriter(self._source, read_object(self._folder.path / "chat.json", ModelUnusable))
            if name == plain.CHAT_JSON
            else plain.PlainTemplateWriter(self._source)
        )
        syntax = Syntax(ReplyFormat(stops=writer.stops), self._vocabulary, self._end_ids)
        if not syntax.stop_ids:
            raise Unwritable("neither its chat template nor its configuration has a token that ends a reply")
        return BoundFormat(name, syntax, Renderer(writer, PromptEncoder(self._vocabulary)))
