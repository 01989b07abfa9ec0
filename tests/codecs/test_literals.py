"""What holds for each codec whose arguments are literals."""

import json
import random
from dataclasses import replace

import pytest

from tests.codecs.literal_formats import FORMATS, Tool, same
from tests.grammar.schema.grammars import INTEGER, STRING, arguments, is_valid, record, target_of
from tests.support.walks import generated_schemas, recorded_schemas
from turnrail.chat import CallEnd, TextGrammar
from turnrail.formats.qwen import QWEN3
from turnrail.parsers.description import BadDescription
from turnrail.parsers.validation import validate
from turnrail.runtime.repeats import RepeatedKeys

pytestmark = pytest.mark.parametrize("format", FORMATS.values(), ids=FORMATS)
both_grammars = pytest.mark.parametrize("shielded", [True, False], ids=["shielded", "portable"])

NUMBERS = {"type": "object", "additionalProperties": INTEGER}
DEMANDING = [
    record(
        ["a"], a={"type": "string", "minLength": 18, "maxLength": 40}, b={"type": "string", "minLength": 20}
    ),
    record(["a"], a={"type": "string", "pattern": "^['\"\\\\/<|\n]{1,3}é?$"}),
    record(["a"], a={"type": "array", "contains": {"const": "x'"}, "maxContains": 1, "maxItems": 3}),
    record(["a"], a={"type": "array", "items": {"enum": ["a", None, True]}, "uniqueItems": True}),
    record(["a"], a={"type": "string", "not": {"enum": ["", "a", "'"]}, "maxLength": 1}),
    record(["a"], a={"type": "boolean"}, b=record(["a"], a=STRING) | NUMBERS) | NUMBERS,
    {"patternProperties": {"^a": STRING, "[:=]$": {"type": "null"}}, "minProperties": 1},
    NUMBERS | {"propertyNames": {"pattern": "^[ a:=]{1,2}$"}, "minProperties": 1},
    NUMBERS | {"propertyNames": {"maxLength": 20, "minLength": 2}},
    {"anyOf": [record(["a"], a=INTEGER), record(["a", "b"], a=STRING, b={"$ref": "#"})]},
]


def walk_schemas(format, shielded, schemas, walks):
    """Random text under the mask is read as valid arguments, and those can be written again."""
    rng, finished = random.Random(0), 0
    for schema in schemas:
        tool = Tool(format, schema, shielded=shielded)
        for tokens in filter(None, (tool.grammar.sample(rng, limit=200) for _ in range(walks))):
            text = RepeatedKeys(tool.grammar.schema.keys).feed(tool.read_tokens(tokens))
            values, shown = json.loads(text), (schema, tool.grammar.vocabulary.decode(tokens))
            if tool.grammar.exact:
                assert tool.grammar.schema.violation(text) is None and is_valid(schema, values), shown
            written = tool.encode(format.calls.arguments.write(values))
            assert same(json.loads(tool.read_tokens(written)), values), shown
            finished += 1
    return finished


@both_grammars
def test_walks_give_valid_arguments(format, shielded):
    assert walk_schemas(format, shielded, DEMANDING + generated_schemas(25)[:8], walks=3) > 25


@pytest.mark.slow
@both_grammars
def test_long_walks_give_valid_arguments(format, shielded):
    schemas = DEMANDING * 2 + recorded_schemas() + generated_schemas(25)
    assert walk_schemas(format, shielded, schemas, walks=5) > 2 * len(schemas)


def test_the_rules_are_exact_wherever_those_of_json_are(format):
    for schema in DEMANDING + generated_schemas(25):
        assert arguments(schema, format).exact == arguments(schema, QWEN3).exact, schema


