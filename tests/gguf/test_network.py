"""The step loop on llama.cpp, against llama.cpp's own generation and against transformers."""

import asyncio
import random
from dataclasses import replace
from itertools import islice

import pytest
from llama_cpp import Llama

from tests.runtime.engines.embedded import rig
from tests.runtime.engines.embedded.rig import job, prompt, run, run_all, running, until
from tests.support import ggufs
from turnrail.chat import EngineFault, PromptTooLong
from turnrail.runtime.engines.base import EngineUnusable
from turnrail.runtime.engines.embedded.gguf.context import Context
from turnrail.runtime.engines.embedded.gguf.devices import Gpu, choose_gpus
from turnrail.runtime.engines.embedded.gguf.network import LlamaNetwork

pytestmark = [pytest.mark.gguf, pytest.mark.anyio]

TOKEN_BYTES = 2 * 2 * 32 * 2 + 12
"""In the tiny model with attention alone: layers, keys and values, head size, float16, and the position."""
RECORDS = """
root ::= "[" record (", " record){5} "]"
record ::= "{port: '" [a-z]{1,9} "', lit: " ("true" | "false") "}"
"""

each_kind = pytest.mark.parametrize("kind", ggufs.TINY)


def tiny(kind="attention"):
    return ggufs.model(ggufs.tiny(kind))


def assert_read_rightly(kind, ids, result):
    """llama.cpp keeps keys in 16 bits, which moves these a little. A slip in a cache moves them far more."""
    expected = rig.reference_logprobs(replace(tiny(kind), files=ggufs.tiny_folder(kind)), ids, result.tokens)
    chosen = [row[token].item() for row, token in zip(expected, result.tokens, strict=True)]
    assert [entry.logprob for entry in result.logprobs] == pytest.approx(chosen, abs=0.05)


@pytest.mark.parametrize("quant", ["Q8_0", "Q4_K_M"])
@pytest.mark.parametrize("name", ggufs.HUB_NAMES)
async def test_greedy_tokens_are_llama_cpps_own(name, quant):
    file = ggufs.real(name, quant)
    theirs = Llama(str(file), n_threads=1, n_threads_batch=1, flash_attn=True, verbose=False)
    async with running(ggufs.model(file), cache_bytes=1 << 25) as engine:
        for text in "The sea is salty because", "def fibonacci(n):", "Lisboa é a capital de":
            ids = theirs.tokenize(text.encode())
            expected = list(islice(theirs.generate(ids, temp=0, repeat_penalty=1), 24))
            assert (await run(engine, replace(job(ids, 24), stop_ids=()))).tokens == expected


@each_kind
async def test_jobs_share_passes_and_a_prefix_and_each_is_read_rightly(kind):
    prompts = [prompt(200) + prompt(20 + 7 * seed, seed) for seed in range(1, 5)]
    async with running(tiny(kind)) as engine:
        results = await run_all(engine, [job(ids, 40, logprobs=0) for ids in prompts])
        assert engine.passes < 2 * 40
        later = await run(engine, job([*prompts[0], *results[0].tokens, *prompt(5)], 8, logprobs=0))
        # A network that cannot rewind keeps a checkpoint only where it has seen two prompts part.
        await run(engine, job(prompt(200) + prompt(30, seed=8), 1))
        other = await run(engine, job(prompt(200) + prompt(30, seed=9), 8, logprobs=0))
    assert later.cached >= len(prompts[0])
    assert other.cached == 200
    for ids, result in zip(prompts, results, strict=True):
        assert_read_rightly(kind, ids, result)
    assert_read_rightly(kind, [*prompts[0], *results[0].tokens, *prompt(5)], later)
    assert_read_rightly(kind, prompt(200) + prompt(30, seed=9), other)


@each_kind
async def test_forced_and_drafted_tokens_are_read_rightly(kind, monkeypatch):
    monkeypatch.setattr(LlamaNetwork, "cost", lambda self, rows, depth: 1)  # Every draft is checked.
    async with running(tiny(kind)) as engine:
        results = await run_all(
            engine, [job(prompt(50, seed), 200, RECORDS, logprobs=0) for seed in range(3)]
        )
    for seed, result in enumerate(results):
        assert (result.finish, any(result.forced)) == ("stop", True)
        assert_read_rightly(kind, prompt(50, seed), result)


