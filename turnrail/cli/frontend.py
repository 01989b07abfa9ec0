"""One serving process, from loading the model to draining."""

import asyncio
import gc
import logging
import os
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
from turnrail.cli.process import on_stop
from turnrail.cli.recordings import record
from turnrail.cli.services import open_service
from turnrail.cli.terminal import CommandError
from turnrail.protocols.responses.store import ResponseStore
from turnrail.runtime import workers
from turnrail.runtime.engines.base import EngineUnusable
from turnrail.runtime.service import Service
from turnrail.server.app import create_app

_YOUNG_OBJECTS = 20_000
"""New objects between collections. At Python's 700, most of a request's objects are still in use."""
_EXIT_WAIT_SECONDS = 1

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
            # What is loaded by now lives for good, and would slow every collection.
            gc.collect()
            gc.freeze()
            gc.set_threshold(_YOUNG_OBJECTS)
            on_stop(server.handle_exit)
            yield Frontend(greeting(service, options, url_of(listener)), runner, server, listener)
        except EngineUnusable as error:
            raise CommandError(str(error)) from None
        finally:
            # Frozen objects would outlive the interpreter, and triton's bindings report each as a leak.
            gc.unfreeze()
            runner.run(service.close())
    _exit_if_work_remains()


def _exit_if_work_remains() -> None:
    """A mask or a compile cannot be interrupted, and Python would wait for its thread before exiting."""
    if not workers.wait_for_calls(_EXIT_WAIT_SECONDS):
        log.warning("Exiting without waiting for work that no client needs any more")
        logging.shutdown()
        os._exit(0)


def _server(service: Service, options: ServeOptions, store: ResponseStore) -> DrainingServer:
    settings = replace(options.settings, store=store)
    if options.record:
        settings = replace(settings, record=partial(record, options.record, service))
    return DrainingServer(create_app(service, settings), settings, options.drain_seconds)
