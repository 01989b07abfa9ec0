"""Arguments as XML at every depth, spelled as MiniMax M3's template spells them. `§` is the control token."""

import json
from dataclasses import replace

import pytest

from tests.codecs.keyed_shapes import MARK, NESTED_XML
from tests.codecs.test_keyed_shapes import WORDS, both_grammars, opened, passed, read
from tests.grammar.schema.grammars import INTEGER, STRING, arguments, record, target_of
from turnrail.chat import Refusal
from turnrail.codecs.nested_xml import NestedXml
from turnrail.parsers.description import BadDescription
from turnrail.parsers.validation import validate

STOPS = {"type": "array", "items": record(["port"], port=STRING, days=INTEGER), "minItems": 1, "maxItems": 2}


def xml(text):
    return text.replace("§", MARK)


def element(key, content):
    return xml(f"§<{key}>{content}§</{key}>")


def items(*contents):
    return "".join(element("item", content) for content in contents)


@both_grammars
def test_the_schema_gives_each_element_its_type(shielded):
    grammar = arguments(record(stops=STOPS, on={"type": "boolean"}), NESTED_XML, shielded=shielded)
    markup = xml("§<stops>§<item>§<port>007§</port>§<days>2§</days>§</item>§</stops>§<on>true§</on>")
    values = {"stops": [{"port": "007", "days": 2}], "on": True}
    assert grammar.exact
    assert passed(grammar, markup) == values
    assert NESTED_XML.calls.arguments.write(values) == markup


@both_grammars
def test_what_breaks_the_schema_or_the_nesting_is_refused(shielded):
    grammar, stop = arguments(record(stops=STOPS), NESTED_XML, shielded=shielded), element("port", "a")
    assert grammar.admits(element("stops", items(stop, stop)))
    for wrong in "", items(stop, stop, stop), items(""), items(stop + element("days", "x")), stop:
        assert not grammar.admits(element("stops", wrong))
    assert not grammar.admits(element("stops", items(xml("§<port>a§</days>"))))


@pytest.mark.parametrize(
    ("schema", "content", "value"),
    [
        (STRING, "", ""),
        (WORDS, "", []),
        (record(a=INTEGER), "", {}),
        ({"type": ["integer", "null"]}, "", None),
        ({"type": ["array", "null"]}, "null", None),
        ({"type": ["string", "integer"]}, "2", 2),
        ({"type": ["string", "integer"]}, "2 pm", "2 pm"),
        ({"enum": ["1", 2]}, "1", "1"),
        ({}, "[1]", "[1]"),
        ({}, items("1", "a", element("src/a.py", "true")), [1, "a", {"src/a.py": True}]),
        (
            record(item=INTEGER, invoke=STRING),
            element("item", "1") + element("invoke", ""),
            {"item": 1, "invoke": ""},
        ),
        ({"type": "array", "prefixItems": [STRING], "items": INTEGER}, items("1", "1"), ["1", 1]),
        ({"$ref": "#"}, element("a", element("a", "")), {"a": {"a": {}}}),
    ],
)
def test_an_element_is_read_as_its_schema_allows(schema, content, value):
    grammar = arguments(record(a=schema), NESTED_XML)
    assert passed(grammar, element("a", content)) == {"a": value}


def test_an_object_cannot_have_the_key_of_an_item_where_an_array_may_stand():
    grammar = arguments(record(a={}), NESTED_XML)
    assert not grammar.admits(element("a", element("item", "1") + element("b", "2")))


def test_a_string_may_spell_any_tag():
    grammar, text = arguments(record(a=STRING), NESTED_XML), f"<b></a>{MARK}</a>{MARK}</invoke>\n"
    tokens = [*grammar.vocabulary.encode_markup(xml("§<a>")), *text.encode()]
    tokens += grammar.vocabulary.encode_markup(xml("§</a>"))
    assert grammar.admits_tokens(tokens)
    assert json.loads(read(grammar, tokens)) == {"a": text}


def test_a_nested_string_streams():
    grammar = arguments(record(stops=STOPS), NESTED_XML)
    events = opened(grammar)[0].feed(grammar.vocabulary.encode_markup(xml("§<stops>§<item>§<port>Ob")))
    assert "".join(event.text for event in events) == '{"stops": [{"port": "Ob'


def test_a_union_of_objects_waits_for_the_final_check():
    union = {"anyOf": [record(["id"], id=INTEGER), record(["id", "by"], id=STRING, by=STRING)]}
    assert not arguments(record(a=union), NESTED_XML).exact


def test_a_key_that_no_tag_can_hold_is_left_out_or_refused():
    odd = {"a>b": INTEGER, "/c": INTEGER}
    grammar = arguments(record(**odd), NESTED_XML)
    assert grammar.admits("") and not any(grammar.admits(element(key, "1")) for key in odd)
    with pytest.raises(Refusal, match="delimiter"):
        arguments(record(at=record(["/c"], **odd)), NESTED_XML)


@pytest.mark.parametrize("fields", [{"arguments": NestedXml("ns:")}, {"tail": "</tool_call>"}])
def test_a_description_that_could_be_misread_is_refused(fields):
    assert validate(target_of(NESTED_XML).syntax) is None
    with pytest.raises(BadDescription, match=r"^calls\.arguments\.mark: "):
        validate(target_of(replace(NESTED_XML, calls=replace(NESTED_XML.calls, **fields))).syntax)
