"""A schema means what its declared draft says, to the grammar and to the final check alike."""

import json
import random
from collections import Counter

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from tests.grammar.schema.grammars import INTEGER, STRING, answer, assert_exact, record
from tests.support.oracle import oracle_for
from tests.support.schemas import small_values, tangled_schemas
from turnrail.chat import Answer, Refusal, Tool
from turnrail.grammar.schema import reader
from turnrail.grammar.values import answer_schema, tool_schema

DRAFT_4, DRAFT_6, DRAFT_7 = (f"http://json-schema.org/draft-0{number}/schema#" for number in (4, 6, 7))
DRAFT_2019, DRAFT_2020 = (f"https://json-schema.org/draft/{name}/schema" for name in ("2019-09", "2020-12"))
NUMBER = {"type": "number"}


def violation(schema, text):
    return answer_schema(Answer(schema)).violation(text)


@pytest.mark.parametrize(
    ("draft", "schema", "good", "bad"),
    [
        (DRAFT_7, {"type": "array", "prefixItems": [STRING], "items": INTEGER}, [1], ["x"]),
        (DRAFT_2019, {"type": "array", "prefixItems": [STRING], "items": INTEGER}, [1], ["x"]),
        (DRAFT_7, {"type": "array", "contains": STRING, "minContains": 0}, ["x"], []),
        (DRAFT_4, {"not": {"const": "x", **STRING}}, 1, "y"),
        (DRAFT_6, {"not": {"if": True, "then": {"minimum": 5}, **NUMBER}}, "x", 1),
        (DRAFT_7, {"oneOf": [{"type": "array", "prefixItems": [STRING]}, {"maxItems": 1}]}, ["x", 1], [1]),
        (DRAFT_2020, {"not": {"type": "object", "dependencies": {"a": ["b"]}}}, 1, {"a": 1}),
    ],
)
def test_a_keyword_of_another_draft_excuses_no_value(draft, schema, good, bad):
    assert_exact({"$schema": draft, **schema}, [good], [bad])


@pytest.mark.parametrize(
    ("draft", "schema", "good", "bad"),
    [
        (DRAFT_4, {"const": "x"}, "x", "y"),
        (DRAFT_4, {"oneOf": [record(["a"], a={"const": 1}), STRING]}, {"a": 1}, {"a": 2}),
        (DRAFT_7, {"type": "array", "prefixItems": [STRING]}, ["x", 1], [1]),
        (DRAFT_7, {"type": "object", "dependentRequired": {"a": ["b"]}}, {"a": 1, "b": 1}, {"a": 1}),
        (DRAFT_2020, {"type": "array", "items": [STRING], "additionalItems": False}, ["x"], ["x", 1]),
        (DRAFT_7, {**NUMBER, "minimum": 0, "exclusiveMinimum": True}, 0.5, 0),
        (DRAFT_4, {**NUMBER, "exclusiveMinimum": 0}, 0.5, 0),
    ],
)
def test_a_keyword_of_another_draft_is_not_dropped(draft, schema, good, bad):
    assert_exact({"$schema": draft, **schema}, [good], [bad], oracle=False)


def test_what_finishes_is_valid_under_the_declared_draft():
    seen = Counter()

    @settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
    @given(
        tangled_schemas(),
        st.sampled_from([DRAFT_6, DRAFT_7]),
        st.lists(small_values(), min_size=6, max_size=6),
    )
    def check(schema, draft, values):
        schema = {"$schema": draft, **schema}
        try:
            grammar = answer(schema)
        except Refusal:
            assume(False)
        rng, oracle = random.Random(0), oracle_for(schema)
        walks = [bytes(tokens).decode() for _ in range(4) if (tokens := grammar.sample(rng))]
        for text in [*walks, *map(json.dumps, values)]:
            if grammar.schema.violation(text) is None:
                seen["valid"] += 1
                assert oracle.is_valid(json.loads(text)), text
            elif grammar.exact:
                seen["invalid under an exact grammar"] += 1
                assert not grammar.admits(text), text

    check()
    assert seen["valid"] >= 150 and seen["invalid under an exact grammar"] >= 20, seen


def test_a_schema_that_its_draft_makes_impossible_is_refused_with_the_reason():
    schema = {"$schema": DRAFT_4, **record(["a"], a={**STRING, "not": {"const": "x"}})}
    with pytest.raises(Refusal, match=r"this draft has no const.*\$\.a: no value satisfies"):
        answer(schema)


