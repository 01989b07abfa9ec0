import pytest

from tests.grammar.schema.grammars import INTEGER, NULL, STRING, assert_exact, record, target_of
from turnrail.chat import Tool
from turnrail.formats.kimi_k3 import KIMI_K3
from turnrail.grammar.fragments import arguments_fragment
from turnrail.grammar.values import tool_schema

DRAFT_4 = "http://json-schema.org/draft-04/schema#"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"


def test_siblings_of_a_reference_hold_unless_the_draft_says_otherwise():
    schema = {"$ref": "#/definitions/n", "minimum": 5, "definitions": {"n": INTEGER}}
    assert_exact(schema, [5], [4, 5.5])
    assert_exact({**schema, "$schema": DRAFT_7}, [4, 5], [5.5])


def test_recursion():
    tree = record(["n"], n=INTEGER, children={"type": "array", "items": {"$ref": "#"}})
    assert_exact(
        tree, [{"n": 1, "children": [{"n": 2, "children": [{"n": 3}]}]}], [{"n": 1, "children": [{}]}]
    )


def test_two_recursive_schemas_intersect():
    def chain(name, value):
        return record(n=value, next={"anyOf": [{"$ref": f"#/$defs/{name}"}, NULL]})

    definitions = {"low": chain("low", {"maximum": 5}), "whole": chain("whole", INTEGER)}
    schema = {"allOf": [{"$ref": "#/$defs/low"}, {"$ref": "#/$defs/whole"}], "$defs": definitions}
    assert_exact(
        schema, [{"next": {"next": {"n": 5, "next": None}}}], [{"next": {"n": 6}}, {"next": {"n": 0.5}}]
    )


def test_a_branch_that_could_never_end_is_left_out():
    endless = record(["next"], next={"$ref": "#/$defs/endless"})
    schema = {**record(node={"$ref": "#/$defs/endless"}), "$defs": {"endless": endless}}
    assert_exact(schema, [{}], [{"node": {"next": {}}}])


@pytest.mark.parametrize(
    ("reference", "definition"),
    [
        ("#/$defs/a~1b%20c~0", INTEGER),
        ("#/$defs/a~1b c~0/anyOf/1", {"anyOf": [STRING, INTEGER]}),
        ("#count", {**INTEGER, "$anchor": "count"}),
        ("count.json", {**INTEGER, "$id": "count.json"}),
        ("https://example.com/tide.json#/$defs/a~1b c~0", INTEGER),
        ("inner.json", {"$id": "inner.json", "$ref": "#/$defs/n", "$defs": {"n": INTEGER}}),
    ],
)
def test_ways_to_name_a_subschema(reference, definition):
    schema = {"$id": "https://example.com/tide.json", "$ref": reference, "$defs": {"a/b c~": definition}}
    assert_exact(schema, [1], ["1"])


def test_a_dynamic_reference_means_the_outermost_anchor():
    tree = {"$id": "tree", "$dynamicAnchor": "node", **record(next={"$dynamicRef": "#node"})}
    schema = {
        "$id": "https://example.com/named",
        "$dynamicAnchor": "node",
        "$ref": "tree",
        "$defs": {"tree": tree},
    }
    schema |= record(["name"], name=STRING)
    assert_exact(schema, [{"next": {"name": ""}, "name": ""}], [{"next": {}, "name": ""}])


def test_definitions_that_nothing_uses_are_not_read():
    assert_exact({**INTEGER, "$defs": {"unused": {"$ref": "#/nowhere", "type": "float"}}}, [1], [""])


def test_the_rules_of_two_tools_with_like_named_definitions_do_not_clash():
    def rules(leaf):
        node = record(value=leaf, next={"$ref": "#/$defs/Node"})
        tool = Tool("tide", {**record(node={"$ref": "#/$defs/Node"}), "$defs": {"Node": node}}, {})
        return arguments_fragment(tool_schema(tool), target_of(KIMI_K3)).rules.definitions

    first, second = rules(STRING), rules(INTEGER)
    assert first != second
    common = first.keys() & second.keys()
    assert common and all(first[name] == second[name] for name in common)


def test_draft_4():
    bounded = {"$schema": DRAFT_4, **INTEGER, "minimum": 0, "exclusiveMinimum": True, "maximum": 2}
    assert_exact({**bounded, "exclusiveMaximum": False}, [1, 2], [0, 3])
    pair = {"$schema": DRAFT_4, "type": "array", "items": [STRING, INTEGER], "additionalItems": False}
    assert_exact(pair, [["a", 1]], [[1], ["a", 1, 1]])
    named = {"$schema": DRAFT_4, **record(a={"$ref": "#n"}, b={"id": "#n", **INTEGER})}
    assert_exact({**named, "dependencies": {"a": ["b"]}}, [{"a": 1, "b": 1}], [{"a": 1}, {"a": "", "b": 1}])


def test_nullable():
    assert_exact({**STRING, "nullable": True}, ["", None], [1], oracle=False)
    assert_exact({**STRING, "nullable": False}, [""], [None])
    referring = {"allOf": [{"$ref": "#/$defs/n"}], "nullable": True, "$defs": {"n": INTEGER}}
    assert_exact(referring, [1, None], [""], oracle=False)


def test_habits_of_serialisers_are_understood():
    unset = {**record(a={**STRING, "enum": None, "required": True}), "required": None, "$ref": None}
    assert_exact(unset, [{"a": ""}], [{}, {"a": 1}], oracle=False)
