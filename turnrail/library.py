"""The server's steps for people who own their engine: prepare a request, mask the tokens, parse the reply.

Only plain values and the classes of this module cross this boundary, so that all behind it can change.
"""

import operator
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, SupportsIndex

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from turnrail import chat
from turnrail.grammar.matcher import Constraint, Matcher
from turnrail.images.picture import Picture
from turnrail.model.loading import load_model
from turnrail.model.overrides import given_format, given_template
from turnrail.model.source import ModelUnusable
from turnrail.protocols.chat.decode import decode_mapping
from turnrail.runtime import reply
from turnrail.runtime.prepare import Prepared, Preparer


class ModelError(Exception):
    """The model cannot be loaded, or has no usable chat format."""


class RequestError(ValueError):
    """A request that the server would refuse, with the `param` and `code` that it would give."""

    def __init__(self, message: str, param: str | None = None, code: str = "invalid_value") -> None:
        super().__init__(message)
        self.param = param
        self.code = code


class ReplyError(ValueError):
    """The tokens break the grammar, a value fails the final check, or the grammar is too slow to follow."""


@dataclass(frozen=True, kw_only=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    """JSON text."""


@dataclass(frozen=True, kw_only=True)
class Delta:
    """New text. That of a "call" is the tool's name, and the "arguments" after it belong to that call."""

    kind: Literal["reasoning", "text", "call", "arguments"]
    text: str
    call_id: str | None = None


@dataclass(frozen=True, kw_only=True)
class Reply:
    """Unless `finish_reason` is "length", it obeys `tool_choice` and validates against the schemas."""

    finish_reason: Literal["stop", "tool_calls", "length"]
    reasoning: str
    text: str
    tool_calls: tuple[ToolCall, ...]
    warnings: tuple[str, ...]


class Image:
    """One image of a prepared turn, as `Turn.images` lists them."""

    def __init__(self, picture: Picture, placeholder: range, expanded: range) -> None:
        self._picture = picture
        self.width: int = picture.width
        self.height: int = picture.height
        self.placeholder = placeholder
        """Its positions in `Turn.prompt_ids`."""
        self.expanded = expanded
        """From its first pad to its last, in `Turn.expanded_ids`."""

    @property
    def url(self) -> str:
        """A data URL, for an engine."""
        return self._picture.url

    def open(self) -> PIL.Image.Image:
        """Its pixels, upright, for the model's processor."""
        with self._picture.opened() as image:
            return image.copy()


class Mask:
    """Which tokens may come next, in one generation. Made by `Turn.mask`."""

    def __init__(self, matcher: Matcher) -> None:
        self._matcher = matcher

    def allowed(self) -> NDArray[np.bool_]:
        """One flag for each of the model's logits. Call it before every token, so that budgets bind."""
        if self._matcher.terminated:
            raise ReplyError("No token can follow the stop token")
        with _as_reply_error():
            return self._matcher.allowed()

    def accept(self, token_id: SupportsIndex) -> None:
        """Move past a token. If it is not allowed, raise `ReplyError` and stay."""
        with _as_reply_error():
            accepted = self._matcher.accept(operator.index(token_id))
        if not accepted:
            raise ReplyError(f"The grammar does not allow token {operator.index(token_id)} here")


class Parser:
    """Reads one generation as it arrives. Made by `Turn.parser`. After a `ReplyError` it stays failed."""

    def __init__(self, prepared: Prepared) -> None:
        self._prepared = prepared
        self._reply = reply.CheckedReply(prepared)
        self._events: list[chat.Event] = []
        self._call_id: str | None = None
        self._error: ReplyError | None = None
        self._result: Reply | None = None

    @property
    def done(self) -> bool:
        """Whether the reply has ended: at a stop token, a stop string or a cap. Later ids are ignored."""
        return self._reply.over or self._result is not None

    def feed(self, token_ids: Iterable[SupportsIndex]) -> list[Delta]:
        """What these ids add. Text that may still turn out to be a marker is held back."""
        with self._staying_failed():
            for token in map(operator.index, token_ids):
                if self.done:
                    break
                self._take(token)
        return self._deltas(self._reply.drain())

    def finish(self) -> Reply:
        """The whole reply. It is cut at "length" if the ids stopped short of its end."""
        with self._staying_failed():
            if self._result is None:
                self._result = self._whole(chat.fold([*self._events, *self._reply.finish()]))
            return self._result

    @contextmanager
    def _staying_failed(self) -> Iterator[None]:
        if self._error:
            raise self._error
        try:
            yield
        except chat.ChatError as error:
            self._error = ReplyError(error.message)
            raise self._error from None

    def _take(self, token: int) -> None:
        if not 0 <= token < len(self._prepared.syntax.vocabulary):
            raise chat.EngineFault(f"Token {token} is not in the vocabulary")
        self._reply.take(token)
        if self._reply.unchecked and (failure := self._reply.check()):
            raise failure

    def _deltas(self, events: list[chat.Event]) -> list[Delta]:
        self._events += events
        deltas = []
        for event in events:
            match event:
                case chat.ReasoningDelta(text):
                    deltas.append(Delta(kind="reasoning", text=text))
                case chat.TextDelta(text):
                    deltas.append(Delta(kind="text", text=text))
                case chat.CallStart(_, call_id, name):
                    self._call_id = call_id
                    deltas.append(Delta(kind="call", text=name, call_id=call_id))
                case chat.ArgumentsDelta(_, text):
                    deltas.append(Delta(kind="arguments", text=text, call_id=self._call_id))
        return deltas

    def _whole(self, completion: chat.Completion) -> Reply:
        finished, calls, demand = completion.finished, completion.calls, self._prepared.demand
        assert finished, "the last event is always `Finished`"
        # The grammar rules these out, but we cannot know that the caller's engine obeyed it.
        if finished.reason != "length":
            if not all(call.complete for call in calls):
                raise chat.EngineFault("A call was left unfinished")
            if len(calls) > demand.most_calls:
                raise chat.EngineFault(f"The reply has {len(calls)} calls, and may have {demand.most_calls}")
            if demand.answer and calls and completion.text:
                raise chat.EngineFault("The reply has both an answer and calls")
        return Reply(
            finish_reason=finished.reason,
            reasoning=completion.reasoning,
            text=completion.text,
            tool_calls=tuple(ToolCall(id=c.id, name=c.name, arguments=c.arguments) for c in calls),
            warnings=finished.warnings,
        )


class Turn:
    """A prepared request. Made by `ChatFormat.prepare`, and good for any number of generations."""

    def __init__(self, preparer: Preparer, request: chat.ChatRequest) -> None:
        self._preparer = preparer
        self._constraint: Constraint | None = None
        self._portable = portable = preparer.prepare(request, portable=True)
        self.prompt_ids: list[int] = list(portable.written_ids)
        """With a placeholder for each image, as the maker's template or encoder writes it."""
        self.expanded_ids: list[int] = list(portable.prompt_ids)
        """As the model reads them, with each image's pads. Without images they equal `prompt_ids`."""
        self.images: tuple[Image, ...] = _images(portable)
        self.mode: Literal["think", "response", "none"] = portable.mode
        """The channel that the prompt leaves open."""
        self.structural_tag: dict[str, Any] = portable.blueprint.tag
        """The grammar, for a stock xgrammar engine to enforce from the first token."""
        self.stop_ids: tuple[int, ...] = portable.stop_ids
        self.max_tokens: int = portable.max_tokens
        """The request's limit or the room left in the context, whichever is less."""
        self.warnings: tuple[str, ...] = portable.warnings

    def outline(self) -> str:
        """The grammar, for people to read. Its wording may change."""
        return self._portable.blueprint.outline()

    def mask(self) -> Mask:
        """For your own decoding loop. The first call compiles the grammar, and may raise `RequestError`."""
        if self._constraint is None:
            with _as_request_error():
                self._constraint = self._preparer.compile(self._preparer.prepare(self._portable.request))
        return Mask(self._constraint.matcher())

    def parser(self) -> Parser:
        return Parser(self._portable)

    def parse(self, token_ids: Iterable[SupportsIndex]) -> Reply:
        """A whole generation, with its stop token and without the prompt."""
        parser = self.parser()
        parser.feed(token_ids)
        return parser.finish()


class ChatFormat:
    """A model's tokenizer and chat format. Made by `load_format`, and safe to share between threads."""

    def __init__(self, name: str, preparer: Preparer) -> None:
        self.name = name
        self._preparer = preparer

    def prepare(self, body: Mapping[str, Any]) -> Turn:
        """Take an OpenAI chat body, as `/v1/chat/completions` does. Raises `RequestError`."""
        with _as_request_error():
            request = decode_mapping(body)
            if request.close_at_limit:
                message = "close_at_limit: only the server can close a reply"
                raise chat.Refusal(message, "close_at_limit", code="unsupported_field")
            if request.confidence:
                message = "confidence: it needs the logits, which only the server's engines report"
                raise chat.Refusal(message, "confidence", code="unsupported_field")
            return Turn(self._preparer, request)


def load_format(
    model: str | os.PathLike[str],
    *,
    format: str | os.PathLike[str] | None = None,
    chat_template: str | os.PathLike[str] | None = None,
    context_length: int | None = None,
) -> ChatFormat:
    """Read a model's tokenizer and configuration, from a folder, a GGUF file or the hub, and no weights.

    `format` is a format's name or a description file. `chat_template` is a Jinja file or its text, which
    replaces the model's own template.
    """
    if context_length is not None and context_length < 1:
        raise ValueError(f"context_length must be at least 1, not {context_length}")
    chosen = None if format is None else given_format(format, ModelError)
    template = None if chat_template is None else given_template(chat_template, ModelError)
    try:
        loaded = load_model(os.fspath(model), chosen, template)
    except ModelUnusable as error:
        raise ModelError(str(error)) from None
    if loaded.chat is None:
        raise ModelError(f"Model '{loaded.name}' has no usable chat format: {loaded.problem}.")
    return ChatFormat(loaded.chat.name, Preparer(loaded, context_length=context_length))


def _images(prepared: Prepared) -> tuple[Image, ...]:
    if prepared.images is None:
        return ()
    placed = zip(prepared.images.placed, prepared.images.spelled_spans(), strict=True)
    return tuple(Image(image.picture, placeholder, image.span) for image, placeholder in placed)


@contextmanager
def _as_reply_error() -> Iterator[None]:
    try:
        yield
    except chat.GrammarTooSlow as error:
        raise ReplyError(error.message) from None


@contextmanager
def _as_request_error() -> Iterator[None]:
    try:
        yield
    except chat.ChatError as refusal:
        raise RequestError(refusal.message, refusal.param, refusal.code) from None
