"""An engine whose pace and faults a test controls."""

import asyncio
import threading
import time
from contextlib import contextmanager

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support import folders, serving
from turnrail.runtime.engines.base import Step
from turnrail.runtime.service import Service
from turnrail.server.settings import Settings


class Puppet:
    """Repeats " sea". Before token `pause_at` it waits for `resume`, then raises any `fault`."""

    name = "puppet"
    shielded = True
    sees = False
    context_length = None

    def __init__(self, *, words=3, pause_at=None, fault=None):
        self.words, self.pause_at, self.fault = words, pause_at, fault
        self.resume = threading.Event()
        self.ready = False
        self.begun = self.open = self.written = 0
        [self.word] = folders.model("smollm2").vocabulary.encode(" sea")

    async def start(self):
        self.ready = True

    async def close(self):
        self.ready = False

    def check(self, job):
        pass

    async def generate(self, job):
        self.begun += 1
        self.open += 1
        try:
            for position in range(min(self.words, job.max_tokens - 1)):
                if position == self.pause_at:
                    await self._pause()
                self.written += 1
                yield Step([self.word])
                await asyncio.sleep(0)
            yield Step([job.stop_ids[0]], "stop")
        finally:
            self.open -= 1

    async def _pause(self):
        while not self.resume.is_set():
            await asyncio.sleep(0.005)
        if self.fault:
            raise self.fault


@contextmanager
def serve(engine, **settings):
    """An httpx client of a live server."""
    service = Service(folders.model("smollm2"), engine)
    with serving.live(service, Settings(**settings)) as url, httpx.Client(base_url=url, timeout=120) as http:
        yield http


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def samples(exposition):
    """Values by name and label values, such as `("refusals_total", "queue_full")`."""
    return {
        (sample.name.removeprefix("turnrail_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(exposition)
        for sample in family.samples
    }
