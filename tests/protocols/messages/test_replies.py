"""What /v1/messages answers, buffered and streamed."""

from dataclasses import replace

import pytest

from tests.support.agents import (
    TIDE,
    VERDICT,
    Failing,
    k3_turn,
    named_events,
    read_message,
    waiting_for_keep_alives,
    without_ids,
)
from tests.support.public import DATA, read_lines
from tests.support.scripted import ScriptedEngine
from tests.support.serving import client
from turnrail.protocols.messages.encode import MessageEncoder
from turnrail.runtime.service import Service
from turnrail.server.settings import Settings

ASK = {"model": "any", "max_tokens": 300, "messages": [{"role": "user", "content": "Tide at Oban?"}]}
TOOLS = [{"name": "tide", "input_schema": TIDE}, {"name": "clock", "input_schema": {"type": "object"}}]
CASES = {case["name"]: case["body"] for case in read_lines(DATA / "clients" / "cases.jsonl")}


def ask(rig, body=ASK, **fields):
    """The reply, which must be the same buffered and streamed."""
    replies = [rig.http.post("/v1/messages", json=body | fields | {"stream": on}) for on in (False, True)]
    buffered, streamed = map(read_message, replies)
    assert without_ids(buffered) == without_ids(streamed)
    return buffered


def calls(message):
    return [(block["name"], block["input"]) for block in message["content"] if block["type"] == "tool_use"]


def test_thinking_text_and_calls_come_as_blocks_in_order(rig):
    wanted = [("tide", {"harbour": "Ærø 🦭"}), ("clock", {})]
    rig.play(k3_turn("I need the gauge.", "Checking.", wanted))
    message = ask(rig, tools=TOOLS)
    thinking, text, first, second = message["content"]
    assert (thinking["thinking"], text["text"]) == ("I need the gauge.", "Checking.")
    assert thinking["signature"]
    assert calls(message) == wanted
    assert first["id"] != second["id"]
    assert (message["stop_reason"], message["warnings"]) == ("tool_use", [])


@pytest.mark.parametrize(
    ("choice", "names"),
    [
        ({"type": "auto"}, ["tide", "tide"]),
        ({"type": "auto", "disable_parallel_tool_use": True}, ["tide"]),
        ({"type": "any", "disable_parallel_tool_use": True}, ["tide"]),
        ({"type": "tool", "name": "clock"}, ["clock"]),
        ({"type": "none"}, []),
    ],
)
def test_tool_choice_binds_a_model_that_wants_two_calls(rig, choice, names):
    rig.play(k3_turn(calls=[("tide", {"harbour": "Oban"}), ("tide", {"harbour": "Brest"})]))
    assert [name for name, _ in calls(ask(rig, tools=TOOLS, tool_choice=choice))] == names


def test_any_gets_a_call_from_a_model_that_would_chat(rig):
    assert ask(rig, tools=TOOLS, tool_choice={"type": "any"})["stop_reason"] == "tool_use"


@pytest.mark.parametrize("nested", [True, False])
def test_an_output_format_is_enforced_under_either_name(rig, nested):
    rig.play(k3_turn(text='{"safe":true,"depth_m":12} Anything else?'))
    wanted = {"type": "json_schema", "schema": VERDICT}
    message = ask(rig, **{"output_config": {"format": wanted}} if nested else {"output_format": wanted})
    assert message["content"][-1]["text"].strip() == '{"safe":true,"depth_m":12}'


def test_a_stop_sequence_is_named(rig):
    rig.play(k3_turn(text="Reef early. NEXT: more"))
    message = ask(rig, stop_sequences=["END", "NEXT:"])
    assert message["content"][-1]["text"] == "Reef early. "
    assert (message["stop_reason"], message["stop_sequence"]) == ("stop_sequence", "NEXT:")


def test_a_cut_call_is_kept_out_of_the_content(rig):
    rig.play(k3_turn(calls=[("tide", {"harbour": "Oban"}), ("tide", {"harbour": "far " * 400})]))
    message = ask(rig, tools=TOOLS)
    assert (message["stop_reason"], calls(message)) == ("max_tokens", [("tide", {"harbour": "Oban"})])
    assert "far far" in message["incomplete_content"][0]["partial_json"]


def test_close_at_limit_finishes_the_call_and_says_so(rig):
    rig.play(k3_turn(calls=[("tide", {"harbour": "far " * 400})]))
    message = ask(rig, tools=TOOLS, close_at_limit=True)
    assert calls(message)[0][1]["harbour"].startswith("far far")
    assert any("close_at_limit" in warning for warning in message["warnings"])


