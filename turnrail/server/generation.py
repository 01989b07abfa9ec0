"""Running a turn's choices: the wait for a place at the engine, and what is measured on the way."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing

from turnrail.chat import Event, Finished
from turnrail.runtime.chat_run import ChatRun
from turnrail.runtime.text_run import TextRun
from turnrail.server.exchange import Exchange
from turnrail.server.metrics import Metrics

Run = ChatRun | TextRun
Sink = Callable[[int, Event], Awaitable[None]]


class Generations:
    def __init__(self, max_running: int, metrics: Metrics) -> None:
        self._places = asyncio.Semaphore(max_running)
        self._metrics = metrics

    async def run(self, exchange: Exchange, turn: Run, choices: int, sink: Sink) -> None:
        """Give every choice's events to `sink`. The first failure cancels the other choices."""
        try:
            async with asyncio.TaskGroup() as group:
                for choice in range(choices):
                    group.create_task(self._run_choice(exchange, turn, choice, sink))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def _run_choice(self, exchange: Exchange, turn: Run, choice: int, sink: Sink) -> None:
        metrics = self._metrics
        gauge = metrics.queued
        gauge.inc()
        try:
            async with self._places, aclosing(turn.events(choice)) as events:
                started = await anext(events)
                began = time.perf_counter()
                gauge.dec()
                gauge = metrics.running
                gauge.inc()
                if exchange.first_token_seconds is None:
                    exchange.first_token_seconds = exchange.seconds
                    metrics.first_token_seconds.observe(exchange.first_token_seconds)
                await sink(choice, started)
                async for event in events:
                    if isinstance(event, Finished):
                        exchange.finished.append(event)
                        metrics.observe_finish(event, time.perf_counter() - began)
                    await sink(choice, event)
        finally:
            gauge.dec()
