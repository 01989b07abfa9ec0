import copy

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