def test_draft_4_takes_no_point_in_an_integer():
    assert violation({"$schema": DRAFT_4, **INTEGER}, "1.0").keyword == "type"
    assert violation({"$schema": DRAFT_6, **INTEGER}, "1.0") is None


def test_a_pasted_schema_keeps_its_own_draft():
    pasted = {"$schema": DRAFT_7, "type": "array", "contains": STRING, "minContains": 0}
    assert_exact(record(a=pasted), [{"a": ["x"]}], [{"a": []}])


def test_a_nested_draft_does_not_bring_back_the_stock_keywords():
    schema = record(a={"$schema": DRAFT_7, "pattern": "^(a+)+$", "multipleOf": 0.01})
    assert violation(schema, json.dumps({"a": "a" * 200 + "!"})).keyword == "pattern"
    assert violation(schema, '{"a": 19.99}') is None


def test_an_id_beside_a_reference_is_ignored_until_draft_2019():
    schema = {
        "$id": "http://x.test/base/",
        "definitions": {"s": {"$id": "http://x.test/foo.json", **STRING}, "n": {"$id": "foo.json", **NUMBER}},
        "allOf": [{"$id": "http://x.test/", "$ref": "foo.json"}],
    }
    assert_exact({"$schema": DRAFT_7, **schema}, [1], ["a"])
    assert_exact({"$schema": DRAFT_2019, **schema}, ["a"], [1])


def list_of(name, item):
    return {"$id": name, "$ref": "urn:x:list", "$defs": {"item": {"$dynamicAnchor": "item", **item}}}


LISTS = {
    "list": {
        "$id": "urn:x:list",
        "type": "array",
        "items": {"$dynamicRef": "#item"},
        "$defs": {"item": {"$dynamicAnchor": "item"}},
    },
    "numbers": list_of("urn:x:numbers", NUMBER),
    "strings": list_of("urn:x:strings", STRING),
}


def test_a_dynamic_reference_under_a_wrapper():
    assert_exact({"$id": "urn:x:main", "$ref": "urn:x:numbers", "$defs": LISTS}, [[1]], [["foo"]])


def test_a_dynamic_reference_means_something_else_on_each_path():
    schema = record(**{name: {"$ref": f"urn:x:{name}"} for name in LISTS}) | {"$defs": LISTS}
    good = {"list": [None], "numbers": [1], "strings": ["a"]}
    assert_exact(schema, [good], [good | {"numbers": ["a"]}, good | {"strings": [1]}])
    both = {"allOf": [{"$ref": "urn:x:numbers"}, {"$ref": "urn:x:strings"}], "$defs": LISTS}
    assert_exact(both, [[]], [[1], ["a"]])


@pytest.mark.parametrize("anchored", [True, False])
def test_a_recursive_reference_extends_only_an_anchored_schema(anchored):
    tree = {"$id": "urn:x:tree", "$recursiveAnchor": anchored, **record(next={"$recursiveRef": "#"})}
    named = {"$id": "urn:x:named", "$recursiveAnchor": True, "$ref": "urn:x:tree", **record(name=STRING)}
    schema = {"$schema": DRAFT_2019, "$ref": "urn:x:named", "$defs": {"tree": tree, "named": named}}
    value = {"next": {"name": 1}}
    assert oracle_for(schema).is_valid(value) != anchored
    assert (violation(schema, json.dumps(value)) is None) != anchored
    assert answer(schema).admits_value({"next": {"name": ""}}) == anchored


@pytest.mark.parametrize("reference", ["#count", "count.json", "#/components/schemas/Count"])
def test_references_reach_into_openapi_components(reference):
    count = {**INTEGER, "$anchor": "count"} if reference == "#count" else {**INTEGER, "$id": "count.json"}
    schemas = {"Count": count, "Empty": {"$schema": DRAFT_7, "properties": []}, "$schema": {}}
    schema = {**record(n={"$ref": reference}), "components": {"schemas": schemas}}
    assert_exact(schema, [{"n": 1}], [{"n": ""}], oracle=False)


def test_the_check_catches_what_the_reader_gets_wrong(monkeypatch):
    monkeypatch.delitem(reader._READINGS, "maximum")
    grammar = answer({**INTEGER, "maximum": 5, "title": "read without its maximum"})
    assert grammar.admits("6")
    assert grammar.schema.violation("6").keyword == "maximum"


def test_arguments_are_an_object_whatever_the_schema_says():
    assert tool_schema(Tool("tide", {"minProperties": 1}, {})).violation("[]").keyword == "type"
