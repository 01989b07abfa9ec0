"""A streamed reply's way to the client."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from turnrail.chat import ChatError, Event
from turnrail.protocols.protocol import Encoder
from turnrail.server.exchange import Exchange

_BACKLOG_BYTES = 64 << 10
_LAST_WRITE_SECONDS = 1
_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
]


class EventStream:
    """Events that arrive together leave in one write, and a slow reader holds back the generation."""

    def __init__(self, exchange: Exchange, encoder: Encoder, keep_alive_seconds: float) -> None:
        self._exchange = exchange
        self._encoder = encoder
        self._keep_alive_seconds = keep_alive_seconds
        self._backlog = bytearray()
        self._begun = False
        """Whether an event or a keep-alive has come. Until then a failure can still get its own status."""
        self._ended = False
        """Whether the last event has been added."""
        self._silent = True
        self._writable = asyncio.Event()
        self._drained = asyncio.Event()

    async def take(self, choice: int, event: Event) -> None:
        self._begun = True
        self._add(self._encoder.event(choice, event))
        if len(self._backlog) > _BACKLOG_BYTES:
            self._drained.clear()
            await self._drained.wait()

    async def relay(self, generation: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Run `generation`, which calls `take`. A failure before the stream has begun is raised."""
        generating = asyncio.create_task(generation())
        generating.add_done_callback(lambda _: self._writable.set())
        ticking = asyncio.create_task(self._keep_alive())
        try:
            while not generating.done():
                await self._writable.wait()
                self._writable.clear()
                if self._backlog and not generating.done():
                    await self._write(more=True)
        finally:
            ticking.cancel()
            generating.cancel()
            await asyncio.gather(generating, return_exceptions=True)
        try:
            generating.result()
            self._add(self._encoder.end())
        except Exception as error:
            if not self._begun:
                raise
            self._add(self._encoder.failure(self._exchange.fail(error)))
        self._ended = True
        await self._write(more=False)

    async def cut(self, error: ChatError) -> None:
        """End a stream whose `relay` was cancelled, if its headers were sent and its client is reading."""
        if self._exchange.status is None:
            return
        if not self._ended:
            self._add(self._encoder.failure(error))
        if self._backlog:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._write(more=False), _LAST_WRITE_SECONDS)

    def _add(self, data: bytes) -> None:
        if data:
            self._backlog += data
            self._silent = False
            self._writable.set()

    async def _keep_alive(self) -> None:
        # Checking twice in each period bounds the silence, and needs no timer for each write.
        await asyncio.sleep(self._keep_alive_seconds / 2)
        while True:
            self._silent = True
            await asyncio.sleep(self._keep_alive_seconds / 2)
            if self._silent and not self._backlog:
                self._begun = True
                self._add(self._encoder.keep_alive())

    async def _write(self, *, more: bool) -> None:
        send = self._exchange.send
        if self._exchange.status is None:
            await send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
        data = bytes(self._backlog)
        self._backlog.clear()
        self._drained.set()
        try:
            await send({"type": "http.response.body", "body": data, "more_body": more})
        except asyncio.CancelledError:
            # `send` was waiting for a slow reader, and wrote nothing. `cut` must still send these events.
            self._backlog[:0] = data
            raise
