"""Which tokens a value's probability is made of, in every syntax of arguments."""

import json
import re
from dataclasses import replace

import pytest
from jsonpointer import resolve_pointer

from tests.codecs.keyed_shapes import NESTED_XML, SHAPES, served
from tests.codecs.literal_formats import GEMMA
from tests.support import folders
from tests.support.replies import WRITERS
from tests.support.requests import answering, chat, function, record, run
from tests.support.scripted import Doubting
from tests.support.thinning import thinned
from turnrail.grammar.walker import byte_tokens
from turnrail.parsers.json_leaves import leaves
from turnrail.parsers.writing import WrittenCall, write_calls
from turnrail.runtime.confidence import written_values
from turnrail.runtime.prepare import Preparer
from turnrail.runtime.service import Service

pytestmark = pytest.mark.usefixtures("vocabularies")

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
TRIP = record(
    port=STRING,
    days=INTEGER,
    calm={"type": "boolean"},
    note={"type": ["string", "null"]},
    code={"type": ["string", "integer"]},
    crew={"type": "array", "items": record(name=STRING, age=INTEGER)},
)
ARGUMENTS = {
    "port": "Oban 港",
    "days": 12,
    "calm": True,
    "note": None,
    "code": 345,
    "crew": [{"name": "Ann", "age": 67}, {"name": "Bo", "age": 89}],
}
SPELLED = {
    "/port": "Oban 港",
    "/days": "12",
    "/calm": "[tT]rue",
    "/note": "null|None",
    "/code": "345",
    "/crew/0/name": "Ann",
    "/crew/0/age": "67",
    "/crew/1/name": "Bo",
    "/crew/1/age": "89",
}
CALLING = {"tools": [function("trip", TRIP)], "tool_choice": "required"}
FENCED = replace(SHAPES["minimax"], calls=replace(SHAPES["minimax"].calls, tail="}</tool_call>"))
SHAPES = SHAPES | {"nested_xml": NESTED_XML}
SHAPES["fenced"] = replace(
    FENCED,
    controls=(*FENCED.controls, "<|box_start|>"),
    calls=replace(FENCED.calls, arguments=replace(GEMMA.calls.arguments, fence="<|box_start|>")),
)


def bytewise(vocabulary, markup):
    single = byte_tokens(vocabulary)
    return [
        piece
        for token in vocabulary.encode_markup(markup)
        for piece in (
            [token] if token in vocabulary.control_ids else map(single.get, vocabulary.tokens[token])
        )
    ]


def assert_each_value_has_its_own_tokens(model, markup):
    """With a token for each byte, a value's tokens spell it, with at most its type and its delimiters."""
    prepared, vocabulary = Preparer(model).prepare(chat(**CALLING)), model.vocabulary
    ids = bytewise(vocabulary, markup)
    values = list(written_values(prepared, ids))
    assert [(value.call, value.leaf.pointer) for value in values] == [
        (call, pointer) for call in (0, 1) for pointer in SPELLED
    ]
    for value in values:
        text = vocabulary.decode(ids[value.tokens.start : value.tokens.stop])
        is_string = isinstance(resolve_pointer(ARGUMENTS, value.leaf.pointer), str)
        opener, closer = (r"""(["']|<\|box_start\|>)?""", r"(<[^<]*>|.|\n)") if is_string else ("", "")
        spelled = rf"""(\w+"(>|<\|sep\|>))? ?{opener}({SPELLED[value.leaf.pointer]}){closer}"""
        assert re.fullmatch(spelled, text), (value.leaf.pointer, text)


@pytest.mark.parametrize("name", WRITERS)
def test_a_value_is_traced_to_its_tokens_in_every_family(name):
    writer = WRITERS[name]
    opening = writer.think() + (writer.respond("") if name == "kimi_k3" else "")
    assert_each_value_has_its_own_tokens(
        folders.model(name), opening + writer.calls(*[("trip", ARGUMENTS)] * 2)
    )


@pytest.mark.parametrize("name", SHAPES)
def test_a_value_is_traced_to_its_tokens_in_every_derived_shape(name):
    markup = write_calls(SHAPES[name].calls, [WrittenCall("trip", ARGUMENTS)] * 2).lstrip()
    assert_each_value_has_its_own_tokens(served(thinned("qwen3"), SHAPES[name]), markup)


