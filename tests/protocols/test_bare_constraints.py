"""vLLM's and SGLang's constraints on the response text, on every route."""

import json
import re

import pytest
from jsonschema import validate

from tests.support.requests import TIDE
from tests.support.routes import BODIES, CHAT, HI, MESSAGES, RESPONSES, TEXT
from tests.support.serving import client, events, noise_service, scripted_service
from tests.support.walking import obeys
from turnrail.chat import TextGrammar
from turnrail.protocols.chat.decode import decode_chat
from turnrail.protocols.chat.to_body import chat_body
from turnrail.server.settings import Settings

pytestmark = pytest.mark.usefixtures("vocabularies")

SCHEMA = {"type": "object", "properties": {"a": {"enum": ["x"]}}, "required": ["a"]}
CALM = {"type": "object", "properties": {"calm": {"type": "boolean"}}, "required": ["calm"]}
LABELS, DIGITS, NESTED = ("invoice", "cv"), "[0-9]{3}", 'start: "(" start ")" | "x"'
SPELLINGS = [
    ({"structured_outputs": {"choice": LABELS}}, LABELS),
    ({"guided_choice": LABELS}, LABELS),
    ({"structured_outputs": {"regex": DIGITS}}, TextGrammar("regex", DIGITS)),
    ({"guided_regex": DIGITS}, TextGrammar("regex", DIGITS)),
    ({"regex": DIGITS}, TextGrammar("regex", DIGITS)),
    ({"structured_outputs": {"grammar": NESTED}}, TextGrammar("lark", NESTED)),
    ({"guided_grammar": NESTED}, TextGrammar("lark", NESTED)),
    ({"structured_outputs": {"json": CALM}}, CALM),
    ({"structured_outputs": {"json": json.dumps(CALM)}}, CALM),
    ({"structured_outputs": {"json_object": True}}, {"type": "object"}),
    ({"guided_json": SCHEMA}, SCHEMA),
    ({"json_schema": SCHEMA}, SCHEMA),
    ({"json_schema": json.dumps(SCHEMA)}, SCHEMA),
]


@pytest.fixture(scope="module")
def http(vocabularies):
    with client(noise_service("qwen3")) as http:
        yield http


def post(http, fields, route=CHAT):
    return http.post(route, json=BODIES[route] | {"seed": 1} | fields)


def finished_text(route, reply):
    assert reply.status_code == 200, reply.text
    body = reply.json()
    assert not [warning for warning in body["warnings"] if "Ignored" in warning]
    if route == RESPONSES:
        assert body["status"] == "completed"
        return body["output"][-1]["content"][0]["text"]
    if route == MESSAGES:
        assert body["stop_reason"] == "end_turn"
        return body["content"][-1]["text"]
    (choice,) = body["choices"]
    assert choice["finish_reason"] == "stop"
    return choice["text"] if route == TEXT else choice["message"]["content"]


@pytest.mark.parametrize("route", BODIES)
def test_every_spelling_is_enforced(http, route):
    for fields, allowed in SPELLINGS:
        text = finished_text(route, post(http, fields, route))
        if isinstance(allowed, dict):
            validate(json.loads(text), allowed)
        else:
            assert obeys(text, allowed), fields


def test_a_label_is_bare_where_the_prompt_opens_reasoning():
    body = {
        "messages": [{"role": "user", "content": "Classify: a bill."}],
        "structured_outputs": {"choice": LABELS},
    }
    with client(scripted_service("qwen3_5", "A bill asks for money.\n</think>\n\ninvoice")) as http:
        message = http.post(CHAT, json=body).json()["choices"][0]["message"]
        chunks = events(http.post(CHAT, json=body | {"stream": True}).text)
    assert (message["reasoning"], message["content"]) == ("A bill asks for money.", "invoice")
    assert "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks) == "invoice"


def test_a_completion_takes_response_format_and_keeps_its_own_fields(http):
    wanted = {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}}
    validate(json.loads(finished_text(TEXT, post(http, {"response_format": wanted}, TEXT))), SCHEMA)
    reply = post(http, {"regex": DIGITS, "n": 2, "echo": True}, TEXT).json()
    assert [bool(re.fullmatch(f"Hi{DIGITS}", choice["text"])) for choice in reply["choices"]] == [True, True]
    (choice,) = post(http, {"regex": DIGITS, "logprobs": 0}, TEXT).json()["choices"]
    assert "".join(choice["logprobs"]["tokens"]) == choice["text"]


