"""What is sent to an engine, and what is kept from it."""

import json
import math
import re
from dataclasses import replace

import pytest

from tests.runtime.engines.remote.rig import (
    PROMPT,
    STOP,
    engine_for,
    job,
    model,
    outcome,
    rig,
    started,
    writes,
)
from tests.support.standin import StandIn
from turnrail.chat import Refusal, TextRequest
from turnrail.runtime.prepare import Preparer
from turnrail.runtime.text_run import TextRun

pytestmark = pytest.mark.anyio

SEED = {"vllm": "seed", "sglang": "sampling_seed"}


async def sent(kind, job):
    async with rig(kind) as (standin, engine):
        engine.check(job)
        assert (await outcome(engine, job))[1] == "stop"
        return standin.jobs[0]


async def test_the_grammar_applies_from_token_zero_and_no_value_is_left_to_the_engine(kind):
    exchange = await sent(kind, job(temperature=0.5, top_k=3, min_p=0.1, seed=7, logit_bias={4: -2.0}))
    gate = {"vllm": ("reasoning_ended", True), "sglang": ("require_reasoning", False)}[kind]
    assert gate in exchange.body.items()
    assert exchange.prompt == list(PROMPT)
    expected = {
        {"vllm": "max_tokens", "sglang": "max_new_tokens"}[kind]: 40,
        "stop_token_ids": [STOP],
        "temperature": 0.5,
        "top_p": 1.0,
        "top_k": 3,
        "min_p": 0.1,
        "presence_penalty": 0.0,
        "frequency_penalty": 0.0,
        "repetition_penalty": 1.0,
        SEED[kind]: 7,
        "logit_bias": {"4": -2.0},
    }
    assert {name: exchange.sampling[name] for name in expected} == expected


@pytest.mark.parametrize(("rule", "least"), [({"min_tokens": 2}, 2), ({"ignore_eos": True}, 40)])
@pytest.mark.parametrize("end", [STOP, 9], ids=["our stop token", "its own"])
async def test_an_engine_is_told_the_minimum_and_held_to_it(kind, rule, least, end):
    async with rig(kind) as (standin, engine):
        standin.replies.append(writes([5, end]))
        _, error = await outcome(engine, job(None, **rule))
    assert standin.jobs[0].sampling[{"vllm": "min_tokens", "sglang": "min_new_tokens"}[kind]] == least
    assert error.message == f"The engine stopped after 1 tokens, although it was told to write {least}"


async def test_no_seed_is_sent_unasked(kind):
    assert SEED[kind] not in (await sent(kind, job())).sampling


async def test_each_salt_is_sent_in_a_form_of_its_own_that_vllm_takes(kind):
    salts = ["a/b+c==", "a/b+d==", "", "\ud83c" * 500]
    async with rig(kind) as (standin, engine):
        for salt in [None, *salts, *salts]:
            assert (await outcome(engine, replace(job(), cache_salt=salt)))[1] == "stop"
    unsalted, *forms = [exchange.body.get("cache_salt") for exchange in standin.jobs]
    assert (unsalted, len(set(forms)), forms[:4]) == (None, 4, forms[4:])
    assert all(re.fullmatch(r"\w{1,128}", form) for form in forms)


async def test_a_salt_is_refused_where_a_router_drops_it(kind):
    async with StandIn(kind, model()) as standin:
        standin.drops_salt = True
        async with started(engine_for(standin)) as engine:
            assert (await outcome(engine, job()))[1] == "stop"
            with pytest.raises(Refusal) as raised:
                engine.check(replace(job(), cache_salt="tenant"))
    assert (raised.value.param, raised.value.code) == ("cache_salt", "unsupported_field")


async def test_a_text_completion_stops_at_an_end_token_that_only_the_engine_knows(kind):
    async with rig(kind) as (standin, engine):
        standin.reply = writes([*model().vocabulary.encode(" out"), 1])
        turn = TextRun(TextRequest("The tide is", 8), Preparer(model(), context_length=2048), engine)
        _, *deltas, finished = [event async for event in turn.events()]
    assert ([delta.text for delta in deltas], finished.reason) == ([" out"], "stop")


