"""What one client sends, or leaves behind, does not hold up another.

The timed forms of these checks are in benchmarks/neighbours.py.
"""

import asyncio
import http.client
import json
import logging
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, closing, contextmanager
from urllib.parse import urlsplit

import httpx
import pytest

from tests.server.puppet import Puppet, wait_until
from tests.support import command, folders, serving
from tests.support.requests import TIDE
from tests.support.slowness import Gate
from turnrail.cancellation import Cancelled, cancelled_by, checkpoint
from turnrail.cli.draining import DrainingServer
from turnrail.grammar.matcher import Matcher
from turnrail.grammar.walker import Walker
from turnrail.lazy import cached_property
from turnrail.prompt.renderer import Renderer
from turnrail.runtime import trial
from turnrail.runtime.compiler import Compiler
from turnrail.runtime.reply import CheckedReply
from turnrail.runtime.service import Service
from turnrail.runtime.workers import Workers, wait_for_calls
from turnrail.server.app import create_app
from turnrail.server.settings import Settings

CHAT = "/v1/chat/completions"


def bodies(text):
    """A body for each route that renders a prompt."""
    chat = {"model": "m", "messages": [{"role": "user", "content": text}]}
    return {
        CHAT: chat | {"max_tokens": 4},
        f"{CHAT}/render": chat,
        f"{CHAT}/replay": {"request": chat, "token_ids": [100]},
        "/v1/messages": chat | {"max_tokens": 4},
        "/v1/messages/count_tokens": chat,
        "/v1/responses": {"model": "m", "input": text},
        "/v1/responses/input_tokens": {"model": "m", "input": text},
    }


CALL = bodies("Ahoy")[CHAT] | {"tools": [TIDE], "tool_choice": "required", "max_tokens": 200}


@pytest.fixture
def url():
    """A server for each test, or replies that one test abandons could run into the next test's gate."""
    with serving.live(serving.noise_service("smollm2")) as address:
        yield address
    assert wait_for_calls(60)


def send(url, path, body):
    """Post, and leave the reply unread. Closing the result hangs up."""
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)
    connection.request("POST", path, json.dumps(body))
    return closing(connection)


@contextmanager
def opened_afterwards(gate):
    try:
        yield gate
    finally:
        gate.opened.set()
        assert wait_for_calls(60)


def test_small_requests_pass_any_number_of_large_ones(url, monkeypatch):
    start = Renderer.start
    with opened_afterwards(Gate()) as gate, ExitStack() as clients:

        def hold_large(renderer, request, *options):
            large = len(request.messages[0].text) > 1000
            return (gate.guard(start) if large else start)(renderer, request, *options)

        monkeypatch.setattr(Renderer, "start", hold_large)
        for path, body in [*bodies("tide " * 40_000).items()] * 7:
            clients.enter_context(send(url, path, body))
        wait_until(lambda: gate.free <= -4)
        for path, body in bodies("Ahoy").items():
            assert httpx.post(url + path, json=body, timeout=30).status_code == 200, path
        assert httpx.post(url + CHAT, json=CALL, timeout=30).json()["choices"][0]["message"]["tool_calls"]


def test_a_final_check_waits_for_no_other(url, monkeypatch):
    check = CheckedReply.check
    with opened_afterwards(Gate()) as gate, ExitStack() as clients:
        monkeypatch.setattr(CheckedReply, "check", gate.guard(check))
        for _ in range(12):
            clients.enter_context(send(url, CHAT, CALL))
        wait_until(lambda: gate.free == -12)
        monkeypatch.setattr(CheckedReply, "check", check)
        assert httpx.post(url + CHAT, json=CALL, timeout=30).status_code == 200


def test_health_and_other_replies_do_not_wait_for_a_stuck_mask(url, monkeypatch):
    bitmask = Matcher.bitmask
    with opened_afterwards(Gate()) as gate, ExitStack() as clients:
        monkeypatch.setattr(Matcher, "bitmask", gate.guard(bitmask))
        for _ in range(12):
            clients.enter_context(send(url, CHAT, CALL))
        wait_until(lambda: gate.free == -12)
        monkeypatch.setattr(Matcher, "bitmask", bitmask)
        assert httpx.get(f"{url}/health").status_code == 200
        assert httpx.post(url + CHAT, json=CALL, timeout=30).status_code == 200


def is_cancelled():
    try:
        checkpoint()
    except Cancelled:
        return True
    return False


def assert_stops_within(owner, name, monkeypatch, url, path, body):
    """Hang up while the server is in this method, and see the method's own work give up."""
    method, reached, stopped = getattr(owner, name), threading.Event(), threading.Event()

    def after_the_client_left(*arguments, **options):
        reached.set()
        wait_until(is_cancelled)
        try:
            result = method(*arguments, **options)
            return result() if callable(result) else result
        except Cancelled:
            stopped.set()
            raise

    monkeypatch.setattr(owner, name, after_the_client_left)
    with send(url, path, body):
        assert reached.wait(30)
    assert stopped.wait(30)


@pytest.mark.parametrize("path", bodies(""))
def test_tokenizing_stops_when_its_client_leaves(url, path, monkeypatch):
    assert_stops_within(Renderer, "start", monkeypatch, url, path, bodies(f"{path} " * 5000)[path])


