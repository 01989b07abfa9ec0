"""`confidence` on every route, streamed and buffered."""

import math

import pytest

from tests.runtime.engines.remote.rig import STOP, engine_for, model, writes
from tests.support.replies import WRITERS
from tests.support.requests import TIDE, record
from tests.support.routes import BODIES, CHAT, MESSAGES, RESPONSES, TEXT
from tests.support.serving import client, events, in_thread, noise_service, scripted_service
from tests.support.standin import LOGPROB, StandIn
from turnrail.runtime.service import Service

pytestmark = pytest.mark.usefixtures("vocabularies")

ASKING = {"guided_json": record(a={"type": "integer"}, b={"type": "string"}), "seed": 1}


@pytest.fixture(scope="module")
def http(vocabularies):
    with client(noise_service("smollm2")) as http:
        yield http


def holder(route, body):
    """The object of a reply, or of a stream's event, that holds the confidence."""
    return body["choices"][0] if route in (CHAT, TEXT) else body.get("response", body)


@pytest.mark.parametrize("route", BODIES)
def test_a_stream_ends_with_the_buffered_figures_and_the_reply_is_unchanged(http, route):
    body = BODIES[route] | ASKING
    plain = http.post(route, json=body).json()
    assert "confidence" not in holder(route, plain)
    reply = http.post(route, json=body | {"confidence": True}).json()
    scores = holder(route, reply).pop("confidence")
    assert sorted((score["call_id"], score["pointer"]) for score in scores) == [(None, "/a"), (None, "/b")]
    assert all(0 < score["probability"] < 1 for score in scores)
    assert (reply["usage"], reply.get("choices")) == (plain["usage"], plain.get("choices"))

    streamed = events(http.post(route, json=body | {"confidence": True, "stream": True}).text)
    holders = [holder(route, event) for event in streamed]
    assert [each["confidence"] for each in holders if "confidence" in each] == [scores]
    assert not any(each.get("logprobs") for each in holders)


def test_each_choice_has_its_own_and_a_trace_gains_no_log_probabilities(http):
    body = BODIES[CHAT] | ASKING | {"confidence": True, "n": 2, "trace": True}
    first, second = http.post(CHAT, json=body).json()["choices"]
    assert first["confidence"] != second["confidence"]
    assert "logprob" not in first["trace"][0]


@pytest.mark.parametrize("route", [CHAT, TEXT])
def test_free_text_has_no_values(http, route):
    assert (
        holder(route, http.post(route, json=BODIES[route] | {"confidence": True}).json())["confidence"] == []
    )


def test_a_calls_values_name_the_call_as_each_protocol_does():
    script = WRITERS["smollm2"].calls(("tide", {"port": "Oban"}), ("tide", {"port": "Wick"}))
    function = TIDE["function"]
    tools = {
        CHAT: TIDE,
        RESPONSES: {"type": "function", **function},
        MESSAGES: {"name": "tide", "input_schema": function["parameters"]},
    }
    with client(scripted_service("smollm2", script)) as http:
        replies = {
            route: http.post(route, json=BODIES[route] | {"tools": [tool], "confidence": True}).json()
            for route, tool in tools.items()
        }
    ids = {
        CHAT: [call["id"] for call in replies[CHAT]["choices"][0]["message"]["tool_calls"]],
        RESPONSES: [item["call_id"] for item in replies[RESPONSES]["output"]],
        MESSAGES: [block["id"] for block in replies[MESSAGES]["content"]],
    }
    for route, reply in replies.items():
        scores = holder(route, reply)["confidence"]
        assert [(score["call_id"], score["pointer"]) for score in scores] == [
            (id, "/port") for id in ids[route]
        ]
        assert len(scores) == 2


@pytest.mark.parametrize("kind", ["vllm", "sglang"])
def test_a_remote_engine_is_asked_for_the_probabilities(kind):
    ids = [*model().vocabulary.encode("an invoice"), STOP]
    with in_thread(StandIn(kind, model())) as standin, client(Service(model(), engine_for(standin))) as http:
        standin.replies.append(writes(ids))
        reply = http.post(CHAT, json=BODIES[CHAT] | {"guided_choice": ["an invoice"], "confidence": True})
    (value,) = reply.json()["choices"][0]["confidence"]
    assert value["probability"] == pytest.approx(math.exp(LOGPROB * len(ids)), rel=1e-5)
