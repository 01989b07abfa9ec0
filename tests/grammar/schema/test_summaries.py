import copy

import pytest

from tests.grammar.schema.grammars import INTEGER, STRING, record, target_of
from turnrail.chat import Answer, Tool
from turnrail.formats.kimi_k3 import KIMI_K3
from turnrail.grammar.fragments import arguments_fragment
from turnrail.grammar.schema.summary import MAX_LENGTH
from turnrail.grammar.values import answer_schema, tool_schema

LOG = record(
    ["at"],
    at=record(["lat"], lat={"type": "number"}),
    unit={"enum": ["m", "ft"]},
    crew={"type": "array", "items": {"type": ["string", "null"]}},
    next={"$ref": "#"},
    **{"on deck": {"type": "object", "additionalProperties": {"type": "boolean"}}},
)


def test_summary():
    assert answer_schema(Answer(LOG)).summary() == (
        '{at: {lat: number}, unit?: "m" | "ft", crew?: (string | null)[], '
        'next?: …, "on deck"?: {[key]: boolean}}'
    )
    assert answer_schema(Answer({"type": "array", "prefixItems": [STRING]})).summary() == "[string, ...any[]]"
    assert len(answer_schema(Answer({"enum": list(range(1000))})).summary()) == MAX_LENGTH


@pytest.mark.parametrize(
    ("schema", "summary"),
    [
        (INTEGER | {"minimum": 1, "maximum": 90}, "integer(1..90)"),
        (INTEGER | {"minimum": 0, "multipleOf": 5}, "integer(>=0, multiple of 5)"),
        (INTEGER | {"minimum": -(2**53) + 1, "maximum": 2**53 - 1}, "integer"),
        (INTEGER | {"maximum": 2**64 + 1}, "integer(<=18446744073709551617)"),
        ({"type": "number", "exclusiveMinimum": 0, "maximum": 1.5}, "number(>0, <=1.5)"),
        (STRING | {"format": "date"}, "string(date)"),
        (STRING | {"format": "no such format"}, "string"),
        (STRING | {"minLength": 2}, "string(2.. chars)"),
        (
            STRING | {"minLength": 2, "maxLength": 2, "pattern": "^[a-z\n]+$"},
            r"string(2 chars, /^[a-z\n]+$/)",
        ),
        (STRING | {"pattern": "a" * 200}, f"string(/{'a' * 31}…/)"),
        (
            {"type": "array", "items": STRING, "maxItems": 3, "uniqueItems": True},
            "string[](0..3 items, unique)",
        ),
        (
            {"type": "array", "prefixItems": [STRING, INTEGER], "items": False, "minItems": 2},
            "[string, integer]",
        ),
        (
            {
                "type": "object",
                "additionalProperties": INTEGER,
                "propertyNames": {"maxLength": 8},
                "minProperties": 1,
            },
            "{[key(0..8 chars)]: integer}(1.. keys)",
        ),
    ],
)
def test_a_summary_shows_limits(schema, summary):
    assert answer_schema(Answer(schema)).summary() == summary


def test_keys_start_at_the_top_level():
    assert answer_schema(Answer(LOG)).keys == ("at", "unit", "crew", "next", "on deck", "lat")


def test_schemas_and_fragments_are_cached_by_content():
    first, again = (tool_schema(Tool(name, copy.deepcopy(LOG), {})) for name in ("log", "other"))
    assert first is again
    assert arguments_fragment(first, target_of(KIMI_K3)) is arguments_fragment(again, target_of(KIMI_K3))
    orders = [record(a=INTEGER, b=INTEGER), record(b=INTEGER, a=INTEGER)]
    assert len({answer_schema(Answer(schema)).digest for schema in orders}) == 2


def test_a_cached_schema_does_not_follow_changes_to_the_callers_object():
    document = {"enum": [["kept"]]}
    schema = answer_schema(Answer(document))
    document["enum"][0][0] = "changed"
    assert schema.violation('["kept"]') is None
