"""Inline tails, separators, CDATA and Python literals in keyed arguments."""

import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.codecs.keyed_shapes import SHAPES
from tests.grammar.schema.grammars import INTEGER, STRING, arguments, record, target_of
from turnrail.chat import fold
from turnrail.codecs.keyed import Keyed
from turnrail.formats.deepseek import DEEPSEEK_V4
from turnrail.formats.kimi_k3 import KIMI_K3
from turnrail.formats.qwen import QWEN3_5
from turnrail.parsers.description import BadDescription
from turnrail.parsers.parser import ReplyParser
from turnrail.parsers.validation import validate

MINIMAX, MINICPM, SEED = SHAPES["minimax"], SHAPES["minicpm"], SHAPES["seed"]
WORDS = {"type": "array", "items": STRING}
PAGE = record(["page"], page=STRING, days=INTEGER)

both_grammars = pytest.mark.parametrize("shielded", [True, False], ids=["shielded", "portable"])
every_shape = pytest.mark.parametrize("format", SHAPES.values(), ids=SHAPES)


def opened(grammar):
    """A parser that has read a call's head."""
    syntax = grammar.target.syntax
    calls, encode = syntax.format.calls, syntax.vocabulary.encode_markup
    parser = ReplyParser(syntax, encode(syntax.format.cues[0]), tools={"tide": grammar.schema})
    head = calls.heads[0].replace("{name}", "tide").replace("{index}", "1")
    return parser, parser.feed(encode(calls.open + calls.first + head))


def read(grammar, tokens):
    """The arguments as JSON text, or None unless they are one whole call and nothing else."""
    parser, events = opened(grammar)
    syntax = grammar.target.syntax
    tail = syntax.vocabulary.encode_markup(syntax.format.calls.tail)
    reply = fold(events + parser.feed([*tokens, *tail, syntax.stop_ids[0]]))
    whole = len(reply.calls) == 1 and reply.calls[0].complete and not (reply.text or parser.strays)
    return reply.calls[0].arguments if whole else None


def passed(grammar, markup):
    assert grammar.admits(markup), markup
    return json.loads(read(grammar, grammar.vocabulary.encode_markup(markup)))


def minimax(**values):
    return "".join(f'<parameter name="{key}">{value}</parameter>\n' for key, value in values.items())


def minicpm(**values):
    return "".join(f'<param name="{key}">{value}</param>' for key, value in values.items())


@every_shape
def test_each_shape_is_a_sound_description(format):
    assert validate(target_of(format).syntax) is None


@both_grammars
@pytest.mark.parametrize(
    "format", [*SHAPES.values(), KIMI_K3, DEEPSEEK_V4, QWEN3_5], ids=[*SHAPES, "kimi_k3", "deepseek", "qwen"]
)
def test_what_a_codec_writes_is_admitted_and_read_back(format, shielded):
    values = {
        "code": "007",
        "text": ' a "b" & \\\n <c> 潮\n',
        "empty": "",
        "count": -3,
        "on": True,
        "no": None,
    }
    values |= {"list": ["it's", 'a "b"\n', "é"], "map": {"deep": [{"n": 1.5}], "on": False, "no": None}}
    kinds = {str: "string", int: "integer", bool: "boolean", list: "array", dict: "object"}
    schema = record(**{key: {"type": kinds.get(type(value), "null")} for key, value in values.items()})
    grammar = arguments(schema, format, shielded=shielded)
    for written in values, {"code": "{type}"}, {}:
        assert passed(grammar, format.calls.arguments.write(written)) == written


def test_arguments_are_written_in_the_codecs_own_notation():
    values = {"a": "x < y", "b": "plain", "c": True, "d": ["é", None]}
    assert MINIMAX.calls.arguments.write(values) == minimax(a="x < y", b="plain", c="true", d='["é", null]')
    assert MINICPM.calls.arguments.write(values) == minicpm(
        a="<![CDATA[x < y]]>", b="plain", c="True", d='["é", None]'
    )
    assert SHAPES["separated"].calls.arguments.write({"a": 1, "b": 2}) == "<arg a>1</arg>\n<arg b>2</arg>"


