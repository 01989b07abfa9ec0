"""From a request to its prompt, mode and grammar, or to a refusal. Nothing here touches an engine."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from threading import Lock
from typing import Any, TypeVar

from turnrail.chat import (
    Answer,
    Caps,
    ChatRequest,
    Image,
    ImageLimits,
    ImageRefused,
    Mode,
    PromptTooLong,
    Refusal,
    Sampling,
    Thinking,
)
from turnrail.grammar.blueprint import Blueprint, build
from turnrail.grammar.demand import Budgets, Demand, read_demand, share_out
from turnrail.grammar.matcher import Constraint
from turnrail.grammar.target import GrammarTarget
from turnrail.grammar.topology import argument_rules
from turnrail.images.reader import PictureReader
from turnrail.lazy import cached_property
from turnrail.model.binding import BoundFormat
from turnrail.model.loading import Model
from turnrail.parsers.description import ReplyFormat
from turnrail.parsers.parser import ReplyParser
from turnrail.parsers.syntax import Syntax
from turnrail.prompt.images import Gallery, PromptImages
from turnrail.prompt.renderer import Prompt
from turnrail.prompt.tokenizing import Oversized
from turnrail.runtime.compiler import Compiler

_Parser = TypeVar("_Parser", bound=ReplyParser)

COUNTED_EXCESS = 1 << 17
"""A prompt is counted exactly up to this many tokens past the context. A longer one gets an estimate."""

_USEFUL_ROOM = 8192
"""With less room than this and less than a quarter of the context, an agent does better to compact."""
_MOST_COUNTED_TOKENS = 1 << 23
_JSON_SPACE = " \t\n\r"
_WAYS_OUT = (
    "Ask for a JSON answer instead, or start the server with --format and a format's name or a description "
    "file. `turnrail check` shows what was tried."
)


@dataclass(frozen=True, slots=True)
class TokenLimit:
    tokens: int
    is_room: bool
    """Whether the context sets it, since the request stated none or a higher one."""
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Prepared:
    request: ChatRequest
    format: str
    packed_prompt: memoryview
    """As the model reads it, with any images expanded."""
    prompt_tokens: int
    """As the model's maker counts them for usage, which may leave out a few."""
    mode: Mode
    max_tokens: int
    limited_by_context: bool
    sampling: Sampling
    budgets: Budgets
    blueprint: Blueprint
    written: str
    """The start of a JSON answer that the prompt already holds."""
    warnings: tuple[str, ...]
    images: PromptImages | None = None

    @cached_property
    def prompt_ids(self) -> list[int]:
        return self.packed_prompt.tolist()

    @property
    def written_ids(self) -> Sequence[int]:
        """As the maker's template or encoder writes the prompt, with a placeholder for each image."""
        return self.images.spelled_ids() if self.images else self.packed_prompt

    @property
    def syntax(self) -> Syntax:
        return self.blueprint.target.syntax

    @property
    def stop_ids(self) -> tuple[int, ...]:
        return self.syntax.stop_ids

    @property
    def demand(self) -> Demand:
        return self.blueprint.demand

    def parser(self) -> ReplyParser:
        return self.parser_of(ReplyParser)

    def parser_of(self, kind: type[_Parser]) -> _Parser:
        tools = None if self.written else self.demand.tools
        return kind(self.syntax, self.packed_prompt, tools=tools, answer=self.demand.answer is not None)


