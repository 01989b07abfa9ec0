"""A server that lets running replies finish when it is told to stop."""

import asyncio
import logging
import socket

import uvicorn
from starlette.types import ASGIApp

from turnrail.server.connection import uvicorn_config
from turnrail.server.settings import Settings

log = logging.getLogger(__name__)


class DrainingServer(uvicorn.Server):
    def __init__(self, app: ASGIApp, settings: Settings, seconds: int) -> None:
        options = {"lifespan": "off", "log_config": None, "timeout_graceful_shutdown": seconds}
        super().__init__(uvicorn_config(app, settings, **options))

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