def test_a_replay_stops_when_its_client_leaves(url, monkeypatch):
    path = f"{CHAT}/replay"
    assert_stops_within(Matcher, "bitmask", monkeypatch, url, path, bodies("Ahoy")[path])


def test_a_closing_stops_when_its_client_leaves(url, monkeypatch):
    body = CALL | {"max_tokens": 2, "close_at_limit": True}
    assert_stops_within(Walker, "close_all", monkeypatch, url, CHAT, body)


def test_a_trial_compile_is_killed_when_it_is_cancelled_and_can_be_begun_again(monkeypatch):
    model, signal, processes, popen = folders.model("smollm2"), threading.Event(), [], subprocess.Popen

    def never_ending(_, **options):
        processes.append(popen([sys.executable, "-c", "import time; time.sleep(600)"], **options))
        signal.set()
        return processes[-1]

    compiler = Compiler(model.vocabulary, model.end_ids, shielded=True)
    tag = json.dumps({"type": "structural_tag", "format": {"type": "grammar", "grammar": 'root ::= "a"'}})
    with monkeypatch.context() as patch, cancelled_by(signal), pytest.raises(Cancelled):
        patch.setattr(trial, "RISKY_SECONDS", 0)
        patch.setattr(subprocess, "Popen", never_ending)
        compiler.compile(tag, "tools")
    assert [process.poll() is None for process in processes] == [False]
    assert compiler.compile(tag, "tools").matcher().accept_text("a")


def test_a_slow_cached_property_holds_up_no_other_instance():
    class Schema:
        def __init__(self, work):
            self.work = work

        @cached_property
        def rules(self):
            return self.work()

    with opened_afterwards(Gate()) as gate:
        slow = threading.Thread(target=lambda: Schema(gate.guard(list)).rules)
        slow.start()
        assert gate.reached.wait(30)
        quick = Schema(list)
        assert quick.rules is quick.rules
        assert slow.is_alive()


@pytest.mark.anyio
async def test_a_pool_is_bounded_and_never_begins_what_was_cancelled_in_its_queue():
    pool, gate, begun = Workers("test", places=1, threads=2), Gate(), []

    def work(number):
        begun.append(number)
        gate.guard(int)()

    calls = [asyncio.create_task(pool.run(work, number)) for number in range(5)]
    await asyncio.to_thread(wait_until, lambda: gate.free == -2)
    for call in calls[2:4]:
        call.cancel()
    await asyncio.wait(calls[2:4])
    assert sorted(begun) == [0, 1]
    gate.opened.set()
    await asyncio.wait(calls)
    assert begun[2:] == [4]


@pytest.mark.anyio
@pytest.mark.parametrize("path", [CHAT, "/v1/completions", "/v1/messages", "/v1/responses"])
async def test_a_stream_that_the_drain_cuts_ends_in_an_error_event(path, caplog):
    caplog.set_level(logging.INFO, "turnrail.server")
    body = bodies("Ahoy").get(path, {"model": "m", "prompt": "Ahoy"}) | {"stream": True}
    service = Service(folders.model("smollm2"), Puppet(pause_at=2))
    await service.start()
    server = DrainingServer(create_app(service), Settings(), seconds=0)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address, text = f"http://127.0.0.1:{listener.getsockname()[1]}", ""
        running = asyncio.create_task(server.serve([listener]))
        async with httpx.AsyncClient() as http, http.stream("POST", address + path, json=body) as reply:
            async for part in reply.aiter_text():
                text += part
                server.should_exit = text.count(" sea") >= 2
        await running
    assert "The server is stopping" in json.dumps(serving.events(text)[-1])
    assert text.count(" sea") >= 2
    assert "error=not_ready" in caplog.text
    assert service.engine.open == 0


_STUCK_SERVER = """
import time, turnrail.cli, turnrail.grammar.matcher as m
m.Matcher.bitmask = lambda _: print("Stuck", flush=True) or time.sleep(9999)
turnrail.cli.main()
"""


@pytest.mark.slow
def test_a_mask_that_never_ends_does_not_keep_the_server_from_stopping():
    arguments = "--engine", "noise", "--model", folders.folder("smollm2"), "--drain-seconds", 1
    with command.serving(*arguments, command=(sys.executable, "-c", _STUCK_SERVER)) as server:
        server.ready()
        with send(server.url, CHAT, CALL) as connection:
            server.said("Stuck")
            server.process.terminate()
            assert connection.getresponse().status == 503
        assert server.wait() == 0
    assert "Traceback" not in server.output


@pytest.mark.parametrize("path", ["/a%0ab", "/v1/%0a", "/health%0a", f"{CHAT}%0a", "/%0d%0aforged"])
def test_a_path_with_a_line_break_gets_a_json_error_and_a_log_line(url, path, caplog):
    caplog.set_level(logging.INFO, "turnrail.server")
    reply = httpx.get(url + path)
    assert (reply.status_code, reply.json()["error"]["code"]) == (404, "not_found")
    wait_until(lambda: f"id={reply.headers['x-request-id']} route=unknown status=404" in caplog.text)
    assert "forged" not in caplog.text
