"""One job's reply, token by token.

The reply is defined without regard to passes: take what the grammar forces, let the model choose, repeat.
Chunks, batches and drafts only change when the logits for each choice arrive.
"""

import math
from array import array
from collections.abc import Sequence
from functools import partial
from typing import Literal

from turnrail.chat import EngineFault, Logprobs
from turnrail.grammar.matcher import Constraint
from turnrail.runtime.engines.base import Job, Step
from turnrail.runtime.engines.embedded.draft_history import DraftHistory
from turnrail.runtime.engines.embedded.drafts import Drafter, Stretch
from turnrail.runtime.engines.embedded.guide import Guide, TokenChoice
from turnrail.runtime.engines.embedded.job_images import prefix_keys
from turnrail.runtime.engines.embedded.masking import Masking
from turnrail.runtime.engines.embedded.network import Logits
from turnrail.runtime.engines.embedded.sampler import Sampler, logprobs
from turnrail.vocabulary import Vocabulary

_Forced = tuple[list[int], TokenChoice | None]
"""The tokens that the grammar forces next, and the choice after them."""


class Generation:
    """While `masking` is late, another thread has the guide, and the job must take no part in a pass."""

    def __init__(
        self, job: Job, vocabulary: Vocabulary, history: DraftHistory | None, masking: Masking
    ) -> None:
        self.masking = masking
        self._job = job
        self._width = len(vocabulary)
        self._sampler = Sampler(job.sampling, job.prompt_ids)
        self._guide: Guide | None = None
        self._drafter: Drafter | None = None
        self._draft: list[Stretch] | None = None
        """What may follow `tokens`. A late draft waits here for the next pass, or it would never be used."""
        self._choice: TokenChoice | None = None
        self._finish: Literal["stop", "length"] | None = None

        self.tokens = array("i", job.prompt_ids)
        """The prompt and every token decided so far."""
        self.keys = prefix_keys(job)
        """The same, in the form by which sequences are found to share a prefix."""
        self.prompt_length = len(self.tokens)
        self.ceiling = self.prompt_length + job.max_tokens
        self._reported = self.prompt_length
        self._forced: list[bool] = []
        self._logprobs: list[Logprobs] = []
        if job.constraint:
            masking.run(partial(self._begin, job.constraint, vocabulary, history), self._take_forced)

    @property
    def first_row(self) -> int:
        """The first position whose logits are still needed."""
        if self._job.sampling.logprobs is None:
            return len(self.tokens) - 1
        return self._reported + len(self._logprobs) - 1

    @property
    def done(self) -> bool:
        return self._finish is not None and self.first_row == len(self.tokens) - 1

    def draft(self, room: int, least_chance: float) -> list[Stretch]:
        """At most `room` tokens in all."""
        room = min(room, self.ceiling - len(self.tokens) - 1)
        if self._drafter is None or self._choice is None or self._finish or room < 1:
            return []
        if self._draft is None and self._drafter.best_chance(self._choice) >= least_chance:
            self.masking.run(partial(self._drafter.draft, self._choice, room, least_chance), self._take_draft)
        stretches = []
        for tokens, chance in self._draft or ():
            if room > 0:
                stretches.append(Stretch(tokens[:room], chance))
            room -= len(tokens)
        return stretches

    def absorb(self, start: int, fed: Sequence[int], logits: Logits) -> int:
        """Choose tokens from a pass's logits. Returns how many fed tokens stand, as a draft may be wrong."""
        without_logits = len(fed) - len(logits)
        for offset in range(without_logits, len(fed)):
            position = start + offset
            if position >= len(self.tokens) or self.tokens[position] != fed[offset]:
                return offset
            row = logits[offset - without_logits, : self._width]
            if position == len(self.tokens) - 1 and not self._finish:
                self._choose(row)
            if (alternatives := self._job.sampling.logprobs) is not None and position + 1 < len(self.tokens):
                self._logprobs.append(logprobs(row, self.tokens[position + 1], alternatives))
            if self.masking.late:
                return offset + 1
        return len(fed)

    def report(self, cached_tokens: int | None) -> Step | None:
        """The tokens that are new since the last report."""
        count = self.first_row + 1 - self._reported
        if not count:
            return None
        step = Step(
            self.tokens[self._reported : self._reported + count].tolist(),
            self._finish if self.done else None,
            self._forced[:count],
            self._logprobs,
            cached_tokens,
        )
        self._reported += count
        self._forced, self._logprobs = self._forced[count:], []
        return step

    def _choose(self, logits: Logits) -> None:
        if len(self.tokens) - self.prompt_length < self._job.min_tokens:
            logits = logits.copy()  # Log probabilities are read from the model's own row.
            logits[list(self._job.stop_ids)] = -math.inf
        token = self._sampler.choose(logits, self._choice.allowed if self._choice else None)
        if self._drafter and self._choice:
            self._drafter.learn(self._choice, token)
        self._append(token, forced=False)
        self._choice = self._draft = None
        if self._guide and not self._finish:
            self.masking.run(partial(self._follow, self._guide, token), self._take_forced)

    def _begin(self, constraint: Constraint, vocabulary: Vocabulary, history: DraftHistory | None) -> _Forced:
        guide = self._guide = Guide(constraint.matcher(), vocabulary, self._job.prompt_ids)
        self._drafter = Drafter(history, guide, self._job) if history else None
        return guide.skip_forced(self._job.max_tokens)

    def _follow(self, guide: Guide, token: int) -> _Forced:
        guide.accept(token)
        return guide.skip_forced(self.ceiling - len(self.tokens))

    def _take_draft(self, draft: list[Stretch]) -> None:
        self._draft = draft

    def _take_forced(self, skipped: _Forced) -> None:
        forced, self._choice = skipped
        for token in forced:
            self._append(token, forced=True)
            if self._finish:
                return
        if self._guide and self._guide.terminated:
            self._finish = "stop"
        elif self._choice and not self._choice.count:
            raise EngineFault("The grammar reached a point where it allows no token", status=500)

    def _append(self, token: int, *, forced: bool) -> None:
        self.tokens.append(token)
        self.keys.append(token)
        self._forced.append(forced)
        self._sampler.record(token)
        if token in self._job.stop_ids:
            self._finish = "stop"
        elif len(self.tokens) == self.ceiling:
            self._finish = "length"
