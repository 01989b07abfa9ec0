"""From one line to its result, through the same decoders, runs and encoders as the server's."""

import asyncio
import logging
import os
import time
from dataclasses import dataclass

from turnrail.batch.entries import Entry, read_entry, routes_of
from turnrail.batch.ledger import Task
from turnrail.batch.outages import EngineGone, Outages
from turnrail.batch.results import Outcome, Result
from turnrail.chat import ChatError, EngineFault, Finished
from turnrail.protocols.body import MAX_DEPTH, parse_body, too_large
from turnrail.protocols.protocol import AnyDecoded, Envelope, ReplyInfo, openai_envelope
from turnrail.protocols.validation import invalid
from turnrail.runtime.runner import Runner
from turnrail.runtime.service import Service

_MOST_FAULTS = 3
"""A request that a working engine fails so many times has failed."""
_MOST_OUTAGES = 5
"""A request that meets so many outages may be their cause. It is left for another run."""
_OUTAGE_CODES = ("engine_unavailable", "engine_disconnected", "engine_timeout", "server_busy")
_PAUSE_SECONDS = 0.5

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Limits:
    max_running: int
    max_choices: int
    max_body_bytes: int
    engine_wait_seconds: float
    max_json_depth: int = MAX_DEPTH


class Answerer:
    """The service must have started."""

    def __init__(self, service: Service, limits: Limits) -> None:
        self._service = service
        self._limits = limits
        self._routes = routes_of(service)
        self._runner = Runner(limits.max_running)
        self._outages = Outages(service, limits.engine_wait_seconds)

    async def answer(self, task: Task) -> Result | None:
        """None leaves the line for another run. Raises `EngineGone`."""
        envelope: Envelope = openai_envelope

        def decode() -> AnyDecoded:
            nonlocal envelope
            entry = self._entry(task)
            envelope = entry.route.envelope
            return entry.decoded()

        try:
            decoded = await self._service.admission.pool(len(task.line.text)).run(decode)
            decoded.check_choices(self._limits.max_choices)
            return await self._persistently(task, decoded)
        except ChatError as error:
            return Result.failure(task, error, envelope)
        except EngineGone:
            raise
        except Exception:
            # A fault of ours that one line meets must not keep the lines after it from ever running.
            logger.exception("Line %d met an internal error", task.line.number)
            return Result.failure(
                task, ChatError("Internal error", status=500, code="internal_error"), envelope
            )

    def _entry(self, task: Task) -> Entry:
        if task.line.too_long:
            raise too_large(f"is larger than {self._limits.max_body_bytes} bytes")
        # The entry around a body is one level more.
        value = parse_body(task.line.text, self._limits.max_json_depth + 1)
        if task.repeats:
            problem = f"line {task.repeats} has the same one"
            raise invalid("custom_id", problem, code="duplicate_custom_id")
        return read_entry(value, self._routes)

    async def _persistently(self, task: Task, decoded: AnyDecoded) -> Result | None:
        faults = outages = 0
        while outages < _MOST_OUTAGES:
            try:
                return await self._attempt(task, decoded)
            except ChatError as error:
                if not (isinstance(error, EngineFault) or error.code in _OUTAGE_CODES):
                    raise
                was_away = await self._outages.wait_for_engine()
                if error.status == 429:
                    pass  # Its queue is full, which says nothing of this request.
                elif was_away or error.code in _OUTAGE_CODES:
                    outages += 1
                elif (faults := faults + 1) == _MOST_FAULTS:
                    raise
            await asyncio.sleep(_PAUSE_SECONDS)
        logger.warning("Line %d has no result: the engine broke off %d times", task.line.number, outages)
        return None

    async def _attempt(self, task: Task, decoded: AnyDecoded) -> Result:
        run = await self._service.admit(decoded.request, len(task.line.text))
        choices = await self._runner.collect(run, decoded.choices)
        self._outages.note_reply()
        model = decoded.model or self._service.name
        info = ReplyInfo(os.urandom(12).hex(), int(time.time()), model, tuple(run.warnings))
        ends = [events[-1] for events in choices if isinstance(events[-1], Finished)]
        outcome: Outcome = "cut" if any(end.reason == "length" for end in ends) else "finished"
        tokens = sum(end.usage.completion_tokens for end in ends)
        return Result(task, outcome, info.id, decoded.encoder(info).buffered(choices), tokens=tokens)
