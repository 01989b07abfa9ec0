"""The thinking switches of every protocol and of other servers, which all three chat routes read alike."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import Field

from turnrail.chat import Effort, Thinking
from turnrail.protocols.bare_constraints import ConstrainedBody
from turnrail.protocols.reader import BodyReader
from turnrail.protocols.validation import BodyModel, invalid, validate

Budget = Annotated[int, Field(ge=0, lt=2**31)]

_MAX_OPTIONS = 64


class ThinkingSwitch(BodyModel):
    """The `thinking` object of Anthropic and Moonshot."""

    type: Literal["enabled", "disabled", "adaptive", "between_tools"] | None = None
    effort: Effort | None = None
    budget_tokens: Budget | None = None
    keep: Literal["all"] | None = None


class ReasoningSwitch(BodyModel):
    """The `reasoning` object of Responses, with OpenRouter's additions."""

    effort: Effort | None = None
    enabled: bool | None = None
    max_tokens: Budget | None = None
    exclude: bool | None = None


class _TemplateSwitches(BodyModel):
    """The part of `chat_template_kwargs` that means the same for every format."""

    thinking: bool | None = None
    enable_thinking: bool | None = None
    reasoning_effort: Effort | None = None
    thinking_effort: Effort | None = None


class ThinkingBody(ConstrainedBody):
    thinking: ThinkingSwitch | None = None
    reasoning_effort: Effort | None = None
    reasoning: ReasoningSwitch | bool | None = None
    chat_template_kwargs: dict[str, Any] | None = None
    enable_thinking: bool | None = None
    think: bool | Effort | None = None
    thinking_token_budget: Annotated[int, Field(ge=-1, lt=2**31)] | None = None
    include_reasoning: bool | None = None

    @property
    def wants_reasoning(self) -> bool:
        """Whether the reply is to show it."""
        excluded = isinstance(self.reasoning, ReasoningSwitch) and self.reasoning.exclude
        return self.include_reasoning is not False and not excluded

    def switches(self) -> Iterator[Thinking]:
        """What each field asks for, in order of precedence.

        Clients send other servers' switches to any model, so those are optional.
        """
        if thinking := self.thinking:
            enabled = None if thinking.type is None else thinking.type in ("enabled", "adaptive")
            optional = thinking.type == "adaptive"
            yield switch("thinking", enabled, thinking.effort, thinking.budget_tokens, optional=optional)
        yield switch("reasoning_effort", effort=self.reasoning_effort)
        yield self.reasoning_switch()
        if self.chat_template_kwargs:
            stated = validate(_TemplateSwitches, self.chat_template_kwargs, "chat_template_kwargs")
            flags = [flag for flag in (stated.thinking, stated.enable_thinking) if flag is not None]
            effort = stated.reasoning_effort or stated.thinking_effort
            yield switch("chat_template_kwargs", all(flags) if flags else None, effort)
        yield switch("enable_thinking", self.enable_thinking, optional=True)
        if isinstance(self.think, str):
            yield switch("think", effort=self.think, optional=True)
        else:
            yield switch("think", self.think, optional=True)
        if self.thinking_token_budget != -1:
            yield switch("thinking_token_budget", budget=self.thinking_token_budget, optional=True)

    def reasoning_switch(self) -> Thinking:
        stated = self.reasoning
        if isinstance(stated, ReasoningSwitch):
            return switch("reasoning", stated.enabled, stated.effort, stated.max_tokens, optional=True)
        return switch("reasoning", stated, optional=True)

    def template_options(self) -> dict[str, Any]:
        stated = self.chat_template_kwargs or {}
        # Each option that the template lacks is named in a warning.
        if len(stated) > _MAX_OPTIONS or any(len(name) > 128 for name in stated):
            problem = f"at most {_MAX_OPTIONS} options are allowed, with names of up to 128 characters"
            raise invalid("chat_template_kwargs", problem)
        options = {name: stated[name] for name in stated if name not in _TemplateSwitches.model_fields}
        if self.thinking and self.thinking.keep:
            options.setdefault("preserve_thinking", True)
        return options


_UNSTATED = Thinking()


def switch(
    param: str,
    enabled: bool | None = None,
    effort: str | None = None,
    budget: int | None = None,
    *,
    optional: bool = False,
) -> Thinking:
    """What one field asks for. An effort or a budget turns thinking on, unless the field also says off."""
    if enabled is None and effort is None and budget is None:
        return _UNSTATED
    is_on = enabled is not False and effort != "none" and budget != 0
    return Thinking(is_on, None if effort == "none" else effort, budget or None, param, optional and is_on)


def read_thinking(body: ThinkingBody, reader: BodyReader) -> Thinking:
    """Off wins, whichever field says it. The first effort and the first budget are taken.

    They are kept even with thinking off, for a model whose reasoning cannot be switched off.
    """
    stated = [each for each in body.switches() if each.enabled is not None]
    if not stated:
        return _UNSTATED
    # Off comes first, and then a switch that is not optional, which a model that cannot reason refuses.
    deciding = min(stated, key=lambda each: (each.enabled, each.optional))
    effort = next((each for each in stated if each.effort), deciding)
    budget = next((each for each in stated if each.budget), deciding)
    for each in stated:
        if each.enabled != deciding.enabled:
            reader.warn(f"{each.param} does not turn thinking on, since {deciding.param} turns it off")
        elif each.effort not in (None, effort.effort):
            reader.warn(f"Ignored the effort in {each.param}, which disagrees with {effort.param}")
        elif each.budget not in (None, budget.budget):
            reader.warn(f"Ignored the budget in {each.param}, which disagrees with {budget.param}")
    return replace(deciding, effort=effort.effort, budget=budget.budget)