def test_omitted_thinking_comes_back_through_its_signature_on_another_server(rig):
    rig.play(k3_turn("The code is kestrel 🦅.", calls=[("clock", {})]))
    thinking, use = ask(rig, tools=TOOLS, thinking={"type": "adaptive", "display": "omitted"})["content"]
    assert thinking["thinking"] == ""
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": use["id"], "content": "9"}]}
    history = [*ASK["messages"], {"role": "assistant", "content": [thinking, use]}, result]
    with client(Service(rig.service.model, rig.service.engine)) as other:
        read_message(other.post("/v1/messages", json=ASK | {"messages": history, "tools": TOOLS}))
    assert "think<|sep|>The code is kestrel 🦅.<|close|>think" in rig.prompt


def test_cache_reads_are_not_counted_as_input(rig):
    class Cached(ScriptedEngine):
        async def generate(self, job):
            async for step in super().generate(job):
                yield replace(step, cached_tokens=16)

    rig.play(k3_turn(), engine=Cached)
    usage = ask(rig)["usage"]
    counted = rig.http.post("/v1/messages/count_tokens", json=ASK).json()["input_tokens"]
    assert (usage["cache_read_input_tokens"], usage["input_tokens"]) == (16, counted - 16)


def test_a_failure_in_mid_stream_is_an_error_event(rig):
    rig.play(k3_turn("long " * 100), engine=Failing)
    error = {"type": "error", "error": {"type": "api_error", "message": "The engine went away"}}
    events = named_events(rig.http.post("/v1/messages", json=ASK | {"stream": True}).text)
    assert (events[0]["type"], events[-1]) == ("message_start", error)
    buffered = rig.http.post("/v1/messages", json=ASK)
    assert (buffered.status_code, buffered.json()) == (502, error)


def test_a_long_wait_is_filled_with_pings(rig, monkeypatch):
    rig.play(k3_turn(text="Aye."), engine=waiting_for_keep_alives(monkeypatch, MessageEncoder, 1))
    with client(Service(rig.service.model, rig.service.engine), Settings(keep_alive_seconds=0.01)) as http:
        reply = http.post("/v1/messages", json=ASK | {"stream": True})
    assert named_events(reply.text)[0] == {"type": "ping"}
    assert read_message(reply)["content"][-1]["text"] == "Aye."


def test_the_key_is_read_from_x_api_key(rig):
    with client(Service(rig.service.model, rig.service.engine), Settings(api_key="right")) as http:
        for path in ("/v1/messages?beta=true", "/v1/messages/count_tokens?beta=true"):
            assert http.post(path, json=ASK, headers={"x-api-key": "right"}).status_code == 200
            wrong = http.post(path, json=ASK, headers={"x-api-key": "wrong"})
            assert (wrong.status_code, wrong.json()["error"]["type"]) == (401, "authentication_error")


def test_case_edge_whitespace_in_argument(rig):
    wanted = [("patch", {"before": "\t\twhile busy:\n", "after": "\n  until idle:  \n\n"})]
    rig.play(k3_turn(calls=wanted))
    assert calls(ask(rig, CASES["edge-whitespace-in-argument"])) == wanted


def test_case_budget_expires_during_call(rig):
    wanted = [("save_page", {"name": "buoys", "text": "red" + " green" * 199})]
    unclosed = k3_turn("so" + " then" * 999, calls=wanted).split("<|close|>think")[0]
    rig.play(unclosed + k3_turn(calls=wanted).split("<|close|>response<|sep|>")[1])
    message = ask(rig, CASES["budget-expires-during-call"])
    assert message["content"][0]["thinking"] == "so" + " then" * 999
    assert (calls(message), message["stop_reason"]) == (wanted, "tool_use")


def test_case_continue_with_thinking_model(rig):
    rig.play(" Main\n3. Mizzen<|close|>response<|sep|><|close|>message<|sep|><|end_of_msg|>")
    message = ask(rig, CASES["continue-with-thinking-model"])
    assert rig.prompt.endswith("<|open|>response<|sep|>1. Jib\n2.")
    assert message["content"] == [{"type": "text", "text": " Main\n3. Mizzen"}]


def test_a_thinking_budget_closes_the_reasoning(rig):
    rig.play(k3_turn("so" + " then" * 200, "Aye."))
    message = ask(rig, thinking={"type": "enabled", "budget_tokens": 20})
    assert 0 < message["usage"]["output_tokens_details"]["thinking_tokens"] <= 20
