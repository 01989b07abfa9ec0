"""A service behind the app, in process or on a loopback port. Both start the service and close it."""

import asyncio
import json
import socket
import threading
from contextlib import contextmanager

import uvicorn
from anyio.from_thread import start_blocking_portal
from starlette.testclient import TestClient

from tests.support import folders
from tests.support.scripted import ScriptedEngine
from turnrail.model.loading import load_model
from turnrail.runtime.engines.noise import NoiseEngine
from turnrail.runtime.service import Service
from turnrail.server.app import create_app
from turnrail.server.connection import uvicorn_config
from turnrail.server.settings import Settings


def noise_service(format_name="kimi_k3", **options):
    model = folders.model(format_name)
    return Service(model, NoiseEngine(model.vocabulary), **options)


def scripted_service(format_name, *scripts, **options):
    model = folders.model(format_name)
    return Service(model, ScriptedEngine(model.vocabulary, *scripts), **options)


def embedded_service(**options):
    """SmolLM2-135M with its weights, and a cache small enough for a soak to fill while it warms up."""
    from turnrail.runtime.engines.embedded.engine import EmbeddedEngine

    model = load_model(folders.SMOL_135M)
    return Service(model, EmbeddedEngine(model, cache_bytes=1 << 28), **options)


@contextmanager
def client(service, settings=None):
    """An httpx client that calls the app directly. It hands over a stream only once that has ended."""
    with TestClient(create_app(service, settings), base_url="http://127.0.0.1") as http:
        http.portal.call(service.start)
        try:
            yield http
        finally:
            http.portal.call(service.close)


@contextmanager
def live(service, settings=None):
    """The base URL, without `/v1`, of a real server that runs in a thread."""
    config = uvicorn_config(
        create_app(service, settings), settings or Settings(), log_config=None, timeout_graceful_shutdown=5
    )
    server = uvicorn.Server(config)
    loop = config.get_loop_factory()()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            asyncio.run_coroutine_threadsafe(service.start(), loop).result()
            serving = asyncio.run_coroutine_threadsafe(server.serve([listener]), loop)
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            finally:
                server.should_exit = True
                serving.result()
                asyncio.run_coroutine_threadsafe(service.close(), loop).result()
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def events(stream_text):
    """The JSON `data` of each event of a finished stream."""
    lines = [line.removeprefix("data: ") for line in stream_text.split("\n") if line.startswith("data: ")]
    return [json.loads(line) for line in lines if line != "[DONE]"]


@contextmanager
def in_thread(manager):
    """An asynchronous context manager, for a test whose own thread is busy as a client."""
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(manager) as entered:
        yield entered
