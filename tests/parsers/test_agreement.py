"""The parser reads what the grammar admits as the grammar meant it, also under shapes that no family has."""

import json
import random
from dataclasses import dataclass, replace

import pytest

from tests.parsers.generation import Generation, both_grammars, syntax_of, with_calls
from tests.support.oracle import oracle_for
from tests.support.requests import PING, answering, calls_of, function, record
from turnrail.chat import ArgumentsDelta, CallEnd, fold
from turnrail.codecs.json_object import JsonObject
from turnrail.codecs.keyed import Keyed
from turnrail.codecs.raw_values import LooseTail
from turnrail.formats import catalog
from turnrail.formats.glm import GLM
from turnrail.formats.qwen import QWEN3
from turnrail.grammar.codec import Codec
from turnrail.grammar.ebnf import literal, sequence
from turnrail.parsers.description import KINDS, BadDescription, Calls, Channel, ReplyFormat
from turnrail.parsers.parser import ReplyParser
from turnrail.parsers.validation import validate

LLAMA = ReplyFormat(
    stops=("<|eot_id|>",),
    calls=Calls(
        open="",
        heads=('{"name": "{name}", "parameters": ',),
        arguments=JsonObject(),
        tail="}",
        separator=None,
        after_response=False,
    ),
)
TEXT_THINK = replace(QWEN3, controls=("<|im_start|>", "<tool_call>", "</tool_call>"))
ALL_TEXT = replace(QWEN3, controls=("<|im_start|>",))
THINKING_LLAMA = replace(
    LLAMA, controls=ALL_TEXT.controls, cues=QWEN3.cues, think=Channel("<think>", "</think>\n")
)

TIDE = function("tide", record(days={"type": "integer"}))
MARKS = tuple((kind, kind) for kind in KINDS)
INTEGER = answering({"type": "integer"})


@both_grammars
def test_an_undeclared_call_without_an_opener_does_not_pass_as_text(shielded):
    generation = Generation(LLAMA, shielded, tools=[TIDE])
    assert not generation.admits('{"name": "nope", "parameters": {"z": 1}}')
    assert not generation.admits('{"name": "tide", "parameters": {"z": 1}}')
    assert calls_of(generation.read('{"name": "tide", "parameters": {"days": 2}}')) == [("tide", {"days": 2})]


@both_grammars
@pytest.mark.parametrize(
    "text",
    [
        '{"name": "Ann"}',
        '{"name": "Ann", "age": "9", "parameters": 1}',
        'Send {"name": "nope", "parameters": {}}',
    ],
)
def test_text_that_only_looks_like_such_a_call_is_kept(shielded, text):
    reply = Generation(LLAMA, shielded, tools=[TIDE]).read(text)
    assert (reply.text, reply.calls) == (text, [])


@both_grammars
def test_a_call_without_an_opener_can_be_required(shielded):
    generation = Generation(LLAMA, shielded, tools=[PING], tool_choice="required")
    assert calls_of(generation.read('{"name": "ping", "parameters": {}}')) == [("ping", {})]
    assert not generation.admits("Aye.")


@both_grammars
def test_a_closer_that_is_ordinary_text_does_not_turn_prose_into_the_answer(shielded):
    generation = Generation(TEXT_THINK, shielded, "<think>\n", response_format=INTEGER)
    assert not generation.admits("hm</think>prose</think>1")
    reply = generation.read("hm\n</think>\n\n1")
    assert (reply.reasoning, reply.text) == ("hm", "1")


@both_grammars
def test_a_response_cannot_begin_with_reasoning_that_is_ordinary_text(shielded):
    generation = Generation(TEXT_THINK, shielded, "<think>\n\n</think>\n\n")
    assert not generation.admits("<think>hm")
    assert generation.read("Write <think> first.").text == "Write <think> first."


