"""What /v1/messages makes of a request. The chat route's prompt for the same conversation is the oracle."""

import pytest

from tests.support.agents import TIDE, read_message
from tests.support.serving import client, noise_service

USER = {"role": "user", "content": "Tide at Oban?"}
ASK = {"model": "any", "max_tokens": 200, "messages": [USER]}
TOOL = {"name": "tide", "description": "Tide now.", "input_schema": TIDE}
CHAT_TOOL = {"type": "function", "function": {"name": "tide", "description": "Tide now.", "parameters": TIDE}}
SEARCH = {"type": "web_search_20250305", "name": "web_search", "max_uses": 8}
USE = {"type": "tool_use", "id": "toolu_1", "name": "tide", "input": {"harbour": "Oban"}}
CALL = {"id": "toolu_1", "type": "function", "function": {"name": "tide", "arguments": '{"harbour":"Oban"}'}}
CACHED = {"cache_control": {"type": "ephemeral"}}


def text(words):
    return {"type": "text", "text": words}


def say(role, *blocks, **fields):
    return {"role": role, "content": list(blocks), **fields}


def chat(role, content, **fields):
    return {"role": role, "content": content, **fields}


def result(**fields):
    return {"type": "tool_result", "tool_use_id": "toolu_1", **fields}


CALLED = chat("assistant", None, tool_calls=[CALL])
SAME_PROMPT = {
    "system blocks, less the billing header": (
        {
            "system": [
                text("x-anthropic-billing-header: cc_version=2.1.37.0d9; cc_entrypoint=cli; cch=fa690;"),
                text("Be brief.") | CACHED,
                text(""),
                text("Use metres."),
            ]
        },
        [chat("system", "Be brief.\n\nUse metres."), USER],
    ),
    "system turns, one of them cleared": (
        {
            "messages": [
                USER,
                say("system", text("Gone."), clear_at="next_user_message"),
                say("assistant", text("High.")),
                USER,
                say("system", text("Here."), clear_at="next_user_message"),
            ]
        },
        [USER, chat("assistant", "High."), USER, chat("system", "Here.")],
    ),
    "a turn split in two, with empty text and a foreign signature": (
        {
            "messages": [
                USER,
                say("assistant", {"type": "thinking", "thinking": "Gauge.", "signature": "EqQB"}, text("")),
                say("assistant", USE | {"caller": {"type": "direct"}, "toolset_name": None}),
                say("user", result(content=[text("2.1 m") | {"citations": None}], is_error=False) | CACHED),
            ]
        },
        [USER, CALLED | {"reasoning_content": "Gauge."}, chat("tool", "2.1 m", tool_call_id="toolu_1")],
    ),
    "a failed call, with text ahead of its result": (
        {
            "messages": [
                USER,
                say("assistant", USE),
                say("user", text("Hm."), result(content="503", is_error=True)),
            ]
        },
        [USER, CALLED, chat("tool", "Error: 503", tool_call_id="toolu_1"), chat("user", "Hm.")],
    ),
    "a result with no content": (
        {"messages": [USER, say("assistant", USE), say("user", result())]},
        [USER, CALLED, chat("tool", "", tool_call_id="toolu_1")],
    ),
    "a text document": (
        {
            "messages": [
                say("user", {"type": "document", "title": "Log", "source": {"type": "text", "data": "Calm."}})
            ]
        },
        [chat("user", "Log\nCalm.\n\n")],
    ),
}


@pytest.mark.parametrize("name", SAME_PROMPT)
def test_the_prompt_is_that_of_the_chat_translation(rig, name):
    fields, messages = SAME_PROMPT[name]
    body = (
        ASK
        | {"tools": [TOOL | CACHED | {"eager_input_streaming": True}], "metadata": {"user_id": "u"}}
        | fields
    )
    message = read_message(rig.http.post("/v1/messages", json=body))
    prompt = rig.prompt
    rig.http.post("/v1/chat/completions", json={"model": "any", "messages": messages, "tools": [CHAT_TOOL]})
    assert len(rig.service.engine.jobs) == 2
    assert (prompt, message["warnings"]) == (rig.prompt, [])
    counted = rig.http.post("/v1/messages/count_tokens", json=body).json()
    assert counted["input_tokens"] == message["usage"]["input_tokens"]


def after(*blocks):
    return {"messages": [USER, say("assistant", *blocks, text("High.")), USER]}


