"""What a process that runs an engine sets up first, and how it exits."""

import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing import resource_tracker
from multiprocessing.process import BaseProcess
from types import FrameType

from tqdm import tqdm

from turnrail.runtime import workers

_YOUNG_OBJECTS = 20_000
"""New objects between collections. At Python's 700, most of a request's objects are still in use."""
_EXIT_WAIT_SECONDS = 1

log = logging.getLogger(__name__)


def set_up(log_level: str) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S")
    logging.getLogger("turnrail").setLevel(log_level.upper())
    # Nothing needs draining yet, and an orderly exit would wait for a download's threads.
    on_stop(lambda *_: os._exit(0))
    # Progress bars would otherwise make a semaphore, which Python reports as leaked after such an exit.
    tqdm.set_lock(threading.RLock())
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})


def start(worker: BaseProcess) -> None:
    """Ctrl-C reaches a worker too, so it is held back until `set_up`, or it would print a traceback."""
    if sys.platform == "win32":
        worker.start()
        return
    # The first worker would start the tracker, and that lets the signal through again.
    resource_tracker.ensure_running()
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        worker.start()
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})


@contextmanager
def long_lived_objects_frozen() -> Iterator[None]:
    """What is loaded by now lives for good, and would slow every collection."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)
    try:
        yield
    finally:
        # Frozen objects would outlive the interpreter, and triton's bindings report each as a leak.
        gc.unfreeze()


def exit_if_work_remains(status: int = 0) -> None:
    """A mask or a compile cannot be interrupted, and Python would wait for its thread before exiting."""
    if not workers.wait_for_calls(_EXIT_WAIT_SECONDS):
        log.warning("Exiting without waiting for work that no client needs any more")
        logging.shutdown()
        os._exit(status)


def on_stop(handler: Callable[[int, FrameType | None], object]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handler)
