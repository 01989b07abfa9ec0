"""An engine in another process, trusted no further than it has been checked."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from dataclasses import replace
from typing import Literal

import orjson

from turnrail.chat import ChatError, EngineFault, PromptTooLong, Refusal
from turnrail.model.loading import Model
from turnrail.runtime.engines.base import Job, Step
from turnrail.runtime.engines.remote.api import EngineApi, Profile
from turnrail.runtime.engines.remote.client import Client, Timeouts
from turnrail.runtime.engines.remote.faults import Busy, Rejected, Transient
from turnrail.runtime.engines.remote.probe import Probe
from turnrail.runtime.engines.remote.relay import Follower, relay
from turnrail.runtime.engines.remote.screening import screen, screen_seed, sendable
from turnrail.runtime.engines.remote.sglang import Sglang
from turnrail.runtime.engines.remote.vllm import Vllm
from turnrail.runtime.engines.remote.watch import Watch
from turnrail.runtime.workers import GENERATING

_APIS: Mapping[str, EngineApi] = {api.kind: api for api in (Vllm(), Sglang())}


class RemoteEngine:
    shielded = False

    def __init__(
        self,
        kind: Literal["vllm", "sglang"],
        url: str,
        model: Model,
        *,
        api_key: str | None = None,
        timeouts: Timeouts | None = None,
        images: bool = True,
    ) -> None:
        """Raises `EngineUnusable` for a malformed address or key. Nothing is sent before `start`."""
        self.name = kind
        self._model = model
        self._api = _APIS[kind]
        self._client = Client(url, api_key, timeouts or Timeouts())
        probe = Probe(self._client, self._api, model, images=images)
        self._watch = Watch(self._client, probe, self._api.health_path)

    @property
    def context_length(self) -> int | None:
        return self._watch.profile.context_length if self._watch.profile else None

    @property
    def sees(self) -> bool:
        return self._watch.profile is not None and self._watch.profile.sees

    @property
    def ready(self) -> bool:
        return self._watch.ready

    async def start(self) -> None:
        """Waits as long as it takes: a large model loads for many minutes, with its port closed."""
        self._client.open()
        try:
            await self._watch.start()
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        await self._watch.close()
        await self._client.close()

    def check(self, job: Job) -> None:
        profile = self._watch.profile or Profile(self._model.name, None)
        screen(job, profile, self._model.vocabulary)
        screen_seed(job.sampling, profile)

    async def generate(self, job: Job) -> AsyncGenerator[Step, None]:
        pauses = list(self._client.timeouts.retries)
        begun = False
        while True:
            profile = await self._watch.ready_profile()
            follower = Follower(job, self._api, self._model.vocabulary)
            attempt = relay(self._client, self._api.generate_path, await self._body(job, profile), follower)
            try:
                async with aclosing(attempt) as steps:
                    async for step in steps:
                        begun = True
                        yield step
                return
            except EngineFault as fault:
                error: ChatError = fault
                if isinstance(fault, Rejected) and not begun:
                    error = fault.as_answer_to(job, self._model.name)
                # An engine that refuses a prompt which fitted by our count may have a new context length.
                if isinstance(error, PromptTooLong) or not isinstance(error, Refusal | Busy):
                    self._watch.request_probe()
                if begun or not pauses or not isinstance(fault, Transient):
                    raise error from fault.__cause__
            await asyncio.sleep(pauses.pop(0))

    async def _body(self, job: Job, profile: Profile) -> object:
        if job.images is None:
            return self._request(job, profile)
        return await GENERATING.run(lambda: orjson.dumps(self._request(job, profile)))

    def _request(self, job: Job, profile: Profile) -> object:
        # Screened again, because the engine may have changed since `check`, and a resampled job skips it.
        screen(job, profile, self._model.vocabulary)
        job = replace(job, sampling=sendable(job.sampling, profile, len(self._model.vocabulary)))
        return self._api.request(job, job.constraint.tag if job.constraint else None, profile)
