"""What OpenAI and Anthropic accept, and the habits of other servers' clients."""

import copy
import json

import pytest

from tests.support import derived
from tests.support.prompts import WITH_TOOLS, loaded
from tests.support.requests import answering, calls_of, chat, function, named, record, run, service_for
from tests.support.serving import client, events, scripted_service
from turnrail.chat import Refusal
from turnrail.runtime.engines.noise import NoiseEngine
from turnrail.runtime.service import Service

QUESTION = [{"role": "user", "content": "Ahoy"}]
BODIES = {
    "/v1/chat/completions": {"messages": QUESTION},
    "/v1/messages": {"messages": QUESTION, "max_tokens": 999},
    "/v1/responses": {"input": QUESTION},
}
ON = record(on={"type": "boolean"})


@pytest.mark.parametrize("name", [*(name for name in WITH_TOOLS if name != "kimi_k3"), *derived.SHAPES])
def test_a_tools_name_may_start_with_a_digit_or_a_dash(name):
    model = derived.model(name) if name in derived.SHAPES else loaded(name)
    service = Service(model, NoiseEngine(model.vocabulary))
    tools = [function(tool, ON) for tool in ("3d_view", "7", "-v")]
    for tool in ("3d_view", "-v"):
        reply = run(service, chat(tools=tools, tool_choice=named(tool), seed=1, max_tokens=2000))
        assert [called for called, _ in calls_of(reply)] == [tool]


def test_kimi_k3_keeps_its_makers_rule():
    with pytest.raises(Refusal, match="starts with a letter or an underscore") as refused:
        service_for("kimi_k3").prepare(chat(tools=[function("tide", ON), function("3d_view", ON)]))
    assert refused.value.param == "tools.1.function.name"


def spelled(string, integer, number, boolean, null, object, array):
    """A schema with each type, in places that are schemas and in places that only look like one."""
    return {
        "type": object,
        "properties": {
            "type": {"type": string, "default": {"type": "str"}},
            "const": {"type": [integer, null], "examples": [{"type": "INT"}]},
            "legs": {"type": array, "items": {"anyOf": [{"type": number}, {"$ref": "#/$defs/enum"}]}},
            "fixed": {"const": {"type": "dict"}},
        },
        "$defs": {"enum": {"type": boolean}},
    }


STANDARD = spelled("string", "integer", "number", "boolean", "null", "object", "array")


@pytest.mark.parametrize(
    "names",
    [
        ("STRING", "INTEGER", "NUMBER", "BOOLEAN", "NULL", "OBJECT", "ARRAY"),
        ("str", "int", "float", "bool", "None", "dict", "list"),
        ("String", "integer", "number", "boolean", "NoneType", "Dict", "tuple"),
        ("string", "integer", "number", "boolean", "None", "object", "array"),
    ],
)
def test_type_names_are_restated_for_the_model_and_the_grammar(names):
    schema = spelled(*names)
    sent = copy.deepcopy(schema)
    request = chat(tools=[function("tide", schema)], response_format=answering(schema))
    [tool] = request.tools
    shown = tool.declaration["function"]["parameters"]
    assert (
        json.dumps(shown)
        == json.dumps(tool.parameters)
        == json.dumps(request.answer.schema)
        == json.dumps(STANDARD)
    )
    assert schema == sent


def test_any_is_no_limit_and_an_unknown_name_is_refused_with_its_path():
    assert chat(response_format=answering(record(x={"type": "Any"}))).answer.schema == record(x={})
    with pytest.raises(Refusal, match=r"#/properties/x/type: 'List\[str\]' is not one of"):
        service_for("qwen3").prepare(chat(tools=[function("tide", record(x={"type": "List[str]"}))]))


@pytest.mark.parametrize("route", BODIES)
@pytest.mark.parametrize("hiding", [{"include_reasoning": False}, {"reasoning": {"exclude": True}}])
def test_reasoning_can_be_kept_out_of_the_reply(route, hiding):
    with client(scripted_service("qwen3", "<think>\nSecret plan.\n</think>\n\nAye.")) as http:
        assert "Secret plan." in http.post(route, json=BODIES[route]).text
        whole, streamed = (
            http.post(route, json=BODIES[route] | hiding | {"stream": s}) for s in (False, True)
        )
    assert "Secret" not in whole.text + streamed.text
    assert "Aye." in whole.text
    assert whole.json()["warnings"] == []
    assert events(streamed.text)


IMAGE = {"type": "input_image", "image_url": "data:image/png;base64,AAAA"}
VIEWING = {"type": "function_call", "name": "view", "arguments": "{}", "call_id": "c"}
CAPTION = {"type": "input_text", "text": "A chart."}


@pytest.mark.parametrize(
    ("items", "path", "line"),
    [
        (
            [VIEWING, {"type": "function_call_output", "call_id": "c", "output": [IMAGE, CAPTION]}],
            "input.2.output.0",
            "<tool_response>\n[image left out: this model reads text only]\nA chart.",
        ),
        (
            [{"type": "custom_tool_call_output", "call_id": "c", "output": [{"type": "input_file"}]}],
            "input.1.output.0",
            "[file left out",
        ),
        (
            [
                {
                    "type": "agent_message",
                    "author": "/lead",
                    "recipient": "/scout",
                    "content": [CAPTION, IMAGE],
                }
            ],
            "input.1.content.1",
            "user\nA chart.[image left out",
        ),
    ],
)
def test_what_a_tool_or_an_agent_sent_never_ends_a_conversation_on_responses(items, path, line):
    service = scripted_service("qwen3", "Aye.")
    with client(service) as http:
        reply = http.post("/v1/responses", json={"input": [*QUESTION, *items]}).json()
        own = http.post("/v1/responses", json={"input": [{"role": "user", "content": [IMAGE]}]}).json()
    assert reply["warnings"][0].startswith(path)
    assert line in service.model.vocabulary.decode(service.engine.jobs[0].prompt_ids)
    assert own["error"]["message"].endswith("does not support image input")


def test_an_output_that_no_call_asked_for_is_shown_under_its_tools_name():
    service = scripted_service("kimi_k3", "Aye.")
    output = {"type": "function_call_output", "name": "alarm", "namespace": "ship", "output": "Fire!"}
    with client(service) as http:
        assert http.post("/v1/responses", json={"input": [*QUESTION, output]}).status_code == 200
    prompt = service.model.vocabulary.decode(service.engine.jobs[0].prompt_ids)
    assert 'tool="ship__alarm" index="1"<|sep|>Fire!' in prompt
