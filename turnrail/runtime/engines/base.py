"""What every engine takes and gives."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from random import Random
from typing import Literal, Protocol

from turnrail.chat import Logprobs, Refusal, Sampling
from turnrail.grammar.matcher import Constraint, anything
from turnrail.grammar.walker import Exits, Walker
from turnrail.prompt.images import PromptImages
from turnrail.vocabulary import Vocabulary


class EngineUnusable(Exception):
    """The engine cannot serve. The message is one sentence, with the fix."""


@dataclass(frozen=True, slots=True)
class Job:
    prompt_ids: Sequence[int]
    """As the model reads them, with any images expanded."""
    max_tokens: int
    """At least one, and within the context."""
    stop_ids: tuple[int, ...]
    sampling: Sampling
    constraint: Constraint | None = None
    hints: tuple[str, ...] = ()
    """Likely text where the grammar leaves a choice, likeliest first: tool names, then keys as declared."""
    closers: tuple[tuple[int, ...], ...] = ()
    """Token runs that close what is open, the outermost first."""
    endings: tuple[str, ...] = ()
    """Texts that finish the grammar's patterned strings."""
    unforced_keys: tuple[tuple[int, ...], ...] = ()
    """Token runs that write a required key where a free or optional one could stand too."""
    cache_salt: str | None = None
    """Nothing that the engine keeps from a job may serve one with another salt."""
    images: PromptImages | None = None

    @property
    def min_tokens(self) -> int:
        """The engine keeps the stop tokens from the model until it has written so many others."""
        return self.max_tokens if self.sampling.ignore_eos else self.sampling.min_tokens

    def check_ids(self, vocabulary: Vocabulary) -> None:
        """Refuse an empty prompt or an id outside the vocabulary, either of which could crash an engine."""
        if not self.prompt_ids:
            raise Refusal("The prompt must hold at least one token", "prompt")
        for param, ids in (("prompt", self.prompt_ids), ("logit_bias", self.sampling.logit_bias)):
            if ids and (min(ids) < 0 or max(ids) >= len(vocabulary)):
                raise Refusal(f"{param} holds a token id outside the vocabulary of {len(vocabulary)}", param)

    def walker(self, vocabulary: Vocabulary, rng: Random) -> Walker:
        constraint = self.constraint or anything(vocabulary, self.stop_ids)
        exits = Exits(self.stop_ids, self.closers, self.endings, self.unforced_keys)
        return Walker(constraint.matcher(), vocabulary, exits, rng, self.min_tokens)


@dataclass(frozen=True, slots=True)
class Step:
    """New tokens. The last step alone has `finish`; after "stop" its last id is the stop token."""

    token_ids: Sequence[int]
    finish: Literal["stop", "length"] | None = None
    forced: Sequence[bool] = ()
    """For each token, whether the grammar left no choice of text. Empty if the engine cannot tell."""
    logprobs: Sequence[Logprobs] = ()
    """For each token, if the job asked."""
    cached_tokens: int | None = None
    """Prompt tokens that were reused, on whichever step first knows it."""
    warnings: tuple[str, ...] = ()


class Engine(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def shielded(self) -> bool:
        """Whether the engine enforces our compiled grammar itself. If not, it is sent the portable tag."""

    @property
    def context_length(self) -> int | None:
        """The engine's own limit, if it has one. Known once started."""

    @property
    def sees(self) -> bool:
        """Whether it can run a job with images. False until it has started."""

    @property
    def ready(self) -> bool: ...

    async def start(self) -> None:
        """Return once ready, or raise `EngineUnusable`. Never blocks the event loop."""

    async def close(self) -> None: ...

    def check(self, job: Job) -> None:
        """Raise `Refusal` for what this engine cannot do, without touching it."""

    def generate(self, job: Job) -> AsyncGenerator[Step, None]:
        """Closing the generator cancels the job. A failure is a `ChatError`, and costs this job alone."""


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
