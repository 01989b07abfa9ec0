import json
from itertools import permutations

import pytest

from tests.grammar.schema.grammars import INTEGER, STRING, arguments, record
from turnrail.chat import Refusal, TextGrammar
from turnrail.codecs.keyed import Keyed
from turnrail.codecs.keyed_rules import MAX_FREE_KEY
from turnrail.formats.deepseek import DEEPSEEK_V4
from turnrail.formats.glm import GLM
from turnrail.formats.inkling import INKLING
from turnrail.formats.kimi_k3 import KIMI_K3
from turnrail.formats.qwen import QWEN3, QWEN3_5
from turnrail.grammar.schema.limits import ANY_ORDER

KEYED = {"kimi_k3": KIMI_K3, "qwen3_5": QWEN3_5, "glm": GLM, "deepseek_v4": DEEPSEEK_V4}
ALL = KEYED | {"qwen3": QWEN3, "inkling": INKLING}
KINDS = {str: "string", int: "number", bool: "boolean", type(None): "null", dict: "object", list: "array"}


def every(formats):
    return pytest.mark.parametrize("format", formats.values(), ids=formats)


def member(format, key, kind, text):
    codec = format.calls.arguments
    head = codec.head.replace("{type}", dict(codec.type_marks).get(kind, "")).replace(
        "{key}", codec.escape(key)
    )
    return head + text + codec.tail


def written(format, pairs):
    pairs = list(pairs.items() if isinstance(pairs, dict) else pairs)
    if not isinstance(format.calls.arguments, Keyed):
        return "{" + ", ".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in pairs) + "}"
    return "".join(
        member(format, key, KINDS[type(value)], value if isinstance(value, str) else json.dumps(value))
        for key, value in pairs
    )


@every(ALL)
def test_any_order_keeps_required_keys_and_forbids_repeats(format):
    grammar = arguments(record(["file"], file=INTEGER, start=INTEGER, lines=INTEGER), format)
    assert grammar.exact
    for count in range(4):
        for keys in permutations(["file", "start", "lines"], count):
            assert grammar.admits(written(format, dict.fromkeys(keys, 1))) == ("file" in keys)
    assert not grammar.admits(written(format, [("file", 1), ("start", 1), ("file", 1)]))
    assert not grammar.admits(written(format, {"file": 1, "other": 1}))


@every(ALL)
def test_many_required_arguments_come_in_an_order_that_the_prompt_showed(format):
    keys = list("zmaqbcdefghijk")
    few, many = keys[:ANY_ORDER], keys[: ANY_ORDER + 1]

    def admits(declared, order):
        grammar = arguments(record(declared, **dict.fromkeys(declared, INTEGER)), format)
        return grammar.admits(written(format, dict.fromkeys(order, 1)))

    assert admits(few, few[::-1])
    assert admits(many, many)
    assert admits(many, sorted(many)) == format.calls.sorted_keys
    assert not admits(many, many[::-1])


@every(ALL)
def test_a_wide_tool_with_few_required_arguments_takes_them_in_any_order(format):
    keys = list("zmaqbcdefghijk")
    grammar = arguments(record("mq", **dict.fromkeys(keys, INTEGER)), format)
    assert grammar.exact
    for order in keys, keys[::-1], "kqzm":
        assert grammar.admits(written(format, dict.fromkeys(order, 1)))
    assert not grammar.admits(written(format, dict.fromkeys("kzm", 1)))
    assert not grammar.admits(written(format, [(key, 1) for key in "mqm"]))
    assert not grammar.admits(written(format, [(key, 1) for key in "mq" + "z" * 13]))


@every(ALL)
def test_nested_required_keys_are_sorted_only_where_the_prompt_sorts_them(format):
    grammar = arguments(record(at=record(["lon", "lat"], lon=INTEGER, lat=INTEGER, up=INTEGER)), format)
    assert grammar.admits(written(format, {"at": {"up": 3, "lon": 1, "lat": 2}}))
    assert grammar.admits(written(format, {"at": {"lat": 2, "lon": 1}})) == format.calls.sorted_keys


@every(ALL)
@pytest.mark.parametrize("parameters", [None, {"type": "object", "properties": {}}])
def test_a_function_without_parameters_takes_no_arguments(format, parameters):
    grammar = arguments(parameters, format)
    assert grammar.admits(written(format, {}))
    assert not grammar.admits(written(format, {"a": 1}))


@every(ALL)
def test_a_union_at_the_root(format):
    grammar = arguments(
        {"anyOf": [record(["id"], id=INTEGER), record(["x", "y"], x=INTEGER, y=INTEGER)]}, format
    )
    assert grammar.admits(written(format, {"id": 1})) and grammar.admits(written(format, {"y": 1, "x": 2}))
    assert not grammar.admits(written(format, {"x": 1}))
    assert grammar.exact


@every(KEYED)
@pytest.mark.parametrize("shielded", [True, False])
def test_strings_are_raw_and_keep_their_whitespace(format, shielded):
    grammar = arguments(record(text=STRING, unit={"enum": ["m", " ft\n"]}), format, shielded=shielded)
    assert grammar.admits(written(format, {"text": '\t"0042" \\ 潮\n\n', "unit": " ft\n"}))
    assert not grammar.admits(written(format, {"unit": "m "}))
    assert not grammar.admits(written(format, {"unit": '"m"'}))
    assert not grammar.admits(written(format, {"text": format.controls[-1]}))


