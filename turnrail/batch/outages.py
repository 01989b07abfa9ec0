"""Telling an engine that is away from a request that it cannot serve."""

import asyncio
import logging
import time

from turnrail.batch.lines import BatchError
from turnrail.chat import ChatError, TextRequest
from turnrail.runtime.service import Service

_PAUSE_SECONDS = 1.0
_SMALLEST_REQUEST = TextRequest("a", max_tokens=1)

logger = logging.getLogger(__name__)


class EngineGone(BatchError):
    """The engine has been away for too long."""


class Outages:
    def __init__(self, service: Service, wait_seconds: float) -> None:
        self._service = service
        self._wait_seconds = wait_seconds
        self._waiting: asyncio.Task[bool] | None = None
        self._last_reply = 0.0

    def note_reply(self) -> None:
        """An engine that answers is not gone, even if it is too busy for one request more."""
        self._last_reply = time.monotonic()

    async def wait_for_engine(self) -> bool:
        """Return once it writes a token, and say whether it failed to at first. Callers share one wait."""
        if self._waiting is None or self._waiting.done():
            self._waiting = asyncio.create_task(self._wait())
        return await asyncio.shield(self._waiting)

    async def _wait(self) -> bool:
        since, was_away = time.monotonic(), False
        while fault := await self._fault():
            if time.monotonic() - max(since, self._last_reply) >= self._wait_seconds:
                raise EngineGone(
                    f"The engine did not return within {self._wait_seconds:g} s. {fault.message}."
                )
            if not was_away and fault.status != 429:
                logger.warning("Waiting up to %g s for the engine. %s", self._wait_seconds, fault.message)
            was_away = True
            await asyncio.sleep(min(_PAUSE_SECONDS, self._wait_seconds))
        return was_away

    async def _fault(self) -> ChatError | None:
        try:
            run = await self._service.admit(_SMALLEST_REQUEST)
            async for _ in run.events():
                pass
        except ChatError as fault:
            return fault
        return None
