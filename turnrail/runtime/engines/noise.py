"""A weightless engine for testing clients and grammars: seeded random choices under the real mask."""

import random
import re
from collections.abc import Iterator
from functools import lru_cache

from turnrail.runtime.engines.base import Job
from turnrail.runtime.engines.walker import Walker
from turnrail.runtime.engines.weightless import WeightlessEngine
from turnrail.vocabulary import Vocabulary

_WORD = re.compile(rb" [a-z]{2,9}")
_LAYOUT = re.compile(rb"[\t\n\r]")
_WANDER_TOKENS = 160
"""The walk leans toward closing more and more, and does nothing else after this many tokens."""


class NoiseEngine(WeightlessEngine):
    name = "noise"
    warnings = ("This reply is random output of the noise engine, not of a model",)

    def __init__(self, vocabulary: Vocabulary, *, shielded: bool = True) -> None:
        super().__init__(vocabulary, shielded=shielded)
        self._seeds = random.Random(0)

    def seed(self, job: Job) -> int:
        if job.sampling.seed is not None:
            return job.sampling.seed
        return hash(tuple(job.prompt_ids)) if job.sampling.temperature == 0 else self._seeds.getrandbits(64)

    def moves(self, job: Job, walker: Walker, rng: random.Random) -> Iterator[None]:
        wander = min(_WANDER_TOKENS, job.max_tokens // 2)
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
        """Where the turn could end, it sometimes goes on to a call instead."""
        if walker.matcher.terminated:
            return
        if not (
            walker.matcher.complete and rng.random() < 0.4 and any(map(walker.push_all, job.closers[-1:]))
        ):
            walker.close()


@lru_cache(maxsize=32)
def _words(vocabulary: Vocabulary) -> list[int]:
    return [token for token, data in enumerate(vocabulary.tokens[:20_000]) if _WORD.fullmatch(data)]
