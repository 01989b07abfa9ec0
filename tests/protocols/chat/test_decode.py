from dataclasses import fields, is_dataclass

import pytest

from tests.protocols.chat.bodies import (
    CHAT,
    EVERYTHING,
    HELLO,
    PORT,
    TIDE,
    allowed,
    custom,
    function,
    named,
    schema_format,
)
from tests.support import serving
from tests.support.public import DATA, read_lines
from turnrail.chat import Answer, Call, ChatRequest, Image, Message, Thinking, ToolChoice
from turnrail.protocols.chat.decode import decode_chat
from turnrail.protocols.chat.to_body import chat_body

RECORDED = [line["body"] for line in read_lines(DATA / "clients" / "requests.jsonl") if line["route"] == CHAT]
OPEN_TURN = [*HELLO, {"role": "assistant", "content": "It is"}]


def decode(**stated):
    return decode_chat({"messages": HELLO, **stated})


def declaring(tools, **message):
    return {"messages": [{"role": "system", "content": "", "tools": tools, **message}, *HELLO]}


def saying(**message):
    return {"messages": [message]}


REFUSED = [
    ({"messages": []}, "messages"),
    ({"messages": "hi"}, "messages"),
    (saying(role="narrator", content="x"), "messages.0.role"),
    (saying(role="user"), "messages.0.content"),
    (saying(role="user", content=7), "messages.0.content"),
    (saying(role="user", content=[{"text": "x"}]), "messages.0.content.0.type"),
    (saying(role="user", content=[{"type": "text"}]), "messages.0.content.0.text"),
    (saying(role="user", content=[{"type": "input_audio"}]), "messages.0.content.0.type"),
    (saying(role="tool", content="2 m"), "messages.0.tool_call_id"),
    (saying(role="assistant", tool_calls=[{"id": "a"}]), "messages.0.tool_calls.0.function"),
    (saying(role="assistant", function_call={"name": "tide"}), "messages.0.function_call"),
    (declaring([TIDE], role="user"), "messages.0.tools"),
    (declaring([TIDE], role="assistant"), "messages.0.tools"),
    (declaring([TIDE], content="Be brief."), "messages.0.tools"),
    (declaring({"type": "function"}), "messages.0.tools"),
    (declaring([None]), "messages.0.tools.0"),
    (declaring([TIDE]) | {"tools": [TIDE]}, "messages.0.tools.0"),
    ({"tools": [TIDE, TIDE]}, "tools.1"),
    ({"tools": [{"function": TIDE["function"]}]}, "tools.0.type"),
    ({"tools": [{**TIDE, "type": "bogus"}]}, "tools.0.type"),
    ({"tools": [{"type": "function"}]}, "tools.0.function"),
    ({"tools": [{"type": "function", "function": {}}]}, "tools.0.function.name"),
    ({"tools": [function("tide", "object")]}, "tools.0.function.parameters"),
    ({"tools": [function("tide", {"type": "tide"})]}, "tools.0.function.parameters"),
    *[({"tools": [function(name)]}, "tools.0.function.name") for name in ("", "1a", "a@b", "a" * 257, "a\n")],
    ({"tools": [function(f"t{n}") for n in range(2049)]}, "tools"),
    ({"tools": [custom("code", "(")]}, "tools.0.custom.format.grammar"),
    ({"tool_choice": "required"}, "tool_choice"),
    ({"tool_choice": "sometimes"}, "tool_choice"),
    ({"tools": [TIDE], "tool_choice": named("wind")}, "tool_choice"),
    ({"tools": [TIDE], "tool_choice": {"type": "function"}}, "tool_choice.function"),
    ({"tools": [TIDE], "tool_choice": allowed("auto", "wind")}, "tool_choice"),
    ({"tools": [TIDE], "tool_choice": allowed("required")}, "tool_choice"),
    ({"response_format": {"type": "yaml"}}, "response_format.type"),
    ({"response_format": {"type": "json_schema"}}, "response_format.json_schema"),
    ({"response_format": schema_format(name=None)}, "response_format.json_schema.name"),
    ({"response_format": schema_format(None)}, "response_format.json_schema.schema"),
    ({"response_format": schema_format("object")}, "response_format.json_schema.schema"),
    ({"response_format": schema_format(strict="yes")}, "response_format.json_schema.strict"),
    ({"functions": [TIDE["function"]]}, "functions"),
    ({"guided_schema": PORT}, "guided_schema"),
    ({"modalities": ["text", "audio"]}, "modalities.1"),
    ({"reasoning_effort": "extreme"}, "reasoning_effort"),
    ({"chat_template_kwargs": {"thinking": "no"}}, "chat_template_kwargs.thinking"),
    ({"continue_final_message": True}, "continue_final_message"),
    (
        {"messages": OPEN_TURN, "continue_final_message": True, "add_generation_prompt": True},
        "add_generation_prompt",
    ),
    ({"temperature": -0.1}, "temperature"),
    ({"temperature": "1"}, "temperature"),
    ({"max_tokens": 0}, "max_tokens"),
    ({"n": 17}, "n"),
    ({"stop": [""]}, "stop"),
    ({"top_logprobs": 3}, "top_logprobs"),
    ({"logit_bias": {"the": 1}}, "logit_bias"),
    ({"logit_bias": {"99999999": 1}}, "logit_bias"),
]


