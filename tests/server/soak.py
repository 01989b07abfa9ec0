"""A crowd of clients against a server that has a process to itself, so that all its objects are its own."""

import asyncio
import gc
import logging
import multiprocessing
from collections import Counter
from dataclasses import dataclass
from logging.handlers import BufferingHandler

import httpx
import psutil

from tests.server.crowd import crowd
from tests.server.puppet import samples, wait_until
from tests.support import serving
from turnrail.runtime.workers import wait_for_calls
from turnrail.server.settings import Settings


@dataclass(frozen=True)
class Census:
    """What the server's process holds while it has no client."""

    objects: Counter
    """Those that the garbage collector tracks, by the name of their type."""
    resident_bytes: int
    warnings: list[str]
    """All that it has logged at that level or above."""


@dataclass(frozen=True)
class Soak:
    outcomes: Counter
    metrics: dict
    before: Census
    """Between the two rounds."""
    after: Census


def soak(make_service, requests):
    """Send the same `requests` twice. The first round fills every cache that the second could."""
    context = multiprocessing.get_context("spawn")
    pipe, servers_end = context.Pipe()
    server = context.Process(target=_serve, args=(make_service, servers_end))
    server.start()
    servers_end.close()

    def census():
        pipe.send("census")
        return pipe.recv()

    try:
        url = pipe.recv()
        outcomes = asyncio.run(crowd(url, range(requests)))
        before = census()
        outcomes += asyncio.run(crowd(url, range(requests)))
        after = census()
        metrics = samples(httpx.get(f"{url}/metrics", timeout=120).text)
        pipe.send("stop")
        server.join(120)
        return Soak(outcomes, metrics, before, after)
    finally:
        server.kill()
        server.join()


def _serve(make_service, pipe):
    log = BufferingHandler(capacity=1 << 30)
    logging.getLogger().addHandler(log)
    service = make_service()
    with serving.live(service, Settings(response_store_bytes=1 << 17)) as url:
        pipe.send(url)
        while pipe.recv() == "census":
            _come_to_rest(service, url)
            objects = Counter(type(each).__qualname__ for each in gc.get_objects())
            warnings = [log.format(record) for record in log.buffer]
            pipe.send(Census(objects, psutil.Process().memory_info().rss, warnings))


def _come_to_rest(service, url):
    wait_until(lambda: service.engine.active == 0 and not _connections(url))
    assert wait_for_calls(120)
    # The server's loop frees a connection a moment after closing it, and has done so once it answers again.
    httpx.get(f"{url}/health", timeout=120).raise_for_status()
    wait_until(lambda: not _connections(url))
    gc.collect()


def _connections(url):
    """The server's ends of the connections that it has not closed yet."""
    port = httpx.URL(url).port
    return [each for each in psutil.Process().net_connections() if each.raddr and each.laddr.port == port]