def scores(name, *scripts, doubted, forced=(), **fields):
    model = folders.model(name)
    service = Service(model, Doubting(model.vocabulary, *scripts, doubted=doubted, forced=forced))
    completion = run(service, chat(confidence=True, **fields))
    return {value.pointer: value.probability for value in completion.finished.confidence}


PAIR = answering(record(a=INTEGER, b=STRING))


def test_the_probability_is_the_product_over_a_values_chosen_tokens():
    reply = '{"a": 777, "b": "x"}'
    assert scores("smollm2", reply, doubted="7", response_format=PAIR) == {"/a": 0.125, "/b": 1}
    assert scores("smollm2", reply, doubted="7", forced="7", response_format=PAIR) == {"/a": 1, "/b": 1}
    assert scores("smollm2", reply, doubted="ab{,:", response_format=PAIR) == {"/a": 1, "/b": 1}


def test_null_is_as_likely_as_the_type_that_k3_chose_for_it():
    writer, tool = WRITERS["kimi_k3"], function("f", record(note={"type": ["string", "null"]}))
    script = writer.think() + writer.calls(("f", {"note": None}))
    model = folders.model("kimi_k3")
    prepared = Preparer(model).prepare(chat(tools=[tool]))
    ids = model.vocabulary.encode_markup(script)
    (value,) = written_values(prepared, ids)
    assert model.vocabulary.decode(ids[value.tokens.start : value.tokens.stop]) == 'null"<|sep|>null'


def test_a_label_includes_the_choice_to_stop_there():
    fields = {"guided_choice": ["1", "10"], "doubted": ["<|im_end|>"]}
    assert scores("smollm2", "1", **fields) == {"": 0.5}


def test_a_resampled_value_is_scored_and_not_the_discarded_one():
    unique = answering({"type": "array", "items": INTEGER, "uniqueItems": True})
    assert scores("smollm2", "[7, 7, 7]", "[1, 7]", doubted="7", response_format=unique) == {
        "/0": 1,
        "/1": 0.5,
    }


def test_a_cut_value_has_no_score_and_one_that_the_server_closed_has_zero():
    cut = {"response_format": PAIR, "doubted": "7", "max_tokens": 12}
    reply = '{"a": 7, "b": "one two three four five six seven eight"}'
    assert scores("smollm2", reply, **cut) == {"/a": 0.5}
    assert scores("smollm2", reply, close_at_limit=True, **cut) == {"/a": 0.5, "/b": 0}


def test_a_continued_answer_scores_only_what_the_model_added():
    messages = [{"role": "user", "content": "Go."}, {"role": "assistant", "content": '{"a": 7, "b": "7'}]
    assert scores("smollm2", '77"}', doubted="7", response_format=PAIR, messages=messages) == {"/b": 0.25}


def test_of_a_repeated_key_the_value_that_the_client_gets_is_scored():
    wide = answering({"type": "object", "properties": dict.fromkeys("abcdefghij", INTEGER)})
    assert scores("smollm2", '{"a": 7, "b": 1, "a": 2}', doubted="7", response_format=wide) == {
        "/a": 0.5,
        "/b": 1,
    }
    free = {"type": "json_object"}
    assert scores("smollm2", '{"a": [7], "a": 2}', doubted="7", response_format=free) == {"/a": 1}


@pytest.mark.parametrize(
    "value", [{"a/b": {"~": [[], {}, [-1.5e30, '"]\\']]}, "": None, "é": [True]}, "text", 12, [], {}]
)
@pytest.mark.parametrize("indent", [None, 2])
def test_every_leaf_is_found_where_a_stock_pointer_leads(value, indent):
    def count(value):
        children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        return sum(map(count, children)) or 1

    text = json.dumps(value, indent=indent)
    found = leaves(text, whole=True)
    assert len(found) == count(value)
    assert all(
        resolve_pointer(value, leaf.pointer) == json.loads(text[leaf.start : leaf.end]) for leaf in found
    )
    assert all(
        leaves(text[:end], whole=False) == found[: len(leaves(text[:end], whole=False))]
        for end in range(len(text))
    )
