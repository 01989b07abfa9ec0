"""Running the choices of admitted requests side by side."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing

from turnrail.chat import Event
from turnrail.runtime.service import Run

Sink = Callable[[int, Event], Awaitable[None]]
"""Takes a choice's index and its next event. While it waits, that choice waits too."""


class Runner:
    """Hands the engine `max_running` generations at most. The others wait in order of arrival."""

    def __init__(self, max_running: int) -> None:
        self._places = asyncio.Semaphore(max_running)

    async def generate(self, run: Run, choices: int, sink: Sink) -> None:
        """Give every choice's events to `sink`. The first failure cancels the other choices."""
        try:
            async with asyncio.TaskGroup() as group:
                for choice in range(choices):
                    group.create_task(self._generate_choice(run, choice, sink))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def collect(self, run: Run, choices: int) -> list[list[Event]]:
        """All the events of each choice."""
        collected: list[list[Event]] = [[] for _ in range(choices)]

        async def take(choice: int, event: Event) -> None:
            collected[choice].append(event)

        await self.generate(run, choices, take)
        return collected

    async def _generate_choice(self, run: Run, choice: int, sink: Sink) -> None:
        async with self._places, aclosing(run.events(choice)) as events:
            async for event in events:
                await sink(choice, event)