@both_grammars
@pytest.mark.parametrize(
    "format",
    [LLAMA, THINKING_LLAMA, TEXT_THINK, ALL_TEXT],
    ids=["llama", "thinking_llama", "text_think", "all_text"],
)
@pytest.mark.parametrize(
    "fields",
    [{"tools": [TIDE]}, {"tools": [TIDE], "tool_choice": "required"}, {"response_format": INTEGER}],
    ids=["auto", "required", "answer"],
)
def test_every_walk_that_ends_is_read_as_a_valid_reply(format, shielded, fields):
    generation, rng = Generation(format, shielded, **fields), random.Random(0)
    walks = [ids for _ in range(40) if (ids := generation.walk(rng))]
    assert len(walks) >= 20
    for ids in walks:
        parser, said = generation.parser(), generation.vocabulary.decode(ids)
        reply = fold(parser.feed(ids))
        assert not parser.strays, said
        assert reply.calls or not generation.demand.required, said
        for call in reply.calls:
            assert call.complete and call.name == "tide", said
            assert oracle_for(TIDE["function"]["parameters"]).is_valid(json.loads(call.arguments)), said
        if generation.demand.answer:
            assert type(json.loads(reply.text)) is int, said


@both_grammars
def test_a_newline_between_calls_does_not_swallow_the_start_of_a_longer_marker(shielded):
    format = with_calls(QWEN3, tail="}", separator="\n", close="\n</tool_call>")
    format = replace(format, controls=(*format.controls, "<|done|>"), end="\n<|done|>")
    generation = Generation(format, shielded, "<think>\n\n</think>\n\n", tools=[PING])
    call = '{"name": "ping", "arguments": {}}'
    markup, parser = f"<tool_call>\n{call}\n{call}\n</tool_call>\n<|done|>", generation.parser()
    assert generation.admits(markup)
    assert calls_of(fold(parser.feed(generation.ids(markup)))) == [("ping", {})] * 2
    assert not parser.strays


@both_grammars
def test_a_newline_after_a_call_does_not_commit_the_model_to_another(shielded):
    generation = Generation(QWEN3, shielded, "<think>\n\n</think>\n\n", tools=[PING])
    reply = generation.read('<tool_call>\n{"name": "ping", "arguments": {}}\n</tool_call>\n')
    assert (reply.text, calls_of(reply)) == ("", [("ping", {})])


def test_a_marker_that_shares_a_token_with_a_name_is_no_part_of_the_name():
    calls = Calls(open="<tool_call>", first="[", heads=("{name}(",), arguments=JsonObject(), tail=")")
    generation = Generation(replace(LLAMA, calls=calls), True, tools=[TIDE])
    ids = [*b"<tool_call>", generation.vocabulary.tokens.index(b"[tide("), *generation.ids('{"days": 2})')]
    assert all(map(generation.constraint.matcher().accept, ids))
    assert calls_of(fold(generation.parser().feed(ids))) == [("tide", {"days": 2})]


def test_a_prompt_that_ends_inside_a_call_does_not_stall_the_parser():
    syntax = syntax_of(QWEN3)
    encode = syntax.vocabulary.encode_markup
    parser = ReplyParser(syntax, encode(QWEN3.cues[0] + '<tool_call>\n{"name": "ping", "arguments": {'))
    events = parser.feed(encode("}}\n</tool_call>"))
    assert events == [ArgumentsDelta(0, "}"), CallEnd(0)]


@dataclass(frozen=True)
class OneInteger(Codec):
    """A whole codec: `(days=2)`."""

    openers = ("(",)

    def rules(self, json, schema):
        pairs = [pair for form in schema.signatures for pair in form.declared.items()]
        return [sequence(literal(f"({key}="), json.value(value), literal(")")) for key, value in pairs]

    def write(self, arguments):
        return "".join(f"({key}={value})" for key, value in arguments.items())

    def read(self, call):
        found = yield from call.expect("({key}={type})")
        if found:
            call.emit(json.dumps({found[1]["key"]: int(found[1]["type"])}))
        return found and (yield from call.expect(call.tail))


def test_a_new_syntax_of_arguments_is_one_class():
    calls = Calls(open="<tool_call>", heads=("[{name} ",), arguments=OneInteger(), tail="]")
    generation = Generation(replace(LLAMA, calls=calls), True, tools=[TIDE], tool_choice="required")
    assert calls_of(generation.read("<tool_call>[tide (days=2)]")) == [("tide", {"days": 2})]
    assert not generation.admits("<tool_call>[tide (days=two)]")


def with_keyed(**fields):
    return with_calls(GLM, arguments=Keyed(**{"head": "<arg_key>{key}=", "tail": "</arg_value>", **fields}))


