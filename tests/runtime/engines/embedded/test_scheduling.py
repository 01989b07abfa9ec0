"""Cancellation, slow readers, the memory bound and failures."""

import asyncio
import random

import pytest

from tests.runtime.engines.embedded.rig import (
    SMALL_VOCABULARY,
    collect,
    job,
    prompt,
    reference_tokens,
    run,
    run_all,
    running,
    tiny,
    until,
)
from turnrail.chat import EngineFault, PromptTooLong, Refusal
from turnrail.runtime.engines.embedded import outbox
from turnrail.runtime.engines.embedded.pytorch.batched import BatchedNetwork
from turnrail.runtime.engines.embedded.pytorch.fused import FusedNetwork
from turnrail.runtime.engines.embedded.pytorch.stock import StockNetwork

pytestmark = pytest.mark.anyio

TOKEN_BYTES = 2 * 2 * 2 * 16 * 4  # Layers, keys and values, heads, head size, float32.


async def test_closing_the_generator_cancels_running_and_waiting_jobs():
    async with running(tiny(), max_batch=1) as engine:
        first = engine.generate(job(prompt(9), 1000))
        await anext(first)
        waiting = asyncio.create_task(run(engine, job(prompt(9, seed=1), 1000)))
        await until(lambda: engine.active == 2)
        waiting.cancel()
        await first.aclose()
        await until(lambda: engine.active == 0)
        assert engine.passes < 1000
        assert len((await run(engine, job(prompt(9)))).tokens) == 12


@pytest.mark.parametrize("architecture", ["qwen3", "qwen3_5"])
async def test_a_slow_reader_gives_up_its_place_and_loses_nothing(architecture, monkeypatch):
    monkeypatch.setattr(outbox, "UNREAD_LIMIT", 8)
    model = tiny(architecture)
    async with running(model, max_batch=1) as engine:
        slow = engine.generate(job(prompt(9), 40))
        first = await anext(slow)
        await run(engine, job(prompt(9, seed=1), 5))
        assert engine.active == 1
        assert engine.passes <= 1 + 8 + 5
        rest = await collect(slow)
    assert [*first.token_ids, *rest.tokens] == reference_tokens(model, prompt(9), 40)


async def test_jobs_that_outgrow_the_cache_take_turns_within_its_bound(monkeypatch):
    limit, held, engines = 400 * TOKEN_BYTES, [], []
    original = FusedNetwork.run

    def measuring(self, feeds):
        held.append(sum(layer.nbytes for feed in feeds for layer in feed.memory))
        held.append(engines[0]._scheduler.slots.used_bytes)
        return original(self, feeds)

    monkeypatch.setattr(FusedNetwork, "run", measuring)
    model, prompts = tiny(), [prompt(50, seed) for seed in range(3)]
    async with running(model, cache_bytes=limit) as engine:
        engines.append(engine)
        results = await run_all(engine, [job(ids, 85) for ids in prompts])
    assert limit * 0.9 < max(held) <= limit
    assert [result.tokens for result in results] == [reference_tokens(model, ids, 85) for ids in prompts]


async def test_the_context_is_what_the_cache_can_hold():
    async with running(tiny(), cache_bytes=200 * TOKEN_BYTES) as engine:
        assert engine.context_length == 200
        results = await run_all(engine, [job(prompt(190, seed), 10) for seed in range(2)])
        assert [len(result.tokens) for result in results] == [10, 10]
        with pytest.raises(PromptTooLong):
            engine.check(job(prompt(190), 11))


@pytest.mark.parametrize("architecture", ["qwen3", "qwen3_5"])
async def test_a_crowd_that_comes_and_goes_leaves_nothing_behind(architecture):
    model, choices, limit = tiny(architecture), random.Random(0), 600 * TOKEN_BYTES
    prompts = [prompt(100)[: choices.randrange(100)] + prompt(20, seed) for seed in range(1, 6)]
    expected = [reference_tokens(model, ids, 12) for ids in prompts]

    async def client(index, timeouts):
        steps, tokens = engine.generate(job(prompts[index])), []
        async for step in steps:
            tokens += step.token_ids
            assert engine._scheduler.slots.used_bytes <= limit
            if len(tokens) >= timeouts:
                break
        await steps.aclose()
        assert tokens == expected[index][:timeouts]

    async with running(model, max_batch=4, cache_bytes=limit) as engine:
        await asyncio.gather(*(client(choices.randrange(5), choices.randrange(1, 20)) for _ in range(14)))
        await until(lambda: engine.active == 0)


@pytest.mark.parametrize(
    ("architecture", "network"),
    [("qwen3", FusedNetwork), ("mistral_windowed", BatchedNetwork), ("qwen3_5", StockNetwork)],
)
async def test_a_failed_pass_costs_only_the_job_that_caused_it(architecture, network, monkeypatch):
    model, poison, original = tiny(architecture), 7, network.run

    def failing(self, feeds):
        logits = original(self, feeds)
        if any(poison in feed.token_ids for feed in feeds):
            raise RuntimeError("out of memory")
        return logits

    monkeypatch.setattr(network, "run", failing)
    async with running(model) as engine:
        jobs = [job(prompt(9), 30), job([*prompt(150, seed=2), poison]), job(prompt(9, seed=1), 30)]
        first, failed, last = await asyncio.gather(
            *(run(engine, one) for one in jobs), return_exceptions=True
        )
        assert engine.active == 0
    assert isinstance(failed, EngineFault)
    assert first.tokens == reference_tokens(model, prompt(9), 30)
    assert last.tokens == reference_tokens(model, prompt(9, seed=1), 30)


async def test_closing_the_engine_fails_what_is_running():
    async with running(tiny()) as engine:
        steps = engine.generate(job(prompt(9), 1000))
        await anext(steps)
    assert not engine.ready
    with pytest.raises(EngineFault, match="stopped"):
        await collect(steps)
    with pytest.raises(EngineFault, match="not running"):
        await run(engine, job(prompt(9)))


@pytest.mark.parametrize(
    ("ids", "bias", "param"),
    [
        ([], {}, "prompt"),
        ([5, SMALL_VOCABULARY], {}, "prompt"),
        ([-1], {}, "prompt"),
        ([5], {SMALL_VOCABULARY: 1}, "logit_bias"),
    ],
)
async def test_ids_that_the_model_lacks_are_refused(ids, bias, param):
    async with running(tiny()) as engine:
        with pytest.raises(Refusal) as refusal:
            engine.check(job(ids, logit_bias=bias))
    assert refusal.value.param == param
