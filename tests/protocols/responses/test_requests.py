"""What /v1/responses makes of a request. The chat route's prompt for the same conversation is the oracle."""

import pytest

from tests.support.agents import TIDE, k3_turn, read_response

USER = {"role": "user", "content": "Tide at Oban?"}
ASK = {"model": "any", "max_output_tokens": 200, "input": [USER]}
TOOL = {"type": "function", "name": "tide", "description": "Tide now.", "parameters": TIDE}
CHAT_TOOL = {"type": "function", "function": {"name": "tide", "description": "Tide now.", "parameters": TIDE}}
CALL = {"type": "function_call", "call_id": "call_1", "name": "tide", "arguments": '{"harbour":"Oban"}'}
OUTPUT = {"type": "function_call_output", "call_id": "call_1", "output": "2.1 m"}


def chat(role, content, **fields):
    return {"role": role, "content": content, **fields}


def parts(kind, text):
    return [{"type": kind, "text": text}]


def loop(name="tide", arguments=CALL["arguments"], content=None, **fields):
    call = {"id": "call_1", "type": "function", "function": {"name": name, "arguments": arguments}}
    return [
        USER,
        chat("assistant", content, tool_calls=[call], **fields),
        chat("tool", "2.1 m", tool_call_id="call_1"),
    ]


