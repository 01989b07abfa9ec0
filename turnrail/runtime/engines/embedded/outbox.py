"""The hand-over of one job's steps from the step loop's thread to its reader on an event loop."""

import asyncio
import contextlib
import threading
from collections import deque

from turnrail.chat import ChatError
from turnrail.runtime.engines.base import Step

UNREAD_LIMIT = 256
"""Tokens that may wait for their reader before the job is set aside."""


class Outbox:
    def __init__(self, wake_writer: threading.Event) -> None:
        self._loop = asyncio.get_running_loop()
        self._arrived = asyncio.Event()
        self._wake_writer = wake_writer
        self._items: deque[Step | ChatError] = deque()
        # Each count has one thread that writes it.
        self._written = 0
        self._read = 0
        self.abandoned = False

    @property
    def full(self) -> bool:
        return self._written - self._read >= UNREAD_LIMIT

    @property
    def empty(self) -> bool:
        return self._written == self._read

    def put(self, item: Step | ChatError) -> None:
        if isinstance(item, Step):
            self._written += len(item.token_ids)
        self._items.append(item)
        with contextlib.suppress(RuntimeError):  # The reader's loop has closed.
            self._loop.call_soon_threadsafe(self._arrived.set)

    async def get(self) -> Step:
        while not self._items:
            self._arrived.clear()
            await self._arrived.wait()
        item = self._items.popleft()
        if isinstance(item, ChatError):
            raise item
        self._read += len(item.token_ids)
        if self.empty:
            self._wake_writer.set()
        return item

    def abandon(self) -> None:
        self.abandoned = True
        self._wake_writer.set()
