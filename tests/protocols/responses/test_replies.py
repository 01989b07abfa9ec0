"""What /v1/responses answers, buffered and streamed."""

import json
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.agents import (
    TIDE,
    VERDICT,
    Failing,
    k3_turn,
    named_events,
    read_response,
    waiting_for_keep_alives,
    without_ids,
)
from tests.support.scripted import ScriptedEngine
from tests.support.serving import client
from turnrail.chat import Logprobs
from turnrail.protocols.free_text import FreeText
from turnrail.protocols.responses.encode import ResponseEncoder
from turnrail.runtime.service import Service
from turnrail.server.settings import Settings

ASK = {"model": "any", "max_output_tokens": 300, "input": "Tide at Oban?"}
TIDE_TOOL = {"type": "function", "name": "tide", "parameters": TIDE}
CLOCK = {"type": "function", "name": "clock", "parameters": None}
PORT = {"type": "namespace", "name": "mcp__port", "description": "The port office.", "tools": [TIDE_TOOL]}
PATCH_GRAMMAR = r"""
start: "*** Begin Patch" LF hunk+ "*** End Patch" LF?
hunk: "*** Add File: " name LF line+ | "*** Delete File: " name LF
name: /(.+)/
line: "+" /(.*)/ LF -> added
%import common.LF
"""


def custom(syntax=None, definition=None):
    grammar = {"format": {"type": "grammar", "syntax": syntax, "definition": definition}} if syntax else {}
    return {"type": "custom", "name": "write", **grammar}


def ask(rig, **fields):
    """The reply, which must be the same buffered and streamed."""
    replies = [rig.http.post("/v1/responses", json=ASK | fields | {"stream": on}) for on in (False, True)]
    buffered, streamed = map(read_response, replies)
    assert without_ids(buffered) == without_ids(streamed)
    return buffered


def calls(response):
    return [item for item in response["output"] if "call_id" in item]


def test_reasoning_text_and_calls_come_as_items_in_order(rig):
    rig.play(k3_turn("I need the gauge.", "Checking.", [("tide", {"harbour": "Ærø 🦭"}), ("clock", {})]))
    response = ask(rig, tools=[TIDE_TOOL, CLOCK], metadata={"trip": "7"})
    reasoning, message, tide, clock = response["output"]
    assert (reasoning["content"][0]["text"], reasoning["summary"]) == ("I need the gauge.", [])
    assert message["content"][0]["text"] == "Checking."
    assert (json.loads(tide["arguments"]), clock["arguments"]) == ({"harbour": "Ærø 🦭"}, "{}")
    assert {item["status"] for item in response["output"]} == {response["status"]} == {"completed"}
    assert (response["metadata"], response["warnings"]) == ({"trip": "7"}, [])


def test_a_summary_is_given_when_asked_for(rig):
    response = ask(rig, reasoning={"summary": "auto"})
    assert response["output"][0]["summary"] == [{"type": "summary_text", "text": "Let me see."}]


def test_a_reply_that_says_nothing_still_has_a_message(rig):
    rig.play(k3_turn(text="Halt"))
    assert ask(rig, stop=["Halt"])["output"][-1]["content"][0]["text"] == ""


@pytest.mark.parametrize(
    ("fields", "names"),
    [
        ({}, ["tide", "tide"]),
        ({"parallel_tool_calls": False}, ["tide"]),
        ({"tool_choice": "none"}, []),
        ({"tool_choice": {"type": "function", "name": "clock"}}, ["clock"]),
        (
            {
                "tool_choice": {"type": "allowed_tools", "mode": "required", "tools": [CLOCK]},
                "parallel_tool_calls": False,
            },
            ["clock"],
        ),
    ],
)
def test_tool_choice_binds_a_model_that_wants_two_calls(rig, fields, names):
    rig.play(k3_turn(calls=[("tide", {"harbour": "Oban"}), ("tide", {"harbour": "Brest"})]))
    assert [call["name"] for call in calls(ask(rig, tools=[TIDE_TOOL, CLOCK], **fields))] == names


@pytest.mark.parametrize(
    "wanted", [{"type": "json_schema", "name": "v", "schema": VERDICT}, {"type": "json_object"}]
)
def test_a_text_format_is_enforced(rig, wanted):
    rig.play(k3_turn(text='{"safe":true,"depth_m":12} Anything else?'))
    text = ask(rig, text={"format": wanted})["output"][-1]["content"][0]["text"]
    assert json.loads(text) == {"safe": True, "depth_m": 12}


@pytest.mark.parametrize(
    "choice",
    [
        "auto",
        {"type": "function", "name": "tide"},
        {"type": "function", "name": "tide", "namespace": "mcp__port"},
        {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "namespace", "name": "mcp__port"}]},
    ],
)
def test_a_call_in_a_namespace_gets_both_its_names_back(rig, choice):
    rig.play(k3_turn(calls=[("mcp__port__tide", {"harbour": "Oban"})]))
    (call,) = calls(ask(rig, tools=[CLOCK, PORT], tool_choice=choice))
    assert (call["namespace"], call["name"]) == ("mcp__port", "tide")
    assert "The port office." in rig.prompt


