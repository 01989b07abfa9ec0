"""From a request to its prompt, mode and grammar, or to a refusal. Nothing here touches an engine."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from turnrail.chat import (
    Caps,
    ChatRequest,
    Image,
    ImageRefused,
    Mode,
    PromptTooLong,
    Refusal,
    Sampling,
    Thinking,
)
from turnrail.grammar.blueprint import Blueprint, build
from turnrail.grammar.demand import Budgets, Demand, read_demand, share_out
from turnrail.grammar.target import GrammarTarget
from turnrail.grammar.topology import argument_rules
from turnrail.lazy import cached_property
from turnrail.model.loading import BoundFormat, Model
from turnrail.parsers.parser import ReplyParser
from turnrail.parsers.syntax import Syntax
from turnrail.prompt import Oversized

COUNTED_EXCESS = 1 << 17
"""How far past the context a prompt is still counted exactly. Beyond it the refusal gives an estimate."""

_COUNT_LIMIT = 1 << 23
_JSON_SPACE = " \t\n\r"


@dataclass(frozen=True)
class Prepared:
    request: ChatRequest
    format: str
    packed_prompt: memoryview
    prompt_tokens: int
    """As the model's maker counts them for usage, which may leave out a few."""
    mode: Mode
    max_tokens: int
    sampling: Sampling
    budgets: Budgets
    blueprint: Blueprint
    written: str
    """The start of a JSON answer that the prompt already holds."""
    warnings: tuple[str, ...]

    @cached_property
    def prompt_ids(self) -> list[int]:
        return self.packed_prompt.tolist()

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
        tools = None if self.written else self.demand.tools
        return ReplyParser(
            self.syntax, self.packed_prompt, tools=tools, json_answer=self.demand.answer is not None
        )


class Preparer:
    def __init__(self, model: Model, name: str, caps: Caps, *, continue_assistant: bool) -> None:
        self._model = model
        self._name = name
        self._caps = caps
        self._continues = continue_assistant
        self._targets = {
            shielded: GrammarTarget(model.chat.syntax, caps, shielded=shielded)
            for shielded in (True, False)
            if model.chat
        }

    def prepare(self, request: ChatRequest, context_length: int, *, shielded: bool) -> Prepared:
        chat, request = self._supported(request)
        target = self._targets[shielded]
        with self._within(context_length):
            finish_prompt = chat.renderer.start(
                request, continue_by_default=self._continues, token_limit=context_length + COUNTED_EXCESS
            )
            # The schemas need nothing from the prompt, so their rules are cached while it is tokenized.
            demand = read_demand(request, self._caps)
            argument_rules(target, demand)
            prompt = finish_prompt()
        limit = token_budget(self._name, len(prompt.packed), request.max_tokens, context_length)
        mode = ReplyParser(chat.syntax, prompt.packed).mode
        thinking = prompt.thinking or mode == "think"
        budgets = share_out(limit, request.thinking.budget, self._caps, thinking=thinking)
        written = request.messages[-1].text.lstrip(_JSON_SPACE) if prompt.continued and demand.answer else ""
        if written and demand.required:
            message = "A turn that continues a JSON answer cannot also make the call that tool_choice demands"
            raise Refusal(message, "tool_choice")

        warnings = [*request.warnings, *prompt.warnings]
        if request.stop and demand.answer:
            warnings.append("stop: not applied to a JSON answer, which it would break")
        if written and not shielded:
            warnings.append(
                "The structural tag covers the whole JSON answer, with the part already in the prompt"
            )
        return Prepared(
            request=request,
            format=chat.name,
            packed_prompt=prompt.packed,
            prompt_tokens=len(prompt.packed) - prompt.uncounted,
            mode=mode,
            max_tokens=limit,
            sampling=sampling_for(self._model, request.sampling),
            budgets=budgets,
            blueprint=build(target, mode, demand, budgets, continued=prompt.continued),
            written=written,
            warnings=tuple(warnings),
        )

    def count_tokens(self, request: ChatRequest, context_length: int) -> int:
        chat, request = self._supported(request)
        limit = max(_COUNT_LIMIT, context_length)
        with self._within(context_length):
            prompt = chat.renderer.render(request, continue_by_default=self._continues, token_limit=limit)
        return len(prompt.packed) - prompt.uncounted

    def _supported(self, request: ChatRequest) -> tuple[BoundFormat, ChatRequest]:
        """Refuse what the format cannot do. The order is part of the interface."""
        chat, model = self._model.chat, f"Model '{self._name}'"
        if chat is None:
            reason = str(self._model.problem).rstrip(".")
            message = f"{model} has no usable chat format: {reason}. /v1/completions still works."
            raise Refusal(message, "model", code="unsupported_chat_format")
        if request.all_tools and chat.syntax.format.calls is None:
            raise Refusal(f"{model} does not support tool calling", "tools", code="unsupported_field")
        for part in (part for message in request.messages for part in message.content):
            if isinstance(part, Image):
                raise ImageRefused(self._name, part.param)
        thinking = request.thinking
        if thinking.enabled and chat.syntax.format.think is None:
            if not thinking.optional:
                raise Refusal(f"{model} does not support reasoning", thinking.param, code="unsupported_field")
            warning = f"{thinking.param}: ignored, since {self._name} does not reason"
            request = replace(request, thinking=Thinking(), warnings=(*request.warnings, warning))
        return chat, request

    @contextmanager
    def _within(self, context_length: int) -> Iterator[None]:
        try:
            yield
        except Oversized as oversized:
            raise PromptTooLong(self._name, oversized.tokens, None, context_length) from None


def token_budget(
    name: str, prompt: int, stated: int | None, context_length: int, param: str = "messages"
) -> int:
    """The stated budget, or else the room left in the context."""
    if prompt > context_length:
        raise PromptTooLong(name, prompt, None, context_length, param)
    if prompt + (stated or 1) > context_length:
        raise PromptTooLong(name, prompt, stated or 1, context_length, param)
    return stated or context_length - prompt


def sampling_for(model: Model, stated: Mapping[str, Any]) -> Sampling:
    sampling = replace(model.sampling, **stated)
    for token in sampling.logit_bias:
        if not 0 <= token < len(model.vocabulary):
            raise Refusal(f"logit_bias: token {token} is not in the vocabulary", "logit_bias")
    return sampling


def reseeded(sampling: Sampling, choice: int, attempt: int = 0) -> Sampling:
    """Each choice and each attempt of a seeded request gets a seed of its own."""
    if sampling.seed is None or not (choice or attempt):
        return sampling
    return replace(sampling, seed=(sampling.seed + choice * 1_000_003 + attempt * 7_919) % (1 << 63))
