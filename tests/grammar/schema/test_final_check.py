import itertools
import json

import pytest

from tests.grammar.schema.grammars import INTEGER, STRING, record
from turnrail.chat import Answer
from turnrail.grammar.schema.judge import Judge
from turnrail.grammar.values import answer_schema


def violation(schema, text):
    return answer_schema(Answer(schema)).violation(text)


@pytest.mark.parametrize(
    "text",
    ["", "{", '{"a": 1} x', "NaN", "-Infinity", "1e999", r'"\ud800"', '"\ud800"', '"\t"', "[" * 100_000],
)
def test_only_strict_json_passes(text):
    assert violation({}, text).keyword == "json"


def test_a_key_may_repeat_only_where_no_grammar_could_prevent_it():
    assert "written twice" in violation(record(a=INTEGER), '{"a": 1, "a": 2}').message
    free = {"type": "object", "additionalProperties": INTEGER}
    assert violation(free, '{"a": 1, "a": 2}') is None
    assert violation(free, '{"a": 1, "a": ""}').keyword == "type"


def test_a_violation_names_the_keyword_and_the_path():
    stop = record(name={**STRING, "maxLength": 3})
    schema = {**record(stops={"type": "array", "items": {"$ref": "#/$defs/stop"}}), "$defs": {"stop": stop}}
    found = violation(schema, json.dumps({"stops": [{}, {"name": "x" * 10_000}]}))
    assert (found.keyword, found.path) == ("maxLength", "$.stops[1].name")
    assert found.message.endswith("is too long") and len(found.message) < 400


@pytest.mark.parametrize("place", ["pattern", "patternProperties", "unevaluatedProperties"])
def test_a_pattern_cannot_hang_it(place):
    pattern, text = "^(a+)+$", "a" * 200 + "!"  # Backtracking would take 2**200 steps.
    if place == "pattern":
        assert violation({"pattern": pattern}, json.dumps(text))
    else:
        closing = "additionalProperties" if place == "patternProperties" else place
        assert violation({"patternProperties": {pattern: {}}, closing: False}, json.dumps({text: 1}))


@pytest.mark.parametrize("combinator", ["anyOf", "allOf", "oneOf"])
def test_shared_branches_are_tried_once(combinator, monkeypatch):
    visits, enter = itertools.count(1), Judge.enter

    def counted(judge, schema, instance):
        assert next(visits) < 1000, "the 2**40 paths through the schema are being tried one by one"
        return enter(judge, schema, instance)

    monkeypatch.setattr(Judge, "enter", counted)
    definitions, value = {"0": INTEGER}, "leaf"
    for level in range(1, 41):
        branches = [record(n={"$ref": f"#/$defs/{level - 1}"}, tag={"const": tag}) for tag in "ab"]
        definitions[str(level)], value = {combinator: branches}, {"n": value}
    schema = {"$ref": "#/$defs/40", "$defs": definitions}
    assert violation(schema, json.dumps(value))
    assert (violation(schema, json.dumps(value).replace('"leaf"', "1")) is None) == (combinator != "oneOf")
    assert next(visits) > 80
