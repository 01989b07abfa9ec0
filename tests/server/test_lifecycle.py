"""Waiting, failing and hanging up, over real connections."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from tests.protocols.chat.bodies import CHAT, HELLO
from tests.server.puppet import Puppet, samples, serve, wait_until
from tests.server.stalls import STALL_SECONDS, StallTimers
from tests.support import serving
from turnrail.chat import EngineFault

STREAM = {"messages": HELLO, "stream": True}


@pytest.fixture
def timers(monkeypatch):
    return StallTimers(monkeypatch)


def dial(http, data=b""):
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.settimeout(30)
    connection.connect(("127.0.0.1", http.base_url.port))
    connection.sendall(data)
    return connection


def posting(body):
    content = json.dumps(body)
    return (
        f"POST {CHAT} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {len(content)}\r\n\r\n{content}".encode()
    )


def read_to_end(connection):
    try:
        return connection.makefile("rb").read()
    except ConnectionResetError:
        return b""


def metrics(http):
    return samples(http.get("/metrics").text)


def catch_up(http):
    """The server has one event loop, so after a few round trips it has dealt with all that came before."""
    for _ in range(3):
        http.get("/health").raise_for_status()


def failing(at, fault=None):
    engine = Puppet(pause_at=at, fault=fault or EngineFault("The engine fell over"))
    engine.resume.set()
    return engine


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("pause_at", [0, 2])
def test_hanging_up_cancels_every_choice(stream, pause_at):
    engine = Puppet(pause_at=pause_at)
    with serve(engine) as http:
        with dial(http, posting({"messages": HELLO, "stream": stream, "n": 2})):
            wait_until(lambda: engine.open == 2)
        wait_until(lambda: ("requests_total", CHAT, "499") in metrics(http))
        assert engine.open == 0
        assert metrics(http)["running_generations",] == metrics(http)["queued_generations",] == 0


def test_a_failure_before_the_first_token_is_an_http_error():
    with serve(failing(0)) as http:
        reply = http.post(CHAT, json=STREAM)
    assert (reply.status_code, reply.json()["error"]["message"]) == (502, "The engine fell over")


def test_a_failure_in_mid_stream_raises_in_the_sdk_and_costs_one_request():
    engine = failing(2)
    with serve(engine) as http, openai.OpenAI(base_url=str(http.base_url.join("/v1")), api_key="x") as sdk:
        text = ""
        with pytest.raises(openai.APIError, match="fell over"):
            for chunk in sdk.chat.completions.create(model="any", **STREAM):
                text += chunk.choices[0].delta.content or ""
        assert text == " sea sea"
        engine.fault = None
        assert http.post(CHAT, json={"messages": HELLO}).status_code == 200
        assert metrics(http)["failures_total", "engine_error"] == 1


def test_an_unexpected_exception_shows_no_detail_to_the_client_or_the_log(caplog):
    with serve(failing(1, KeyError("private words"))) as http:
        reply = http.post(CHAT, json={"messages": HELLO})
    assert reply.status_code == 500
    assert f"id={reply.headers['x-request-id']} failed with KeyError" in caplog.text
    assert "private words" not in reply.text + caplog.text


@pytest.mark.parametrize("pause_at", [0, 2])
@pytest.mark.parametrize("fault", [None, EngineFault("The engine fell over")])
def test_a_long_wait_brings_headers_and_keep_alives(pause_at, fault):
    engine = Puppet(pause_at=pause_at, fault=fault)
    with serve(engine, keep_alive_seconds=0.02) as http, http.stream("POST", CHAT, json=STREAM) as reply:
        lines = reply.iter_lines()
        for _ in range(2):
            assert ": keep-alive" in lines
        engine.resume.set()
        last = serving.events("\n".join(lines))[-1]
    assert last["error"]["code"] == "engine_error" if fault else last["choices"][0]["finish_reason"] == "stop"


def test_the_queue_holds_some_requests_and_refuses_the_rest():
    engine = Puppet(pause_at=1)
    with serve(engine, max_running=1, max_queued=2) as http, ThreadPoolExecutor() as pool:
        held = [pool.submit(http.post, CHAT, json={"messages": HELLO}) for _ in range(3)]
        wait_until(lambda: (metrics(http)["queued_generations",], engine.written) == (2, 1))
        refused = http.post(CHAT, json=STREAM)
        assert (refused.status_code, refused.headers["retry-after"], engine.begun) == (429, "1", 1)
        assert http.get("/health").status_code == 200
        engine.resume.set()
        assert [reply.result().status_code for reply in held] == [200] * 3
        assert http.post(CHAT, json=STREAM).status_code == 200


@pytest.mark.parametrize(
    ("sent", "answer"),
    [
        (b"", b""),
        (posting(STREAM)[:40], b""),
        (posting(STREAM)[:-5], b"HTTP/1.1 408"),
        (b"GET /health HTTP/1.1\r\nhost: localhost\r\n\r\nGET /hea", b"HTTP/1.1 200"),
    ],
    ids=["nothing", "half a head", "half a body", "half a second head"],
)
def test_a_client_that_stops_sending_is_dropped(sent, answer, timers):
    with serve(Puppet(), stall_seconds=STALL_SECONDS) as http, dial(http, sent) as connection:
        catch_up(http)
        assert timers.pending() == 1
        timers.expire()
        assert read_to_end(connection)[:12] == answer


def test_an_endless_head_is_dropped():
    with serve(Puppet()) as http, dial(http, b"GET / HTTP/1.1\r\nx: ") as connection:
        with pytest.raises(ConnectionError):
            for _ in range(1000):
                connection.sendall(b"x" * 65536)
        assert http.get("/health").status_code == 200


def test_a_client_that_stops_reading_holds_back_the_engine_and_is_dropped(timers):
    engine = Puppet(words=8000)
    with serve(engine, stall_seconds=STALL_SECONDS) as http, dial(http, posting(STREAM | {"n": 16})):

        def is_held_back():
            written = engine.written
            catch_up(http)
            return 0 < written == engine.written and timers.pending()

        wait_until(is_held_back)
        timers.expire()
        wait_until(lambda: ("requests_total", CHAT, "499") in metrics(http))
        assert engine.open == 0
        assert engine.written < 16 * 4000


def test_a_slow_generation_is_not_a_stalled_client(timers):
    engine = Puppet(pause_at=1)
    settings = {"stall_seconds": STALL_SECONDS, "keep_alive_seconds": 0.02}
    with serve(engine, **settings) as http, http.stream("POST", CHAT, json=STREAM) as reply:
        lines = reply.iter_lines()
        for _ in range(3):
            assert ": keep-alive" in lines
            timers.expire()
        engine.resume.set()
        assert "data: [DONE]" in lines


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("fails", [False, True])
def test_a_turn_is_recorded_as_far_as_it_got(stream, fails):
    engine = failing(2) if fails else Puppet(words=2)
    recorded = []
    with serve(engine, record=lambda *turn: recorded.append(turn)) as http:
        reply = http.post(CHAT, json={"messages": HELLO, "stream": stream})
        http.post("/v1/completions", json={"prompt": "Not a chat turn"})
    [(name, request, ids)] = recorded
    assert name == reply.headers["x-request-id"]
    assert request.messages[0].text == HELLO[0]["content"]
    assert (list(ids[:2]), len(ids)) == ([engine.word] * 2, 2 if fails else 3)


def test_a_recorder_that_fails_costs_no_reply(caplog):
    def record(name, request, ids):
        raise OSError("No space left on device")

    with serve(Puppet(), record=record) as http:
        assert http.post(CHAT, json={"messages": HELLO}).status_code == 200
    assert "No space left" in caplog.text
