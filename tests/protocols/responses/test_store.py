"""Stored responses: chaining, references, retrieval, and a store that fails."""

import asyncio
import sqlite3
import threading
from contextlib import closing

import httpx
import pytest

from tests.support.agents import TIDE, k3_turn, read_response
from tests.support.serving import client, live, scripted_service
from turnrail.protocols.responses import store as store_module
from turnrail.protocols.responses.store import ResponseStore
from turnrail.runtime.service import Service
from turnrail.server.settings import Settings

USER = {"role": "user", "content": "Tide at Oban?"}
TOOLS = [{"type": "function", "name": "tide", "parameters": TIDE}]


def post(http, **fields):
    return http.post("/v1/responses", json={"model": "any", "input": [USER], "tools": TOOLS} | fields)


@pytest.mark.parametrize("stream", [False, True])
def test_every_way_to_go_on_gives_the_same_prompt(rig, stream):
    rig.play(k3_turn("The code is kestrel.", "Checking.", [("tide", {"harbour": "Oban"})]), k3_turn())
    first = read_response(post(rig.http, instructions="For one turn only.", stream=stream))
    thought, message, call = first["output"]
    output = {"type": "function_call_output", "call_id": call["call_id"], "output": "2.1 m"}
    references = [{"type": "item_reference", "id": thought["id"]}, {"id": message["id"]}]
    sealed = {"type": "reasoning", "summary": [], "encrypted_content": thought["encrypted_content"]}

    def prompt(http, **fields):
        read_response(post(http, **fields))
        return rig.prompt

    whole = prompt(rig.http, input=[USER, thought, message, call, output])
    assert "The code is kestrel." in whole
    assert prompt(rig.http, input=[output], previous_response_id=first["id"]) == whole
    assert prompt(rig.http, input=[USER, *references, call, output]) == whole
    with client(Service(rig.service.model, rig.service.engine)) as restarted:
        assert prompt(restarted, input=[USER, sealed, message, call, output]) == whole


def test_a_response_is_retrieved_until_deleted_and_its_child_outlives_it(rig):
    first = read_response(post(rig.http, input="The first question."))
    second = read_response(post(rig.http, previous_response_id=first["id"]))
    url = f"/v1/responses/{first['id']}"
    assert rig.http.get(url).json() == first
    assert rig.http.delete(url).json() == {"id": first["id"], "object": "response", "deleted": True}
    assert [rig.http.get(url).status_code, rig.http.delete(url).status_code] == [404, 404]
    read_response(post(rig.http, previous_response_id=second["id"]))
    assert "The first question." in rig.prompt


def test_an_unknown_id_is_a_clear_error(rig):
    unstored = read_response(post(rig.http, store=False))
    chained = post(rig.http, previous_response_id=unstored["id"])
    assert (chained.status_code, chained.json()["error"]["code"]) == (400, "previous_response_not_found")
    referred = post(rig.http, input=[USER, {"type": "item_reference", "id": unstored["output"][0]["id"]}])
    assert (referred.status_code, referred.json()["error"]["param"]) == (404, "input.1.id")


def test_a_response_too_large_to_store_says_so(rig):
    with client(Service(rig.service.model, rig.service.engine), Settings(response_store_bytes=100)) as http:
        response = read_response(post(http))
    assert response["store"] is False
    assert response["warnings"][0].startswith("store: ")


def test_references_cannot_stand_for_more_than_a_request_may_hold(rig):
    with client(Service(rig.service.model, rig.service.engine), Settings(max_body_bytes=2000)) as http:
        item_id = read_response(post(http))["output"][0]["id"]
        refused = post(http, input=[{"id": item_id}] * 20)
    assert "larger than a request" in refused.json()["error"]["message"]


def client_with(rig, store):
    return client(Service(rig.service.model, rig.service.engine), Settings(store=store))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("fault", ["locked", "full"])
def test_a_store_that_fails_does_not_lose_the_reply(rig, tmp_path, monkeypatch, stream, fault):
    monkeypatch.setattr(store_module, "PATIENCE_SECONDS", 0.01)
    store = ResponseStore(1 << 20, tmp_path / "store")
    with client_with(rig, store) as http, closing(sqlite3.connect(tmp_path / "store")) as other:
        first = read_response(post(http))
        if fault == "locked":
            other.execute("BEGIN IMMEDIATE")
        else:
            store._database.execute("PRAGMA max_page_count = 1")
        ask = {"input": "Ahoy " * 2000, "previous_response_id": first["id"], "stream": stream}
        second = read_response(post(http, **ask))
        assert (second["status"], second["store"]) == ("completed", False)
        assert second["output"][-1]["content"][0]["text"] == "Aye."
        [warning] = second["warnings"]
        assert warning.startswith("store: not stored")
        assert fault in warning
        assert http.get(f"/v1/responses/{second['id']}").status_code == 404

        other.rollback()
        store._database.execute("PRAGMA max_page_count = 1000")
        assert read_response(post(http, **ask))["store"] is True


def test_a_store_that_cannot_be_read_is_not_taken_for_an_unknown_id(rig):
    store = ResponseStore(1 << 20)
    with client_with(rig, store) as http:
        name = read_response(post(http))["id"]
        store.close()
        url = f"/v1/responses/{name}"
        for reply in (post(http, previous_response_id=name), http.get(url), http.delete(url)):
            assert (reply.status_code, reply.json()["error"]["code"]) == (503, "store_unavailable")


def test_no_statement_runs_on_the_event_loop(rig):
    store, loops = ResponseStore(1 << 20), set()
    store._database.set_trace_callback(lambda _: loops.add(asyncio._get_running_loop()))
    with client_with(rig, store) as http:
        first = read_response(post(http))
        reference = {"id": first["output"][-1]["id"]}
        read_response(post(http, previous_response_id=first["id"], input=[reference, USER], stream=True))
        assert http.get(f"/v1/responses/{first['id']}").is_success
        assert http.delete(f"/v1/responses/{first['id']}").is_success
    assert loops == {None}


def test_a_stream_is_kept_alive_and_does_not_complete_until_it_is_stored():
    may_save = threading.Event()

    class SlowStore(ResponseStore):
        def save(self, *arguments):
            assert may_save.wait(60)
            return super().save(*arguments)

    store = SlowStore(1 << 20)
    service = scripted_service("kimi_k3", k3_turn(text="Aye."))
    with (
        live(service, Settings(store=store, keep_alive_seconds=0.02)) as url,
        httpx.stream(
            "POST", f"{url}/v1/responses", json={"input": "Hi", "stream": True}, timeout=60
        ) as reply,
    ):
        lines = reply.iter_lines()
        assert "event: response.output_text.done" in lines
        assert "event: response.completed" not in iter(lines.__next__, ": keep-alive")
        may_save.set()
        assert "event: response.completed" in lines
        assert store.response(f"resp_{reply.headers['x-request-id']}")


@pytest.mark.parametrize(
    ("method", "path"), [("POST", "compact"), ("POST", "resp_1/cancel"), ("GET", "resp_1/input_items")]
)
def test_a_route_that_is_not_served_is_named(rig, method, path):
    reply = rig.http.request(method, f"/v1/responses/{path}", json={"model": "m", "input": "Hi"})
    assert reply.status_code == 404
    assert f"{method} /v1/responses/{path.replace('resp_1', '{id}')}. " in reply.json()["error"]["message"]
