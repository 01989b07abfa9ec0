"""The random-walk gate. `python -m benchmarks.walks` runs the same at length."""

import pytest

from tests.support import folders
from tests.support.prompts import PLAIN
from tests.support.requests import SYNTAXES
from tests.support.walks import run_walks
from turnrail.grammar import matcher, texts
from turnrail.grammar.target import GrammarTarget

WALKED_AT_LENGTH = (
    *(*SYNTAXES, *PLAIN),
    *("deepseek_v3_2", "llama3", "llama4", "llama4_json", "lfm2", "lfm2_5", "granite3_3"),
)
"""Formats with the same description of a reply have the same grammar and parser, so one stands for all."""

either_vocabulary = pytest.mark.parametrize("shielded", [True, False], ids=["local", "portable"])


def faults_of(name, *, shielded=True, requests=6, each=6, generated=40, **options):
    outcomes, faults = run_walks(
        name, shielded=shielded, requests=requests, each=each, generated=generated, **options
    )
    assert faults or outcomes["finished"] >= 0.8 * outcomes["walks"]
    return faults


@either_vocabulary
@pytest.mark.parametrize("name", folders.FORMATS)
def test_finished_walks_are_valid(name, shielded):
    assert faults_of(name, shielded=shielded, requests=2, each=3) == []


def test_every_syntax_is_walked_at_length():
    walked = {folders.model(name).chat.syntax.format for name in WALKED_AT_LENGTH}
    assert [name for name in folders.FORMATS if folders.model(name).chat.syntax.format not in walked] == []


@pytest.mark.slow
@either_vocabulary
@pytest.mark.parametrize("name", WALKED_AT_LENGTH)
def test_many_finished_walks_are_valid(name, shielded):
    assert faults_of(name, shielded=shielded, requests=20, each=9, generated=200, seed=1) == []
    assert faults_of(name, shielded=shielded, requests=3, each=6, whole_vocabulary=True, seed=2) == []


def test_the_gate_fails_without_the_shield(monkeypatch):
    monkeypatch.setattr(matcher, "SHIELD", b"")
    # An index that is made without the shield must neither come from the cache nor go into it.
    monkeypatch.setattr("turnrail.runtime.compiler.tokenizer_info", matcher.tokenizer_info.__wrapped__)
    assert any("control token" in fault for fault in faults_of("kimi_k3", requests=3))


def test_the_gate_fails_if_the_portable_grammar_lets_text_spell_controls(monkeypatch):
    monkeypatch.setattr(GrammarTarget, "forbidden", property(lambda target: ()))
    assert faults_of("qwen3", shielded=False)


def test_the_gate_fails_if_text_may_hold_a_call_opener(monkeypatch):
    real = texts.lines
    monkeypatch.setattr(texts, "lines", lambda rules, without, **options: real(rules, (), **options))
    assert faults_of("smollm2", each=12)


def test_the_gate_fails_without_the_final_check(monkeypatch):
    loose = {
        "type": "object",
        "properties": {"n": {"not": {"multipleOf": 0.5}, "type": "number"}},
        "required": ["n"],
    }
    monkeypatch.setattr("tests.support.walks.recorded_schemas", lambda: [loose] * 200)
    # Noise often runs out of attempts at this schema, so fewer walks finish than elsewhere.
    outcomes, faults = run_walks("smollm2", shielded=True, requests=6, each=6, generated=40)
    assert outcomes["finished"] >= 0.25 * outcomes["walks"]
    assert faults == []
    monkeypatch.setattr("turnrail.grammar.values.Schema.violation", lambda schema, text: None)
    assert any("is invalid" in fault for fault in faults_of("smollm2"))
