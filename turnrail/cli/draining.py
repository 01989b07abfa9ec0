"""A server that lets running replies finish when it is told to stop."""

import asyncio
import logging
import socket

import uvicorn
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from turnrail.cli.listener import unavailable
from turnrail.server.connection import uvicorn_config
from turnrail.server.settings import Settings

log = logging.getLogger(__name__)


class DrainingServer(uvicorn.Server):
    def __init__(self, app: ASGIApp, settings: Settings, seconds: int) -> None:
        options = {"lifespan": "off", "log_config": None, "timeout_graceful_shutdown": seconds}
        super().__init__(uvicorn_config(_Cancellable(app), settings, **options))

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        tasks = self.server_state.tasks
        if tasks:
            seconds = self.config.timeout_graceful_shutdown
            log.info("Draining: running=%d. Waiting up to %d seconds, or for Ctrl-C", len(tasks), seconds)
        await super().shutdown(sockets)
        # What is left must let go of the engine before that is closed.
        for task in tasks:
            if not task.cancelling():
                task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class _Cancellable:
    """A request that outlasts the drain gets a 503, which clients retry, or has its stream broken off."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        begun = False

        async def sending(message: Message) -> None:
            nonlocal begun
            begun = True
            await send(message)

        try:
            await self._app(scope, receive, sending)
        except asyncio.CancelledError:
            if not begun:
                await unavailable("The server is stopping")(scope, receive, send)
