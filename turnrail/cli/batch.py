"""`turnrail batch`: check the files, start the engine, and run what has no result yet."""

import asyncio
import os
import sqlite3
from contextlib import closing
from types import FrameType

from uvicorn.loops.auto import auto_loop_factory

from turnrail.batch.answering import Limits
from turnrail.batch.job import run_batch
from turnrail.batch.ledger import Ledger
from turnrail.batch.lines import BatchError, open_input
from turnrail.batch.outages import EngineGone
from turnrail.batch.output import Output, open_output
from turnrail.cli import process
from turnrail.cli.options import BatchOptions
from turnrail.cli.progress import Progress
from turnrail.cli.services import open_service
from turnrail.cli.terminal import CommandError
from turnrail.runtime.engines.base import EngineUnusable
from turnrail.runtime.service import Service
from turnrail.server.settings import BODY_BYTES_WITH_IMAGES

SOME_FAILED, UNFINISHED = 1, 3
_SIGNALLED = 128


def run(options: BatchOptions) -> int:
    """Returns the exit status."""
    process.set_up("warning")
    process.on_stop(lambda number, _: os._exit(_SIGNALLED + number))
    limits = Limits(
        max_running=options.max_running,
        max_choices=options.max_choices,
        max_body_bytes=options.max_body_bytes or BODY_BYTES_WITH_IMAGES,
        max_json_depth=options.max_json_depth,
        engine_wait_seconds=options.engine_wait_seconds,
    )
    try:
        with open_input(options.input, limits.max_body_bytes) as source, closing(Ledger(source)) as ledger:
            service = open_service(options.model, options.engine, options.served_model_name, in_bulk=True)
            # Noise from a trial run must never pass for the model's replies.
            author = "the noise engine" if options.engine.engine == "noise" else service.name
            with open_output(options.output, ledger, author) as output:
                status = _run_rest(service, ledger, output, limits, options)
    except (BatchError, EngineUnusable) as error:
        raise CommandError(str(error)) from None
    except sqlite3.OperationalError as error:
        raise CommandError(f"The index of the input cannot be kept ({error}); set TMPDIR.") from None
    process.exit_if_work_remains(status)
    return status


def _run_rest(service: Service, ledger: Ledger, output: Output, limits: Limits, options: BatchOptions) -> int:
    progress = Progress(ledger.total, output.kept, options.output)

    def stop(number: int, _: FrameType | None) -> None:
        # Every result is written already, and an orderly exit would wait for a download or a forward pass.
        try:
            progress.end()
        finally:
            os._exit(_SIGNALLED + number)

    async def work() -> None:
        try:
            await _start(service, limits.engine_wait_seconds if options.engine.engine_url else None)
            with process.long_lived_objects_frozen():
                async with progress.shown():
                    await run_batch(service, ledger, output, limits, progress.add)
        finally:
            await service.close()

    process.on_stop(stop)
    if progress.left:
        with asyncio.Runner(loop_factory=auto_loop_factory()) as runner:
            try:
                runner.run(work())
            except BatchError as error:
                progress.note(f"Error: {error}")
                progress.end()
                return UNFINISHED
    progress.end()
    return UNFINISHED if progress.left else SOME_FAILED if progress.failed else 0


async def _start(service: Service, seconds: float | None) -> None:
    try:
        await asyncio.wait_for(service.start(), seconds)
    except TimeoutError:
        fix = "start it, or raise --engine-wait-seconds"
        raise EngineGone(f"The engine was not ready within {seconds:g} s; {fix}.") from None
