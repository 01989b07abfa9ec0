"""Stopping blocking work that nobody waits for any more.

A thread cannot be interrupted, so long work calls `checkpoint` between its pieces.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event

_signal: ContextVar[Event | None] = ContextVar("cancellation", default=None)


class Cancelled(BaseException):
    """Like asyncio's, it is no `Exception`, so that nothing on its way mistakes it for a bad request."""


def checkpoint() -> None:
    """Raise `Cancelled` if the work that this thread is doing has been called off."""
    signal = _signal.get()
    if signal is not None and signal.is_set():
        raise Cancelled


@contextmanager
def cancelled_by(signal: Event) -> Iterator[None]:
    token = _signal.set(signal)
    try:
        yield
    finally:
        _signal.reset(token)
