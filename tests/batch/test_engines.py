"""Keeping an engine full, and riding out its faults."""

import asyncio

import pytest
from anyio.from_thread import start_blocking_portal

from tests.batch.entries import entry, labels
from tests.support import folders
from tests.support.standin import StandIn
from turnrail.runtime.engines.noise import NoiseEngine

NAMES = "abcdefgh"


@pytest.fixture
def engine(monkeypatch):
    """A stand-in for vLLM in another thread."""
    monkeypatch.setattr("turnrail.batch.answering._PAUSE_SECONDS", 0)
    monkeypatch.setattr("turnrail.batch.outages._PAUSE_SECONDS", 0.01)
    stand_in = StandIn("vllm", folders.model("smollm2"))
    stand_in.reply = answer_with(stand_in, stand_in.obey)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(stand_in):
        stand_in.flags = ("--engine", "vllm", "--engine-url", stand_in.url, "--max-running", 2)
        stand_in.portal = portal
        yield stand_in


def answer_with(engine, reply):
    """The request that finds out whether the engine works has no grammar, and always gets its token."""

    async def answer(exchange):
        return await reply(exchange) if exchange.tag else exchange.tokens(exchange.prompt[:1], "length")

    return answer


def is_for(engine, exchange, name):
    return f'"of {name}"' in engine.vocabulary.decode(exchange.prompt)


def test_a_slow_line_holds_up_no_other_and_no_more_than_the_limit_run(batch, monkeypatch):
    real, running, ended = NoiseEngine.generate, [], []
    others_ended = asyncio.Event()

    async def generate(self, job):
        running.append(len(running) + 1 - len(ended))
        try:
            if '"of a"' in self.vocabulary.decode(job.prompt_ids):
                await others_ended.wait()
            async for step in real(self, job):
                yield step
        finally:
            ended.append(job)
            if len(ended) == len(NAMES) - 1:
                others_ended.set()

    monkeypatch.setattr(NoiseEngine, "generate", generate)
    batch.write(*map(entry, NAMES))
    assert batch.run("--max-running", 2).exit_code == 0
    assert (max(running), list(batch.texts)) == (2, list(NAMES))


def test_an_engine_that_stays_away_leaves_the_rest_for_the_next_run(batch, engine):
    async def die(exchange):
        engine.dying = asyncio.create_task(engine.stop())

    engine.replies += [engine.obey] * 3 + [die]
    batch.write(*map(entry, NAMES))
    ran = batch.run(*engine.flags, "--engine-wait-seconds", 0.1)
    assert (ran.exit_code, "did not return within 0.1 s" in ran.stderr) == (3, True)
    assert 0 < len(batch.texts) <= 3 and "0 failed" in ran.stdout
    assert "was not ready within" in batch.run(*engine.flags, "--engine-wait-seconds", 0.1).stderr
    engine.portal.call(engine.start)
    assert batch.run(*engine.flags).exit_code == 0
    assert batch.texts == labels(*NAMES)


@pytest.mark.parametrize("status", [429, 500, 503])
def test_an_engine_that_fails_every_request_for_a_while_fails_no_line(batch, engine, status):
    async def refuse(exchange):
        exchange.answer(status, {"error": {"message": "Not now"}})

    engine.replies += [engine.obey] + [refuse] * 12
    batch.write(*map(entry, NAMES))
    assert batch.run(*engine.flags).exit_code == 0
    assert batch.texts == labels(*NAMES)


def test_a_line_that_a_working_engine_fails_gets_an_error_and_one_that_it_drops_gets_nothing(batch, engine):
    async def reply(exchange):
        if is_for(engine, exchange, "b"):
            exchange.answer(500, {"error": {"message": "Not this one"}})
        elif is_for(engine, exchange, "c"):
            exchange.tokens(engine.vocabulary.encode("of"))
            exchange.writer.close()
        else:
            await engine.obey(exchange)

    engine.reply = answer_with(engine, reply)
    batch.write(*map(entry, "abcd"))
    ran = batch.run(*engine.flags)
    assert (ran.exit_code, "1 failed. 1 still to do" in ran.stdout) == (3, True)
    statuses = {result["custom_id"]: result["response"]["status_code"] for result in batch.results}
    assert statuses == {"a": 200, "b": 502, "d": 200}
