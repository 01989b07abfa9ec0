"""One model on one engine. The protocols, the command line and replay all come through here."""

import asyncio
import time
from threading import Lock

from turnrail.chat import Caps, ChatRequest, Refusal, TextRequest
from turnrail.grammar.matcher import Constraint
from turnrail.model.loading import Model
from turnrail.parsers.syntax import Syntax
from turnrail.runtime.chat_run import ChatRun, constrain
from turnrail.runtime.compiler import Compiler
from turnrail.runtime.engines.base import Engine
from turnrail.runtime.prepare import Prepared, Preparer
from turnrail.runtime.text_run import TextRun
from turnrail.runtime.workers import Admission


class Service:
    def __init__(
        self,
        model: Model,
        engine: Engine,
        *,
        name: str | None = None,
        context_length: int | None = None,
        caps: Caps | None = None,
        continue_assistant: bool = True,
    ) -> None:
        self.model = model
        self.engine = engine
        self.name = name or model.name
        self.caps = caps or Caps()
        self.continue_assistant = continue_assistant
        self.admission = Admission()
        self._context_length = context_length
        self._preparer = Preparer(model, self.name, self.caps, continue_assistant=continue_assistant)
        self._compilers: dict[bool, Compiler] = {}
        self._lock = Lock()

    @property
    def context_length(self) -> int:
        limits = [limit for limit in (self._context_length, self.engine.context_length) if limit]
        return min(limits, default=self.model.context_length)

    async def start(self) -> None:
        if self.model.chat:
            await asyncio.to_thread(self._compiler, self.model.chat.syntax, self.engine.shielded)
        await self.engine.start()

    async def close(self) -> None:
        await self.engine.close()
        for compiler in self._compilers.values():
            compiler.close()

    def prepare(self, request: ChatRequest, *, portable: bool = False) -> Prepared:
        """The prompt, mode and grammar: our own engines' grammar, or one for a stock engine. It blocks."""
        return self._preparer.prepare(request, self.context_length, shielded=not portable)

    def count_tokens(self, request: ChatRequest) -> int:
        return self._preparer.count_tokens(request, self.context_length)

    def compile(self, prepared: Prepared) -> Constraint:
        """It blocks."""
        constraint = constrain(self._compiler_of(prepared), prepared, prepared.blueprint)
        if prepared.written:
            try:
                constraint.matcher()
            except ValueError:
                message = "The final assistant message is not the start of any JSON that the schema admits"
                raise Refusal(message, "messages") from None
        return constraint

    async def admit(self, request: ChatRequest, request_bytes: int = 0) -> ChatRun:
        """Do all that can end in a refusal. The engine is not touched until the turn's events are read.

        `request_bytes` decides which other requests it may have to wait for. Cancelling stops the work.
        """
        return await self.admission.pool(request_bytes).run(self._admit, request)

    async def admit_text(self, request: TextRequest, request_bytes: int = 0) -> TextRun:
        turn = await self.admission.pool(request_bytes).run(
            TextRun, request, self.model, self.engine, self.name, self.context_length
        )
        self.engine.check(turn.job)
        return turn

    def _admit(self, request: ChatRequest) -> ChatRun:
        prepared = self.prepare(request, portable=not self.engine.shielded)
        compiler, start = self._compiler_of(prepared), time.perf_counter()
        cold = compiler.cached(prepared.blueprint.tag_text) is None
        constraint = self.compile(prepared)
        turn = ChatRun(
            prepared, constraint, self.engine, compiler, time.perf_counter() - start if cold else None
        )
        self.engine.check(turn.job)
        return turn

    def _compiler_of(self, prepared: Prepared) -> Compiler:
        return self._compiler(prepared.syntax, prepared.blueprint.target.shielded)

    def _compiler(self, syntax: Syntax, shielded: bool) -> Compiler:
        with self._lock:
            if shielded not in self._compilers:
                self._compilers[shielded] = Compiler(syntax.vocabulary, syntax.stop_ids, shielded=shielded)
            return self._compilers[shielded]