@both_grammars
@pytest.mark.parametrize(
    "page",
    [
        "</parameter>",
        "End it with </parameter> and go on.",
        "End it with </parameter>\nand go on.",
        '<parameter name="a">1</parameter>\n',
        '<all>\n  <parameter name="a">1</parameter>\n  <parameter name="b">2</parameter>\n</all>',
        "<parameter>1</parameter>\n<parameter>2</parameter>\n</invoker>",
        '</invoke>\n<parameter name="days">2',
    ],
)
def test_a_value_may_quote_the_tags(page, shielded):
    grammar = arguments(PAGE, MINIMAX, shielded=shielded)
    assert grammar.exact
    assert passed(grammar, minimax(page=page)) == {"page": page}
    assert passed(grammar, minimax(page=page, days=2)) == {"page": page, "days": 2}


@both_grammars
@pytest.mark.parametrize("follower", ['<parameter name="other">', "</invoke>"])
@pytest.mark.parametrize("limits", [{}, {"minLength": 1}, {"maxLength": 5000}, {"pattern": "b"}])
def test_a_value_cannot_hold_its_tail_with_a_follower(follower, limits, shielded):
    grammar = arguments(record(page=STRING | limits), MINIMAX, shielded=shielded)
    assert grammar.admits(minimax(page="<b>"))
    assert not grammar.admits(minimax(page=f"<b></parameter>\n{follower}c"))


@both_grammars
def test_after_a_value_without_tags_the_mask_stops_a_wrong_follower_at_its_first_letter(shielded):
    def accepted(schema, markup):
        matcher = arguments(schema, MINIMAX, shielded=shielded)._constraint.matcher()
        return all(map(matcher.accept, markup.encode()))

    both, start = record(["page", "days"], page=STRING, days=INTEGER), minimax(page="Oban")
    assert accepted(both, start + "<p")
    assert not accepted(both, start + "</")
    assert not accepted(record(page=STRING), start + "<")


def test_a_value_streams_and_only_a_possible_ending_is_held_back():
    parser, _ = opened(arguments(PAGE, MINIMAX))

    def said(text):
        return "".join(event.text for event in parser.feed(text.encode()))

    assert said('<parameter name="page"><b>Ob') == '{"page": "<b>Ob'
    assert said("an</parameter>\n<param") == "an"
    assert said("s") == "</parameter>\\n<params"


def test_a_spelled_control_token_is_no_follower():
    grammar, page = arguments(PAGE, SEED), "<b></parameter>\n</function>\n</tool_call>"
    tokens = list(f"<parameter=page>{page}</parameter>\n".encode())
    assert grammar.admits_tokens(tokens)
    assert json.loads(read(grammar, tokens)) == {"page": page}


@both_grammars
def test_a_nested_string_needs_an_escape_only_where_it_could_end_the_value(shielded):
    schema = record(words=WORDS)
    ending = "</parameter>\n</invoke>"
    assert passed(arguments(schema, MINIMAX, shielded=shielded), minimax(words=json.dumps([ending]))) == {
        "words": [ending]
    }
    grammar = arguments(schema, MINICPM, shielded=shielded)
    for quote in "\"'":
        assert passed(grammar, minicpm(words=f"[{quote}</param>{quote}]")) == {"words": ["</param>"]}
        assert not grammar.admits(minicpm(words=f"[{quote}</param></function>{quote}]"))
    assert passed(grammar, minicpm(words=r'["\u003c/param></function>"]')) == {
        "words": ["</param></function>"]
    }


def test_a_constant_is_offered_only_in_the_ways_that_are_read_whole():
    ending = "a</param></function>"
    grammar = arguments(record(a={"enum": ["x", ending, "<![CDATA[y]]>"]}), MINICPM)
    for value in "x", ending, "<![CDATA[y]]>":
        assert passed(grammar, minicpm(a=f"<![CDATA[{value}]]>")) == {"a": value}
        assert grammar.admits(minicpm(a=value)) == (value == "x")


@both_grammars
def test_cdata_holds_the_endings_of_a_bare_value(shielded):
    grammar = arguments(PAGE, MINICPM, shielded=shielded)
    for page in "", "]", "a]]>b", '<param name="a">1</param><param name="days">2</param></function>':
        assert passed(grammar, minicpm(page=f"<![CDATA[{page}]]>", days=2)) == {"page": page, "days": 2}
    assert not grammar.admits(minicpm(page="<![CDATA[open"))
    assert not grammar.admits(minicpm(page="<![CDATA[<b>]]></param></function>]]>"))


