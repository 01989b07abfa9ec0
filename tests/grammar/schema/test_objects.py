import json

import pytest

from tests.grammar.schema.grammars import (
    INTEGER,
    STRING,
    answer,
    assert_checked_afterwards,
    assert_exact,
    record,
)


def test_required_and_optional_properties():
    schema = record(["b"], a=INTEGER, b=STRING, c=INTEGER)
    assert_exact(
        schema,
        [{"b": ""}, {"a": 1, "b": "x"}, {"b": "x", "c": 2}, {"a": 1, "b": "x", "c": 2}],
        [{}, {"a": 1}, {"a": 1, "c": 2}, {"b": 1}, [], None],
    )


def test_listed_properties_close_an_object_unless_it_says_otherwise():
    extra = {"a": 1, "more": 2}
    assert not answer(record(a=INTEGER)).admits_value(extra)
    assert answer({**record(a=INTEGER), "additionalProperties": True}).admits_value(extra)
    assert answer({"type": "object"}).admits_value(extra)
    assert answer({"type": "object", "properties": {}}).admits_value(extra)
    assert answer(None).admits_value(extra)
    assert not answer(None).admits_value([extra])


def test_required_names_without_properties():
    schema = {"type": "object", "required": ["id"], "additionalProperties": INTEGER}
    assert_exact(schema, [{"id": 1}, {"id": 1, "n": 2}], [{}, {"id": "x"}, {"n": 2}])
    assert_exact(record(["id"], a=INTEGER), [{"a": 1, "id": [None]}], [{"a": 1}])


@pytest.mark.parametrize("spelling", ['"a"', r'"\u0061"', '"é"', r'"\u00e9"'])
def test_a_free_key_cannot_shadow_a_declared_one(spelling):
    grammar = answer({**record(a=INTEGER, é=INTEGER), "additionalProperties": STRING})
    assert not grammar.admits(f'{{{spelling}: "text"}}')
    assert grammar.admits('{"aa": "text", "": "text"}')


def test_pattern_properties_apply_to_declared_and_free_keys():
    schema = {
        **record(x_id={"type": ["integer", "string"]}),
        "patternProperties": {"^x_": INTEGER, "_s$": {"minimum": 5}},
        "additionalProperties": False,
    }
    assert_exact(
        schema,
        [{"x_id": 1}, {"x_a": 1}, {"x_s": 5}, {"y_s": "text"}],
        [{"x_id": "1"}, {"x_a": "1"}, {"x_s": 4}, {"y": 1}],
    )


def test_property_names():
    listed = {"type": "object", "propertyNames": {"enum": ["r", "g"]}, "additionalProperties": INTEGER}
    assert_exact(listed, [{}, {"r": 1, "g": 2}], [{"b": 1}, {"r": "1"}])
    short = {"type": "object", "propertyNames": {"maxLength": 2, "pattern": "^[a-z]"}}
    assert_exact(short, [{"ab": 1}], [{"abc": 1}, {"1": 1}])


def test_property_counts():
    schema = {**record(a=INTEGER, b=INTEGER, c=INTEGER), "minProperties": 1, "maxProperties": 2}
    assert_exact(schema, [{"c": 1}, {"a": 1, "c": 1}], [{}, {"a": 1, "b": 1, "c": 1}])
    assert_exact(
        {"type": "object", "minProperties": 1, "maxProperties": 1}, [{"k": 1}], [{}, {"k": 1, "l": 1}]
    )


def test_a_repeated_free_key_does_not_pass_for_two():
    schema = {"type": "object", "minProperties": 2}
    assert_checked_afterwards(schema, {"a": 1, "b": 1}, {"a": 1}, "minProperties")
    assert answer(schema).schema.violation('{"a": 1, "a": 2}').keyword == "minProperties"


def test_an_object_opens_if_its_listed_properties_are_too_few():
    assert answer({**record(a=INTEGER), "minProperties": 2}).admits_value({"a": 1, "b": 2})
    assert answer({**record(a={"type": "null", "const": 1}), "minProperties": 1}).admits_value({"b": 2})


def test_boolean_schemas():
    assert_exact(record(never=False, any=True), [{}, {"any": [1, {"k": None}]}], [{"never": 1}])


def test_unevaluated_properties_see_through_all_of():
    schema = {"allOf": [record(a=INTEGER), record(b=INTEGER)], "unevaluatedProperties": STRING}
    assert_exact(schema, [{"a": 1, "b": 2, "c": "x"}], [{"c": 1}, {"a": "x"}])


def test_a_constant_evaluates_no_property():
    schema = {"enum": [{"a": 1}, None], "unevaluatedProperties": False}
    assert_checked_afterwards(schema, None, {"a": 1}, "unevaluatedProperties")


@pytest.mark.parametrize("key", ["", " ", 'q"\\', "\n\0", "鬒🌊", "<|close|>", "{0}"])
def test_any_text_can_be_a_key(key):
    grammar = answer(record([key], **{key: INTEGER}))
    assert grammar.admits_value({key: 1})
    assert grammar.admits_tokens(json.dumps({key: 1}).encode())
    assert not grammar.admits_value({key + "x": 1})
