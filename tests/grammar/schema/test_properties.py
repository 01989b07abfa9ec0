"""Generated schemas, with stock jsonschema as the oracle."""

import json
import random
from collections import Counter

import hypothesis
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.grammar.schema.grammars import answer, arguments, is_valid
from tests.support.oracle import oracle_for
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


def check_tangled(count):
    seen = Counter()

    @examples(count)
    @given(tangled_schemas(), VALUES, SEEDS)
    def check(schema, values, seed):
        oracle = oracle_for(schema)
        try:
            grammar = answer(schema)
        except Refusal as refusal:
            if "no value satisfies" in refusal.message:
                assert not any(map(oracle.is_valid, values))
            else:
                assert "lead back to itself" in refusal.message
            return
        rng = random.Random(seed)
        walks = [bytes(tokens).decode() for _ in range(6) if (tokens := grammar.sample(rng))]
        for text in [*walks, *map(json.dumps, values)]:
            valid = oracle.is_valid(json.loads(text))
            assert (grammar.schema.violation(text) is None) == valid, text
            if grammar.exact and not valid:
                seen["invalid values"] += 1
                assert not grammar.admits(text), text
        if grammar.exact:
            seen["finished walks"] += len(walks)

    check()
    # Loose grammars, refusals and walks that never end prove nothing about exact grammars.
    assert seen["finished walks"] >= 2 * count and seen["invalid values"] >= count // 4, seen


def test_the_check_agrees_with_jsonschema_and_an_exact_grammar_admits_only_valid_values():
    check_tangled(200)


@pytest.mark.slow
def test_many_more_tangled_schemas():
    check_tangled(2000)


def parsed_arguments(grammar, tokens):
    syntax = grammar.target.syntax
    calls, encode = syntax.format.calls, grammar.vocabulary.encode_markup
    head = calls.heads[0].replace("{name}", "tide").replace("{index}", "1")
    opening = encode(padding(calls.open)[1] + calls.first + head)
    parser = ReplyParser(syntax, encode(syntax.format.cues[0]), tools={"tide": grammar.schema})
    events = parser.feed([*opening, *tokens, *encode(calls.tail + calls.close), syntax.stop_ids[0]])
    return "".join(event.text for event in events if isinstance(event, ArgumentsDelta))


@pytest.mark.parametrize(
    "shielded", [True, pytest.param(False, marks=pytest.mark.slow)], ids=["shielded", "portable"]
)
@pytest.mark.parametrize("name", FORMATS)
def test_exact_arguments_are_valid_once_parsed(name, shielded):
    checked = []

    @examples(20)
    @given(schemas(), SEEDS)
    @hypothesis.seed(f"{name} {shielded}")  # Each format meets other schemas.
    def check(schema, seed):
        grammar, rng = arguments(schema, FORMATS[name], shielded=shielded), random.Random(seed)
        for _ in range(3):
            if (tokens := grammar.sample(rng)) is None:
                continue
            text = parsed_arguments(grammar, tokens)
            value = json.loads(text)
            if grammar.exact:
                assert is_valid(schema, value), text
                assert grammar.schema.violation(text) is None, text
                checked.append(value)

    check()
    # Of the 60 samples, only those that finish under an exact grammar prove anything. About 40 do.
    assert len(checked) >= 12 and len([value for value in checked if value]) >= 5
