"""What a request demands of a turn, normalised once, before any grammar is built."""

import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from turnrail.cancellation import checkpoint
from turnrail.chat import Answer, Caps, ChatRequest, Mode, Refusal, TextAnswer
from turnrail.grammar.text_answers import AllowedText
from turnrail.grammar.values import Schema, answer_schema, tool_schema

TOOLS_SECONDS = 5.0
"""Processor time for reading a request's tools, and again for writing their rules."""

_Item = TypeVar("_Item")

_ANSWER_ROOM = (512, 8192)
"""Reasoning leaves a quarter of the limit for what follows, within these bounds in tokens."""


@dataclass(frozen=True)
class Demand:
    tools: Mapping[str, Schema] = field(default_factory=dict)
    """The tools that may be called."""
    declared: bool = False
    """Whether the prompt tells the model of any tool."""
    required: bool = False
    most_calls: int = 1
    answer: Schema | AllowedText | None = None
    runs_on: bool = False
    """Whether the engine may withhold the stop tokens, so that the turn must always have another way on."""

    @property
    def json_answer(self) -> Schema | None:
        return self.answer if isinstance(self.answer, Schema) else None

    @property
    def schemas(self) -> list[Schema]:
        return [*self.tools.values(), *([self.json_answer] if self.json_answer else [])]

    @property
    def key(self) -> tuple[object, ...]:
        tools = tuple((name, schema.digest) for name, schema in self.tools.items())
        answer = self.answer and self.answer.digest
        return tools, self.declared, self.required, self.most_calls, answer, self.runs_on


@dataclass(frozen=True)
class Budgets:
    think: int | None
    """None where the model may not reason."""
    preamble: int
    """Tokens of text ahead of a required call."""


@dataclass(frozen=True)
class Retry:
    """A grammar that starts at a value which failed the final check: a call's arguments, or the answer."""

    tool: str | None = None
    calls_before: int = 0


Start = Mode | Retry


def read_demand(request: ChatRequest, caps: Caps) -> Demand:
    choice, declared = request.tool_choice, request.all_tools
    schemas = {
        tool.name: tool_schema(tool)
        for tool in in_time(declared)
        if choice.kind != "none" and (choice.names is None or tool.name in choice.names)
    }
    required = choice.kind in ("required", "named")
    if required and not schemas:
        raise Refusal("tool_choice demands a call, but no declared tool may be called", "tool_choice")
    run_on = next(filter(request.sampling.get, ("ignore_eos", "min_tokens")), None)
    if run_on and (schemas or request.answer):
        message = (
            f"{run_on}: only free text can run on, so it cannot be sent with callable tools or a constraint"
        )
        raise Refusal(message, run_on, code="unsupported_field")
    return Demand(
        tools=schemas,
        declared=bool(declared),
        required=required,
        most_calls=caps.calls if choice.parallel and choice.kind != "named" else 1,
        answer=_read_answer(request.answer) if request.answer else None,
        runs_on=run_on is not None,
    )


def _read_answer(answer: Answer | TextAnswer) -> Schema | AllowedText:
    return AllowedText(answer) if isinstance(answer, TextAnswer) else answer_schema(answer)


def in_time(tools: Iterable[_Item]) -> Iterator[_Item]:
    """Each schema's cost is bounded, but thousands of costly ones would still add up."""
    deadline = time.thread_time() + TOOLS_SECONDS
    for tool in tools:
        checkpoint()
        if time.thread_time() > deadline:
            message = f"tools: together, the schemas take more than {TOOLS_SECONDS:g} seconds to read"
            raise Refusal(message, "tools")
        yield tool


def share_out(limit: int, stated_think: int | None, caps: Caps, *, thinking: bool) -> Budgets:
    """Divide a turn's tokens so that reasoning and preamble leave room for the value."""
    least, most = _ANSWER_ROOM
    room = min(max(limit // 4, min(limit // 2, least)), most)
    think = stated_think if stated_think is not None and stated_think < limit else _coarse(limit - room)
    return Budgets(think if thinking else None, min(caps.preamble_tokens, _coarse(room // 4)))


def _coarse(tokens: int) -> int:
    """Round down to three binary digits, so that a growing conversation keeps its compiled grammar."""
    dropped = max(0, tokens.bit_length() - 3)
    return tokens >> dropped << dropped
