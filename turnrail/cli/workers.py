"""Several front-end processes on one socket. A worker accepts clients only once it is ready for them."""

import logging
import multiprocessing
import os
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, wait

from turnrail.cli import process
from turnrail.cli.listener import not_ready
from turnrail.cli.options import ServeOptions
from turnrail.cli.shared_store import borrow, lend, open_store
from turnrail.cli.terminal import CommandError, say, styled
from turnrail.protocols.responses.store import ResponseStore

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_SHORTEST_LIFE_SECONDS = 5
"""A worker that keeps failing is replaced no more often than this."""


class _Worker:
    def __init__(self, options: ServeOptions, listener: socket.socket, store: ResponseStore) -> None:
        spawn = multiprocessing.get_context("spawn")
        self.pipe, far_end = spawn.Pipe()
        store_pipe = None if options.settings.response_store else lend(store)
        self.process = spawn.Process(target=_work, args=(options, listener, far_end, store_pipe))
        process.start(self.process)
        self.started_at = time.monotonic()
        far_end.close()
        if store_pipe:
            store_pipe.close()

    def greeting(self) -> str:
        """Wait for the worker to be ready. If it fails instead, raise its `CommandError`."""
        try:
            ready, message = self.pipe.recv()
        except (EOFError, OSError):
            self.process.join()
            ready, message = False, f"A worker ended with status {self.process.exitcode} while it started."
        if not ready:
            raise CommandError(message)
        return str(message)

    def release(self) -> None:
        """Let the worker accept clients."""
        with suppress(OSError):  # If it has died, it is about to be replaced.
            self.pipe.send(None)


def supervise(options: ServeOptions, listener: socket.socket, store: ResponseStore) -> None:
    start_worker = partial(_Worker, options, listener, store)
    stop = threading.Event()
    process.on_stop(lambda *_: stop.set())
    with tempfile.TemporaryDirectory(prefix="turnrail-metrics-") as metrics:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics
        workers = [start_worker() for _ in range(options.workers)]
        try:
            with not_ready(listener, options.settings):
                greeting = _await_all(workers, stop)
            if greeting is not None:
                for worker in workers:
                    worker.release()
                say(styled(greeting))
                _replace_ended(workers, start_worker, stop)
        finally:
            listener.close()
            for worker in workers:
                worker.process.terminate()
                worker.release()
            for worker in workers:
                worker.process.join()


def _await_all(workers: list[_Worker], stop: threading.Event) -> str | None:
    starting, greeting = {worker.pipe: worker for worker in workers}, None
    while starting:
        wait(starting, _POLL_SECONDS)
        if stop.is_set():
            return None
        for pipe in [pipe for pipe in starting if pipe.poll()]:
            greeting = starting.pop(pipe).greeting()
    return greeting


def _replace_ended(
    workers: list[_Worker], start_worker: Callable[[], _Worker], stop: threading.Event
) -> None:
    from prometheus_client.multiprocess import mark_process_dead

    while not stop.is_set():
        for place, worker in enumerate(workers):
            ended = worker.process
            if ended.is_alive() or time.monotonic() < worker.started_at + _SHORTEST_LIFE_SECONDS:
                continue
            log.error("Worker %s ended with status %s. Starting another", ended.pid, ended.exitcode)
            mark_process_dead(ended.pid)  # type: ignore[no-untyped-call]
            worker.pipe.close()
            workers[place] = start_worker()
            workers[place].release()
        time.sleep(_POLL_SECONDS)


def _work(
    options: ServeOptions, listener: socket.socket, pipe: Connection, store_pipe: Connection | None
) -> None:
    process.set_up(options.log_level)
    threading.Thread(target=_follow_parent, daemon=True).start()
    from turnrail.cli.frontend import started

    try:
        # The supervisor has verified the file.
        store = borrow(store_pipe) if store_pipe else open_store(options.settings, verify=False)
        with started(options, listener, store) as frontend, suppress(EOFError, ConnectionError):
            pipe.send((True, frontend.greeting))
            pipe.recv()
            frontend.serve()
    except CommandError as error:
        if pipe.poll():  # A replacement is released at once, so the supervisor would never read the message.
            log.error("%s", error.message)
        else:
            pipe.send((False, error.message))
        raise SystemExit(error.exit_code) from None


def _follow_parent() -> None:
    """A supervisor that was killed cannot tell its workers to drain and free the port."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