async def test_drafts_save_passes_and_change_no_token(monkeypatch):
    monkeypatch.setattr(LlamaNetwork, "cost", lambda self, rows, depth: 1)
    outcomes = []
    for drafts in False, True:
        async with running(tiny(), drafts=drafts) as engine:
            outcomes.append(((await run(engine, job(prompt(50), 200, RECORDS))).tokens, engine.passes))
    (plain, plain_passes), (drafted, drafted_passes) = outcomes
    assert drafted == plain
    assert drafted_passes < plain_passes


@each_kind
async def test_a_crowd_in_a_small_pool_never_finds_it_full_and_frees_every_sequence(kind):
    choices = random.Random(0)

    async def client(seed):
        ids = prompt(400)[: choices.randrange(400)] + prompt(choices.randrange(1, 90), seed)
        steps, result, wanted = (
            engine.generate(job(ids, 20, logprobs=0)),
            rig.Result(),
            choices.randrange(1, 30),
        )
        async for step in steps:
            result.tokens += step.token_ids
            result.logprobs += step.logprobs
            if len(result.tokens) >= wanted:
                break
        await steps.aclose()
        assert_read_rightly(kind, ids, result)

    async with running(replace(tiny(kind), context_length=768), max_batch=4) as engine:
        for wave in range(5):
            await asyncio.gather(*(client(wave * 10 + number) for number in range(8)))
        await until(lambda: engine.active == 0)
        slots, network = engine._scheduler.slots, engine._scheduler._network
        assert sorted([*network._unused, *(slot.memory for slot in slots._idle)]) == list(range(9))


async def test_jobs_with_one_long_prefix_run_together_in_a_pool_that_holds_it_once():
    prompts = [prompt(1500) + prompt(5, seed) for seed in range(1, 5)]
    async with running(tiny(), cache_bytes=2048 * TOKEN_BYTES) as engine:
        assert engine.context_length == 2048
        with pytest.raises(PromptTooLong):
            engine.check(job(prompt(2040), 9))
        results = await run_all(engine, [job(ids, 40, logprobs=0) for ids in prompts])
        assert engine.passes < 2 * 40
        whole = await run(engine, job(prompt(2040, seed=9), 8))
    assert len(whole.tokens) == 8
    for ids, result in zip(prompts, results, strict=True):
        assert_read_rightly("attention", ids, result)


@pytest.mark.parametrize("kind", ["attention", "hybrid"])
async def test_the_engine_outlives_a_failed_pass(kind, monkeypatch):
    read, failures = Context.read, []

    def failing_once(self, feeds):
        results = read(self, feeds)
        if len(feeds) > 1 and not failures:
            failures.append(feeds)
            raise RuntimeError("after the memories had changed")
        return results

    async with running(tiny(kind)) as engine:
        monkeypatch.setattr(Context, "read", failing_once)
        jobs = [job(prompt(30, seed), 30, logprobs=0) for seed in range(2)]
        outcomes = await asyncio.gather(*(run(engine, one) for one in jobs), return_exceptions=True)
        assert failures
        if kind == "hybrid":
            assert [type(outcome) for outcome in outcomes] == [EngineFault, EngineFault]
            outcomes = await run_all(engine, jobs)
    for one, result in zip(jobs, outcomes, strict=True):
        assert_read_rightly(kind, one.prompt_ids, result)


async def test_more_jobs_than_llama_cpp_has_sequences():
    async with running(tiny(), max_batch=300, cache_bytes=1 << 22) as engine:
        results = await run_all(engine, [job(prompt(3, seed), 2) for seed in range(300)])
    assert [len(result.tokens) for result in results] == [2] * 300


CARDS = [Gpu("Vulkan0", 1, integrated=True), Gpu("CUDA0", 1), Gpu("CUDA1", 1), Gpu("Vulkan1", 1)]


@pytest.mark.parametrize(
    ("device", "gpus", "expected"),
    [
        (None, CARDS, ["CUDA0", "CUDA1"]),
        (None, CARDS[:1], ["Vulkan0"]),
        ("auto", [], []),
        ("cpu", CARDS, []),
        ("cuda", CARDS, ["CUDA0", "CUDA1"]),
        ("cuda:1", CARDS, ["CUDA1"]),
        ("Vulkan1", CARDS, ["Vulkan1"]),
        ("mps", [Gpu("MTL0", 1)], ["MTL0"]),
    ],
)
def test_what_a_device_means(device, gpus, expected):
    assert [gpu.name for gpu in choose_gpus(device, gpus)] == expected


def test_a_device_that_the_build_lacks():
    with pytest.raises(EngineUnusable, match="has cpu, Vulkan0, CUDA0"):
        choose_gpus("cuda:2", CARDS)
