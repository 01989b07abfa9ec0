"""Running a prepared request on an engine, with resampling and closing at the limit."""

import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from itertools import repeat

from turnrail.chat import EngineFault, Event, InvalidOutput, Logprobs, Sampling, Started, Usage
from turnrail.grammar.blueprint import build
from turnrail.runtime.closing import CLOSED, NOT_CLOSED, find_closing
from turnrail.runtime.confidence import confidences
from turnrail.runtime.engines.base import Engine, Job, Step
from turnrail.runtime.prepare import Prepared, Preparer, reseeded
from turnrail.runtime.reply import CheckedReply
from turnrail.runtime.workers import GENERATING


class ChatRun:
    def __init__(self, prepared: Prepared, preparer: Preparer, engine: Engine) -> None:
        """Compiles the grammar, so it blocks."""
        self.prepared = prepared
        self.warnings = prepared.warnings
        was_cached = preparer.is_compiled(prepared.blueprint)
        start = time.perf_counter()
        constraint = preparer.compile(prepared)
        self.compile_seconds = None if was_cached else time.perf_counter() - start
        """None if the grammar was cached."""
        sampling = prepared.sampling
        if prepared.request.confidence and sampling.logprobs is None:
            sampling = replace(sampling, logprobs=0)
        self.job = Job(
            prompt_ids=prepared.prompt_ids,
            max_tokens=prepared.max_tokens,
            stop_ids=prepared.stop_ids,
            sampling=sampling,
            constraint=constraint,
            hints=prepared.blueprint.hints,
            closers=prepared.syntax.closers,
            endings=prepared.blueprint.endings,
            unforced_keys=prepared.blueprint.unforced_keys,
            cache_salt=prepared.request.cache_salt,
            images=prepared.images,
        )
        self._engine = engine
        self._preparer = preparer
        self._replies: dict[int, CheckedReply] = {}

    def generated(self, choice: int) -> Sequence[int]:
        """The ids of a choice so far, even if it failed."""
        return self._replies[choice].ids if choice in self._replies else ()

    async def events(self, choice: int = 0) -> AsyncGenerator[Event, None]:
        """One choice's reply. Closing the generator cancels it."""
        prepared = self.prepared
        reply = self._replies[choice] = CheckedReply(prepared)
        job = replace(self.job, sampling=reseeded(self.job.sampling, choice))
        started, cached = False, 0
        while True:
            failure = None
            async with self._generating(job, reply) as steps:
                async for step in steps:
                    if not reply.resamples and step.cached_tokens is not None:
                        cached = min(step.cached_tokens, prepared.prompt_tokens)
                    if not started:
                        started = True
                        yield Started(Usage(prepared.prompt_tokens, cached))
                    failure = await _take_step(reply, step)
                    if failure or reply.over or step.finish:
                        break
                    for event in reply.drain():
                        yield event
            for event in reply.drain():
                yield event
            if failure is None:
                break
            if not reply.can_resample:
                raise failure
            job = await GENERATING.run(self._resampling_job, reply, choice)
            reply.warnings.append(_resampled(failure, reply.resamples, job.sampling))
        by_model = len(reply.ids)
        if not reply.over and prepared.request.close_at_limit and reply.owes_value:
            await self._close(reply, job)
        confidence = None
        if prepared.request.confidence:
            logprobs = reply.chosen_logprobs()[:by_model]
            confidence = await GENERATING.run(confidences, prepared, reply.ids, logprobs, reply.call_ids)
        for event in reply.finish(cached, confidence):
            yield event

    @asynccontextmanager
    async def _generating(self, job: Job, reply: CheckedReply) -> AsyncIterator[AsyncIterator[Step]]:
        try:
            async with aclosing(self._engine.generate(job)) as steps:
                yield steps
        except EngineFault as fault:
            # A recording should end in the token at fault.
            if fault.rejected_token is not None:
                reply.ids.append(fault.rejected_token)
            raise

    def _resampling_job(self, reply: CheckedReply, choice: int) -> Job:
        prepared = self.prepared
        blueprint = build(prepared.blueprint.target, reply.rewind(), prepared.demand, prepared.budgets)
        return replace(
            self.job,
            prompt_ids=[*prepared.prompt_ids, *reply.ids],
            max_tokens=max(1, prepared.max_tokens - len(reply.ids)),
            sampling=_loosened(reseeded(self.job.sampling, choice, reply.resamples), reply.resamples),
            constraint=self._preparer.constrain(prepared, blueprint),
        )

    async def _close(self, reply: CheckedReply, job: Job) -> None:
        closing = await GENERATING.run(find_closing, self.prepared, job, reply.ids)
        if closing and (failure := await _take_step(reply, Step(closing, forced=[True] * len(closing)))):
            raise failure
        reply.warnings.append(CLOSED if closing else NOT_CLOSED)


async def _take_step(reply: CheckedReply, step: Step) -> InvalidOutput | None:
    reply.warnings += step.warnings
    forced: Iterable[bool] = step.forced or repeat(False)
    logprobs: Iterable[Logprobs | None] = step.logprobs or repeat(None)
    for token, was_forced, token_logprobs in zip(step.token_ids, forced, logprobs, strict=False):
        reply.take(token, was_forced, token_logprobs)
        if reply.unchecked and (failure := await GENERATING.run(reply.check)):
            return failure
        if reply.over:
            break
    return None


def _loosened(sampling: Sampling, attempt: int) -> Sampling:
    """Each attempt is warmer, since the same sampling could give the same value, as temperature 0 would."""
    temperature = max(sampling.temperature, min(0.5 + 0.3 * attempt, 1.7))
    return replace(sampling, temperature=temperature, top_p=1.0, top_k=0, min_p=0.0)


def _resampled(failure: InvalidOutput, attempt: int, sampling: Sampling) -> str:
    return (
        f"Resample {attempt}: {failure.message.rstrip('.')}. That value was discarded. The reply went on "
        f"with changed sampling values: temperature {sampling.temperature:g}, and no top_p, top_k or min_p."
    )
