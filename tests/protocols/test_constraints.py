"""On every route a constraint is enforced or refused, and any other unread field is named in a warning."""

import json

import pytest
from jsonschema import validate

from tests.support.public import DATA, read_lines
from tests.support.routes import BODIES, CHAT, HI, MESSAGES, RESPONSES, TEXT
from tests.support.serving import client, noise_service
from turnrail.chat import Refusal
from turnrail.protocols.chat.decode import decode_chat
from turnrail.protocols.messages import decode as messages
from turnrail.protocols.responses import decode as responses
from turnrail.protocols.responses.store import ResponseStore

TWINS = {
    CHAT: [f"{CHAT}/render", f"{CHAT}/replay"],
    TEXT: [],
    RESPONSES: [f"{RESPONSES}/input_tokens"],
    MESSAGES: [f"{MESSAGES}/count_tokens"],
}
DECODERS = {
    CHAT: decode_chat,
    RESPONSES: lambda body: responses.decode(body, None, ResponseStore(0), 0).request,
    MESSAGES: lambda body: messages.decode(body).request,
}
SCHEMA = {"type": "object", "properties": {"a": {"enum": ["x"]}}, "required": ["a"]}
NAMED = {"name": "a", "schema": SCHEMA}
REGEX = {"syntax": "regex", "definition": "a"}


@pytest.fixture(scope="module")
def http():
    with client(noise_service("smollm2")) as http:
        yield http


def post(http, route, fields, twin=None):
    body = BODIES[route] | {"seed": 1} | fields
    if twin == f"{CHAT}/replay":
        body = {"request": body, "token_ids": []}
    return http.post(twin or route, json=body)


def assert_refused(http, route, fields, path, advice=""):
    for twin in [route, *TWINS[route]]:
        reply = post(http, route, fields, twin)
        assert reply.status_code == 400, (twin, reply.text)
        error = reply.json()["error"]
        assert error["message"].startswith(f"{path}: ")
        assert error.get("param", path) == path
        assert advice in error["message"].removeprefix(path)


OTHER_SERVERS = {
    "ebnf": 'root ::= "a"',
    "grammar": 'root ::= "a"',
    "structural_tag": '{"type": "structural_tag", "format": {"type": "const_string", "value": "a"}}',
    "guided_whitespace_pattern": " ",
    "format": "json",
    "responseFormat": {"type": "json_object"},
    "response_fromat": {"type": "json_object"},
    "my_shape": SCHEMA,
}
ANSWER_FIELDS = {
    CHAT: "response_format",
    TEXT: "response_format",
    RESPONSES: "text.format",
    MESSAGES: "output_config.format",
}


@pytest.mark.parametrize("route", BODIES)
def test_other_servers_constraints_are_refused_with_what_to_send(http, route):
    for name, value in OTHER_SERVERS.items():
        assert_refused(http, route, {name: value}, name, ANSWER_FIELDS[route])
    assert_refused(http, route, {"nvext": {"guided_json": SCHEMA}}, "nvext.guided_json")
    assert_refused(http, route, {"extra_body": {"stop": ["a"]}}, "extra_body.stop")
    assert_refused(http, route, {"allowed_token_ids": [15]}, "allowed_token_ids", "logit_bias")
    for name, value in {
        "bad_words": ["a"],
        "stop_token_ids": [9],
        "min_new_tokens": 50,
        "ignoreEos": True,
    }.items():
        assert_refused(http, route, {name: value}, name)


@pytest.mark.parametrize("route", BODIES)
def test_every_other_routes_spelling_is_refused(http, route):
    spellings = [
        ({CHAT, TEXT}, "response_format", {"response_format": {"type": "json_schema", "json_schema": NAMED}}),
        ({RESPONSES}, "text.format", {"text": {"format": {"type": "json_schema", **NAMED}}}),
        ({MESSAGES}, "output_config.format", {"output_config": {"format": {"schema": SCHEMA}}}),
        ({MESSAGES}, "output_format", {"output_format": {"type": "json_schema", "schema": SCHEMA}}),
        ({MESSAGES}, "stop_sequences", {"stop_sequences": ["a"]}),
        ({CHAT, TEXT, RESPONSES}, "stop", {"stop": ["a"]}),
        ({CHAT, TEXT, MESSAGES}, "max_tokens", {"max_tokens": 5}),
        ({RESPONSES}, "max_output_tokens", {"max_output_tokens": 5}),
        ({CHAT, TEXT, RESPONSES}, "parallel_tool_calls", {"parallel_tool_calls": False}),
        (set(), "functions", {"functions": [{"name": "f"}]}),
    ]
    for homes, path, fields in spellings:
        if route not in homes:
            assert_refused(http, route, fields, path)


def chat_tool(kind="function", beside=None, **inside):
    return {"tools": [{"type": kind, kind: {"name": "f", **inside}, **(beside or {})}]}


