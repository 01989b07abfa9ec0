"""The events of one reply, and their fold into a buffered one.

The order is `Started`, reasoning, text, calls, `Finished`. A call that the token limit cut has no `CallEnd`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Literal

FinishReason = Literal["stop", "tool_calls", "length"]


@dataclass(frozen=True, slots=True)
class Usage:
    prompt_tokens: int = 0
    cached_tokens: int = 0
    completion_tokens: int = 0
    reasoning_tokens: int = 0


@dataclass(frozen=True, slots=True)
class Logprobs:
    logprob: float
    top: tuple[tuple[int, float], ...] = ()
    """Token ids with their log probabilities, likeliest first."""


@dataclass(frozen=True, slots=True)
class Started:
    """The engine has taken the request and read its prompt."""

    usage: Usage


@dataclass(frozen=True, slots=True)
class ReasoningDelta:
    text: str


@dataclass(frozen=True, slots=True)
class TextDelta:
    text: str


@dataclass(frozen=True, slots=True)
class CallStart:
    index: int
    id: str
    name: str


@dataclass(frozen=True, slots=True)
class ArgumentsDelta:
    index: int
    text: str


@dataclass(frozen=True, slots=True)
class CallEnd:
    index: int


@dataclass(frozen=True, slots=True)
class Token:
    """One generated token, ahead of the deltas that it completes. Sent for `logprobs` and `trace` only."""

    id: int
    channel: Literal["think", "response", "calls", "markup"]
    forced: bool = False
    logprobs: Logprobs | None = None


@dataclass(frozen=True, slots=True)
class Confidence:
    """The model's probability for one value of a reply."""

    call_id: str | None
    """None for a value of the answer."""
    pointer: str
    """A JSON pointer into the answer, or into that call's arguments."""
    probability: float


@dataclass(frozen=True, slots=True)
class Finished:
    reason: FinishReason
    usage: Usage
    stop_string: str | None = None
    warnings: tuple[str, ...] = ()
    """All of the reply's warnings, those known at the start included."""
    token_ids: tuple[int, ...] = ()
    forced_tokens: int = 0
    resamples: int = 0
    context_full: bool = False
    """Whether the end of the context cut a chat reply short of the limit that its request allowed."""
    confidence: tuple[Confidence, ...] | None = None
    """None unless the request asked for it."""


Event = Started | ReasoningDelta | TextDelta | CallStart | ArgumentsDelta | CallEnd | Token | Finished


@dataclass(slots=True)
class ReplyCall:
    id: str
    name: str
    arguments: str = ""
    complete: bool = False


@dataclass(slots=True)
class Completion:
    reasoning: str = ""
    text: str = ""
    calls: list[ReplyCall] = field(default_factory=list)
    tokens: list[Token] = field(default_factory=list)
    finished: Finished | None = None


def fold(events: Iterable[Event]) -> Completion:
    completion = Completion()
    reasoning: list[str] = []
    text: list[str] = []
    arguments: list[list[str]] = []
    for event in events:
        match event:
            case ReasoningDelta():
                reasoning.append(event.text)
            case TextDelta():
                text.append(event.text)
            case CallStart():
                completion.calls.append(ReplyCall(event.id, event.name))
                arguments.append([])
            case ArgumentsDelta():
                arguments[event.index].append(event.text)
            case CallEnd():
                completion.calls[event.index].complete = True
            case Token():
                completion.tokens.append(event)
            case Finished():
                completion.finished = event
    completion.reasoning, completion.text = "".join(reasoning), "".join(text)
    for call, pieces in zip(completion.calls, arguments, strict=True):
        call.arguments = "".join(pieces)
    return completion


def join_deltas(events: Iterable[Event]) -> list[Event]:
    """Join neighbouring deltas of one kind, since every event takes time to encode and a chunk to send."""
    joined: list[Event] = []
    for _, group in groupby(events, type):
        run = list(group)
        deltas = [event for event in run if isinstance(event, ReasoningDelta | TextDelta | ArgumentsDelta)]
        if len(deltas) > 1:
            run = [replace(deltas[0], text="".join(delta.text for delta in deltas))]
        joined += run
    return joined