@pytest.fixture(scope="module")
def refusing():
    service = serving.scripted_service("kimi_k3", "")
    with serving.client(service) as http:
        yield http
    assert not service.engine.jobs


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("stated", "param"), REFUSED, ids=[param for _, param in REFUSED])
def test_a_bad_field_is_refused_by_name(refusing, stated, param, stream):
    reply = refusing.post(CHAT, json={"messages": HELLO, "stream": stream, **stated})
    assert reply.status_code == 400
    error = reply.json()["error"]
    assert (error["type"], error["param"]) == ("invalid_request_error", param)


def test_what_sdks_replay_is_accepted():
    call = {"id": "a", "index": 0, "function": {"name": "tide", "arguments": "{}", "parsed_arguments": {}}}
    nulls = dict.fromkeys(["content", "refusal", "annotations", "audio", "function_call", "parsed"])
    replayed = {"role": "assistant", "tool_calls": [call], "reasoning": "Ask.", **nulls}
    unset = dict.fromkeys(["tools", "tool_choice", "stop", "n", "functions", "audio", "temperature"])
    request = decode(messages=[replayed], user="ann", store=False, metadata={"a": "b"}, **unset)
    assert request == ChatRequest((Message("assistant", reasoning="Ask.", calls=(Call("a", "tide", "{}"),)),))


def test_a_field_that_is_not_honoured_is_named_in_a_warning():
    [warning] = decode(verbosity="low", store=True, temprature=0).warnings
    assert warning.endswith("verbosity, store, temprature")


@pytest.mark.parametrize(
    ("stated", "expected", "warned"),
    [
        ({}, (None, None, None), False),
        ({"reasoning_effort": "low"}, (True, "low", None), False),
        ({"reasoning_effort": "none"}, (False, None, None), False),
        ({"thinking": {"type": "disabled"}}, (False, None, None), False),
        ({"thinking": {"budget_tokens": 64}}, (True, None, 64), False),
        ({"thinking": {"type": "enabled"}, "reasoning_effort": "low"}, (True, "low", None), False),
        ({"thinking": {"effort": "max"}, "reasoning_effort": "low"}, (True, "max", None), True),
        ({"thinking": {"type": "disabled"}, "reasoning_effort": "low"}, (False, "low", None), True),
        ({"chat_template_kwargs": {"thinking": False}}, (False, None, None), False),
        ({"chat_template_kwargs": {"enable_thinking": True}}, (True, None, None), False),
        ({"chat_template_kwargs": {"reasoning_effort": "high"}}, (True, "high", None), False),
    ],
)
def test_thinking_switches(stated, expected, warned):
    request = decode(**stated)
    assert (request.thinking.enabled, request.thinking.effort, request.thinking.budget) == expected
    assert bool(request.warnings) == warned
    assert request.template_options == {}


@pytest.mark.parametrize(
    ("stated", "continuation"),
    [
        ({}, None),
        ({"continue_final_message": True, "add_generation_prompt": False}, True),
        ({"continue_final_message": False}, False),
        ({"add_generation_prompt": True}, False),
        (saying(role="assistant", content="It is", partial=True), True),
    ],
)
def test_continuation_switches(stated, continuation):
    assert decode(**{"messages": OPEN_TURN} | stated).continuation is continuation


def meaning(value):
    """A request without the parts that depend on how it was spelled."""
    spelling = ("param", "url_param", "path", "schema_field", "warnings")
    if is_dataclass(value):
        kept = [field.name for field in fields(value) if field.name not in spelling]
        return {name: meaning(getattr(value, name)) for name in kept}
    return [meaning(item) for item in value] if isinstance(value, tuple) else value


def test_chat_body_is_the_inverse_of_decode_chat():
    from_other_routes = ChatRequest(
        (
            Message("user", ()),
            Message("user", ("a", Image("x", "data:"))),
            Message("assistant", ("",), reasoning=""),
        ),
        tool_choice=ToolChoice("none"),
        answer=Answer(PORT, description="Nameless."),
        thinking=Thinking(True, "low", optional=True),
        continuation=True,
    )
    for request in [from_other_routes, *map(decode_chat, [EVERYTHING, *RECORDED])]:
        assert meaning(decode_chat(chat_body(request))) == meaning(request)