def flat_tool(kind="function", **fields):
    return {"tools": [{"type": kind, "name": "f", **fields}]}


MISPLACED = [
    (CHAT, {"response_format": {"type": "text", "json_schema": NAMED}}, "response_format.json_schema"),
    (CHAT, {"response_format": {"type": "text", "schema": SCHEMA}}, "response_format.schema"),
    (
        CHAT,
        {"response_format": {"type": "json_schema", "json_schema": NAMED, "schema": {}}},
        "response_format.schema",
    ),
    (
        CHAT,
        {"response_format": {"type": "json_object", "response_schema": SCHEMA}},
        "response_format.response_schema",
    ),
    (CHAT, {"response_format": SCHEMA | {"type": "json_object"}}, "response_format.properties"),
    (CHAT, chat_tool(input_schema=SCHEMA), "tools.0.function.input_schema"),
    (CHAT, chat_tool(inputSchema={"type": "object"}), "tools.0.function.inputSchema"),
    (CHAT, chat_tool(paramaters={"a": {"type": "string"}}), "tools.0.function.paramaters"),
    (CHAT, chat_tool(signature=SCHEMA), "tools.0.function.signature"),
    (CHAT, chat_tool(parameters=SCHEMA, required=["a"]), "tools.0.function.required"),
    (CHAT, chat_tool(beside={"parameters": SCHEMA}), "tools.0.parameters"),
    (CHAT, chat_tool(beside={"custom": {"name": "g"}}), "tools.0.custom"),
    (CHAT, chat_tool("custom", beside={"format": {"type": "grammar", **REGEX}}), "tools.0.format"),
    (CHAT, chat_tool("custom", grammar=REGEX), "tools.0.custom.grammar"),
    (CHAT, chat_tool("custom", parameters=SCHEMA), "tools.0.custom.parameters"),
    (CHAT, chat_tool("custom", format={"type": "text", "grammar": REGEX}), "tools.0.custom.format.grammar"),
    (CHAT, chat_tool("custom", format={"type": "text", **REGEX}), "tools.0.custom.format.syntax"),
    (
        CHAT,
        {"messages": [{"role": "system", **chat_tool(schema=SCHEMA)}, *HI]},
        "messages.0.tools.0.function.schema",
    ),
    (
        CHAT,
        {"messages": [HI[0] | {"response_format": {"type": "json_object"}}]},
        "messages.0.response_format",
    ),
    (RESPONSES, {"text": {"format": {"type": "text", "schema": SCHEMA}}}, "text.format.schema"),
    (
        RESPONSES,
        {"text": {"format": {"type": "json_object", "json_schema": NAMED}}},
        "text.format.json_schema",
    ),
    (RESPONSES, {"text": {"type": "json_schema", **NAMED}}, "text.schema"),
    (RESPONSES, flat_tool(input_schema=SCHEMA), "tools.0.input_schema"),
    (RESPONSES, flat_tool(function={"parameters": SCHEMA}), "tools.0.function.parameters"),
    (RESPONSES, flat_tool(format={"type": "grammar", **REGEX}), "tools.0.format"),
    (RESPONSES, flat_tool("custom", format={"type": "text", **REGEX}), "tools.0.format.definition"),
    (RESPONSES, flat_tool("custom", format={"type": "text", "grammar": REGEX}), "tools.0.format.grammar"),
    (RESPONSES, flat_tool("namespace", **flat_tool(params=SCHEMA)), "tools.0.tools.0.params"),
    (MESSAGES, flat_tool("custom", input_schema={}, parameters=SCHEMA), "tools.0.parameters"),
    (MESSAGES, {"output_config": {"schema": SCHEMA}}, "output_config.schema"),
    (
        MESSAGES,
        {"messages": [HI[0] | {"output_config": {"format": NAMED}}]},
        "messages.0.output_config.format",
    ),
    (
        MESSAGES,
        flat_tool("custom", input_schema={}) | {"tool_choice": {"type": "any", "name": "f"}},
        "tool_choice.name",
    ),
]


@pytest.mark.parametrize(("route", "fields", "path"), MISPLACED, ids=[case[2] for case in MISPLACED])
def test_a_constraint_in_a_near_miss_place_is_refused(http, route, fields, path):
    assert_refused(http, route, fields, path)


def test_a_constraint_beside_a_replayed_request_is_refused(http):
    body = {"request": BODIES[CHAT], "token_ids": [], "format": "smollm2", "text": "Aye"}
    assert "Ignored" not in http.post(f"{CHAT}/replay", json=body).text
    reply = http.post(f"{CHAT}/replay", json=body | {"response_format": {"type": "json_object"}})
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, "response_format")


def test_a_schema_beside_json_object_is_enforced(http):
    reply = post(http, CHAT, {"response_format": {"type": "json_object", "json_schema": NAMED}}).json()
    validate(json.loads(reply["choices"][0]["message"]["content"]), SCHEMA)
    reply = post(http, RESPONSES, {"text": {"format": {"type": "json_object", "schema": SCHEMA}}}).json()
    validate(json.loads(reply["output"][-1]["content"][0]["text"]), SCHEMA)