class Preparer:
    """Does all for a model's requests that needs no engine. Its methods block, and may run in any thread."""

    def __init__(
        self,
        model: Model,
        *,
        name: str | None = None,
        context_length: int | None = None,
        caps: Caps | None = None,
        image_limits: ImageLimits | None = None,
        continue_assistant: bool = True,
        exact_max_tokens: bool = False,
    ) -> None:
        self.model = model
        self.name = name or model.name
        self.caps = caps or Caps()
        self.image_limits = image_limits or ImageLimits()
        self._pictures = PictureReader(self.image_limits)
        self.continue_assistant = continue_assistant
        self._exact_max_tokens = exact_max_tokens
        self._stated_context_length = context_length
        self._targets = self._targets_for(model.chat.syntax) if model.chat else {}
        self.raw_targets = self._targets_for(Syntax(ReplyFormat(stops=()), model.vocabulary, model.stop_ids))
        """For raw completions, whose replies have no markup. The key says whether a target is shielded."""
        self._compilers: dict[bool, Compiler] = {}
        self._lock = Lock()

    @property
    def context_length(self) -> int:
        return self._stated_context_length or self.model.context_length

    @property
    def sees(self) -> bool:
        """Whether images are taken. The first call may block."""
        return self.image_limits.count > 0 and self.model.vision.layout is not None

    def prepare(self, request: ChatRequest, *, portable: bool = False) -> Prepared:
        """The prompt, mode and grammar. A portable grammar is for a stock engine, and not for our own."""
        chat, request, gallery = self._supported(request)
        target = self._targets[not portable]
        with self.refusing_oversized():
            most_tokens = self.context_length + COUNTED_EXCESS
            finish_prompt = chat.renderer.start(request, self.continue_assistant, most_tokens, gallery)
            demand = read_demand(request, self.caps)
            # This fills the cache of the tools' rules while another thread tokenizes the prompt.
            # `build` itself must wait for the prompt, which decides the mode and the budgets.
            argument_rules(target, demand)
            prompt = finish_prompt()
        limit = self.token_limit(len(prompt.packed), request.max_tokens)
        mode = ReplyParser(chat.syntax, prompt.packed).mode
        thinking = prompt.thinking or mode == "think"
        budgets = share_out(limit.tokens, request.thinking.budget, self.caps, thinking=thinking)
        written = _written(prompt, demand)
        warnings = [*request.warnings, *prompt.warnings, *limit.warnings, *stop_warnings(request)]
        if written and portable:
            warnings.append(
                "The structural tag covers the whole JSON answer, with the part already in the prompt"
            )
        return Prepared(
            request=request,
            format=chat.name,
            packed_prompt=prompt.packed,
            images=prompt.images,
            prompt_tokens=len(prompt.packed) - prompt.uncounted,
            mode=mode,
            max_tokens=limit.tokens,
            limited_by_context=limit.is_room,
            sampling=self.sampling(request.sampling, limit),
            budgets=budgets,
            blueprint=build(target, mode, demand, budgets, continued=prompt.continued),
            written=written,
            warnings=tuple(warnings),
        )

    def render(self, request: ChatRequest, limit: int) -> Prompt:
        """The prompt alone, which need not fit the context. It is refused past `limit` tokens."""
        chat, request, gallery = self._supported(request)
        with self.refusing_oversized():
            return chat.renderer.render(
                request, continue_by_default=self.continue_assistant, token_limit=limit, gallery=gallery
            )

    def count_tokens(self, request: ChatRequest) -> int:
        prompt = self.render(request, max(_MOST_COUNTED_TOKENS, self.context_length))
        return len(prompt.packed) - prompt.uncounted

    def compile(self, prepared: Prepared) -> Constraint:
        constraint = self.constrain(prepared, prepared.blueprint)
        if prepared.written:
            try:
                constraint.matcher()
            except ValueError:
                message = "The final assistant message is not the start of any JSON that the schema admits"
                raise Refusal(message, "messages") from None
        return constraint

    def is_compiled(self, blueprint: Blueprint) -> bool:
        return self._compiler(blueprint.target.shielded).cached(blueprint.tag_text) is not None

    def constrain(self, prepared: Prepared, blueprint: Blueprint) -> Constraint:
        """Compile one of a request's grammars: its first, or one that starts at a value to be resampled."""
        answer = prepared.request.answer
        param = answer.param if answer else "tools"
        constraint = self._compiler(blueprint.target.shielded).compile(blueprint.tag_text, param)
        return replace(constraint, written=prepared.written, param=param)

    @contextmanager
    def refusing_oversized(self, param: str = "messages") -> Iterator[None]:
        try:
            yield
        except Oversized as oversized:
            raise PromptTooLong(self.name, oversized.tokens, None, self.context_length, param) from None

    def token_limit(self, prompt_tokens: int, stated: int | None, param: str = "messages") -> TokenLimit:
        """The stated limit is a ceiling. Agents state one that suits a far larger model than most."""
        room = self.context_length - prompt_tokens
        if room < 0:
            raise PromptTooLong(self.name, prompt_tokens, None, self.context_length, param)
        if (stated or 1) <= room:
            return TokenLimit(stated or room, is_room=stated is None)
        if self._exact_max_tokens or room < min(_USEFUL_ROOM, self.context_length / 4):
            raise PromptTooLong(self.name, prompt_tokens, stated or 1, self.context_length, param)
        warning = (
            f"The token limit of {stated} was lowered to {room}, "
            f"which is the room left in the context of {self.context_length}"
        )
        return TokenLimit(room, is_room=True, warnings=(warning,))

    def sampling(self, stated: Mapping[str, Any], limit: TokenLimit) -> Sampling:
        sampling = replace(self.model.sampling, **stated)
        if sampling.min_tokens > limit.tokens:
            bound = "the room left in the context" if limit.is_room else "the token limit"
            raise Refusal(f"min_tokens: must not exceed {bound}, which is {limit.tokens}", "min_tokens")
        for token in sampling.logit_bias:
            if not 0 <= token < len(self.model.vocabulary):
                raise Refusal(f"logit_bias: token {token} is not in the vocabulary", "logit_bias")
        return sampling

    def _targets_for(self, syntax: Syntax) -> dict[bool, GrammarTarget]:
        return {shielded: GrammarTarget(syntax, self.caps, shielded=shielded) for shielded in (True, False)}

    def _compiler(self, shielded: bool) -> Compiler:
        """A compiler reads the whole vocabulary, so it is made only once it is needed."""
        with self._lock:
            if shielded not in self._compilers:
                model = self.model
                self._compilers[shielded] = Compiler(model.vocabulary, model.stop_ids, shielded=shielded)
            return self._compilers[shielded]

    def _supported(self, request: ChatRequest) -> tuple[BoundFormat, ChatRequest, Gallery | None]:
        """Refuse what the format cannot do. The order of the checks decides which error a client sees."""
        chat, model = self.model.chat, f"Model '{self.name}'"
        if chat is None:
            reason = str(self.model.problem).rstrip(".")
            message = f"{model} has no usable chat format: {reason}. /v1/completions still works."
            raise Refusal(message, "model", code="unsupported_chat_format")
        if request.all_tools and chat.syntax.format.calls is None:
            message = (
                f"No format for tool calls is proved for model '{self.name}': {chat.no_tools}. {_WAYS_OUT}"
            )
            raise Refusal(message, "tools", code="unsupported_field")
        if (images := request.images) and not self.sees:
            raise ImageRefused(self.name, images[0].param)
        thinking = request.thinking
        if thinking.enabled and chat.syntax.format.think is None:
            if not thinking.optional:
                raise Refusal(f"{model} does not support reasoning", thinking.param, code="unsupported_field")
            warning = f"{thinking.param}: ignored, since {self.name} does not reason"
            request = replace(request, thinking=Thinking(), warnings=(*request.warnings, warning))
        return (chat, *self._with_images_read(request, images)) if images else (chat, request, None)

    def _with_images_read(self, request: ChatRequest, images: list[Image]) -> tuple[ChatRequest, Gallery]:
        layout = self.model.vision.layout
        assert layout, "a model without one has refused the images"
        for message in request.messages:
            if message.has_images and message.role not in ("user", "tool"):
                param = next(part.param for part in message.content if isinstance(part, Image))
                why = f"{param}: an image may stand only in a user's message or in a tool's result"
                raise Refusal(why, param, code="unsupported_field")
        warnings = list(request.warnings)
        pictures = self._pictures.read(images, request.cache_salt, warnings)
        by_param = {image.param: picture for image, picture in zip(images, pictures, strict=True)}
        return replace(request, warnings=tuple(warnings)), Gallery(layout, self.model.vocabulary, by_param)