@pytest.mark.parametrize("seed", [-1, 2**63, 10**40])
async def test_a_seed_fits_64_bits(kind, seed):
    """vLLM's engine core dies of a seed of 2**63, and takes -1 for none."""
    assert 0 <= (await sent(kind, job(seed=seed))).sampling[SEED[kind]] < 2**63


async def test_values_that_an_engine_refuses_are_sent_as_their_equals(kind):
    sampling = (await sent(kind, job(top_k=2**70, top_p=0))).sampling
    # vLLM's Rust frontend refuses a `top_k` of -1, and SGLang one of 0.
    off = {"vllm": 0, "sglang": -1}[kind]
    assert (sampling["top_k"], sampling["top_p"], sampling["temperature"]) == (off, 1, 0)


async def test_sglang_can_end_on_a_stop_token_that_its_config_lacks():
    async with rig("sglang") as (standin, engine):
        ids, end = await outcome(engine, job(stop_ids=(4, STOP)))
    assert (ids[-1], end) == (4, "stop")
    assert json.loads(job().constraint.tag)["format"] in json.loads(standin.jobs[0].tag)["format"]["elements"]


@pytest.mark.parametrize(
    ("options", "param"),
    [
        ({"prompt": []}, "prompt"),
        ({"prompt": [1, 49152]}, "prompt"),
        ({"prompt": [-1, 1]}, "prompt"),
        ({"logit_bias": {49152: 1}}, "logit_bias"),
        ({"logit_bias": {4: 1e30}}, "logit_bias"),
        ({"logit_bias": {4: math.nan}}, "logit_bias"),
        ({"logit_bias": dict.fromkeys(range(1025), 1)}, "logit_bias"),
        ({"temperature": math.nan}, "temperature"),
        ({"top_p": 1.5}, "top_p"),
        ({"presence_penalty": 3}, "presence_penalty"),
        ({"repetition_penalty": 1e-40}, "repetition_penalty"),
    ],
)
async def test_what_could_end_an_engine_never_reaches_it(kind, options, param):
    async with rig(kind) as (standin, engine):
        with pytest.raises(Refusal) as raised:
            engine.check(job(**options))
        _, unchecked = await outcome(engine, job(**options))
        assert (raised.value.param, unchecked.param, standin.jobs) == (param, param, [])


async def test_continuing_mid_json_is_refused_by_name(kind):
    async with rig(kind) as (_, engine):
        with pytest.raises(Refusal, match="cannot continue a JSON answer") as raised:
            engine.check(replace(job(), constraint=replace(job().constraint, written="The")))
    assert (raised.value.param, raised.value.code) == ("messages", "unsupported_field")


@pytest.mark.parametrize(
    ("kind", "about", "options"),
    [
        ("vllm", {}, {"temperature": 2.5}),
        ("vllm", {"rust_frontend_version": "0.35.0"}, {"logit_bias": {4: 1}}),
        ("vllm", {"rust_frontend_version": "0.36.0"}, {"logit_bias": {4: 1}}),
        ("sglang", {}, {"repetition_penalty": 2.5}),
        ("sglang", {"device": "cpu"}, {"seed": 1}),
        ("sglang", {"speculative_algorithm": "EAGLE"}, {"seed": 1}),
    ],
)
async def test_what_one_engine_cannot_do_is_refused_by_name(kind, about, options):
    async with StandIn(kind, model()) as standin:
        standin.about |= about
        async with started(engine_for(standin)) as engine:
            with pytest.raises(Refusal) as raised:
                engine.check(job(**options))
    assert [raised.value.param] == list(options)


async def test_a_greedy_jobs_seed_stays_from_an_engine_that_it_would_end_even_on_resampling():
    async with StandIn("sglang", model()) as standin:
        standin.about["device"] = "cpu"
        async with started(engine_for(standin)) as engine:
            engine.check(job(temperature=0, seed=1))
            assert (await outcome(engine, job(temperature=0.7, seed=1)))[1] == "stop"
    assert "sampling_seed" not in standin.jobs[0].sampling
