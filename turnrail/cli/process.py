"""What every process of `turnrail serve` sets up first."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from multiprocessing import resource_tracker
from multiprocessing.process import BaseProcess
from types import FrameType

from tqdm import tqdm

from turnrail.cli.options import ServeOptions


def set_up(options: ServeOptions) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S")
    logging.getLogger("turnrail").setLevel(options.log_level.upper())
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


def on_stop(handler: Callable[[int, FrameType | None], object]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handler)
