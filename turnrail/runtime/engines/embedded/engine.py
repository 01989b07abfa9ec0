"""The event loop's side of the embedded engine. One thread loads the model, then runs the step loop."""

import asyncio
from bisect import bisect_right
from collections.abc import AsyncGenerator
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, closing
from threading import Thread
from typing import Any

from turnrail.chat import EngineFault, ImageRefused, PromptTooLong
from turnrail.model.loading import Model
from turnrail.model.location import is_folder
from turnrail.runtime.engines.base import EngineUnusable, Job, Step
from turnrail.runtime.engines.embedded.backend import LoadOptions, Room
from turnrail.runtime.engines.embedded.image_encoder import ImageEncoder
from turnrail.runtime.engines.embedded.job_images import JobImages
from turnrail.runtime.engines.embedded.network import Network
from turnrail.runtime.engines.embedded.scheduler import Scheduler
from turnrail.runtime.workers import GENERATING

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
        images: bool = True,
    ) -> None:
        """`cache_bytes` bounds the keys and values of all jobs. By default it follows the free memory."""
        self._model = model
        self._options = LoadOptions(device, weights, trust_remote_code, max_batch, cache_bytes, images)
        self._drafts = drafts
        self._loaded: Future[Scheduler] | None = None
        self._scheduler: Scheduler | None = None
        self._thread: Thread | None = None
        self._encoder: ImageEncoder | None = None
        self.context_length: int | None = None
        """The model's, or less if the cache cannot hold one sequence so long."""

    @property
    def ready(self) -> bool:
        return self._scheduler is not None and self._thread is not None and self._thread.is_alive()

    @property
    def sees(self) -> bool:
        return self._encoder is not None

    @property
    def images_encoded(self) -> int:
        return self._encoder.encoded if self._encoder else 0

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
        if job.images and not self.sees:
            raise ImageRefused(self._model.name, job.images.placed[0].picture.param)
        if self.context_length and len(job.prompt_ids) + job.max_tokens > self.context_length:
            raise PromptTooLong(self._model.name, len(job.prompt_ids), job.max_tokens, self.context_length)

    async def generate(self, job: Job) -> AsyncGenerator[Step, None]:
        images = None
        if job.images and self._encoder:
            images = await GENERATING.run(JobImages, job.images.placed, self._encoder, job.cache_salt)
        if self._scheduler is None or not self.ready:
            raise EngineFault("The engine is not running", status=503)
        self.check(job)
        outbox = self._scheduler.submit(job, images)
        try:
            while True:
                step = await outbox.get()
                yield step
                if step.finish:
                    return
        finally:
            outbox.abandon()

    def _serve(self, loaded: Future[Scheduler]) -> None:
        with ExitStack() as stack:
            try:
                network, room = stack.enter_context(_open_network(self._model, self._options))
                scheduler = self._schedule(network, room)
                if network.eyes:
                    self._encoder = stack.enter_context(closing(ImageEncoder(network.eyes)))
            except Exception as error:
                loaded.set_exception(error)
            else:
                loaded.set_result(scheduler)
                scheduler.run()

    def _schedule(self, network: Network[Any], room: Room) -> Scheduler:
        model = self._model
        longest = min(model.context_length, network.longest or model.context_length)
        fitting = bisect_right(range(1, longest + 1), room.size, key=network.bytes_for)
        if fitting < min(_LEAST_CONTEXT_TOKENS, longest):
            raise EngineUnusable(
                f"A cache of {room.size} bytes holds only {fitting} tokens of '{model.name}'; "
                "free some memory, or raise --cache-bytes."
            )
        self.context_length = fitting
        return Scheduler(
            network, room, model.vocabulary, max_batch=self._options.max_batch, drafts=self._drafts
        )


def _open_network(model: Model, options: LoadOptions) -> AbstractContextManager[tuple[Network[Any], Room]]:
    """Each backend is imported only for its own models, since llama.cpp's is an optional package."""
    if is_folder(model.files):
        from turnrail.runtime.engines.embedded.pytorch import loading as pytorch

        return pytorch.open_network(model, model.files, options)
    from turnrail.runtime.engines.embedded.gguf import loading as gguf

    return gguf.open_network(model, options)


def _stop(loaded: Future[Scheduler]) -> None:
    if loaded.exception() is None:
        loaded.result().stop()
