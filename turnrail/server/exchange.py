"""One request and its reply, with what the log line says of them."""

import logging
import os
import time
import traceback

from starlette.requests import Request
from starlette.types import Message, Receive, Scope, Send

from turnrail.chat import ChatError, Finished, Refusal
from turnrail.server.metrics import Metrics

CLIENT_LEFT = 499

log = logging.getLogger("turnrail.server")


class Exchange:
    def __init__(self, route: str, scope: Scope, receive: Receive, send: Send) -> None:
        self.id = os.urandom(12).hex()
        self.request = Request(scope, receive)
        self.status: int | None = None
        """None until the headers are sent."""
        self.error: ChatError | None = None
        self.client_left = False
        self.first_token_seconds: float | None = None
        self.finished: list[Finished] = []
        self._route = route
        self._send = send
        self._arrived = time.perf_counter()

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._arrived

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            # OpenAI's SDKs read the first name and Anthropic's the second.
            ids = [(name, self.id.encode()) for name in (b"x-request-id", b"request-id")]
            message["headers"] = [*message["headers"], *ids]
        await self._send(message)

    def fail(self, error: Exception) -> ChatError:
        """Note why there is no reply, and return what the client may be told."""
        if not isinstance(error, ChatError):
            # The exception's own text may quote the request, so only its type and its frames are logged.
            frames = "".join(traceback.format_tb(error.__traceback__))
            log.error("id=%s failed with %s\n%s", self.id, type(error).__name__, frames)
            error = ChatError(f"Internal error in request {self.id}", status=500, code="internal_error")
        self.error = error
        return error

    def report(self, metrics: Metrics, level: int) -> None:
        """Count the request and write its log line, which holds no text of the caller's."""
        seconds = self.seconds
        status = CLIENT_LEFT if self.client_left or self.status is None else self.status
        metrics.requests.labels(self._route, status).inc()
        metrics.request_seconds.labels(self._route).observe(seconds)
        facts = [f"id={self.id} route={self._route} status={status} ms={seconds * 1000:.0f}"]
        if self.error:
            counter = metrics.refusals if isinstance(self.error, Refusal) else metrics.failures
            counter.labels(self.error.code).inc()
            facts.append(f"error={self.error.code}")
        if self.first_token_seconds is not None:
            facts.append(f"first_token_ms={self.first_token_seconds * 1000:.0f}")
        if self.finished:
            facts.append(_totals(self.finished))
        log.log(level, " ".join(facts))


def _totals(choices: list[Finished]) -> str:
    usage = choices[0].usage
    return (
        f"prompt={usage.prompt_tokens} cached={usage.cached_tokens} "
        f"generated={sum(choice.usage.completion_tokens for choice in choices)} "
        f"forced={sum(choice.forced_tokens for choice in choices)} "
        f"finish={','.join(choice.reason for choice in choices)}"
    )
