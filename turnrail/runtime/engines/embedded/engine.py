"""The event loop's side of the embedded engine. One thread loads the model, then runs the step loop."""

import asyncio
from bisect import bisect_right
from collections.abc import AsyncGenerator
from concurrent.futures import Future
from threading import Thread

from turnrail.chat import EngineFault, PromptTooLong
from turnrail.model.loading import Model
from turnrail.runtime.engines.base import EngineUnusable, Job, Step
from turnrail.runtime.engines.embedded.loading import free_bytes, load_network, pick_device
from turnrail.runtime.engines.embedded.scheduler import Scheduler

_LEAST_CONTEXT_TOKENS = 64


class EmbeddedEngine:
    name = "embedded"
    shielded = True

    def __init__(
        self,
        model: Model,
        *,
        device: str | None = None,
        weights: str = "auto",
        trust_remote_code: bool = False,
        max_batch: int = 16,
        cache_bytes: int | None = None,
        drafts: bool = True,
    ) -> None:
        """`cache_bytes` bounds the keys and values of all jobs, at half of the free memory by default."""
        self._model = model
        self._device = device
        self._weights = weights
        self._trust_remote_code = trust_remote_code
        self._max_batch = max_batch
        self._cache_bytes = cache_bytes
        self._drafts = drafts
        self._loaded: Future[Scheduler] | None = None
        self._scheduler: Scheduler | None = None
        self._thread: Thread | None = None
        self.context_length: int | None = None
        """The model's, or less if the cache cannot hold one sequence so long."""

    @property
    def ready(self) -> bool:
        return self._scheduler is not None and self._thread is not None and self._thread.is_alive()

    @property
    def active(self) -> int:
        """Jobs that are running or waiting. A cancelled one leaves after the pass in progress."""
        return self._scheduler.active if self._scheduler else 0

    @property
    def passes(self) -> int:
        """Forward passes so far."""
        return self._scheduler.passes if self._scheduler else 0

    async def start(self) -> None:
        if self._loaded is None:
            self._loaded = Future()
            self._loaded.set_running_or_notify_cancel()
            # A daemon, so that an interrupt need not wait for a download.
            self._thread = Thread(target=self._serve, args=[self._loaded], name="embedded", daemon=True)
            self._thread.start()
        loaded = self._loaded
        scheduler = await asyncio.wrap_future(loaded)
        if self._loaded is loaded:
            self._scheduler = scheduler

    async def close(self) -> None:
        loaded, thread = self._loaded, self._thread
        self._loaded = self._scheduler = self._thread = None
        if loaded and thread:
            loaded.add_done_callback(_stop)
            if loaded.done():
                await asyncio.to_thread(thread.join)

    def check(self, job: Job) -> None:
        job.check_ids(self._model.vocabulary)
        if self.context_length and len(job.prompt_ids) + job.max_tokens > self.context_length:
            raise PromptTooLong(self._model.name, len(job.prompt_ids), job.max_tokens, self.context_length)

    async def generate(self, job: Job) -> AsyncGenerator[Step, None]:
        if self._scheduler is None or not self.ready:
            raise EngineFault("The engine is not running", status=503)
        self.check(job)
        outbox = self._scheduler.submit(job)
        try:
            while True:
                step = await outbox.get()
                yield step
                if step.finish:
                    return
        finally:
            outbox.abandon()

    def _serve(self, loaded: Future[Scheduler]) -> None:
        try:
            scheduler = self._load()
        except Exception as error:
            loaded.set_exception(error)
        else:
            loaded.set_result(scheduler)
            scheduler.run()

    def _load(self) -> Scheduler:
        model, device = self._model, pick_device(self._device)
        network = load_network(model, device, self._weights, trust_remote_code=self._trust_remote_code)
        cache_bytes = free_bytes(device) // 2 if self._cache_bytes is None else self._cache_bytes
        longest = min(model.context_length, network.longest or model.context_length)
        fitting = bisect_right(range(1, longest + 1), cache_bytes, key=network.bytes_for)
        if fitting < min(_LEAST_CONTEXT_TOKENS, longest):
            raise EngineUnusable(
                f"A cache of {cache_bytes} bytes holds only {fitting} tokens of '{model.name}'; "
                "free some memory, or raise --cache-bytes."
            )
        self.context_length = fitting
        return Scheduler(
            network, model.vocabulary, max_batch=self._max_batch, cache_bytes=cache_bytes, drafts=self._drafts
        )


def _stop(loaded: Future[Scheduler]) -> None:
    if loaded.exception() is None:
        loaded.result().stop()
