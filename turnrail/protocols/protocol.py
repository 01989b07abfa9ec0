"""What every protocol provides: a decoder, an encoder and an error envelope."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar, runtime_checkable

from turnrail.chat import ChatError, ChatRequest, Event, TextRequest
from turnrail.protocols.body import Json
from turnrail.protocols.validation import invalid

R_co = TypeVar("R_co", bound=ChatRequest | TextRequest, covariant=True)


@dataclass(frozen=True, slots=True)
class ReplyInfo:
    """What is known of a reply before its first token."""

    id: str
    """Random hex digits, the same as in the log line. A protocol adds its own prefix."""
    created: int
    model: str
    warnings: tuple[str, ...]


class Encoder(Protocol):
    """Writes one reply, either through `buffered` or through the other methods. Runs on the event loop."""

    def buffered(self, choices: Sequence[Sequence[Event]]) -> Json:
        """The whole body, from all the events of each choice."""

    def event(self, choice: int, event: Event) -> bytes:
        """What to stream for an event, which may be nothing. Choices interleave."""

    def keep_alive(self) -> bytes:
        """What to stream during a silence, which may come before the first event."""

    def end(self) -> bytes:
        """What follows the last choice's `Finished`."""

    def failure(self, error: ChatError) -> bytes:
        """What ends a stream whose headers are already sent. It too may come before the first event."""


@runtime_checkable
class StoringEncoder(Protocol):
    """An `Encoder` whose reply may have to be stored before the client sees it finished."""

    stores: bool

    def store(self) -> Json:
        """Runs in a worker thread, after `buffered` or before `end`. Returns the whole body, as amended."""


@dataclass(frozen=True, slots=True)
class DecodedRequest(Generic[R_co]):
    """A decoded request, and how to answer it."""

    request: R_co
    encoder: Callable[[ReplyInfo], Encoder]
    model: str | None
    """The name that was asked for. Claude Code drops the reasoning of a reply that carries another."""
    stream: bool = False
    choices: int = 1

    def check_choices(self, most: int) -> None:
        if self.choices > most:
            raise invalid("n", f"at most {most} choices are allowed")


AnyDecoded = DecodedRequest[ChatRequest | TextRequest]

Decoder = Callable[[Json], AnyDecoded]
"""Raises `Refusal`. It runs in a worker thread, so any state that it shares needs a lock."""

Envelope = Callable[[ChatError], Json]
"""The body of an error reply, whose status is the error's."""


def openai_envelope(error: ChatError) -> Json:
    kinds = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
    kind = "server_error" if error.status >= 500 else kinds.get(error.status, "invalid_request_error")
    return {"error": {"message": error.message, "type": kind, "param": error.param, "code": error.code}}
