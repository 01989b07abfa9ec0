"""What every process of `turnrail serve` sets up first."""

import logging
import os
import signal
from collections.abc import Callable
from types import FrameType

from turnrail.cli.options import ServeOptions


def set_up(options: ServeOptions) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S")
    logging.getLogger("turnrail").setLevel(options.log_level.upper())
    # Nothing needs draining yet, and an orderly exit would wait for a download's threads.
    on_stop(lambda *_: os._exit(0))


def on_stop(handler: Callable[[int, FrameType | None], object]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handler)
