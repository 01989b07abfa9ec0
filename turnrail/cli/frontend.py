"""One serving process, from loading the model to draining."""

import asyncio
import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from uvicorn.loops.auto import auto_loop_factory

from turnrail.cli.draining import DrainingServer
from turnrail.cli.greeting import greeting
from turnrail.cli.listener import url_of
from turnrail.cli.options import ServeOptions
from turnrail.cli.process import exit_if_work_remains, long_lived_objects_frozen, on_stop
from turnrail.cli.recordings import record
from turnrail.cli.services import open_service
from turnrail.cli.terminal import CommandError
from turnrail.protocols.responses.store import ResponseStore
from turnrail.runtime.engines.base import EngineUnusable
from turnrail.runtime.service import Service
from turnrail.server.app import create_app

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Frontend:
    greeting: str
    _runner: asyncio.Runner
    _server: DrainingServer
    _listener: socket.socket

    def serve(self) -> None:
        """Returns once a signal has come and the running replies are done."""
        self._runner.run(self._server.serve([self._listener]))


@contextmanager
def started(options: ServeOptions, listener: socket.socket, store: ResponseStore) -> Iterator[Frontend]:
    """Load the model and start its engine, however long that takes. No client is accepted yet."""
    service = open_service(options.model, options.engine, options.served_model_name)
    with asyncio.Runner(loop_factory=auto_loop_factory()) as runner:
        try:
            log.info("Starting the %s engine", service.engine.name)
            runner.run(service.start())
            server = _server(service, options, store)
            with long_lived_objects_frozen():
                on_stop(server.handle_exit)
                yield Frontend(greeting(service, options, url_of(listener)), runner, server, listener)
        except EngineUnusable as error:
            raise CommandError(str(error)) from None
        finally:
            runner.run(service.close())
    exit_if_work_remains()


def _server(service: Service, options: ServeOptions, store: ResponseStore) -> DrainingServer:
    settings = replace(options.settings, store=store)
    if options.record:
        settings = replace(settings, record=partial(record, options.record, service))
    return DrainingServer(create_app(service, settings), settings, options.drain_seconds)