def reasoning(**fields):
    return {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": None, **fields}


SAME_PROMPT = {
    "instructions and a developer message": (
        {"instructions": "Be brief.", "input": [chat("developer", parts("input_text", "Use metres.")), USER]},
        [chat("system", "Be brief."), chat("system", "Use metres."), USER],
    ),
    "one turn in three items": (
        {
            "input": [
                USER,
                reasoning(content=parts("reasoning_text", "Gauge."), summary=parts("summary_text", "Short.")),
                chat("assistant", parts("output_text", "Checking."), type="message", phase="commentary"),
                CALL | {"parsed_arguments": {}, "status": None, "namespace": None},
                OUTPUT | {"output": parts("input_text", "2.1 m")},
            ]
        },
        loop(content="Checking.", reasoning_content="Gauge."),
    ),
    "reasoning as a summary": (
        {"input": [USER, reasoning(summary=parts("summary_text", "Gauge.")), CALL, OUTPUT]},
        loop(reasoning_content="Gauge."),
    ),
    "reasoning between tags": (
        {"input": [USER, chat("assistant", "<think>\nGauge.\n</think>"), CALL, OUTPUT]},
        loop(reasoning_content="Gauge."),
    ),
    "reasoning with no text": ({"input": [USER, reasoning(content=None), CALL, OUTPUT]}, loop()),
    "a custom call in a namespace": (
        {
            "input": [
                USER,
                {
                    "type": "custom_tool_call",
                    "call_id": "call_1",
                    "name": "sh",
                    "namespace": "box__",
                    "input": "ls",
                },
                OUTPUT | {"type": "custom_tool_call_output"},
            ]
        },
        loop("box__sh", '{"input":"ls"}'),
    ),
    "the hints that Codex sends": (
        {
            "store": False,
            "include": ["reasoning.encrypted_content"],
            "prompt_cache_key": "k",
            "reasoning": None,
            "background": False,
        },
        [USER],
    ),
}


@pytest.mark.parametrize("name", SAME_PROMPT)
def test_the_prompt_is_that_of_the_chat_translation(rig, name):
    fields, messages = SAME_PROMPT[name]
    body = ASK | {"tools": [TOOL]} | fields
    response = read_response(rig.http.post("/v1/responses", json=body))
    prompt = rig.prompt
    rig.http.post("/v1/chat/completions", json={"model": "any", "messages": messages, "tools": [CHAT_TOOL]})
    assert len(rig.service.engine.jobs) == 2
    assert (prompt, response["warnings"]) == (rig.prompt, [])
    counted = rig.http.post("/v1/responses/input_tokens", json=body).json()
    assert counted["input_tokens"] == response["usage"]["input_tokens"]


@pytest.mark.parametrize(("status", "continued"), [("incomplete", True), ("completed", False), (None, False)])
def test_only_an_unfinished_message_is_continued(rig, status, continued):
    read_response(
        rig.http.post(
            "/v1/responses", json=ASK | {"input": [USER, chat("assistant", "It is", status=status)]}
        )
    )
    assert rig.prompt.endswith("It is") == continued


def test_tools_added_in_mid_conversation_can_be_called(rig):
    rig.play(k3_turn(calls=[("tide", {"harbour": "Oban"})]))
    added = {"type": "additional_tools", "role": "developer", "tools": [TOOL]}
    response = read_response(rig.http.post("/v1/responses", json=ASK | {"input": [added, USER]}))
    assert response["output"][-1]["name"] == "tide"


@pytest.mark.parametrize(
    ("fields", "word"),
    [
        ({"tools": [TOOL, {"type": "web_search"}]}, "tools.1: left out"),
        ({"tools": [TOOL | {"defer_loading": True}]}, "defer_loading"),
        ({"truncation": "auto"}, "truncation"),
        ({"text": {"verbosity": "low"}}, "verbosity"),
        ({"context_management": [{"type": "compaction"}]}, "context_management"),
        ({"input": [USER, reasoning(encrypted_content="gAAAAABo"), CALL, OUTPUT]}, "encrypted"),
        ({"input": [USER, {"type": "web_search_call", "id": "ws_1"}, USER]}, "web_search_call"),
    ],
)
def test_what_cannot_be_honoured_is_a_warning(rig, fields, word):
    (warning,) = read_response(rig.http.post("/v1/responses", json=ASK | fields))["warnings"]
    assert word in warning


def grammar(syntax, definition):
    return {
        "tools": [
            {
                "type": "custom",
                "name": "w",
                "format": {"type": "grammar", "syntax": syntax, "definition": definition},
            }
        ]
    }


def space(name, *tools):
    return {"type": "namespace", "name": name, "tools": list(tools)}


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"input": None}, "input"),
        ({"input": 7}, "input"),
        ({"input": [reasoning()]}, "input"),
        ({"input": [{"content": "x"}]}, "input.0.role"),
        ({"input": [{"type": ["message"]}]}, "input.0.type"),
        ({"input": [{"type": "compaction", "encrypted_content": "x"}]}, "input.0.type"),
        ({"input": [chat("user", [{"type": "input_file", "file_id": "f"}])]}, "input.0.content.0.type"),
        ({"input": [chat("user", [{"type": "input_image", "file_id": "f"}])]}, "input"),
        ({"input": [USER, CALL | {"arguments": None}]}, "input.1.arguments"),
        ({"input": [USER, CALL, OUTPUT | {"call_id": 1}]}, "input.2.call_id"),
        ({"input": "Ahoy " * 140_000}, "input"),
        ({"max_output_tokens": 0}, "max_output_tokens"),
        ({"background": True}, "background"),
        ({"conversation": "conv_1"}, "conversation"),
        ({"prompt": {"id": "pmpt_1"}}, "prompt"),
        ({"tools": [{"name": "tide"}]}, "tools.0.type"),
        ({"tools": [TOOL | {"type": "funtcion"}]}, "tools.0.type"),
        ({"tools": [CHAT_TOOL]}, "tools.0.name"),
        ({"tools": [TOOL | {"name": "a b"}]}, "tools.0.name"),
        ({"tools": [TOOL, TOOL]}, "tools.1"),
        ({"tools": [space("a", TOOL), TOOL | {"name": "a__tide"}]}, "tools.1"),
        ({"tools": [space("a", TOOL | {"name": ""})]}, "tools.0.tools.0.name"),
        ({"tools": [space("a", space("b"))]}, "tools.0.tools.0.type"),
        ({"tools": [space("a", TOOL | {"parameters": {"$ref": "#/nowhere"}})]}, "tools.0.tools.0.parameters"),
        (grammar("peg", "a"), "tools.0.format.syntax"),
        (grammar("regex", "(a"), "tools.0.format"),
        (grammar("lark", "start: missing"), "tools.0.format"),
        ({"tool_choice": "any"}, "tool_choice"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"tool_choice": {"type": "function", "name": "ebb"}, "tools": [TOOL]}, "tool_choice"),
        (
            {
                "tool_choice": {"type": "function", "name": "tide"},
                "tools": [space("a", TOOL), space("b", TOOL)],
            },
            "tool_choice",
        ),
        (
            {"tool_choice": {"type": "web_search_preview"}, "tools": [{"type": "web_search_preview"}]},
            "tool_choice",
        ),
        ({"text": {"format": {"type": "yaml"}}}, "text.format.type"),
        ({"text": {"format": {"type": "json_schema", "name": "v"}}}, "text.format.schema"),
        (
            {"text": {"format": {"type": "json_schema", "name": "v", "schema": {"type": "word"}}}},
            "text.format.schema",
        ),
        ({"reasoning": {"effort": "huge"}}, "reasoning.effort"),
    ],
)
def test_a_bad_request_is_refused_by_its_own_field(rig, fields, param):
    reply = rig.http.post("/v1/responses", json=ASK | fields | {"stream": True})
    assert reply.status_code == 400
    assert reply.json()["error"]["param"] == param
    assert not rig.service.engine.jobs
