"""Stored responses: chaining, references, retrieval, and the bound on memory."""

import random
import tracemalloc

import pytest

from tests.support.agents import TIDE, k3_turn, read_response
from tests.support.serving import client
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


def stored(number):
    return {"id": f"resp_{number}", "output": [{"id": f"msg_{number}", "text": "x" * 100}]}


def test_the_response_used_longest_ago_goes_first():
    store = ResponseStore(5000)
    for number in range(50):
        assert store.save(stored(number), [])
        assert store.item("msg_0")
    assert [store.response(f"resp_{number}") is not None for number in (0, 1, 49)] == [True, False, True]
    assert store.item("msg_1") is None


def test_a_resent_history_is_held_once():
    store = ResponseStore(1 << 30)
    for number in range(100):
        store.save(stored(number), [b"%10000d" % turn for turn in range(number + 1)])
    assert store.size < 1.5 * 100 * 10_000


def test_the_memory_really_held_stays_within_the_capacity():
    rng, store = random.Random(0), ResponseStore(1 << 20)
    tracemalloc.start()
    try:
        for number in range(3000):
            store.save(stored(number), [b"%d" % rng.randrange(9999) * rng.choice((1, 200)) for _ in range(4)])
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held <= store.capacity
    for number in range(3000):
        store.delete(f"resp_{number}")
    assert store.size == 0
