"""What the engines without a model share: they walk the job's grammar, off the event loop."""

import math
import random
from collections.abc import AsyncGenerator, Iterator
from dataclasses import replace

from turnrail.chat import Logprobs
from turnrail.grammar.matcher import anything
from turnrail.runtime.engines.base import Job, Step
from turnrail.runtime.engines.walker import Walker
from turnrail.runtime.workers import GENERATING
from turnrail.vocabulary import Vocabulary

_STEP_TOKENS = 8


class WeightlessEngine:
    name = "weightless"
    context_length: int | None = None
    ready = True
    warnings: tuple[str, ...] = ()

    def __init__(self, vocabulary: Vocabulary, *, shielded: bool = True) -> None:
        self.shielded = shielded
        self.active = 0
        self.vocabulary = vocabulary

    def moves(self, job: Job, walker: Walker, rng: random.Random) -> Iterator[None]:
        """Move the walker, yielding after each move. What is left open afterwards gets closed."""
        raise NotImplementedError

    def seed(self, job: Job) -> int:
        return 0

    async def start(self) -> None:
        pass

    async def close(self) -> None:
        pass

    def check(self, job: Job) -> None:
        pass

    async def generate(self, job: Job) -> AsyncGenerator[Step, None]:
        steps = self._steps(job, random.Random(self.seed(job)))
        self.active += 1
        try:
            while step := await GENERATING.run(lambda: next(steps, None)):
                yield step
                if step.finish:
                    return
        finally:
            self.active -= 1

    def _steps(self, job: Job, rng: random.Random) -> Iterator[Step]:
        if job.constraint is None:
            job = replace(job, constraint=anything(self.vocabulary, job.stop_ids))
        walker, sent = Walker(job, self.vocabulary, rng), 0
        moves = self.moves(job, walker, rng)
        while True:
            goal = min(sent + _STEP_TOKENS, job.max_tokens)
            while len(walker.tokens) < goal and not walker.matcher.terminated:
                if next(moves, StopIteration) is StopIteration:
                    walker.close()
            end = min(len(walker.tokens), job.max_tokens)
            stopped = walker.matcher.terminated and end == len(walker.tokens)
            tokens = walker.tokens[sent:end]
            yield Step(
                tokens,
                "stop" if stopped else "length" if end == job.max_tokens else None,
                walker.forced[sent:end],
                _uniform_logprobs(job, tokens, walker.choices[sent:end]),
                cached_tokens=0,
                warnings=() if sent else self.warnings,
            )
            sent = end


def _uniform_logprobs(job: Job, tokens: list[int], choices: list[int]) -> list[Logprobs]:
    if job.sampling.logprobs is None:
        return []
    pairs = ((token, math.log(1 / count)) for token, count in zip(tokens, choices, strict=True))
    return [Logprobs(logprob, ((token, logprob),)[: job.sampling.logprobs]) for token, logprob in pairs]
