"""An engine with no model, for testing clients and grammars: seeded random choices under the real mask."""

import math
import random
import re
from collections.abc import AsyncGenerator, Iterator
from functools import lru_cache

from turnrail.chat import Logprobs
from turnrail.grammar.walker import Walker
from turnrail.runtime.engines.base import Job, Step
from turnrail.runtime.workers import GENERATING
from turnrail.vocabulary import Vocabulary

_WORD = re.compile(rb" [a-z]{2,9}")
_LAYOUT = re.compile(rb"[\t\n\r]")
_STEP_TOKENS = 8
_WANDER_TOKENS = 160
"""The walk leans toward closing more and more, and does nothing else after this many tokens."""


class NoiseEngine:
    name = "noise"
    context_length: int | None = None
    ready = sees = True
    warnings: tuple[str, ...] = ("This reply is random output of the noise engine, not of a model",)

    def __init__(self, vocabulary: Vocabulary, *, shielded: bool = True) -> None:
        self.shielded = shielded
        self.active = 0
        self.vocabulary = vocabulary
        self._seeds = random.Random(0)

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
        walker, sent = job.walker(self.vocabulary, rng), 0
        moves = self.moves(job, walker, rng)
        while True:
            goal = min(sent + _STEP_TOKENS, job.max_tokens)
            while len(walker.tokens) < goal and not walker.matcher.terminated:
                try:
                    next(moves)
                except StopIteration:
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

    def seed(self, job: Job) -> int:
        if job.sampling.seed is not None:
            return job.sampling.seed
        return hash(tuple(job.prompt_ids)) if job.sampling.temperature == 0 else self._seeds.getrandbits(64)

    def moves(self, job: Job, walker: Walker, rng: random.Random) -> Iterator[None]:
        """Move the walker, yielding after each move. What is left open afterwards gets closed."""
        wander = max(min(_WANDER_TOKENS, job.max_tokens // 2), job.min_tokens)
        while len(walker.tokens) < wander:
            if walker.push_forced():
                pass
            elif walker.free:
                for _ in range(rng.randint(1, 6)):
                    if walker.free:
                        self.write(walker, rng)
                self._leave(job, walker, rng)
            elif rng.random() < 0.5 * (1 - len(walker.tokens) / wander):
                self.choose(walker)
            else:
                walker.close()
            yield

    def choose(self, walker: Walker) -> None:
        """Take one of the grammar's options, but keep JSON on one line."""
        walker.push_any()
        if _LAYOUT.search(self.vocabulary.tokens[walker.tokens[-1]]):
            walker.undo(1)
            walker.close()

    def write(self, walker: Walker, rng: random.Random) -> None:
        """Add a little to free text."""
        if not any(walker.push(rng.choice(_words(self.vocabulary))) for _ in range(4)):
            walker.close()

    def _leave(self, job: Job, walker: Walker, rng: random.Random) -> None:
        """Leave free text. Where the turn could end, sometimes take the last closer, which begins a call."""
        if walker.matcher.terminated:
            return
        tries_call = walker.matcher.complete and rng.random() < 0.4
        if not (tries_call and job.closers and walker.push_all(job.closers[-1])):
            walker.close()


@lru_cache(maxsize=32)
def _words(vocabulary: Vocabulary) -> list[int]:
    return [token for token, data in enumerate(vocabulary.tokens[:20_000]) if _WORD.fullmatch(data)]


def _uniform_logprobs(job: Job, tokens: list[int], choices: list[int]) -> list[Logprobs]:
    if job.sampling.logprobs is None:
        return []
    pairs = [(token, math.log(1 / count)) for token, count in zip(tokens, choices, strict=True)]
    return [Logprobs(value, ((token, value),) if job.sampling.logprobs else ()) for token, value in pairs]
