"""`turnrail serve` as a real process, and its start-up faults."""

import asyncio
import json
import shutil
import signal
import socket
import stat
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import psutil
import pytest

from tests.support import folders
from tests.support.command import pasted, serving, turnrail
from tests.support.standin import StandIn
from turnrail.runtime.engines.embedded import backend

CHAT = "/v1/chat/completions"
HELLO = {"messages": [{"role": "user", "content": "Ahoy"}], "max_tokens": 64}


def noise(name="smollm2"):
    return "--engine", "noise", "--model", folders.folder(name)


@pytest.mark.slow
def test_the_offered_request_gives_a_call_and_its_recording_replays(tmp_path):
    recordings = tmp_path / "recordings"
    with serving(*noise(), "--record", recordings, env={"TURNRAIL_API_KEY": "harbour"}) as server:
        reply = json.loads(pasted(server.ready(), TURNRAIL_API_KEY="harbour"))
        with server.client() as http:
            assert http.get("/health").status_code == 200
            assert http.post(CHAT, json=HELLO).status_code == 401
            asked = http.post("/v1/messages", json=HELLO | {"model": "m"}, headers={"x-api-key": "harbour"})
    assert server.wait() == 0
    assert not any(words in server.output for words in ("harbour", "Traceback", "Ahoy"))
    call = reply["choices"][0]["message"]["tool_calls"][0]["function"]
    assert isinstance(json.loads(call["arguments"])["city"], str)

    files = sorted(recordings.iterdir())
    assert len(files) == 2
    assert any(asked.headers["request-id"] in file.name for file in files)
    assert {stat.S_IMODE(path.stat().st_mode) for path in (recordings, *files)} == {0o700, 0o600}
    replayed = turnrail("replay", *files)
    assert replayed.exit_code == 0
    assert "call       get_weather" in replayed.stdout


@pytest.mark.slow
@pytest.mark.anyio
@pytest.mark.parametrize("workers", [1, 2])
async def test_it_waits_for_its_engine_and_drains_on_sigterm(workers):
    engine = StandIn("vllm", folders.model("smollm2"))
    await engine.start()
    address = engine.url
    await engine.stop()
    remote = ("--engine", "vllm", "--engine-url", address, "--model", folders.folder("smollm2"))
    with serving(*remote, "--workers", workers) as server, server.client() as http:
        await asyncio.to_thread(server.said, "Waiting for")
        assert http.get("/health").status_code == 503
        assert http.post(CHAT, json=HELLO).json()["error"]["code"] == "not_ready"

        async with engine:
            await asyncio.to_thread(server.ready)
            assert (await asyncio.to_thread(http.get, "/health")).status_code == 200

            async def answer_while_draining(exchange):
                server.process.send_signal(signal.SIGTERM)
                await asyncio.to_thread(server.said, "Draining")
                await engine.obey(exchange)

            engine.replies.append(answer_while_draining)
            reply = await asyncio.to_thread(http.post, CHAT, json=HELLO)
            assert reply.json()["choices"][0]["finish_reason"] in ("stop", "length")
            assert await asyncio.to_thread(server.wait) == 0
    assert "Traceback" not in server.output


@pytest.mark.slow
@pytest.mark.anyio
@pytest.mark.parametrize("interrupted", [False, True], ids=["timed out", "Ctrl-C again"])
async def test_a_reply_that_outlasts_the_drain_is_cancelled_at_the_engine(interrupted):
    async with StandIn("vllm", folders.model("smollm2")) as engine:
        remote = ("--engine", "vllm", "--engine-url", engine.url, "--model", folders.folder("smollm2"))
        with (
            serving(*remote, "--drain-seconds", 9999 if interrupted else 1) as server,
            server.client() as http,
        ):
            await asyncio.to_thread(server.ready)
            left = asyncio.Event()

            async def never_answer(exchange):
                server.process.send_signal(signal.SIGTERM)
                if interrupted:
                    await asyncio.to_thread(server.said, "Draining")
                    server.process.send_signal(signal.SIGINT)
                await exchange.hang()
                left.set()

            engine.replies.append(never_answer)
            reply = await asyncio.to_thread(http.post, CHAT, json=HELLO)
            await left.wait()
            assert await asyncio.to_thread(server.wait) == 0
    assert reply.status_code == 503
    assert "Traceback" not in server.output


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_loading_ends_it_quietly(number):
    with serving(*noise()) as server:
        server.said("Listening")
        server.process.send_signal(number)
        assert server.wait() == 0
    assert "Traceback" not in server.output


