"""The keyed shapes through a whole service: resampling, closing at the limit, and outlines."""

import asyncio

import pytest

from tests.codecs.keyed_shapes import NESTED_XML, SHAPES, served
from tests.support.requests import calls_of, chat, function, record, run
from tests.support.scripted import ScriptedEngine
from tests.support.thinning import thinned
from turnrail.parsers.writing import WrittenCall, write_calls
from turnrail.runtime.service import Service

MUSTER = function("muster", record(crew={"type": "array", "items": {"type": "string"}, "uniqueItems": True}))
WRITE = function(
    "write",
    record(
        tags={"type": "array", "items": record(name={"type": "string"})},
        page={"type": "string"},
        days={"type": "integer"},
    ),
)
PAGE = {"tags": [{"name": "a b"}], "page": "<b>x</parameter> ]] </param>\n", "days": 2}
NO_THINKING = {"tool_choice": "required", "chat_template_kwargs": {"thinking": False}}

_FORMATS = {name: SHAPES[name] for name in ("minimax", "minicpm", "minicpm_tokens", "separated")}
every_kind = pytest.mark.parametrize(
    "format", [*_FORMATS.values(), NESTED_XML], ids=[*_FORMATS, "nested_xml"]
)


def scripted(format, *scripts):
    model = served(thinned("qwen3"), format)
    return Service(model, ScriptedEngine(model.vocabulary, *scripts))


def call(format, name, arguments):
    return write_calls(format.calls, [WrittenCall(name, arguments)]).lstrip()


@every_kind
def test_a_bad_call_is_resampled_from_its_arguments(format):
    good = {"crew": ["Ann", "Bo"]}
    again = format.calls.arguments.write(good) + format.calls.tail
    service = scripted(format, call(format, "muster", {"crew": ["Ann", "Ann"]}), again)
    completion = run(service, chat(tools=[MUSTER], **NO_THINKING))
    assert (calls_of(completion), completion.finished.resamples) == ([("muster", good)], 1)


@every_kind
@pytest.mark.parametrize("stride", [13, pytest.param(1, marks=pytest.mark.slow)])
def test_a_call_that_is_cut_anywhere_can_be_closed(format, stride):
    script = call(format, "write", PAGE)
    service = scripted(format, script)
    for limit in range(1, len(service.model.vocabulary.encode_markup(script)), stride):
        completion = run(service, chat(tools=[WRITE], max_tokens=limit, close_at_limit=True, **NO_THINKING))
        assert [call.complete for call in completion.calls] == [True], limit
        assert calls_of(completion)[0][1].keys() == PAGE.keys()


@pytest.mark.slow
@pytest.mark.parametrize("format", [SHAPES["minicpm"], NESTED_XML], ids=["minicpm", "nested_xml"])
def test_a_cut_call_gets_each_required_key_in_its_own_object(format):
    free = {"additionalProperties": {"type": "integer"}}
    crew = {"type": "array", "items": record(rank={"type": "integer"}) | free, "minItems": 2}
    schema = record(text={"type": "string"}, crew=crew, port={"type": "integer"}) | free
    service = scripted(format, call(format, "log", {"text": "so " * 99}))
    request = chat(tools=[function("log", schema)], max_tokens=48, close_at_limit=True, **NO_THINKING)
    ((_, arguments),) = calls_of(run(service, request))
    assert arguments.keys() == {"text", "crew", "port"}
    assert [member.keys() for member in arguments["crew"]] == [{"rank"}] * 2


def test_an_outline_shows_the_markers_of_an_argument():
    admitted = asyncio.run(scripted(SHAPES["minimax"]).admit(chat(tools=[MUSTER])))
    layout = r'each as `<parameter name="{key}">` value `</parameter>\n`'
    assert layout in admitted.prepared.blueprint.outline()