@pytest.mark.parametrize(
    ("fields", "word"),
    [
        ({"tools": [TOOL, SEARCH]}, "tools.1: left out"),
        ({"tools": [TOOL | {"defer_loading": True}]}, "defer_loading"),
        ({"context_management": {"edits": [{"type": "clear_thinking_20251015"}]}}, "context_management"),
        ({"mcp_servers": [{"type": "url", "name": "n"}]}, "mcp_servers"),
        ({"output_config": {"task_budget": {"total": 9}}}, "task_budget"),
        ({"thinking": {"type": "disabled"}, "output_config": {"effort": "high"}}, "output_config.effort"),
        (after({"type": "redacted_thinking", "data": "EmwK"}), "redacted"),
        (after({"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}), "server_tool_use"),
    ],
)
def test_what_cannot_be_honoured_is_a_warning(rig, fields, word):
    (warning,) = read_message(rig.http.post("/v1/messages", json=ASK | fields))["warnings"]
    assert word in warning


def test_input_examples_reach_the_model(rig):
    read_message(
        rig.http.post(
            "/v1/messages", json=ASK | {"tools": [TOOL | {"input_examples": [{"harbour": "Wick"}]}]}
        )
    )
    assert "Wick" in rig.prompt


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({"max_tokens": None}, "max_tokens"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"messages": []}, "messages"),
        ({"messages": [say("system")]}, "messages"),
        ({"messages": [chat("tool", "x")]}, "messages.0.role"),
        ({"messages": [chat("user", 7)]}, "messages.0.content"),
        ({"messages": [say("user", {"text": "x"})]}, "messages.0.content.0.type"),
        ({"messages": [say("user", {"type": "text"})]}, "messages.0.content.0.text"),
        ({"messages": [say("user", USE)]}, "messages.0.content.0.type"),
        ({"messages": [say("user", {"type": "tool_result"})]}, "messages.0.content.0.tool_use_id"),
        (
            {"messages": [say("user", {"type": "document", "source": {"type": "base64"}})]},
            "messages.0.content.0.source",
        ),
        (after(USE | {"input": "{}"}), "messages.1.content.0.input"),
        (after({"type": "compaction", "content": "x"}), "messages.1.content.0.type"),
        ({"system": [{"type": "image"}]}, "system.0.type"),
        ({"tools": [None]}, "tools.0"),
        ({"tools": [{"name": "tide"}]}, "tools.0.input_schema"),
        ({"tools": [CHAT_TOOL]}, "tools.0.type"),
        ({"tools": [TOOL | {"name": "9 lives"}]}, "tools.0.name"),
        ({"tools": [SEARCH, TOOL, TOOL]}, "tools.2"),
        ({"tools": [SEARCH, TOOL | {"input_schema": {"$ref": "#/nowhere"}}]}, "tools.1.input_schema"),
        ({"tool_choice": "auto"}, "tool_choice"),
        ({"tool_choice": {"type": "any"}}, "tool_choice"),
        ({"tool_choice": {"type": "any"}, "tools": [SEARCH]}, "tool_choice"),
        ({"tool_choice": {"type": "tool"}, "tools": [TOOL]}, "tool_choice.name"),
        ({"tool_choice": {"type": "tool", "name": "ebb"}, "tools": [TOOL]}, "tool_choice"),
        ({"tool_choice": {"type": "tool", "name": "web_search"}, "tools": [TOOL, SEARCH]}, "tool_choice"),
        ({"output_config": {"format": {"type": "json_schema"}}}, "output_config.format.schema"),
        (
            {"output_config": {"format": {"type": "json_schema", "schema": {"type": "word"}}}},
            "output_config.format.schema",
        ),
        ({"thinking": {"type": "on"}}, "thinking.type"),
        ({"stop_sequences": [""]}, "stop_sequences"),
        ({"temperature": -1}, "temperature"),
    ],
)
def test_a_bad_request_is_refused_by_its_own_path(rig, fields, path):
    reply = rig.http.post("/v1/messages", json=ASK | fields | {"stream": True})
    error = reply.json()["error"]
    assert (reply.status_code, error["type"]) == (400, "invalid_request_error")
    assert error["message"].startswith(f"{path}: ")
    assert not rig.service.engine.jobs


@pytest.mark.parametrize(
    "fields", [{"thinking": {"type": "adaptive"}}, {"output_config": {"effort": "high"}}]
)
def test_optional_reasoning_only_warns_on_a_model_without_it(fields):
    with client(noise_service("smollm2")) as http:
        warnings = read_message(http.post("/v1/messages", json=ASK | fields))["warnings"]
    assert any("does not reason" in warning and next(iter(fields)) in warning for warning in warnings)
