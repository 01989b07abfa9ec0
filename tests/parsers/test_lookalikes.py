"""A JSON answer beside calls that are bare JSON too."""

import json
from dataclasses import replace

import pytest

from tests.parsers.generation import Generation, both_grammars, with_calls
from tests.parsers.shapes import LLAMA_TIDE, SHAPES, TIDE
from tests.support.requests import PING, answering, calls_of, function, record
from turnrail.chat import Refusal, Sampling, Token, fold
from turnrail.grammar.demand import Retry
from turnrail.runtime.prepare import Prepared
from turnrail.runtime.reply import CheckedReply
from turnrail.vocabulary import pack, unpack

TOOLS = [function("tide", record(days={"type": "integer"}))]
ANY_OBJECT = {"type": "json_object"}
STRING, OBJECT = {"type": "string"}, {"type": "object"}


@both_grammars
@pytest.mark.parametrize("name", ["bare_json", "optional_opener", "json_after_text"])
def test_any_object_is_an_answer_unless_it_is_shaped_as_a_call(name, shielded):
    generation = SHAPES[name].generation(shielded, tools=TOOLS, response_format=ANY_OBJECT)
    assert not generation.blueprint.loose
    for answer in (
        {},
        {"name": "tide"},
        {"name": "tide", "age": 9},
        {"name": "Ann", "parameters": {"z": 1}},
        {"a": 1, "parameters": 2, "b": [json.loads(LLAMA_TIDE)], "name": 3, "c": 4},
    ):
        reply = generation.read(json.dumps(answer))
        assert (json.loads(reply.text), reply.calls) == (answer, [])
    assert calls_of(generation.read(LLAMA_TIDE)) == [("tide", {"days": 2})]
    for broken in LLAMA_TIDE.replace("days", "daze"), LLAMA_TIDE[:-1] + ', "more": 1}':
        assert not generation.admits(broken)


def test_a_schema_with_the_keys_of_a_call_loses_only_the_tools_names():
    schema = record(name=STRING, parameters=OBJECT)
    generation = SHAPES["bare_json"].generation(True, tools=TOOLS, response_format=answering(schema))
    assert generation.read('{"name": "tides", "parameters": {"z": 1}}').calls == []
    assert not generation.admits('{"name": "tide", "parameters": {"z": 1}}')
    assert not generation.admits('{"name": "Ann", "parameters": {}, "more": 1}')


def test_an_array_is_an_answer_unless_it_starts_with_a_call():
    generation = SHAPES["bare_array"].generation(
        True, tools=TOOLS, response_format=answering({"type": "array"})
    )
    for answer in "[]", "[1]", '[{"name": "tide"}]', f"[1, {TIDE}]":
        assert generation.read(answer).text == answer
    assert calls_of(generation.read(f"[{TIDE}]")) == [("tide", {"days": 2})]
    assert not generation.admits(f"[{TIDE}, 1]")


def test_a_name_that_is_a_key_is_kept_from_the_answer():
    format = with_calls(SHAPES["bare_json"].format, heads=('{"{name}": ',))
    generation = Generation(format, True, tools=TOOLS, response_format=ANY_OBJECT)
    assert generation.read('{"port": 1}').text == '{"port": 1}'
    assert not generation.admits('{"tide": 1}')


def test_a_schema_whose_every_answer_is_a_call_is_refused_only_where_the_tool_may_be_called():
    answer = answering(record(name={"const": "tide"}, parameters=OBJECT))
    with pytest.raises(Refusal, match="would be read as a call") as refused:
        SHAPES["bare_json"].generation(True, tools=TOOLS, response_format=answer)
    assert refused.value.param == "tools"
    generation = SHAPES["bare_json"].generation(True, tools=TOOLS, tool_choice="none", response_format=answer)
    assert generation.read(LLAMA_TIDE).text == LLAMA_TIDE


def test_an_answer_that_could_start_with_another_marker_is_refused():
    with pytest.raises(Refusal, match="cannot tell a JSON answer"):
        Generation(replace(SHAPES["bare_json"].format, between='["'), True, response_format=ANY_OBJECT)


def reply_to(generation):
    prompt = unpack(pack(generation.prompt))
    prepared = Prepared(
        request=generation.request,
        format="shape",
        packed_prompt=prompt,
        prompt_tokens=len(prompt),
        mode=generation.parser().mode,
        max_tokens=200,
        limited_by_context=False,
        sampling=Sampling(),
        budgets=generation.budgets,
        blueprint=generation.blueprint,
        written="",
        warnings=(),
    )
    return CheckedReply(prepared)


@pytest.mark.parametrize("lead", ["", " "])
def test_an_answer_that_began_like_a_call_is_resampled_from_its_start(lead):
    distinct = {"type": "array", "items": STRING, "uniqueItems": True}
    format = replace(SHAPES["bare_json"].format, lead=lead)
    answer = answering(record(name=STRING, tags=distinct))
    generation = Generation(format, True, tools=TOOLS, response_format=answer, logprobs=True)
    generation.request = replace(generation.request, trace=True)
    reply, good = reply_to(generation), '{"name": "Bo", "tags": []}'
    for token in generation.ids(lead + '{"name": "Ann", "tags": ["a", "a"]}'):
        reply.take(token)
    assert reply.check() and reply.can_resample
    assert reply.rewind() == Retry()
    assert generation.vocabulary.decode(reply.ids) == lead
    for token in generation.ids(good):
        reply.take(token)
    assert reply.check() is None
    events = reply.finish()
    assert fold(events).text == good
    tokens = [event for event in events if isinstance(event, Token)]
    assert [token.id for token in tokens] == reply.ids
    assert generation.vocabulary.decode(token.id for token in tokens if token.channel == "response") == good


def cut_after(generation, text):
    reply = reply_to(generation)
    for token in generation.ids(text)[:-1]:
        reply.take(token)
    return reply.finish()


@pytest.mark.parametrize(
    ("name", "text", "fields"),
    [
        ("bare_json", '{"name": "Ann', {}),
        ("bare_json", '{"name": "Ann", "param', {"response_format": ANY_OBJECT}),
        ("optional_opener", '{"name":"tides"', {}),
        ("json_after_text", 'Aye. {"name": "Ann', {}),
        ("bare_array", '[{"name": "Ann', {"response_format": answering({"type": "array"})}),
        ("pythonic_first", "[Verse", {}),
    ],
)
def test_text_that_is_cut_where_it_looked_like_a_call_is_sent(name, text, fields):
    generation = SHAPES[name].generation(True, tools=TOOLS, **fields)
    generation.request = replace(generation.request, trace=True)
    events = cut_after(generation, text)
    assert (fold(events).text, fold(events).finished.reason) == (text, "length")
    assert [event.channel for event in events if isinstance(event, Token)] == ["response"] * len(text)


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_no_part_of_a_call_that_is_cut_is_sent_as_text(shape):
    generation = shape.generation(True, tools=[*TOOLS, PING])
    for markup in shape.calls:
        ids = generation.ids(markup)
        for end in range(len(ids)):
            parser = generation.parser()
            assert "Aye.".startswith(fold(parser.feed(ids[:end]) + parser.cut()).text), markup
