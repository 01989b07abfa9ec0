"""The engine's tokens are transformers' tokens, however the work is arranged."""

import asyncio

import pytest
import torch

from tests.runtime.engines.embedded.rig import (
    ARCHITECTURES,
    job,
    prompt,
    reference_logprobs,
    reference_tokens,
    run,
    run_all,
    running,
    tiny,
    until,
)
from tests.support.slowness import Gate
from turnrail.runtime.engines.embedded.pytorch import loading
from turnrail.runtime.engines.embedded.pytorch.fused import FusedNetwork

pytestmark = pytest.mark.anyio

EACH_PATH = ["qwen3", "mistral_windowed", "qwen3_5"]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
async def test_batched_and_chunked_greedy_equals_generate(architecture):
    model = tiny(architecture)
    prompts = [prompt(length, seed=length) for length in (1, 7, 230)]
    async with running(model) as engine:
        results = await run_all(engine, [job(ids) for ids in prompts])
    assert [result.tokens for result in results] == [reference_tokens(model, ids, 12) for ids in prompts]
    assert {result.finish for result in results} == {"length"}


@pytest.mark.parametrize("architecture", EACH_PATH)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
async def test_default_weights_lose_nothing_of_the_checkpoint(architecture, dtype):
    model, ids = tiny(architecture, dtype), prompt(20)
    async with running(model) as engine:
        result = await run(engine, job(ids, logprobs=0))
    expected = reference_logprobs(model, ids, result.tokens)[range(12), result.tokens]
    assert [entry.logprob for entry in result.logprobs] == pytest.approx(expected.tolist(), abs=1e-4)


@pytest.mark.parametrize("architecture", EACH_PATH)
@pytest.mark.parametrize("weights", ["bfloat16", "float16"])
async def test_16_bit_arithmetic_stays_close(architecture, weights):
    model, ids = tiny(architecture), prompt(20)
    async with running(model, weights=weights) as engine:
        result = await run(engine, job(ids, 4, logprobs=0))
    expected = reference_logprobs(model, ids, result.tokens)[range(4), result.tokens]
    assert [entry.logprob for entry in result.logprobs] == pytest.approx(expected.tolist(), abs=0.5)


@pytest.mark.parametrize("architecture", EACH_PATH)
async def test_a_cpu_without_packing_falls_back(architecture, monkeypatch):
    monkeypatch.setattr(loading, "can_pack", lambda: False)
    model, ids = tiny(architecture), prompt(20)
    async with running(model) as engine:
        assert (await run(engine, job(ids))).tokens == reference_tokens(model, ids, 12)


async def test_any_shared_prefix_is_reused():
    model, first = tiny(), prompt(150)
    async with running(model) as engine:
        reply = await run(engine, job(first))
        cases = [
            (first, 149),
            (first[:90] + prompt(30, seed=1), 90),
            (first + reply.tokens + prompt(5, seed=2), 161),
            (first[:40], 39),
            (prompt(30, seed=3), 0),
        ]
        for ids, cached in cases:
            result = await run(engine, job(ids))
            assert (result.cached, result.tokens) == (cached, reference_tokens(model, ids, 12))


async def test_a_recurrent_model_resumes_from_whole_states():
    model, first = tiny("qwen3_5"), prompt(100)
    async with running(model) as engine:
        reply = await run(engine, job(first))
        cases = [
            (first + reply.tokens + prompt(5, seed=2), 111),
            (first, 84),
            (first[:97] + prompt(30, seed=1), 84),
            (first[:50] + prompt(30, seed=1), 0),
            (first[:50] + prompt(30, seed=2), 50),
        ]
        for ids, cached in cases:
            result = await run(engine, job(ids))
            assert (result.cached, result.tokens) == (cached, reference_tokens(model, ids, 12))


@pytest.mark.parametrize(("architecture", "cached"), [("qwen3", 299), ("qwen3_5", 284)])
async def test_jobs_that_arrive_together_read_their_prompt_once(architecture, cached):
    model, ids = tiny(architecture), prompt(300)
    async with running(model) as engine:
        results = await run_all(engine, [job(ids)] * 4)
    assert sorted(result.cached for result in results) == [0, cached, cached, cached]
    assert [result.tokens for result in results] == [reference_tokens(model, ids, 12)] * 4


async def test_a_batch_shares_its_passes(monkeypatch):
    gate = Gate()
    monkeypatch.setattr(FusedNetwork, "run", gate.guard(FusedNetwork.run))
    async with running(tiny()) as engine:
        batch = asyncio.create_task(run_all(engine, [job(prompt(5, seed), 40) for seed in range(8)]))
        await until(lambda: engine.active == 8)
        gate.opened.set()
        await batch
        assert engine.passes < 2 * 40