def test_a_completion_is_checked_and_resampled_and_not_recorded():
    recorded = []
    settings = Settings(record=lambda *turn: recorded.append(turn))
    with client(scripted_service("qwen3", "ab-ba", "ba-ba"), settings) as http:
        reply = post(http, {"regex": r"([ab]{2})-\1"}, TEXT)
    assert finished_text(TEXT, reply) == "ba-ba"
    assert "Resample 1" in reply.json()["warnings"][0]
    assert recorded == []


@pytest.mark.parametrize(
    ("fields", "param", "words"),
    [
        ({"structured_outputs": {"structural_tag": "{}"}}, "structured_outputs.structural_tag", "`choice`"),
        ({"structured_outputs": {"choices": ["a"]}}, "structured_outputs", "`choice`"),
        ({"structured_outputs": {"choice": []}}, "structured_outputs.choice", "at least one"),
        ({"structured_outputs": {"choice": [1]}}, "structured_outputs.choice.0", "string"),
        ({"guided_choice": list(map(str, range(20_001)))}, "guided_choice", "at most"),
        ({"structured_outputs": {"choice": ["a"], "regex": "b"}}, "structured_outputs.regex", "only one"),
        ({"guided_choice": ["a"], "json_schema": SCHEMA}, "json_schema", "guided_choice"),
        (
            {"structured_outputs": {"json": SCHEMA, "disable_additional_properties": True}},
            "structured_outputs.disable_additional_properties",
            "additionalProperties",
        ),
        (
            {"structured_outputs": {"json": SCHEMA, "whitespace_pattern": " "}},
            "structured_outputs.whitespace_pattern",
            "--max-whitespace",
        ),
        ({"guided_grammar": 'root ::= "a"'}, "guided_grammar", "Lark"),
        ({"guided_grammar": "start: missing"}, "guided_grammar", "'missing'"),
        ({"regex": "(a"}, "regex", "invalid regex"),
        ({"regex": "a^b"}, "regex", "no text"),
        ({"json_schema": "{'a': 1}"}, "json_schema", "not valid JSON"),
        ({"json_schema": {"name": "a", "schema": SCHEMA}}, "json_schema", "the schema itself"),
        ({"guided_json": {"type": "nonsense"}}, "guided_json", "invalid schema"),
        ({"regex": DIGITS, "min_tokens": 9}, "min_tokens", "constraint"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("route", [CHAT, TEXT])
def test_what_cannot_be_enforced_is_refused_by_name(http, route, fields, param, words):
    reply = post(http, fields, route)
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, param)
    assert words in reply.json()["error"]["message"]


def test_one_constraint_may_be_stated_in_several_ways(http):
    fields = {
        "response_format": {"type": "json_object"},
        "guided_json": SCHEMA,
        "json_schema": json.dumps(SCHEMA),
        "structured_outputs": {"json": SCHEMA, "regex": None, "disable_any_whitespace": False},
        "guided_regex": "",
    }
    validate(json.loads(finished_text(CHAT, post(http, fields))), SCHEMA)


def test_a_stop_string_cannot_break_the_text(http):
    reply = post(http, {"guided_choice": ["a.b"], "stop": ["."]})
    assert finished_text(CHAT, reply) == "a.b"
    assert "stop: not applied" in reply.json()["warnings"][0]


def test_a_continued_turn_is_constrained_from_where_it_stands(http):
    fields = {"messages": [*HI, {"role": "assistant", "content": "It is:"}], "guided_choice": [" a", " b"]}
    assert finished_text(CHAT, post(http, fields)) in (" a", " b")
    assert post(http, fields | {"tools": [TIDE]}).json()["error"]["param"] == "tool_choice"


def test_close_at_limit_finishes_the_text(http):
    fields = {"regex": "[a-z ]{40,}END", "close_at_limit": True, "max_tokens": 3, "enable_thinking": False}
    text = post(http, fields).json()["choices"][0]["message"]["content"]
    assert re.fullmatch("[a-z ]{40,}END", text)


def test_the_model_is_told_what_is_allowed_unless_that_is_long(http):
    def prompt(labels):
        body = BODIES[CHAT] | {"guided_choice": labels}
        return http.post(f"{CHAT}/render?explain=true", json=body).json()["prompt"]

    assert 'nothing else:\n"invoice"\n"cv"' in prompt(LABELS)
    many = [f"label {number}" for number in range(5000)]
    assert "label" not in prompt(many)
    assert finished_text(CHAT, post(http, {"guided_choice": many})) in many


@pytest.mark.parametrize("fields", [fields for fields, _ in SPELLINGS])
def test_a_recording_keeps_the_constraint(fields):
    request = decode_chat(json.loads(json.dumps({"messages": HI, "confidence": True} | fields)))
    again = decode_chat(chat_body(request))
    for name in ("allowed", "schema"):
        assert getattr(again.answer, name, None) == getattr(request.answer, name, None)
    assert again.confidence