@pytest.mark.slow
def test_workers_share_metrics_are_replaced_and_do_not_outlive_their_supervisor():
    with serving(*noise(), "--workers", "2") as server:
        server.ready()
        assert server.output.count("Ready on") == 1

        def ask(_):
            with server.client() as http:
                return http.post(CHAT, json=HELLO).status_code

        def workers():
            children = psutil.Process(server.process.pid).children()
            return [child for child in children if "spawn_main" in " ".join(child.cmdline())]

        with ThreadPoolExecutor(8) as pool:
            assert set(pool.map(ask, range(32))) == {200}
        first = workers()
        assert len(first) == 2
        for worker in first:
            worker.kill()
        server.said("(?s)Starting another.*Starting another")
        assert ask(0) == 200
        with server.client() as http:
            assert "turnrail_time_to_first_token_seconds_count 33.0" in http.get("/metrics").text

        server.process.kill()
        assert server.wait() == -signal.SIGKILL


@pytest.mark.slow
def test_a_fault_in_the_workers_is_said_once():
    with serving(*noise(), "--workers", "2", "--format", "kimi_k3") as server:
        assert server.wait() == 2
    assert server.output.count("does not fit") == 1
    assert "Traceback" not in server.output


@pytest.mark.slow
def test_without_a_chat_format_it_says_why_and_serves_completions(tmp_path):
    folder = shutil.copytree(folders.folder("chat_json"), tmp_path / "base")
    (folder / "chat.json").unlink()
    with serving("--engine", "noise", "--model", folder) as server:
        assert json.loads(pasted(server.ready()))["object"] == "text_completion"
        with server.client() as http:
            assert http.post(CHAT, json=HELLO).json()["error"]["code"] == "unsupported_chat_format"
    assert "no usable chat format: it has no chat template" in server.output


def fault(*arguments):
    result = turnrail("serve", "--port", "0", *arguments)
    assert result.exit_code == 2
    *_, sentence = result.stderr.splitlines()
    assert sentence.startswith("Error: ")
    return sentence


def test_a_port_in_use():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        assert "in use; stop what holds it" in fault(*noise(), "--port", holder.getsockname()[1])


def test_an_unknown_model(tmp_path):
    assert "neither a folder nor a hub name" in fault("--model", tmp_path / "no" / "such")


def test_a_wrong_format():
    assert "<|open|>" in fault(*noise(), "--format", "kimi_k3")
    assert "choose one of" in fault(*noise(), "--format", "morse")


def test_a_model_without_weights():
    assert "--engine noise" in fault("--model", folders.folder("template"))


def test_too_little_memory(monkeypatch):
    monkeypatch.setattr(backend.psutil, "virtual_memory", lambda: SimpleNamespace(available=10**8))
    assert "smaller --model" in fault("--model", folders.k3_on_smol(), "--device", "cpu")


def test_a_malformed_engine_address():
    assert "--engine-url" in fault(*noise(), "--engine", "sglang", "--engine-url", "ftp://127.0.0.1")


def test_a_folder_that_cannot_take_recordings(tmp_path):
    (tmp_path / "file").touch()
    assert "another folder for --record" in fault(*noise(), "--record", tmp_path / "file" / "inside")
