"""Finding a model's chat format, and binding it to the model's vocabulary and template.

Detection takes the first of these that works:

1. a known format whose signs fit, if the template proves it;
2. the folder's `chat.json`;
3. a format with tools that is derived from the template and proved;
4. plain chat, with reasoning if the template has any.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

from turnrail.derive.candidates import Deriver
from turnrail.derive.markup import Markup
from turnrail.derive.proof import Proof, prove
from turnrail.derive.turns import Turns, Underivable
from turnrail.files import read_object
from turnrail.formats import catalog, plain
from turnrail.formats.description import FormatDescription
from turnrail.model.source import ModelSource, ModelUnusable
from turnrail.parsers.description import BadDescription, Calls, ReplyFormat
from turnrail.parsers.syntax import Syntax
from turnrail.parsers.validation import validate
from turnrail.parsers.writing import WrittenCall, write_calls
from turnrail.prompt.conversation import Source, ThinkMarkers, Unwritable, Writer
from turnrail.prompt.encoder import PromptEncoder
from turnrail.prompt.renderer import Renderer
from turnrail.prompt.sandbox import either_template
from turnrail.prompt.template import Jinja, TemplateWriter
from turnrail.vocabulary import Vocabulary

DOES_NOT_FIT = (Unwritable, BadDescription, Underivable, ModelUnusable)
"""What `Binder` raises when a format does not fit the model. The message says why."""

Origin = Literal["known", "derived", "file", "plain"]


@dataclass(frozen=True)
class Rejected:
    name: str
    why: str


@dataclass(frozen=True)
class BoundFormat:
    name: str
    syntax: Syntax
    renderer: Renderer
    card_sampling: Mapping[str, float] = field(default_factory=dict)
    origin: Origin = "plain"
    description: FormatDescription | None = None
    proof: Proof | None = None
    """None where there is no template to prove it against."""
    rejected: tuple[Rejected, ...] = ()
    """The formats that detection tried first."""
    no_tools: str | None = None
    """Why tools are refused."""


class Binder:
    def __init__(self, model: ModelSource, vocabulary: Vocabulary, end_ids: tuple[int, ...]) -> None:
        self._model = model
        self._vocabulary = vocabulary
        template = either_template(model.template, model.tool_template)
        self._source = Source(vocabulary, template, model.named_tokens)
        self._end_ids = end_ids

    def detect(self) -> BoundFormat:
        model = self._model
        # Someone put a chat.json there on purpose, so a broken one is reported even if it would not be used.
        has_chat_json = bool(model.find("chat.json")) and not model.template_given
        chat_json = self.bind(plain.CHAT_JSON) if has_chat_json else None
        rejected: list[Rejected] = []
        bound = self._first_proved(self._matches(by_vocabulary=has_chat_json), "known", rejected) or chat_json
        if bound is None and not model.template:
            raise Unwritable(
                f"it looks like {rejected[0].name}, but {rejected[0].why}"
                if rejected
                else f"it has no chat template and model type '{model.model_type}' has no built-in one; "
                f"{model.without_template}, or name a format with --format"
            )
        return replace(bound or self._derived(rejected), rejected=tuple(rejected))

    def bind(self, name: str) -> BoundFormat:
        """A format that is asked for by name is served even if its proof fails."""
        if description := catalog.WITH_TOOLS.get(name):
            return self._bound(description, "known", proving=True)
        if name == catalog.DERIVED:
            rejected: list[Rejected] = []
            return replace(self._derived(rejected), rejected=tuple(rejected))
        writer = (
            self._chat_json_writer() if name == plain.CHAT_JSON else plain.PlainTemplateWriter(self._source)
        )
        syntax = Syntax(ReplyFormat(stops=writer.stops), self._vocabulary, self._end_ids)
        if not syntax.stop_ids:
            raise Unwritable("neither its chat template nor its configuration has a token that ends a reply")
        renderer = Renderer(writer, PromptEncoder(self._vocabulary))
        return BoundFormat(name, syntax, renderer, no_tools=f"the format '{name}' describes no calls")

    def bind_description(self, description: FormatDescription, prove: bool) -> BoundFormat:
        bound = self._bound(description, "file", proving=prove)
        return bound if description.reply.calls else replace(bound, no_tools="its description has no `calls`")

    def _chat_json_writer(self) -> plain.ChatJsonWriter:
        if not (path := self._model.find("chat.json")):
            raise Unwritable("it is not a folder with a chat.json")
        return plain.ChatJsonWriter(self._source, read_object(path, ModelUnusable))

    def _matches(self, *, by_vocabulary: bool) -> list[FormatDescription]:
        model, formats = self._model, catalog.WITH_TOOLS.values()
        matches = [known for known in formats if known.signs.fit(model.model_type, self._source.template)]
        if by_vocabulary:
            matches += [known for known in formats if known.by_vocabulary and known not in matches]
        # A template that the user gave must be the one that writes the prompt.
        return [known for known in matches if isinstance(known.writer, Jinja) or not model.template_given]

    def _derived(self, rejected: list[Rejected]) -> BoundFormat:
        deriver, known_rejected = Deriver(self._source, self._end_ids), len(rejected)
        try:
            if bound := self._first_proved(deriver.with_tools(), "derived", rejected):
                return bound
        except DOES_NOT_FIT as error:
            rejected.append(Rejected(catalog.DERIVED, str(error)))
        # The first reading of the template is the likeliest, so its failure tells the most.
        del rejected[known_rejected + 1 :]
        return replace(self._for_chat(deriver), no_tools=rejected[-1].why)

    def _for_chat(self, deriver: Deriver) -> BoundFormat:
        with suppress(*DOES_NOT_FIT):  # The plain format says what is wrong, if it fails too.
            description = deriver.for_chat()
            if description.reasoning and (bound := self._first_proved([description], "derived", [])):
                return bound
        model = self._model
        names = (
            name for name, signs in plain.TEMPLATES.items() if signs.fit(model.model_type, model.template)
        )
        return self.bind(next(names))

    def _first_proved(
        self, candidates: Iterable[FormatDescription], origin: Origin, rejected: list[Rejected]
    ) -> BoundFormat | None:
        for description in candidates:
            try:
                bound = self._bound(description, origin, proving=True)
                why = bound.proof.failure if bound.proof else None
            except DOES_NOT_FIT as error:
                why = str(error)
            if why is None:
                return bound
            rejected.append(Rejected(description.name, why))
        return None

    def _bound(self, description: FormatDescription, origin: Origin, *, proving: bool) -> BoundFormat:
        syntax = Syntax(description.reply, self._vocabulary, self._end_ids)
        validate(syntax)
        calls = description.reply.calls
        source = replace(
            self._source,
            write_calls=partial(_written, calls) if calls else None,
            think=_think_markers(description.reply),
        )
        writer = description.writer(source)
        if calls and isinstance(writer, TemplateWriter) and not writer.shows_tools:
            raise Unwritable("the chat template does not show tools")
        renderer = Renderer(writer, PromptEncoder(self._vocabulary), description.reasoning, source.think)
        proof = None
        if proving and (oracle := _oracle(description, writer, source)):
            proof = prove(
                syntax, renderer, Turns(oracle, self._vocabulary, Markup(self._vocabulary)), source.template
            )
        return BoundFormat(
            description.name, syntax, renderer, description.card_sampling, origin, description, proof
        )


def _oracle(description: FormatDescription, writer: Writer, source: Source) -> TemplateWriter | None:
    """The template as its maker wrote it, if that shows calls. Else the template as the format mends it."""
    if description.template_miswrites_calls and isinstance(writer, TemplateWriter):
        return writer
    dialect = description.writer if isinstance(description.writer, Jinja) else Jinja()
    unmended = replace(dialect, edits=(), adapt=None, writes_calls=False)
    try:
        return writer if isinstance(writer, TemplateWriter) and unmended == dialect else unmended(source)
    except Unwritable:
        return writer if isinstance(writer, TemplateWriter) else None


def _think_markers(reply: ReplyFormat) -> ThinkMarkers | None:
    think = reply.think
    return ThinkMarkers(think.open, think.close, reply.between + reply.response.open) if think else None


def _written(markers: Calls, calls: Sequence[tuple[str, Mapping[str, Any]]], after_text: bool) -> str:
    markup = write_calls(markers, [WrittenCall(name, arguments) for name, arguments in calls])
    if after_text:
        return markup
    return markup.removeprefix(markers.open if markers.optional_open else "").lstrip("\n")
