"""Keeping one job's slow masks from holding up the step loop.

No one can tell how long a mask will take, and filling it cannot be interrupted. So every call on a job's
grammar runs on another thread. The step loop waits a moment, which is nearly always enough. If it is not, the
job sits out the following passes until the call has ended.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from turnrail.runtime.workers import BACKGROUND, GENERATING, ThreadCall

T = TypeVar("T")

WAIT_SECONDS = 0.01
LOW_PRIORITY_CALLS = 8
"""How many calls after a late one run at a low priority. A forward pass stalls if it loses a core."""


class Masking:
    """One job's calls, one at a time. The step loop alone uses this object."""

    def __init__(self, others_wait: Callable[[], bool], wake: Callable[[], None]) -> None:
        """`wake` is called, from any thread, when a late call has ended."""
        self._others_wait = others_wait
        self._wake = wake
        self._low_priority_calls = 0
        self._late: tuple[ThreadCall[Any], Callable[[], None]] | None = None

    @property
    def late(self) -> bool:
        return self._late is not None

    def run(self, call: Callable[[], T], use: Callable[[T], None]) -> None:
        """Give the call's result to `use`: now or, if it is late, in a later `collect`."""
        thread_call = (BACKGROUND if self._low_priority_calls else GENERATING).start(call)
        self._low_priority_calls = max(self._low_priority_calls - 1, 0)
        future = thread_call.future
        while not _ends_soon(thread_call):
            if self._others_wait():
                self._late = thread_call, lambda: use(future.result())
                future.add_done_callback(lambda _: self._wake())
                self._low_priority_calls = LOW_PRIORITY_CALLS
                return
        use(future.result())

    def collect(self) -> bool:
        """Use the result of a late call, if it has come."""
        if self._late is None or not self._late[0].future.done():
            return False
        (_, finish), self._late = self._late, None
        finish()
        return True

    def cancel(self) -> None:
        if self._late:
            self._late[0].cancel()


def _ends_soon(thread_call: ThreadCall[T]) -> bool:
    try:
        thread_call.future.exception(WAIT_SECONDS)
    except TimeoutError:
        return False
    return True
