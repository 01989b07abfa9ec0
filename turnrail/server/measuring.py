"""Measuring a request's generations, for the metrics and the log line."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from turnrail.chat import Event, Finished
from turnrail.runtime.runner import Sink
from turnrail.server.exchange import Exchange
from turnrail.server.metrics import Metrics


@contextmanager
def measuring(sink: Sink, choices: int, exchange: Exchange, metrics: Metrics) -> Iterator[Sink]:
    """`sink`, with each choice counted as queued until its first event, and as running until its last."""
    queued = set(range(choices))
    running_since: dict[int, float] = {}

    async def take(choice: int, event: Event) -> None:
        if choice in queued:
            queued.remove(choice)
            running_since[choice] = time.perf_counter()
            metrics.queued.dec()
            metrics.running.inc()
            if exchange.first_token_seconds is None:
                exchange.first_token_seconds = exchange.seconds
                metrics.first_token_seconds.observe(exchange.first_token_seconds)
        elif isinstance(event, Finished):
            exchange.finished.append(event)
            metrics.observe_finish(event, time.perf_counter() - running_since.pop(choice))
            metrics.running.dec()
        await sink(choice, event)

    metrics.queued.inc(choices)
    try:
        yield take
    finally:
        metrics.queued.dec(len(queued))
        metrics.running.dec(len(running_since))
