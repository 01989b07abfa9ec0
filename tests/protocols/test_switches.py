"""The fields that every route reads alike: thinking switches, the seed, stop strings and the cache salt."""

from itertools import product

import pytest

from tests.protocols.test_constraints import BODIES, CHAT, DECODERS, MESSAGES, RESPONSES
from tests.support.agents import k3_turn, read_response
from turnrail.protocols.chat.decode import decode_chat
from turnrail.protocols.chat.to_body import chat_body

OFF = [
    {"thinking": {"type": "disabled"}},
    {"reasoning_effort": "none"},
    {"reasoning": {"effort": "none"}},
    {"reasoning": {"enabled": False}},
    {"chat_template_kwargs": {"enable_thinking": False}},
    {"chat_template_kwargs": {"thinking": True, "enable_thinking": False}},
    {"enable_thinking": False},
    {"think": False},
    {"thinking_token_budget": 0},
]
EFFORTS = [
    {"thinking": {"type": "adaptive", "effort": "high"}},
    {"reasoning_effort": "high"},
    {"reasoning": {"effort": "high"}},
    {"chat_template_kwargs": {"reasoning_effort": "high"}},
    {"think": "high"},
]


@pytest.mark.parametrize("route", DECODERS)
def test_off_wins_over_an_effort_whichever_field_carries_it(route):
    def decode(fields):
        return DECODERS[route](BODIES[route] | fields)

    efforts = [*EFFORTS, {"output_config": {"effort": "high"}}] if route == MESSAGES else EFFORTS
    for effort in efforts:
        thinking = decode(effort).thinking
        assert (thinking.enabled, thinking.effort) == (True, "high")
    for off, effort in product(OFF, efforts):
        request = decode(effort | off)
        assert request.thinking.enabled is False, (off, effort)
        assert bool(request.warnings) == off.keys().isdisjoint(effort)
        assert decode_chat(chat_body(request)).thinking.effort == request.thinking.effort


@pytest.mark.parametrize("route", DECODERS)
def test_with_thinking_off_the_prompt_has_no_effort(rig, route):
    rig.play("Aye.<|close|>response<|sep|><|close|>message<|sep|><|end_of_msg|>")
    fields = {"reasoning_effort": "high", "chat_template_kwargs": {"thinking": False}}
    assert rig.http.post(route, json=BODIES[route] | fields).status_code == 200
    assert "effort" not in rig.prompt
    assert rig.prompt.endswith("<|open|>response<|sep|>")


@pytest.mark.parametrize("route", DECODERS)
@pytest.mark.parametrize(("stated", "budget"), [(5, 5), (-1, None)])
def test_vllms_thinking_budget_is_read(route, stated, budget):
    assert DECODERS[route](BODIES[route] | {"thinking_token_budget": stated}).thinking.budget == budget


@pytest.mark.parametrize("route", BODIES)
@pytest.mark.parametrize(("stated", "seed"), [(-1, None), (0, 0), (-2, -2)])
def test_seed_minus_one_is_no_seed(rig, route, stated, seed):
    rig.http.post(route, json=BODIES[route] | {"seed": stated})
    assert rig.service.engine.jobs[-1].sampling.seed == seed


@pytest.mark.parametrize("route", BODIES)
def test_a_cache_salt_reaches_the_engine_and_is_never_repeated(rig, route):
    reply = rig.http.post(route, json=BODIES[route] | {"cache_salt": "tenant-1"})
    assert (reply.status_code, reply.json()["warnings"]) == (200, [])
    assert rig.service.engine.jobs[-1].cache_salt == "tenant-1"
    assert "tenant" not in reply.text
    for salt in ("", 7, "tenant" * 22, "tenant/1", "tenant@1", "tenant\\1", "tenant\0"):
        reply = rig.http.post(route, json=BODIES[route] | {"cache_salt": salt})
        assert reply.status_code == 400
        assert reply.json()["error"]["message"].startswith("cache_salt: ")
        assert "tenant" not in reply.text


def test_a_cache_salt_is_neither_recorded_nor_rendered(rig):
    salted = BODIES[CHAT] | {"cache_salt": "tenant-1"}
    assert chat_body(decode_chat(salted)) == chat_body(decode_chat(BODIES[CHAT]))
    rendered, plain = (rig.http.post(f"{CHAT}/render", json=body).json() for body in (salted, BODIES[CHAT]))
    assert rendered == plain


@pytest.mark.parametrize("stream", [False, True])
def test_responses_honours_stop_strings(rig, stream):
    rig.play(k3_turn(text="High at noon. Low at six."))
    body = BODIES[RESPONSES] | {"stop": [" Low"], "stream": stream}
    response = read_response(rig.http.post(RESPONSES, json=body))
    assert (response["status"], response["output"][-1]["content"][0]["text"]) == (
        "completed",
        "High at noon.",
    )
