"""One model on one engine."""

import asyncio
import logging
from typing import Any

from turnrail.chat import ChatRequest, TextRequest
from turnrail.model.loading import Model
from turnrail.model.vision import Vision
from turnrail.runtime.chat_run import ChatRun
from turnrail.runtime.engines.base import Engine
from turnrail.runtime.prepare import Preparer
from turnrail.runtime.text_run import TextRun, prepare_constrained
from turnrail.runtime.workers import Admission

logger = logging.getLogger(__name__)

Run = ChatRun | TextRun


class Service(Preparer):
    """A `Preparer` with an engine to run its requests on. It takes the same `options`."""

    def __init__(self, model: Model, engine: Engine, **options: Any) -> None:
        super().__init__(model, **options)
        self.engine = engine
        self.admission = Admission()

    @property
    def context_length(self) -> int:
        limits = [limit for limit in (self._stated_context_length, self.engine.context_length) if limit]
        return min(limits, default=self.model.context_length)

    @property
    def sees(self) -> bool:
        """Known once started, and from then on it does not block."""
        return self.engine.sees and super().sees

    async def start(self) -> None:
        if self.model.chat:
            await asyncio.to_thread(self._compiler, self.engine.shielded)
        vision = await asyncio.to_thread(lambda: self.model.vision) if self.image_limits.count else Vision()
        if vision.problem:
            logger.warning("Images are refused: %s", vision.problem)
        await self.engine.start()

    async def close(self) -> None:
        await self.engine.close()
        for compiler in self._compilers.values():
            compiler.close()

    async def admit(self, request: ChatRequest | TextRequest, request_bytes: int = 0) -> Run:
        """Do all that can end in a refusal. The engine is not touched until the run's events are read.

        `request_bytes` decides which other requests this one may have to wait for. Cancelling stops the work.
        """
        return await self.admission.pool(request_bytes).run(self._admit, request)

    def _admit(self, request: ChatRequest | TextRequest) -> Run:
        run: Run
        portable = not self.engine.shielded
        if isinstance(request, ChatRequest):
            run = ChatRun(self.prepare(request, portable=portable), self, self.engine)
        elif request.answer:
            run = ChatRun(prepare_constrained(request, self, portable=portable), self, self.engine)
        else:
            run = TextRun(request, self, self.engine)
        self.engine.check(run.job)
        return run
