"""A whole batch: keeping the engine full from the input, and writing each result as it comes."""

import asyncio
from collections.abc import Callable

from turnrail.batch.answering import Answerer, Limits
from turnrail.batch.ledger import Ledger, Task
from turnrail.batch.output import Output
from turnrail.batch.results import Result
from turnrail.runtime.service import Service

_BYTES_IN_FLIGHT = 256 << 20
"""Of lines that have been read and not yet answered. Only lines with images come near it."""
_PROMPT_CACHE_BYTES = 8 << 20
"""Lines share their instructions, but no document comes twice. A server's cache would only fill with them."""


async def run_batch(
    service: Service, ledger: Ledger, output: Output, limits: Limits, on_result: Callable[[Result], None]
) -> None:
    """Answer every line that has no result, on a service that has started. Raises `BatchError`."""
    if chat := service.model.chat:
        chat.renderer.encoder.resize_cache(_PROMPT_CACHE_BYTES)
    answerer, ended = Answerer(service, limits), asyncio.Event()
    lines = size = 0

    async def answer(task: Task) -> None:
        nonlocal lines, size
        if result := await answerer.answer(task):
            output.add(result)
            on_result(result)
        lines, size = lines - 1, size - len(task.line.text)
        ended.set()

    try:
        async with asyncio.TaskGroup() as group:
            for task in ledger.tasks():
                group.create_task(answer(task))
                lines, size = lines + 1, size + len(task.line.text)
                while lines >= limits.max_running or size >= _BYTES_IN_FLIGHT:
                    ended.clear()
                    await ended.wait()
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    output.tidy()