@every({"kimi_k3": KIMI_K3, "deepseek_v4": DEEPSEEK_V4})
def test_a_type_mark_agrees_with_its_value(format):
    grammar = arguments(record(shelf={"type": ["integer", "null"]}, pin=STRING), format)
    assert grammar.admits(member(format, "shelf", "number", "5"))
    assert grammar.admits(member(format, "shelf", "null", "null"))
    assert not grammar.admits(member(format, "shelf", "string", "5"))
    assert not grammar.admits(member(format, "pin", "number", "5"))


def test_the_quirks_of_each_format():
    schema = record(on={"type": ["boolean", "null"]}, flags={"type": "array", "items": {"type": "boolean"}})
    assert arguments(schema, QWEN3_5).admits(member(QWEN3_5, "on", "null", "None"))
    assert not arguments(schema, QWEN3_5).admits(member(QWEN3_5, "flags", "array", "[True]"))
    assert not arguments(schema, GLM).admits(member(GLM, "on", "boolean", "True"))
    assert arguments(schema, DEEPSEEK_V4).admits("\n")
    assert not arguments({**schema, "required": ["on"]}, DEEPSEEK_V4).admits("\n")
    block = '<|open|>json type="object"<|sep|>%s<|close|>json<|sep|>'
    assert arguments(schema, KIMI_K3).admits(block % '{"on": true}')
    assert not arguments(schema, KIMI_K3).admits(block % '{"on": 1}')
    escaped = '<|open|>argument key="a&quot;&amp;b" type="number"<|sep|>1<|close|>argument<|sep|>'
    assert arguments(record(**{'a"&b': INTEGER}), KIMI_K3).admits(escaped)


def test_a_value_cannot_hold_a_tail_that_is_only_text():
    grammar = arguments(record(text=STRING), QWEN3_5)
    assert grammar.admits(written(QWEN3_5, {"text": "a </parameter> b"}))
    assert not grammar.admits(written(QWEN3_5, {"text": "a\n</parameter> b"}))


def test_what_a_format_cannot_spell_is_left_out_or_refused():
    odd = {"a>\nb": INTEGER, "c": {"enum": ["x\n</parameter>", "y"]}}
    grammar = arguments(record(**odd), QWEN3_5)
    assert grammar.admits(written(QWEN3_5, {"c": "y"}))
    assert not grammar.admits(written(QWEN3_5, {"a>\nb": 1}))
    assert not grammar.admits(written(QWEN3_5, {"c": "x\n</parameter>"}))
    with pytest.raises(Refusal, match="delimiter"):
        arguments(record(["a>\nb"], **odd), QWEN3_5)


def test_a_portable_constant_that_spells_a_control_token_is_written_in_ordinary_tokens():
    grammar = arguments(record(text={"const": "<think>"}), GLM, shielded=False)
    before, after = map(grammar.vocabulary.encode_markup, member(GLM, "text", "string", "|").split("|"))
    assert grammar.admits_tokens([*before, *b"<think>", *after])
    assert not grammar.admits(written(GLM, {"text": "<think>"}))


@every(KEYED)
def test_free_keys_are_bounded_and_shadow_nothing(format):
    grammar = arguments({**record(n=INTEGER), "additionalProperties": {"type": "boolean"}}, format)
    assert grammar.admits(written(format, {"a-b 潮": True, "n": 1, "k" * MAX_FREE_KEY: False}))
    for key in ("n", "k" * (MAX_FREE_KEY + 1), "a\nb"):
        assert not grammar.admits(written(format, {key: True}))


@every(ALL)
def test_a_free_text_tool_follows_its_grammar(format):
    grammar = arguments(record(["input"], input=STRING), format, grammar=TextGrammar("regex", r"\d+\+\d+"))
    assert grammar.admits(written(format, {"input": "1+22"}))
    assert not grammar.admits(written(format, {"input": "1+22 "}))
    assert grammar.schema.violation('{"input": "1+"}').path == "$.input"


def test_the_schema_tells_a_parser_how_to_read_an_unmarked_value():
    either = {"anyOf": [{"type": "integer", "maximum": 9}, STRING]}
    parameters = {**record(pin=STRING, size=either), "patternProperties": {"^is_": {"type": "boolean"}}}
    schema = arguments(parameters, GLM).schema
    assert [schema.argument_kinds(key) for key in ("pin", "size", "is_open", "other")] == [
        {"string"},
        {"string", "number"},
        {"boolean"},
        set(),
    ]
    assert [schema.admits_argument("size", value) for value in (9, 10, None)] == [True, False, False]


def test_a_key_whose_type_depends_on_the_branch_is_checked_where_types_are_unmarked():
    branches = [
        record(["by", "key"], by={"const": by}, key=key) for by, key in (("id", INTEGER), ("name", STRING))
    ]
    assert arguments({"oneOf": branches}, KIMI_K3).exact
    assert not arguments({"oneOf": branches}, GLM).exact
