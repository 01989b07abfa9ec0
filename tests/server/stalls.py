"""A server's timers for stalled clients, which go off when a test says so and never by the clock."""

import asyncio

import uvicorn
import uvloop

STALL_SECONDS = 100_000
"""Far longer than a test or any other timer of the server, which tells these timers from the others."""


class StallTimers:
    """Watches the next server that starts, whose `stall_seconds` must be `STALL_SECONDS`."""

    def __init__(self, monkeypatch):
        monkeypatch.setattr(uvicorn.Config, "get_loop_factory", lambda config: self._new_loop)

    def pending(self):
        return self._on_loop(lambda: len(self._loop.pending_stalls()))

    def expire(self):
        """Do what the server would do once `stall_seconds` had passed."""
        self._on_loop(self._loop.expire_stalls)

    def _new_loop(self):
        self._loop = _Loop()
        return self._loop

    def _on_loop(self, function):
        async def call():
            return function()

        return asyncio.run_coroutine_threadsafe(call(), self._loop).result()


class _Loop(uvloop.Loop):
    def __init__(self):
        super().__init__()
        self._stalls = []

    def call_later(self, delay, callback, *arguments, **options):
        timer = super().call_later(delay, callback, *arguments, **options)
        if STALL_SECONDS * 0.99 < delay < STALL_SECONDS * 1.01:
            self._stalls.append((timer, callback, arguments))
        return timer

    def pending_stalls(self):
        return [stall for stall in self._stalls if not stall[0].cancelled()]

    def expire_stalls(self):
        for timer, callback, arguments in self.pending_stalls():
            timer.cancel()
            callback(*arguments)