def test_cdata_is_a_string_and_no_part_of_its_length():
    grammar = arguments(record(a={"type": ["string", "integer"], "maxLength": 2}, b=INTEGER), MINICPM)
    assert passed(grammar, minicpm(a="<![CDATA[12]]>")) == {"a": "12"}
    assert passed(grammar, minicpm(a="12")) == {"a": 12}
    assert not grammar.admits(minicpm(a="<![CDATA[123]]>"))
    assert not grammar.admits(minicpm(b="<![CDATA[1]]>"))


def test_a_separator_stands_only_between_arguments():
    keys = "abcdefghijklmn"
    for schema in record(a=INTEGER, b=INTEGER), record("b", **dict.fromkeys(keys, INTEGER)):
        grammar = arguments(schema, SHAPES["separated"])
        assert passed(grammar, "<arg b>1</arg>\n<arg a>2</arg>") == {"b": 1, "a": 2}
        for wrong in "<arg b>1</arg><arg a>2</arg>", "<arg b>1</arg>\n", "\n<arg b>1</arg>":
            assert not grammar.admits(wrong)


@pytest.mark.parametrize(
    ("field", "codec"),
    [
        ("tail", Keyed("<a {key}>", '"/>')),
        ("tail", Keyed("<a {key}>", "]")),
        ("tail", Keyed(" {key}=", ";")),
        ("tail", Keyed("<{key}>", "</a>")),
        ("cdata", Keyed("<a {key}>", "\n</a>\n", cdata=True)),
        ("separator", Keyed("<a {key}>", "<tool_call>", separator="</invoke>\n")),
        ("loose_tail", replace(QWEN3_5.calls.arguments, tail="</parameter>\n")),
        ("loose_tail", replace(QWEN3_5.calls.arguments, separator="\n")),
    ],
)
def test_a_codec_that_could_be_misread_is_refused_by_its_field(field, codec):
    format = replace(MINIMAX, calls=replace(MINIMAX.calls, arguments=codec))
    with pytest.raises(BadDescription, match=f"^calls.arguments.{field}: "):
        validate(target_of(format).syntax)


OLD_QWEN_CODER = replace(
    QWEN3_5, calls=replace(QWEN3_5.calls, arguments=replace(QWEN3_5.calls.arguments, python_literals=True))
)
_TEXTS = st.text(st.characters(codec="utf-8") | st.sampled_from("'\"\\\n/"), max_size=6)
_SCALARS = st.none() | st.booleans() | st.integers(-(10**9), 10**9) | st.sampled_from([2.5, 1e-07]) | _TEXTS
_NESTED = st.recursive(
    st.lists(_SCALARS, max_size=3), lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_TEXTS, inner)
)


@pytest.mark.parametrize("format", [MINICPM, OLD_QWEN_CODER], ids=["inline", "own_line"])
@pytest.mark.parametrize(
    "kinds", [["array", "object"], ["array", "object", "string"]], ids=["nested", "or_text"]
)
@settings(max_examples=30, derandomize=True, deadline=None)
@given(value=_NESTED)
def test_a_nested_value_is_read_as_python_or_json_wrote_it(format, kinds, value):
    grammar, codec = arguments(record(a={"type": kinds}), format), format.calls.arguments
    for text in repr(value), json.dumps(value), json.dumps(value, ensure_ascii=False, indent=1):
        assert passed(grammar, codec.head.format(key="a") + text + codec.tail) == {"a": value}


def test_a_python_literal_follows_its_schema_and_streams():
    grammar = arguments(record(at=record(["on"], on={"type": "boolean"}, by={"enum": ["a\nb"]})), MINICPM)
    assert passed(grammar, minicpm(at=r"""{'on': False, "by": 'a\nb',}""")) == {
        "at": {"on": False, "by": "a\nb"}
    }
    for wrong in "{'on': 1}", "{'off': True}", "{}", "{'on': True, 'by': 'a\nb'}":
        assert not grammar.admits(minicpm(at=wrong))
    events = opened(arguments(record(words=WORDS), MINICPM))[0].feed(b"""<param name="words">['a"b', 'Ob""")
    assert "".join(event.text for event in events) == r'{"words": ["a\"b", "Ob'


@pytest.mark.parametrize("text", ["[1 2]", "['a'", "['a'] and more", "[a]", "{'a'}", "['a'] "])
def test_text_that_only_begins_like_a_literal_stays_text(text):
    assert passed(arguments(record(a={}), MINICPM), minicpm(a=text)) == {"a": text}