def test_a_custom_tool_streams_plain_text(rig):
    patch = '*** Begin Patch\n*** Add File: a.py\n+print("潮\\n") # 🦭\n+\n*** End Patch\n'
    rig.play(k3_turn(calls=[("write", {"input": patch})]))
    for tool in (custom(), custom("lark", PATCH_GRAMMAR)):
        (call,) = calls(ask(rig, tools=[tool]))
        assert (call["type"], call["input"]) == ("custom_tool_call", patch)


@pytest.mark.parametrize(
    ("tool", "language"),
    [
        (custom("regex", r"[A-Z]{2}-\d{3}"), r"[A-Z]{2}-\d{3}"),
        (
            custom("lark", PATCH_GRAMMAR),
            r"\*\*\* Begin Patch\n(\*\*\* (Add|Delete) File: .+\n(\+.*\n)*)+\*\*\* End Patch\n?",
        ),
    ],
)
def test_a_custom_tools_grammar_binds_a_model_that_ignores_it(rig, tool, language):
    rig.play(k3_turn(calls=[("write", {"input": "whatever"})]))
    body = ASK | {"tools": [tool], "tool_choice": {"type": "custom", "name": "write"}}
    (call,) = calls(read_response(rig.http.post("/v1/responses", json=body)))
    assert call["status"] == "completed"
    assert re.fullmatch(language, call["input"])


@given(st.text(), st.booleans(), st.integers(1, 7))
def test_free_text_survives_any_split(text, escaped, size):
    arguments, reader = json.dumps({"input": text}, ensure_ascii=escaped, indent=1), FreeText()
    assert "".join(reader.feed(arguments[at : at + size]) for at in range(0, len(arguments), size)) == text


def test_free_text_replaces_half_a_surrogate_pair():
    assert "".join(map(FreeText().feed, r'{"input":"\ud83da\udc00\ud83d\u0041\ud83d"}')) == "�a��A�"


@pytest.mark.parametrize(("tool", "key"), [(TIDE_TOOL, "harbour"), (custom(), "input")])
def test_a_cut_call_does_not_look_finished_and_the_conversation_goes_on(rig, tool, key):
    rig.play(k3_turn(calls=[(tool["name"], {key: "far " * 400})]))
    response = ask(rig, tools=[tool])
    assert (response["status"], calls(response)[0]["status"]) == ("incomplete", "incomplete")
    assert response["incomplete_details"] == {"reason": "max_output_tokens"}
    rig.play(k3_turn(text="Aye."))
    assert "cut short" in ask(rig, previous_response_id=response["id"])["warnings"][0]
    assert "far far" not in rig.prompt


def test_close_at_limit_finishes_the_call_and_says_so(rig):
    rig.play(k3_turn(calls=[("tide", {"harbour": "far " * 400})]))
    response = ask(rig, tools=[TIDE_TOOL], close_at_limit=True)
    assert json.loads(calls(response)[0]["arguments"])["harbour"].startswith("far far")
    assert any("close_at_limit" in warning for warning in response["warnings"])


def test_log_probabilities_cover_the_text(rig):
    class Scoring(ScriptedEngine):
        async def generate(self, job):
            async for step in super().generate(job):
                yield replace(step, logprobs=[Logprobs(-0.5, ((token, -0.5),)) for token in step.token_ids])

    rig.play(k3_turn(text="Reef early, 潮."), engine=Scoring)
    entries = ask(rig, top_logprobs=1)["output"][-1]["content"][0]["logprobs"]
    assert b"".join(bytes(entry["bytes"]) for entry in entries).decode() == "Reef early, 潮."
    assert {entry["top_logprobs"][0]["logprob"] for entry in entries} == {-0.5}


def test_a_failure_in_mid_stream_is_an_error_and_a_failed_response(rig):
    rig.play(k3_turn("long " * 100), engine=Failing)
    *_, error, failed = named_events(rig.http.post("/v1/responses", json=ASK | {"stream": True}).text)
    assert (error["type"], error["message"], error["error"]["code"]) == (
        "error",
        "The engine went away",
        "engine_error",
    )
    assert (failed["type"], failed["response"]["error"]["message"]) == (
        "response.failed",
        "The engine went away",
    )
    assert rig.http.get(f"/v1/responses/{failed['response']['id']}").status_code == 404


def test_a_long_wait_is_filled_with_events(rig, monkeypatch):
    rig.play(k3_turn(text="Aye."), engine=waiting_for_keep_alives(monkeypatch, ResponseEncoder, 2))
    with client(Service(rig.service.model, rig.service.engine), Settings(keep_alive_seconds=0.01)) as http:
        reply = http.post("/v1/responses", json=ASK | {"stream": True})
    assert [event["type"] for event in named_events(reply.text)[1:3]] == ["response.in_progress"] * 2
    assert read_response(reply)["status"] == "completed"
