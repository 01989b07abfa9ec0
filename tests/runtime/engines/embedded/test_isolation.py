"""One job cannot hold up another with its masks, nor learn from the caches what another salt has sent."""

import asyncio
from dataclasses import replace

import pytest

from tests.runtime.engines.embedded.rig import (
    job,
    prompt,
    run,
    run_all,
    running,
    smol,
    tiny,
    tiny_for_text,
    until,
)
from tests.support.slowness import AMBIGUOUS_EBNF, Gate, gated, shrink_budget
from turnrail.chat import GrammarTooSlow
from turnrail.runtime.engines.embedded import masking
from turnrail.runtime.engines.embedded.draft_history import HistoryBySalt

pytestmark = pytest.mark.anyio

FORM = 'root ::= "{\\"tide\\": " ("high" | "low" | "slack"){6} ", \\"note\\": \\"" [a-z ]{12} "\\"}"'


def held(gate):
    plain = job(prompt(20), 60, FORM)
    return plain, replace(plain, constraint=gated(plain.constraint, gate))


@pytest.mark.parametrize("masks_before", [0, 8], ids=["first mask", "later mask"])
async def test_other_jobs_run_while_one_waits_for_its_mask(masks_before):
    gate = Gate(masks_before)
    plain, slow = held(gate)
    async with running(tiny_for_text()) as engine:
        waiting = asyncio.create_task(run(engine, slow))
        await until(gate.reached.is_set)
        neighbour = await run(engine, plain)
        assert not waiting.done()
        gate.opened.set()
        assert (await waiting).tokens == neighbour.tokens


async def test_a_job_that_is_stuck_in_a_mask_can_leave_and_the_engine_can_close():
    gates = Gate(3), Gate(3)
    async with running(tiny_for_text()) as engine:
        leaving, staying = (asyncio.create_task(run(engine, held(gate)[1])) for gate in gates)
        await until(lambda: all(gate.reached.is_set() for gate in gates))
        leaving.cancel()
        await until(lambda: engine.active == 1)
    assert "stopped" in str(*await asyncio.gather(staying, return_exceptions=True))
    for gate in gates:
        gate.opened.set()


@pytest.mark.parametrize("architecture", ["qwen3", "qwen3_5"])
@pytest.mark.parametrize("logprobs", [None, 1])
async def test_replies_are_the_same_when_every_mask_is_late(architecture, logprobs, monkeypatch):
    jobs = [job(prompt(20, seed), 60, FORM, logprobs=logprobs) for seed in range(3)]
    async with running(tiny_for_text(architecture)) as engine:
        alone = [await run(engine, each) for each in jobs]
        monkeypatch.setattr(masking, "_ends_soon", lambda thread_call: False)
        monkeypatch.setattr(engine._scheduler, "_others_wait", lambda outbox: True)
        late = await run_all(engine, jobs)
    for first, second in zip(alone, late, strict=True):
        assert (first.tokens, first.forced, first.finish) == (second.tokens, second.forced, second.finish)
        assert [each.logprob for each in second.logprobs] == pytest.approx(
            [each.logprob for each in first.logprobs], abs=1e-3
        )


async def test_an_ambiguous_grammar_ends_its_own_job_and_no_other(monkeypatch):
    shrink_budget(monkeypatch)
    (word,) = smol().vocabulary.encode(" word")
    ambiguous = job(prompt(20), 500, AMBIGUOUS_EBNF, logit_bias={word: 100})
    async with running(tiny_for_text()) as engine:
        ended, neighbour = await asyncio.gather(
            run(engine, ambiguous), run(engine, job(prompt(20), 30)), return_exceptions=True
        )
    assert isinstance(ended, GrammarTooSlow)
    assert len(neighbour.tokens) == 30


def salted(salt, *arguments):
    return replace(job(*arguments), cache_salt=salt)


@pytest.mark.parametrize("architecture", ["qwen3", "qwen3_5"])
async def test_a_prefix_serves_only_its_own_salt(architecture):
    salts = [None, "a", "b"]
    async with running(tiny(architecture)) as engine:
        first = [await run(engine, salted(salt, prompt(100), 2)) for salt in salts]
        again = [await run(engine, salted(salt, prompt(100), 2)) for salt in salts]
        together = await run_all(engine, [salted(salt, prompt(100), 2) for salt in "cde"])
    assert [result.cached for result in first + together] == [0] * 6
    assert all(result.cached >= 80 for result in again)


async def test_drafts_learn_only_from_their_own_salt():
    async with running(tiny_for_text()) as engine:

        async def passes(salt):
            before = engine.passes
            await run(engine, salted(salt, prompt(20), 60, FORM))
            return engine.passes - before

        cold, *_, practised = [await passes("a") for _ in range(4)]
        assert practised < cold
        assert await passes("b") == await passes(None) == cold


def test_many_salts_displace_only_one_another():
    histories = HistoryBySalt(smol().vocabulary)
    for salt in (None, "first"):
        histories[salt].remember("here", 7)
    for salt in range(1000):
        histories[str(salt)].remember("here", 8)
    assert [histories[salt].recall("here") for salt in (None, "first", "999")] == [(7, 1), (0, 0), (8, 1)]