@pytest.mark.parametrize(
    ("route", "fields"),
    [
        (TEXT, {"response_format": {"type": "text"}, "tools": [], "tool_choice": "auto"}),
        (CHAT, {"grammar": "", "regex": None, "min_tokens": 0, "ignore_eos": False, "n_predict": -1}),
        (CHAT, {"max_new_tokens": 400, "guided_decoding_backend": "outlines", "properties": {"user": "ann"}}),
        (CHAT, chat_tool(parameters=SCHEMA, input_schema=SCHEMA)),
        (RESPONSES, flat_tool(output_schema=SCHEMA)),
        (MESSAGES, {"parallel_tool_calls": True, "compaction": {"max_tokens": 9}}),
    ],
)
def test_a_field_that_leaves_the_reply_free_is_not_refused(http, route, fields):
    assert post(http, route, fields).status_code == 200


def said(*parts):
    return [{"role": "user", "content": list(parts)}]


IGNORED = [
    *[(route, {"skip_special_tokens": False}, "skip_special_tokens") for route in BODIES],
    (CHAT, {"separate_reasoning": False}, "separate_reasoning"),
    (CHAT, {"stream_options": {"continuous_usage_stats": True}}, "stream_options.continuous_usage_stats"),
    (CHAT, {"messages": said({"type": "text", "text": "Hi", "lang": "en"})}, "messages.0.content.0.lang"),
    (CHAT, {"thinking": {"type": "disabled", "clear_thinking": False}}, "thinking.clear_thinking"),
    (CHAT, chat_tool(beside={"strict": True}, timeout=3), "tools.0.strict, tools.0.function.timeout"),
    (RESPONSES, {"text": {"verbosity": "low"}}, "text.verbosity"),
    (
        RESPONSES,
        {"input": said({"type": "input_text", "text": "Hi", "lang": "en"})},
        "input.0.content.0.lang",
    ),
    (MESSAGES, {"messages": said({"type": "text", "text": "Hi", "lang": "en"})}, "messages.0.content.0.lang"),
    (MESSAGES, {"messages": [HI[0] | {"output_config": {"effort": "low"}}]}, "messages.0.output_config"),
]


@pytest.mark.parametrize(("route", "fields", "paths"), IGNORED, ids=[case[2] for case in IGNORED])
def test_an_unread_field_is_named_with_its_path(http, route, fields, paths):
    for twin in [route, *TWINS[route]]:
        reply = post(http, route, fields, twin).json()
        warnings = reply.get("completion", reply)["warnings"]
        assert f"Ignored fields that this server does not support: {paths}" in warnings


def test_warnings_stay_small_and_hide_no_constraint():
    junk = {f"{n}{'x' * 500}": 1 for n in range(3000)}
    hosted = [{"type": "web_search"}] * 3000
    body = {"input": [HI[0] | {"mood": "calm"}] * 3000, "tools": hosted, "text": junk}
    assert len("".join(DECODERS[RESPONSES](body).warnings)) < 4000
    assert decode_chat({"messages": body["input"]}).warnings[0].endswith(": messages.0.mood")
    for fields, path in [
        (junk | {"ebnf": "a"}, "ebnf"),
        ({"chat_template_kwargs": junk}, "chat_template_kwargs"),
    ]:
        with pytest.raises(Refusal) as refused:
            decode_chat({"messages": HI, **fields})
        assert refused.value.param == path


def test_what_real_clients_send_has_no_ignored_field():
    decoded = 0
    for record in read_lines(DATA / "clients" / "requests.jsonl"):
        decode, body = DECODERS.get(record["route"].partition("?")[0]), record["body"]
        if (
            decode
            and not {"thread", "previous_response_id"} & body.keys()
            and "item_reference" not in str(body)
        ):
            assert not [warning for warning in decode(body).warnings if "Ignored" in warning]
            decoded += 1
    assert decoded > 100


@pytest.mark.parametrize(
    ("route", "declare"),
    [
        (CHAT, chat_tool),
        (RESPONSES, flat_tool),
        (MESSAGES, lambda **fields: flat_tool("custom", input_schema=SCHEMA, **fields)),
    ],
)
def test_a_tools_options_mean_the_same_on_every_route(route, declare):
    def decode(**options):
        request = DECODERS[route](BODIES[route] | declare(**options))
        return len(request.tools), " ".join(request.warnings)

    assert decode(allowed_callers=["direct"], defer_loading=False) == (1, "")
    assert decode(defer_loading=True) == (
        1,
        "defer_loading is ignored: every tool is shown to the model from the start",
    )
    offered, warning = decode(allowed_callers=["programmatic"])
    assert offered == 0
    assert "left out" in warning