@pytest.mark.parametrize(
    ("field", "format"),
    [
        ("controls", replace(QWEN3, controls=(*QWEN3.controls, "<|im_end|>"))),
        ("cues", replace(QWEN3, cues=())),
        ("cues", replace(QWEN3, cues=("assistant<|im_start|>",))),
        ("think", replace(QWEN3, think=Channel("<think>", ""))),
        ("think", replace(QWEN3, think=Channel("<think>", "```"))),
        ("think", replace(QWEN3, think=Channel("<think>", "Done.\nAnswer:"))),
        ("response.open", replace(QWEN3, response=Channel("\n"))),
        ("response.close", replace(QWEN3, response=Channel("<answer>", "}}"))),
        ("end", replace(QWEN3, end="]")),
        ("calls.heads", with_calls(QWEN3, heads=())),
        ("calls.heads", with_calls(QWEN3, heads=("call:",))),
        ("calls.heads", with_calls(QWEN3, heads=("{key}:{name} ",))),
        ("calls.heads", with_calls(QWEN3, heads=("{name}_args ",))),
        ("calls.heads", with_calls(QWEN3, heads=("{name}{index} ",))),
        ("calls.heads", with_calls(QWEN3, heads=("{name}",))),
        ("calls.heads", with_keyed(blank="\n")),
        ("calls.open", with_calls(QWEN3, open="\n")),
        ("calls.open", with_calls(QWEN3, open="[[[")),
        ("calls.open", with_calls(LLAMA, bare=("",))),
        ("calls.open", replace(THINKING_LLAMA, think=QWEN3.think, response=Channel("<answer>"))),
        ("calls.after_response", with_calls(LLAMA, heads=("{name}(",), after_response=True)),
        ("calls.after_response", replace(QWEN3, between="---")),
        ("lead", replace(QWEN3, lead="Sure")),
        ("cues", replace(LLAMA, lead=" ")),
        ("calls.trailer", with_calls(QWEN3, trailer=QWEN3.calls.tail + "!")),
        ("calls.trailer", with_calls(QWEN3, trailer=', "name": "{name}"')),
        ("calls.trailer", with_calls(GLM, trailer=" {id}")),
        ("calls.optional_open", with_calls(ALL_TEXT, optional_open=True)),
        ("calls.preamble", with_calls(QWEN3, preamble=Channel("<say>", "<|im_start|>"))),
        ("calls.open", with_calls(ALL_TEXT, only_first=True)),
        ("calls.bare", replace(QWEN3, response=Channel(close="<|im_start|>"))),
        ("calls.bare", with_calls(QWEN3, heads=("<tool_call>{name}=",))),
        ("calls.bare", with_calls(QWEN3, heads=("<call {name} {index}>",))),
        ("calls.bare", with_calls(QWEN3, heads=("{name}(",))),
        ("markers", with_calls(QWEN3, first="{")),
        ("markers", with_calls(QWEN3, first="call", heads=("{name}(",), bare=())),
        ("markers", replace(QWEN3, response=Channel("<think>"))),
        ("markers", replace(QWEN3, think=Channel("<think>", "[<tool_call>]"))),
        ("calls.arguments.head", with_keyed(head="<arg_key>{key}")),
        ("calls.arguments.head", with_calls(QWEN3, arguments=Keyed("{key}=", "</tool_call>"))),
        ("calls.arguments.head", with_keyed(head="<arg_key>{key}:{type}", type_marks=MARKS)),
        ("calls.arguments.head", with_calls(QWEN3, arguments=Keyed(" {key}=", "</think>", blank=" "))),
        ("calls.arguments.head", with_calls(QWEN3, arguments=Keyed("({key}=", "</think>", whole=Channel()))),
        ("calls.arguments.head", with_keyed(head="<arg_key>{key} {type}=")),
        (
            "calls.arguments.type_marks",
            with_keyed(head="<arg_key>{key} {type}=", type_marks=(("null", "n"),)),
        ),
        ("calls.arguments.tail", with_keyed(tail="")),
        ("calls.arguments.tail", with_keyed(tail=", ")),
        ("calls.arguments.loose_tail", with_keyed(loose_tail=LooseTail("</v>", named="</{key}>"))),
        ("calls.arguments.other_tails", with_keyed(other_tails=(";",))),
    ],
)
def test_a_bad_description_is_refused_by_its_field(field, format):
    with pytest.raises(BadDescription, match=f"^{field}: "):
        validate(syntax_of(format))


def test_no_family_has_a_bad_description():
    for known in catalog.WITH_TOOLS.values():
        assert validate(syntax_of(known.reply)) is None
