"""An engine for tests. It prefers the text that it is given, but is bound by the mask like any model."""

import math
import random
from collections import deque
from collections.abc import AsyncGenerator, Iterator, Sequence
from dataclasses import dataclass, replace

from turnrail.chat import Logprobs
from turnrail.grammar.walker import Walker, byte_tokens
from turnrail.runtime.engines.base import Job, Step
from turnrail.runtime.engines.noise import NoiseEngine
from turnrail.vocabulary import Vocabulary


@dataclass(frozen=True)
class Attempt:
    """Text that is given up at the first token that the mask refuses."""

    text: str
    forever: bool = False


Piece = str | int | Attempt
"""Text, in which a control's spelling is that token, or one id. Where the mask refuses it, the engine closes
what is open until the rest fits."""


class ScriptedEngine(NoiseEngine):
    name = "scripted"
    warnings = ()

    def __init__(
        self, vocabulary: Vocabulary, *scripts: str | Sequence[Piece], shielded: bool = True
    ) -> None:
        """One script for each job. The last serves all later jobs."""
        super().__init__(vocabulary, shielded=shielded)
        self.jobs: list[Job] = []
        self._scripts = deque(scripts or [""])

    def generate(self, job: Job) -> AsyncGenerator[Step, None]:
        self.jobs.append(job)
        return super().generate(job)

    def seed(self, job: Job) -> int:
        return 0

    def moves(self, job: Job, walker: Walker, rng: random.Random) -> Iterator[None]:
        script = self._scripts.popleft() if len(self._scripts) > 1 else self._scripts[0]
        for piece in [script] if isinstance(script, str) else script:
            if isinstance(piece, Attempt):
                yield from self._attempt(walker, piece)
                continue
            wanted = deque([piece] if isinstance(piece, int) else self.vocabulary.encode_markup(piece))
            while wanted:
                if not self._advance(walker, wanted):
                    walker.close()
                yield

    def _attempt(self, walker: Walker, attempt: Attempt) -> Iterator[None]:
        tokens = self.vocabulary.encode_markup(attempt.text)
        wanted = deque(tokens)
        while wanted and self._advance(walker, wanted):
            if attempt.forever and not wanted:
                wanted += tokens
            yield

    def _advance(self, walker: Walker, wanted: deque[int]) -> bool:
        """Write the next token or, failing that, its first byte."""
        if walker.push(wanted[0]):
            wanted.popleft()
            return True
        if wanted[0] in self.vocabulary.control_ids:
            return False
        first, *rest = (byte_tokens(self.vocabulary)[byte] for byte in self.vocabulary.tokens[wanted[0]])
        if not walker.push(first):
            return False
        wanted.popleft()
        wanted.extendleft(reversed(rest))
        return True


class Doubting(ScriptedEngine):
    """Gives a half to each token that holds one of the `doubted` words, and is sure of the others."""

    def __init__(self, vocabulary, *scripts, doubted, forced=()):
        super().__init__(vocabulary, *scripts)
        self._doubted, self._forced = doubted, forced

    async def generate(self, job):
        async for step in super().generate(job):
            texts = [self.vocabulary.decode([token]) for token in step.token_ids]
            halves = [any(word in text for word in self._doubted) for text in texts]
            logprobs = [
                Logprobs(math.log(0.5) * half) for half in halves if job.sampling.logprobs is not None
            ]
            yield replace(step, logprobs=logprobs, forced=[text in self._forced for text in texts])
