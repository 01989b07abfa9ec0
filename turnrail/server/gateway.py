"""What every route does alike: access, limits, errors, cancelling, metrics, the log line and recording."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from turnrail.chat import ChatError, EngineFault, Event, Refusal
from turnrail.protocols.body import Json, dumps, parse_body
from turnrail.protocols.protocol import AnyDecoded, Decoder, Encoder, Envelope, ReplyInfo, StoringEncoder
from turnrail.protocols.responses.store import ResponseStore
from turnrail.runtime.chat_run import ChatRun
from turnrail.runtime.runner import Runner, Sink
from turnrail.runtime.service import Run, Service
from turnrail.server.access import check_access
from turnrail.server.body import read_body
from turnrail.server.exchange import Exchange, log
from turnrail.server.measuring import measuring
from turnrail.server.metrics import Metrics
from turnrail.server.settings import BODY_BYTES, BODY_BYTES_WITH_IMAGES, Settings
from turnrail.server.stream import EventStream

T = TypeVar("T")
Handler = Callable[[Request], Awaitable[Json | Response]]

_ERROR_HEADERS = {
    401: {"www-authenticate": "Bearer"},
    408: {"connection": "close"},
    429: {"retry-after": "1"},
    503: {"retry-after": "5"},
}


class Gateway:
    """Makes the routes. A protocol never builds a `Route` itself, so none can miss a guard."""

    def __init__(self, service: Service, settings: Settings) -> None:
        self.service = service
        self.settings = settings
        self.metrics = Metrics()
        self.store = settings.store or ResponseStore(settings.response_store_bytes, settings.response_store)
        self._runner = Runner(settings.max_running)
        self._held = 0
        self._was_ready = False

    @property
    def max_body_bytes(self) -> int:
        if self.settings.max_body_bytes is not None:
            return self.settings.max_body_bytes
        return BODY_BYTES_WITH_IMAGES if self.service.sees else BODY_BYTES

    def generating(self, path: str, decode: Decoder, envelope: Envelope) -> Route:
        """A POST route whose reply the model writes."""

        async def serve(exchange: Exchange) -> None:
            raw = await read_body(exchange.request, self.max_body_bytes, self.settings.stall_seconds)
            decoded, run = await _unless_client_leaves(exchange.request, self._admit(raw, decode))
            del raw  # It may be large, and the reply may take long.
            await self._answer(exchange, decoded, run)

        return Route(path, _Endpoint(self, path, serve, envelope), methods=["POST"])

    def computing(self, path: str, work: Callable[[Json], Json], envelope: Envelope) -> Route:
        """A POST route whose reply `work` makes from the body alone, under the terms of `read`."""
        return self.answering(path, partial(self.read, work=work), envelope)

    def answering(
        self, path: str, handler: Handler, envelope: Envelope, *, method: str = "POST", public: bool = False
    ) -> Route:
        """Any other route. The handler may raise `ChatError`. A public route needs no key."""
        return Route(path, self.endpoint(path, handler, envelope, public=public), methods=[method])

    def endpoint(self, name: str, handler: Handler, envelope: Envelope, *, public: bool = False) -> ASGIApp:
        async def serve(exchange: Exchange) -> None:
            await _reply(exchange, await handler(exchange.request))

        return _Endpoint(self, name, serve, envelope, public)

    async def read(self, request: Request, work: Callable[[Json], T]) -> T:
        """Read the body within the limits, then run `work` on it in a worker thread, where it may block.

        The work is called off if the client leaves.
        """
        raw = await read_body(request, self.max_body_bytes, self.settings.stall_seconds)
        return await _unless_client_leaves(request, self._work_on(raw, work))

    def check_ready(self) -> None:
        if not self.service.engine.ready:
            raise EngineFault("The engine is not ready", status=503, code="not_ready")
        self._was_ready = True

    @contextmanager
    def holding(self, request: Request) -> Iterator[None]:
        """Count a POST against the queue, from before its body is read. Other methods bring no work."""
        if request.method != "POST":
            yield
            return
        if self._held >= self.settings.max_running + self.settings.max_queued:
            raise Refusal("The server's queue is full. Try again shortly", code="queue_full", status=429)
        self._held += 1
        try:
            yield
        finally:
            self._held -= 1

    async def _work_on(self, raw: bytes, work: Callable[[Json], T]) -> T:
        pool = self.service.admission.pool(len(raw))
        return await pool.run(lambda: work(parse_body(raw, self.settings.max_json_depth)))

    async def _admit(self, raw: bytes, decode: Decoder) -> tuple[AnyDecoded, Run]:
        decoded = await self._work_on(raw, decode)
        decoded.check_choices(self.settings.max_choices)
        if not self._was_ready:
            # An engine that went away is asked again by each job, so that its return is noticed at once.
            self.check_ready()
        run = await self.service.admit(decoded.request, len(raw))
        if isinstance(run, ChatRun):
            self.metrics.observe_compile(run.compile_seconds)
        return decoded, run

    async def _answer(self, exchange: Exchange, decoded: AnyDecoded, run: Run) -> None:
        model = decoded.model or self.service.name
        info = ReplyInfo(exchange.id, int(time.time()), model, tuple(run.warnings))
        deliver = self._stream if decoded.stream else self._buffer
        try:
            await deliver(exchange, run, decoded, decoded.encoder(info))
        finally:
            await self._record(exchange, run, decoded)

    async def _stream(self, exchange: Exchange, run: Run, decoded: AnyDecoded, encoder: Encoder) -> None:
        stream = EventStream(exchange, encoder, self.settings.keep_alive_seconds)

        async def generation() -> None:
            await self._generate(exchange, run, decoded.choices, stream.take)
            await _store(encoder)

        try:
            await _unless_client_leaves(exchange.request, stream.relay(generation))
        except asyncio.CancelledError:
            await stream.cut(_stopping())
            raise

    async def _buffer(self, exchange: Exchange, run: Run, decoded: AnyDecoded, encoder: Encoder) -> None:
        choices: list[list[Event]] = [[] for _ in range(decoded.choices)]

        async def take(choice: int, event: Event) -> None:
            choices[choice].append(event)

        await _unless_client_leaves(exchange.request, self._generate(exchange, run, decoded.choices, take))
        body = encoder.buffered(choices)
        await _reply(exchange, await _store(encoder) or body)

    async def _generate(self, exchange: Exchange, run: Run, choices: int, sink: Sink) -> None:
        with measuring(sink, choices, exchange, self.metrics) as measured_sink:
            await self._runner.generate(run, choices, measured_sink)

    async def _record(self, exchange: Exchange, run: Run, decoded: AnyDecoded) -> None:
        # A raw completion under a constraint is a `ChatRun` too, but has no chat request to record.
        if not (self.settings.record and isinstance(run, ChatRun) and run.prepared.request.messages):
            return
        try:
            for choice in range(decoded.choices):
                name = f"{exchange.id}-{choice}" if choice else exchange.id
                await run_in_threadpool(
                    self.settings.record, name, run.prepared.request, run.generated(choice)
                )
        except Exception as error:
            log.error("id=%s could not be recorded: %s", exchange.id, error)


@dataclass(frozen=True)
class _Endpoint:
    gateway: Gateway
    name: str
    serve: Callable[[Exchange], Awaitable[None]]
    envelope: Envelope
    public: bool = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = Exchange(self.name, scope, receive, send)
        try:
            if not self.public:
                check_access(exchange.request.headers, self.gateway.settings)
            with self.gateway.holding(exchange.request):
                await self.serve(exchange)
        except ClientDisconnect:
            exchange.client_left = True
        except Exception as cause:
            await self._fail(exchange, cause)
        except asyncio.CancelledError:
            # Only a server whose drain has run out cancels a request. Clients retry a 503.
            await self._fail(exchange, _stopping())
        finally:
            polled = self.name in ("/health", "/metrics")
            exchange.report(self.gateway.metrics, logging.DEBUG if polled else logging.INFO)

    async def _fail(self, exchange: Exchange, cause: Exception) -> None:
        error = exchange.fail(cause)
        if exchange.status is None:
            headers = _ERROR_HEADERS.get(error.status)
            await _reply(exchange, _json_response(self.envelope(error), error.status, headers))


async def _store(encoder: Encoder) -> Json | None:
    """Store the finished reply if it asks for that, and return its body as it then stands."""
    if isinstance(encoder, StoringEncoder) and encoder.stores:
        return await run_in_threadpool(encoder.store)
    return None


def _stopping() -> ChatError:
    return ChatError("The server is stopping. Try again shortly", status=503, code="not_ready")


async def _unless_client_leaves(request: Request, work: Coroutine[Any, Any, T]) -> T:
    """The result of `work`, which is cancelled if the client hangs up. The body must have been read."""
    working = asyncio.create_task(work)
    leaving = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait((working, leaving), return_when=asyncio.FIRST_COMPLETED)
    finally:
        working.cancel()
        leaving.cancel()
        await asyncio.gather(working, leaving, return_exceptions=True)
    if working.cancelled():
        raise ClientDisconnect
    return working.result()


def _json_response(body: Json, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(dumps(body), status, headers, "application/json")


async def _reply(exchange: Exchange, reply: Json | Response) -> None:
    response = reply if isinstance(reply, Response) else _json_response(reply)
    await response(exchange.request.scope, exchange.request.receive, exchange.send)
