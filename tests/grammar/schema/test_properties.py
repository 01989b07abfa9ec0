"""Generated schemas, with stock jsonschema as the oracle."""

import json
import random

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.grammar.schema.grammars import answer, arguments, is_valid
from tests.support.schemas import schemas, small_values, tangled_schemas
from turnrail.chat import ArgumentsDelta, Refusal
from turnrail.formats.deepseek import DEEPSEEK_V4
from turnrail.formats.glm import GLM
from turnrail.formats.inkling import INKLING
from turnrail.formats.kimi_k3 import KIMI_K3
from turnrail.formats.qwen import QWEN3_5
from turnrail.parsers.description import padding
from turnrail.parsers.parser import ReplyParser

FORMATS = {"KIMI_K3": KIMI_K3, "QWEN3_5": QWEN3_5, "GLM": GLM, "DEEPSEEK_V4": DEEPSEEK_V4, "INKLING": INKLING}
SEEDS = st.integers(0, 2**32)
VALUES = st.lists(small_values(), min_size=8, max_size=8)


def examples(count):
    return settings(max_examples=count, suppress_health_check=list(HealthCheck))


def check_tangled(schema, values, seed):
    try:
        grammar = answer(schema)
    except Refusal as refusal:
        if "no value satisfies" in refusal.message:
            assert not any(is_valid(schema, value) for value in values)
        else:
            assert "lead back to itself" in refusal.message
        return
    rng = random.Random(seed)
    walks = [bytes(tokens).decode() for _ in range(6) if (tokens := grammar.sample(rng))]
    for text in [*walks, *map(json.dumps, values)]:
        valid = is_valid(schema, json.loads(text))
        assert (grammar.schema.violation(text) is None) == valid, text
        assert valid or not (grammar.exact and grammar.admits(text)), text


@examples(200)
@given(tangled_schemas(), VALUES, SEEDS)
def test_the_check_agrees_with_jsonschema_and_an_exact_grammar_admits_only_valid_values(schema, values, seed):
    check_tangled(schema, values, seed)


@pytest.mark.slow
@examples(2000)
@given(tangled_schemas(), VALUES, SEEDS)
def test_many_more_tangled_schemas(schema, values, seed):
    check_tangled(schema, values, seed)


def parsed_arguments(grammar, tokens):
    syntax = grammar.target.syntax
    calls, encode = syntax.format.calls, grammar.vocabulary.encode_markup
    head = calls.heads[0].replace("{name}", "tide").replace("{index}", "1")
    opening = encode(padding(calls.open)[1] + calls.first + head)
    parser = ReplyParser(syntax, encode(syntax.format.turn), tools={"tide": grammar.schema})
    events = parser.feed([*opening, *tokens, *encode(calls.tail + calls.close), syntax.stop_ids[0]])
    return "".join(event.text for event in events if isinstance(event, ArgumentsDelta))


@pytest.mark.parametrize("shielded", [True, False], ids=["shielded", "portable"])
@pytest.mark.parametrize("name", FORMATS)
@examples(20)
@given(schema=schemas(), seed=SEEDS)
def test_exact_arguments_are_valid_once_parsed(name, shielded, schema, seed):
    grammar, rng = arguments(schema, FORMATS[name], shielded=shielded), random.Random(seed)
    for _ in range(3):
        if (tokens := grammar.sample(rng)) is not None:
            text = parsed_arguments(grammar, tokens)
            assert is_valid(schema, json.loads(text)) or not grammar.exact, text
            assert grammar.schema.violation(text) is None or not grammar.exact, text
