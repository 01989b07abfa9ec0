"""One job's stream, checked token by token on its way through.

Under the grammar `"The tide is out"`, say the engine sends `The`, ` tide` and ` turns`. Our own matcher
accepts the first two, which are relayed as a step. It rejects the third, so the job ends in `Disobeyed`.
"""

from collections.abc import AsyncGenerator, Iterable, Iterator
from typing import Literal

import orjson

from turnrail.chat import EngineFault, Logprobs
from turnrail.runtime.engines.base import Job, Step
from turnrail.runtime.engines.remote.api import EngineApi, Update
from turnrail.runtime.engines.remote.client import Client
from turnrail.runtime.engines.remote.faults import (
    Disconnected,
    Disobeyed,
    Malformed,
    StoppedEarly,
    Truncated,
    reported,
)
from turnrail.runtime.workers import GENERATING
from turnrail.vocabulary import Vocabulary


class Follower:
    """Gathers events into steps. A reply has stopped when our matcher says so, whatever the engine says."""

    def __init__(self, job: Job, api: EngineApi, vocabulary: Vocabulary) -> None:
        self._job = job
        self._api = api
        self._vocabulary = vocabulary
        self._size = len(vocabulary)
        self._matcher = job.constraint.matcher() if job.constraint else None
        self._seen = 0
        self._logprobs: list[Logprobs] = []
        self._cached_tokens: int | None = None
        self._cache_reported = False
        self.prompt_confirmed = False
        """Whether the engine has counted the prompt, as it then did just as we do."""
        self.pending: list[int] = []
        """Tokens that passed and are in no step yet."""
        self.finish: Literal["stop", "length"] | None = None

    def feed(self, events: Iterable[bytearray]) -> Iterator[bool]:
        """Take the events, but pause and yield True ahead of each token that may be slow to accept."""
        alternatives = self._job.sampling.logprobs
        for data in events:
            try:
                event = orjson.loads(data)
                if event.get("error"):
                    raise reported(200, event)
                yield from self._take(self._api.update(event, self._seen, alternatives))
            except (AttributeError, LookupError, TypeError, ValueError) as error:
                if data.strip() != b"[DONE]":
                    raise Malformed(f"cannot read the event {bytes(data[:200].strip())!r}") from error
                if not self.finish:
                    raise Disconnected from None

    def step(self, finish: Literal["stop", "length"] | None = None) -> Step:
        cached = None if self._cache_reported else self._cached_tokens
        self._cache_reported = self._cached_tokens is not None
        step = Step(self.pending, finish, logprobs=self._logprobs, cached_tokens=cached)
        self.pending, self._logprobs = [], []
        return step

    def _take(self, update: Update) -> Iterator[bool]:
        job = self._job
        if update.prompt_tokens is not None:
            if update.prompt_tokens != len(job.prompt_ids):
                raise Truncated(update.prompt_tokens, job)
            self.prompt_confirmed = True
        if update.cached_tokens is not None:
            self._cached_tokens = int(update.cached_tokens)
        for position, token in enumerate(update.token_ids):
            if self.finish:
                raise Malformed("tokens follow its end")
            if self._matcher and self._matcher.budget.slow:
                yield True
            self._accept(token, None if job.sampling.logprobs is None else update.logprobs[position])
        if update.finish and not self.finish:
            # With no grammar to finish, an end token that only the engine knows is as good as ours.
            if update.finish == "stop" and (self._matcher or not update.token_ids):
                raise Disobeyed(f"it stopped after {self._seen} tokens, with no stop token")
            if update.finish == "stop" and self._seen <= job.min_tokens:
                raise StoppedEarly(self._seen - 1, job.min_tokens)
            self.finish = update.finish

    def _accept(self, token: int, logprobs: Logprobs | None) -> None:
        self._require_known(token)
        if logprobs:
            for alternative, _ in logprobs.top:
                self._require_known(alternative)
        if self._matcher and not self._matcher.accept(token):
            spelling = self._vocabulary.decode([token])
            raise Disobeyed(f"token {token} ({spelling!r}) is not allowed at position {self._seen}", token)
        if token in self._job.stop_ids and self._seen < self._job.min_tokens:
            raise StoppedEarly(self._seen, self._job.min_tokens)
        self.pending.append(token)
        if logprobs:
            self._logprobs.append(logprobs)
        self._seen += 1
        if token in self._job.stop_ids:
            if self._matcher and not self._matcher.terminated:
                raise Disobeyed(f"stop token {token} came before the grammar's end")
            self.finish = "stop"
        elif self._seen == self._job.max_tokens:
            self.finish = "length"

    def _require_known(self, token: int) -> None:
        if type(token) is not int or not 0 <= token < self._size:
            raise Malformed(f"{token!r} is no token of this model")


async def relay(client: Client, path: str, body: object, follower: Follower) -> AsyncGenerator[Step, None]:
    """A step for each read that brought tokens. Those that came before a fault are given before it."""
    async with client.stream(path, body) as stream:
        try:
            while events := await stream.read():
                already_finished = follower.finish
                feeding = follower.feed(events)
                # Most tokens take less time than a hand-over, so a thread finishes only a feed that paused.
                paused = next(feeding, False)
                if paused:
                    await GENERATING.run(list, feeding)
                if follower.finish:
                    # The last step waits for the usage, and for the end that frees the connection for reuse.
                    if not already_finished:
                        stream.allow(client.timeouts.trailer)
                elif follower.pending:
                    yield follower.step()
                    stream.allow(client.timeouts.next_token)
            if not follower.finish:
                raise Disconnected
        except Truncated:
            raise  # Even a whole reply is no answer to a prompt that the engine cut.
        except EngineFault:
            # Any other fault is ignored once the reply is whole and valid.
            if not follower.finish:
                if follower.pending:
                    yield follower.step()
                raise
    yield follower.step(follower.finish)
