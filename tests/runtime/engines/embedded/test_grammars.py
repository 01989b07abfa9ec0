"""Masks, forced tokens and drafts."""

import json
from dataclasses import replace

import pytest

from tests.runtime.engines.embedded.rig import (
    STOP,
    job,
    prompt,
    reference_logprobs,
    run,
    run_all,
    running,
    smol,
    tiny_for_text,
)
from turnrail.chat import EngineFault

pytestmark = pytest.mark.anyio

RECORDS = r"""
root ::= "[" record ("," space record){2,3} "]"
record ::= "{\"city\":" space "\"" word "\"," space "\"unit\":" space ("\"celsius\"" | "\"kelvin\"") "}"
word[max_tokens=3] ::= [a-zA-Z]*
space ::= " "?
"""
SENTENCE = "The lighthouse keeper counted unfamiliar boats"


@pytest.fixture(scope="module")
async def engine():
    async with running(tiny_for_text()) as engine:
        yield engine


async def test_the_mask_binds_from_the_first_token_to_the_stop(engine):
    jobs = [job(prompt(9), 200, RECORDS, temperature=1, seed=seed) for seed in range(4)]
    for result in await run_all(engine, jobs):
        assert (result.finish, result.tokens[-1]) == ("stop", STOP)
        assert {record["unit"] for record in json.loads(result.text)} <= {"celsius", "kelvin"}


@pytest.mark.parametrize("ebnf", [None, 'root ::= ("The tide is out" [.!])*'])
async def test_a_model_that_is_eager_to_stop_is_held_to_its_minimum(engine, ebnf):
    eager = {"logit_bias": {STOP: 100}, "logprobs": 0}
    jobs = [
        job(prompt(9), 30, ebnf, **eager, **rule) for rule in ({}, {"min_tokens": 10}, {"ignore_eos": True})
    ]
    unheld, held, endless = await run_all(engine, jobs)
    assert unheld.tokens == [STOP]
    assert (held.tokens[:10], held.tokens[-1]) == (endless.tokens[:10], STOP)
    assert (len(endless.tokens), endless.finish, STOP in endless.tokens) == (30, "length", False)


async def test_forced_text_is_tokenized_as_the_model_knows_it_and_read_in_one_pass(engine):
    before = engine.passes
    result = await run(engine, job(prompt(9), 50, f'root ::= "{SENTENCE}" Token(1) [0-9]'))
    assert result.tokens[:-2] == [*smol().vocabulary.encode(SENTENCE), 1]
    assert result.forced == [True] * (len(result.tokens) - 2) + [False, True]
    assert engine.passes - before == 1


async def test_a_token_that_could_reach_past_forced_text_is_left_to_the_model(engine):
    the, weather = smol().vocabulary.encode("the weather")
    ebnf = 'root ::= "the wea" ("ther" | "lth")'
    result = await run(engine, job(prompt(9), 20, ebnf, logit_bias={weather: 100}))
    assert (result.tokens, result.forced) == ([the, weather, STOP], [True, False, True])


async def test_a_reply_that_is_all_forced_needs_no_pass(engine):
    before = engine.passes
    result = await run(engine, job(prompt(9), 50, 'root ::= "naïve 日本語 🙂 text"'))
    assert (result.text, result.finish, engine.passes) == ("naïve 日本語 🙂 text", "stop", before)


@pytest.mark.parametrize("seed", range(4))
async def test_a_choice_inside_a_character(engine, seed):
    ebnf = 'root ::= ("🙂" | "🚀" | "鬱") "é and 🙃" ("é" | "è")'
    result = await run(engine, job(prompt(9), 50, ebnf, temperature=5, seed=seed))
    assert result.text[1:-1] == "é and 🙃"


async def test_text_is_forced_again_after_a_choice_of_one_byte(engine):
    lead = smol().vocabulary.tokens.index("🙂".encode()[:1])
    result = await run(engine, job(prompt(9), 20, 'root ::= "x" | "🙂 and"', logit_bias={lead: 100}))
    assert (result.text, result.forced[0], result.forced[-2]) == ("🙂 and", False, True)


async def test_the_token_limit_cuts_a_forced_run(engine):
    result = await run(engine, job(prompt(9), 3, f'root ::= "{SENTENCE}"'))
    assert (result.tokens, result.finish) == (smol().vocabulary.encode(SENTENCE)[:3], "length")


async def test_a_token_budget_binds_through_drafts(engine):
    [word] = smol().vocabulary.encode(" tide")
    ebnf = "root ::= thought Token(1)\nthought[max_tokens=17] ::= ExcludeToken(1, 2)*"
    before = engine.passes
    result = await run(engine, job([word] * 20, 50, ebnf, logit_bias={word: 100}))
    assert result.tokens == [word] * 17 + [1, STOP]
    assert engine.passes - before < 17


async def test_a_continued_answer_starts_where_the_prompt_left_off(engine):
    whole = job(prompt(9), 20, 'root ::= "north by " ("east" | "west")')
    result = await run(engine, replace(whole, constraint=replace(whole.constraint, written="north by w")))
    assert result.text == "est"


async def test_a_dead_end_fails_its_own_job_alone(engine):
    dead = job(prompt(9), 20, f'root ::= [a-z] Token({STOP}) "b"')
    alive = engine.generate(job(prompt(9), 30))
    first = await anext(alive)
    with pytest.raises(EngineFault, match="allows no token"):
        await run(engine, dead)
    assert len([*first.token_ids, *[token async for step in alive for token in step.token_ids]]) == 30


@pytest.mark.parametrize("architecture", ["qwen3", "mistral_windowed", "qwen3_5"])
async def test_logprobs_are_the_models_own_for_forced_and_drafted_tokens(architecture):
    model, ids = tiny_for_text(architecture), prompt(120)
    async with running(model) as engine:
        plain = await run(engine, job(ids, 200, RECORDS))
        result = await run(engine, job(ids, 200, RECORDS, logprobs=3))
    assert (result.tokens, result.forced) == (plain.tokens, plain.forced)
    assert any(result.forced)
    expected = reference_logprobs(model, ids, result.tokens)
    for token, entry, row in zip(result.tokens, result.logprobs, expected, strict=True):
        assert entry.logprob == pytest.approx(row[token].item(), abs=1e-3)
        assert [other for other, _ in entry.top] == row.topk(3).indices.tolist()


@pytest.mark.parametrize(
    ("architecture", "sampling"),
    [
        ("qwen3", {}),
        ("qwen3", {"temperature": 0.9, "top_p": 0.95, "frequency_penalty": 0.2}),
        ("mistral_windowed", {}),
    ],
)
async def test_drafts_batches_and_reuse_change_no_token(architecture, sampling):
    model = tiny_for_text(architecture)
    jobs = [
        replace(job(prompt(60) + prompt(9, seed), 200, RECORDS, seed=seed, **sampling), hints=("kelvin",))
        for seed in range(4)
    ]
    expected, plain_passes = [], 0
    for one in jobs:
        async with running(model, drafts=False) as engine:
            expected.append((await run(engine, one)).tokens)
            plain_passes += engine.passes
    async with running(model) as engine:
        assert [(await run(engine, one)).tokens for one in jobs] == expected
        assert engine.passes < plain_passes
        assert [result.tokens for result in await run_all(engine, jobs)] == expected
