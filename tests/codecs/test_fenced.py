from dataclasses import replace

import pytest

from tests.codecs.literal_formats import FENCE, GEMMA, Tool, rendered, same
from tests.grammar.schema.grammars import INTEGER, STRING, record, target_of
from turnrail.codecs.fenced import Fenced
from turnrail.grammar.schema.limits import ANY_ORDER
from turnrail.parsers.description import BadDescription
from turnrail.parsers.validation import validate

VALUES = [
    {},
    {"blank": "", "code": "007", "count": -3, "flag": True, "gone": None, "ratio": 2.5, "tiny": 1e-07},
    {"$top.n": 1, "first name": ' "Ann"\n\\n},a:[é潮🌊 ', "max-results": 5, "tag[0]": False},
    {"list": ["a b", None, [], {}], "map": {"deep": [{"Paris, France": 1}], "潮": {"on": False}}},
]


def fenced(markup):
    return markup.replace("`", FENCE)


@pytest.mark.parametrize("template", ["gemma4", "gemma4_v10"])
@pytest.mark.parametrize("shielded", [True, False])
@pytest.mark.parametrize("values", VALUES)
def test_what_a_template_writes_is_admitted_and_read_back(template, shielded, values):
    assert same(Tool(GEMMA, shielded=shielded).read(rendered(template, values)), values)


@pytest.mark.parametrize("values", VALUES)
def test_arguments_are_written_as_the_template_writes_them(values):
    assert Fenced().write(values) == rendered("gemma4_v10", values)


def test_required_keys_may_come_in_the_order_of_the_template():
    keys = list("zMaQbcDefg"[: ANY_ORDER + 1])
    wide = dict.fromkeys(keys, INTEGER)
    values = dict.fromkeys(keys, 1) | {"Box": dict.fromkeys(keys, 2)}
    assert (
        Tool(GEMMA, record(values, **wide, Box=record(keys, **wide))).read(rendered("gemma4", values))
        == values
    )


@pytest.mark.parametrize(
    "key", ["dc:title", "12:30", "a:true", "a:", ":", "https://a.b/c", "a: b", '"a"', "a}", "a "]
)
@pytest.mark.parametrize("value", [1, None, "x", [], {}])
def test_an_odd_declared_key_is_bare_as_in_the_template(key, value):
    values = {key: value, "zone": {key: value}}
    tool = Tool(GEMMA, record(**{key: {}}, zone=record(**{key: {}})))
    assert tool.read(rendered("gemma4", values)) == values


@pytest.mark.parametrize("key", ["", " a", "}", ",", "a:1,b", "a:[", "a: null}"])
def test_a_key_that_cannot_be_bare_is_fenced(key):
    for schema in record([key], **{key: INTEGER}), {"additionalProperties": INTEGER}:
        assert Tool(GEMMA, schema).read(fenced(f"`{key}`:1")) == {key: 1}


def test_a_value_has_the_type_of_its_schema():
    tool = Tool(GEMMA, record(n=INTEGER, pin=STRING, unit={"enum": ["m", "ft", 1]}))
    assert tool.read(fenced("n: 1, pin: `1`,unit:`ft`")) == {"n": 1, "pin": "1", "unit": "ft"}
    for source in "n:`1`", "pin:1", 'pin:"1"', "unit:m", "unit:`1`", "unit:``", "`n`:1", "n:1,", "pin:`a":
        assert tool.read(fenced(source)) is None, source


@pytest.mark.parametrize("shielded", [True, False])
@pytest.mark.parametrize("schema", [STRING, {"const": f"a{FENCE},b:1}}<tool_call|>"}])
def test_a_fence_in_ordinary_tokens_is_text(shielded, schema):
    tool, text = Tool(GEMMA, record(text=schema), shielded=shielded), f"a{FENCE},b:1}}<tool_call|>"
    fence = tool.encode(FENCE)
    assert tool.read([*b"text:", *fence, *text.encode(), *fence]) == {"text": text}
    assert tool.read([*b"text:", *fence, *tool.encode(text), *fence]) is None
    assert tool.read([*f"text:{FENCE}".encode(), *text.encode(), *fence]) is None


def test_a_fence_must_be_a_control_token():
    format = replace(GEMMA, calls=replace(GEMMA.calls, arguments=Fenced("<escape>")))
    with pytest.raises(BadDescription, match=r"calls\.arguments\.fence"):
        validate(target_of(format).syntax)