@both_grammars
def test_limits_hold_at_every_depth(format, shielded):
    stop = record(
        ["code"], code={"type": "string", "pattern": "^[A-Z]{3}$"}, next={"$ref": "#"}, day={"format": "date"}
    )
    tool = Tool(format, record(stops={"type": "array", "items": stop, "maxItems": 2}), shielded=shielded)

    def read(*stops):
        return tool.read(format.calls.arguments.write({"stops": list(stops)}))

    good = {"code": "OBN", "day": "2024-02-28", "next": {"stops": [{"code": "GLA"}]}}
    assert read(good, good) == {"stops": [good, good]}
    assert read(good, good, good) is None
    for bad in {"code": "OB"}, {"code": 1}, {"day": "soon"}, {"next": {"stops": [{}]}}, {"other": 1}:
        assert read(good | bad) is None, bad


def test_a_made_up_key_cannot_pass_for_a_declared_one(format):
    tool, write = Tool(format, record(n=STRING) | NUMBERS), format.calls.arguments.write
    assert tool.read(write({"n": "x", "n n": 1, " n": 2})) == {"n": "x", "n n": 1, " n": 2}
    for source in write({"n": 1}), " " + write({"n": 1}), write({"a": 1}) + ",  " + write({"n": 1}):
        assert tool.read(source) is None, source


@pytest.mark.parametrize("definition", ['start: "\'" | "(" start ")"', "start: /[()]*'[()]*/"])
def test_a_free_text_tool_follows_its_grammar(format, definition):
    tool = Tool(format, record(["input"], input=STRING), grammar=TextGrammar("lark", definition))
    assert tool.read(format.calls.arguments.write({"input": "(('))"})) == {"input": "(('))"}
    assert tool.read(format.calls.arguments.write({"input": "(())"})) is None


@both_grammars
@pytest.mark.parametrize(
    "text", [STRING, {"type": "string", "maxLength": 60}, {"enum": ["a<|tool_call>", "a<|tool_call_start|>"]}]
)
def test_no_control_token_gets_into_a_string_or_a_key(format, shielded, text):
    tool, control = Tool(format, record(text=text) | NUMBERS, shielded=shielded), format.calls.open
    for values in {"text": "a" + control}, {"a" + control: 1}:
        assert tool.read(format.calls.arguments.write(values)) is None


def test_a_string_streams_as_it_arrives(format):
    tool, text = Tool(format), "Long line, with (brackets] and 'quotes'.\n" * 3
    tokens = tool.encode(format.calls.arguments.write({"rows": [{"text": text + "#"}]}))
    assert tool.streamed(tokens[: tokens.index(ord("#"))]) == '{"rows": [{"text": ' + json.dumps(text)[:-1]


def test_nesting_is_not_bounded_by_the_stack(format):
    tool, nested = Tool(format), "[" * 3000 + "]" * 3000
    written = format.calls.arguments.write({"a": 1}).replace("1", nested)
    assert tool.read_tokens(tool.encode(written)) == f'{{"a": {nested}}}'


def test_a_call_that_is_cut_anywhere_gets_no_end(format):
    tool = Tool(format)
    tokens = tool.encode(format.calls.arguments.write({"a=:[": "\\é\0", "b": [1, {"c": None}]}))
    for cut in range(len(tokens) + 1):
        parser = tool.parser()
        events = parser.feed([*tokens[:cut], *tool.encode(format.stops[0])])
        assert not any(isinstance(event, CallEnd) for event in events) and not parser.strays


def test_the_reader_takes_any_tokens_without_raising_or_stalling(format):
    tool, rng = Tool(format), random.Random(0)
    tokens = [*b"a1r=:,[]{}()'\"\\ \nuN\xc3", *tool.grammar.vocabulary.control_ids]
    stop = tool.encode(format.stops[0])
    for _ in range(300):
        parser = tool.parser()
        parser.feed([*rng.choices(tokens, k=12), *stop])
        assert any(
            getattr(event, "name", None) == "next" for event in parser.feed(tool.encode(second_call(format)))
        )


def second_call(format):
    return format.calls.open + format.calls.first + format.calls.heads[0].replace("{name}", "next")


def test_the_tail_must_close_the_arguments(format):
    validate(target_of(format).syntax)
    with pytest.raises(BadDescription, match=r"calls\.arguments\.tail"):
        validate(target_of(replace(format, calls=replace(format.calls, tail=";"))).syntax)