def _written(prompt: Prompt, demand: Demand) -> str:
    """The start of a JSON answer that the prompt holds. A text answer begins after the prompt's text."""
    if demand.json_answer:
        written = prompt.open_text.lstrip(_JSON_SPACE)
        if written and demand.required:
            message = "A turn that continues a JSON answer cannot also make the call that tool_choice demands"
            raise Refusal(message, "tool_choice")
        return written
    if demand.answer and demand.tools and prompt.continued and prompt.open_text:
        message = (
            "A turn that continues a text under a constraint cannot call a tool; send tool_choice 'none'"
        )
        raise Refusal(message, "tool_choice")
    return ""


def stop_warnings(request: ChatRequest) -> list[str]:
    if not (request.stop and request.answer):
        return []
    what = "a JSON answer" if isinstance(request.answer, Answer) else "a text under a constraint"
    return [f"stop: not applied to {what}, which it would break"]


def reseeded(sampling: Sampling, choice: int, attempt: int = 0) -> Sampling:
    """Each choice and each attempt of a seeded request gets a seed of its own, in steps of two primes."""
    if sampling.seed is None or not (choice or attempt):
        return sampling
    return replace(sampling, seed=(sampling.seed + choice * 1_000_003 + attempt * 7_919) % (1 << 63))
