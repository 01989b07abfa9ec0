"""One response store for all the processes of a server.

Each worker opens a `--response-store` file for itself. Without one, the store is in the supervisor's memory
and workers reach it through pipes. A temporary file would keep users' text on the disk after a SIGKILL.
"""

import logging
import multiprocessing
import threading
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, cast

from turnrail.cli.terminal import CommandError
from turnrail.protocols.responses.database import UnusableStore
from turnrail.protocols.responses.store import ResponseStore, StoreFault
from turnrail.server.settings import Settings

log = logging.getLogger(__name__)


def open_store(settings: Settings, *, verify: bool = True) -> ResponseStore:
    try:
        return ResponseStore(settings.response_store_bytes, settings.response_store, verify=verify)
    except UnusableStore as error:
        problem = f"Responses cannot be stored in {settings.response_store}, since {error}"
        raise CommandError(f"{problem}; choose another file for --response-store.") from None


def lend(store: ResponseStore) -> Connection:
    """A pipe for one worker to `borrow` the store through. It is served until its other end closes."""
    pipe, far_end = multiprocessing.Pipe()

    def serve() -> None:
        with pipe, suppress(EOFError, OSError):
            while True:
                method, arguments = pipe.recv()
                try:
                    pipe.send((getattr(store, method)(*arguments), None))
                except StoreFault as fault:
                    pipe.send((None, fault.reason))
                except Exception as error:  # Or this thread would end, and leave its worker with no store.
                    log.error("The response store failed with %s", type(error).__name__)
                    pipe.send((None, type(error).__name__))

    threading.Thread(target=serve, name="response-store", daemon=True).start()
    return far_end


def borrow(pipe: Connection) -> ResponseStore:
    return cast(ResponseStore, _BorrowedStore(pipe))


class _BorrowedStore:
    """Each method call is sent to the store that was lent."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe
        self._lock = threading.Lock()

    def __getattr__(self, method: str) -> Any:
        return partial(self._call, method)

    def _call(self, method: str, *arguments: object) -> object:
        try:
            with self._lock:
                self._pipe.send((method, arguments))
                result, fault = self._pipe.recv()
        except (EOFError, OSError):
            raise StoreFault("the process that held it has ended") from None
        if fault:
            raise StoreFault(fault)
        return result
