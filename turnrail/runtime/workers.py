"""Threads for blocking work, shared out so that one client's work does not hold up another's."""

import asyncio
import os
import sys
from bisect import bisect_left
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from threading import Event
from typing import Any, Generic, ParamSpec, TypeVar
from weakref import WeakKeyDictionary

from turnrail.cancellation import Cancelled, cancelled_by

T = TypeVar("T")
P = ParamSpec("P")

_CORES = min(32, max(2, os.cpu_count() or 1))
_PLACE_SECONDS = 0.1

_unfinished: set[Future[Any]] = set()


def _lower_priority() -> None:
    # Elsewhere this would lower the priority of the whole process, and not of this thread.
    if sys.platform == "linux":
        os.nice(10)


class ThreadCall(Generic[T]):
    """One call on another thread."""

    def __init__(self, threads: ThreadPoolExecutor, call: Callable[[], T]) -> None:
        self._call: Callable[[], T] | None = call
        self._signal = Event()
        self.future = threads.submit(self._run)
        _unfinished.add(self.future)
        self.future.add_done_callback(_unfinished.discard)

    def cancel(self) -> None:
        """A call that has not begun never will. One that is running stops at its next `checkpoint`."""
        self._signal.set()
        self.future.cancel()
        # The executor keeps a cancelled call in its queue, and the call may hold a large request.
        self._call = None

    def _run(self) -> T:
        if (call := self._call) is None:
            raise Cancelled
        with cancelled_by(self._signal):
            return call()


class Workers:
    """A pool that starts calls in order of arrival, `places` at a time.

    Busy threads take the interpreter from the event loop, so few are better. But a slow call must not keep
    the quick ones behind it waiting, so after `_PLACE_SECONDS` it gives up its place and runs on beside
    them. `threads` bounds all calls together.
    """

    def __init__(self, name: str, *, places: int, threads: int, low_priority: bool = False) -> None:
        self._threads = ThreadPoolExecutor(threads, name, _lower_priority if low_priority else None)
        self._place_count = places
        self._places: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakKeyDictionary()

    def start(self, call: Callable[[], T]) -> ThreadCall[T]:
        """Start a call at once, without a place. This is for a caller that has no event loop."""
        return ThreadCall(self._threads, call)

    async def run(self, call: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
        """Cancelling this cancels the call."""
        loop = asyncio.get_running_loop()
        if (places := self._places.get(loop)) is None:
            places = self._places[loop] = asyncio.Semaphore(self._place_count)
        await places.acquire()
        has_place = True

        def give_up_place() -> None:
            nonlocal has_place
            if has_place:
                has_place = False
                places.release()

        thread_call = self.start(partial(call, *arguments, **keywords))
        timer = loop.call_later(_PLACE_SECONDS, give_up_place)
        try:
            return await asyncio.wrap_future(thread_call.future)
        finally:
            thread_call.cancel()
            timer.cancel()
            give_up_place()


class Admission:
    """A pool for each size of request, so that a request never waits behind much larger ones.

    Work takes memory in proportion to its request, so the larger the requests, the fewer the threads.
    """

    _MOST_BYTES = (16 << 10, 128 << 10, 1 << 20)

    def __init__(self) -> None:
        self._pools = (
            Workers("admit-small", places=_CORES, threads=32),
            Workers("admit-medium", places=_CORES, threads=max(16, _CORES)),
            Workers("admit-large", places=_CORES, threads=max(4, _CORES)),
            Workers("admit-huge", places=2, threads=max(2, _CORES // 4)),
        )

    def pool(self, request_bytes: int) -> Workers:
        return self._pools[bisect_left(self._MOST_BYTES, request_bytes)]


GENERATING = Workers("generating", places=_CORES + 2, threads=1024)
"""For what a running generation needs: masks, final checks and closings. Each has one such call at a time,
so the server's limit on generations bounds the threads, and none waits for another's."""

BACKGROUND = Workers("background", places=1, threads=1024, low_priority=True)
"""For the masks of a generation that has just needed a slow one. Its threads run at a low priority."""


def wait_for_calls(seconds: float) -> bool:
    """Wait for every call to end, and say whether they did."""
    return not wait(_unfinished.copy(), seconds).not_done
