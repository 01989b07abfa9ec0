"""The response store of a real `turnrail serve`: shared by its workers, and kept or gone when it ends."""

import json
import signal
from contextlib import contextmanager
from itertools import cycle

import psutil
import pytest

from tests.support import folders
from tests.support.agents import read_response
from tests.support.command import serving, turnrail
from turnrail.cli.shared_store import borrow, lend
from turnrail.protocols.responses.store import ResponseStore, StoreFault


def noise():
    return "--engine", "noise", "--model", folders.folder("smollm2")


def workers_of(server):
    children = psutil.Process(server.process.pid).children()
    return [child for child in children if "spawn_main" in " ".join(child.cmdline())]


@contextmanager
def paused(process):
    """A worker that is paused accepts no client, so the other one must."""
    process.suspend()
    try:
        yield
    finally:
        process.resume()


def go_on(server, previous, **fields):
    body = {"input": "Kestrel?", "max_output_tokens": 4, "previous_response_id": previous and previous["id"]}
    with server.client() as http:
        response = read_response(http.post("/v1/responses", json=body | fields))
    assert response["store"]
    assert not previous or response["usage"]["input_tokens"] > previous["usage"]["input_tokens"]
    return response


def chain_by_turns(server):
    """50 chained responses, each from another worker than the one before it."""
    server.ready()
    responses = [None]
    for number, resting in zip(range(50), cycle(workers_of(server))):
        with paused(resting):
            responses.append(go_on(server, responses[-1], stream=number % 3 == 0))
    return responses[1:]


def kill_all(server):
    """With no chance for any of them to tidy up."""
    processes = [psutil.Process(server.process.pid), *workers_of(server)]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in processes:
            process.send_signal(number)
    assert server.wait() == -signal.SIGKILL


@pytest.mark.slow
def test_workers_share_a_store_that_outlives_each_and_leaves_no_text_behind(tmp_path):
    with serving(*noise(), "--workers", 2, env={"TMPDIR": str(tmp_path)}, cwd=tmp_path) as server:
        responses = chain_by_turns(server)
        for worker in workers_of(server):
            worker.kill()
        server.said("(?s)Starting another.*Starting another")
        go_on(server, responses[-1])
        kill_all(server)
    assert "Traceback" not in server.output
    assert not any(b"Kestrel" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


@pytest.mark.slow
def test_with_a_path_the_responses_survive_a_kill_and_a_restart(tmp_path):
    arguments = (*noise(), "--response-store", tmp_path / "responses.db")
    with serving(*arguments, "--workers", 2) as server:
        responses = chain_by_turns(server)
        kill_all(server)
    for workers in (2, 1):
        with serving(*arguments, "--workers", workers) as server, server.client() as http:
            server.ready()
            assert [http.get(f"/v1/responses/{each['id']}").json() for each in responses] == responses
            responses.append(go_on(server, responses[-1]))
        assert server.wait() == 0
        assert "Traceback" not in server.output
        assert [file.name for file in tmp_path.iterdir()] == ["responses.db"]


def test_a_bad_file_is_refused_before_the_model_is_looked_for(tmp_path):
    (notes := tmp_path / "notes").write_text("Tide tables")
    result = turnrail("serve", "--port", 0, "--model", tmp_path / "no" / "such", "--response-store", notes)
    assert result.exit_code == 2
    assert result.stderr == (
        f"Error: Responses cannot be stored in {notes}, since it is not a SQLite database; "
        "choose another file for --response-store.\n"
    )


def test_a_borrowed_store_passes_on_results_and_faults():
    store = ResponseStore(1 << 20)
    with lend(store) as pipe:
        borrowed = borrow(pipe)
        assert borrowed.save([b'"Ahoy"'], {"id": "resp_1", "output": []})
        assert json.loads(store.conversation("resp_1")) == ["Ahoy"]
        store.close()
        with pytest.raises(StoreFault, match="closed database"):
            borrowed.response("resp_1")
    with pytest.raises(StoreFault, match="has ended"):
        borrowed.response("resp_1")


def test_a_borrowed_store_outlives_an_unexpected_error():
    store = borrow(lend(ResponseStore(1 << 20)))
    with pytest.raises(StoreFault, match="KeyError"):
        store.save([], {})
    assert store.response("resp_0") is None
