"""An engine that passed its probe, and then goes wrong."""

import asyncio
from contextlib import aclosing

import pytest

from tests.runtime.engines.remote.rig import (
    STOP,
    answers,
    dies_after,
    hangs_after,
    job,
    model,
    outcome,
    rig,
    sentence,
    skip_ahead,
    until,
    writes,
)

pytestmark = pytest.mark.anyio

LONG = 1000
"""A timeout in seconds that passes only by `skip_ahead`."""


def summary(error):
    return error.status, error.code


async def outcome_as_time_flies(standin, engine):
    """A job's outcome, with the clock racing from the moment that the stand-in has the request."""
    waiting = asyncio.create_task(outcome(engine, job()))
    await until(lambda: standin.jobs)
    while not waiting.done():
        await skip_ahead(LONG)
    return waiting.result()


async def test_one_read_is_one_step_and_the_connection_is_reused(kind):
    async with rig(kind) as (standin, engine):
        standin.reply = writes([*sentence(), STOP])
        for _ in range(2):
            (step,) = [step async for step in engine.generate(job())]
            assert (step.token_ids, step.finish) == ([*sentence(), STOP], "stop")
        assert standin.jobs[0].writer is standin.jobs[1].writer


async def test_unconstrained_output_is_stopped_at_its_first_wrong_token(kind):
    encode = model().vocabulary.encode
    async with rig(kind) as (standin, engine):
        standin.reply = writes([*encode("The tide turns at noon"), STOP])
        ids, error = await outcome(engine, job())
    assert ids == encode("The tide")
    assert summary(error) == (502, "engine_ignored_grammar")
    assert "' turns'" in error.message


@pytest.mark.parametrize(("kept", "ending"), [(2, [STOP]), (2, []), (5, []), (5, [0])])
async def test_a_stop_that_the_grammar_did_not_reach_is_no_finish(kind, kept, ending):
    async with rig(kind) as (standin, engine):
        standin.reply = writes(sentence()[:kept] + ending)
        ids, error = await outcome(engine, job())
    assert (ids, summary(error)) == (sentence()[:kept], (502, "engine_ignored_grammar"))


async def test_plain_text_may_end_on_a_token_that_only_the_engine_knows(kind):
    async with rig(kind) as (standin, engine):
        standin.reply = writes([*sentence(), 0])
        assert await outcome(engine, job(None)) == ([*sentence(), 0], "stop")


@pytest.mark.parametrize("token", [-1, 49152, "7", 7.0, None, True])
async def test_an_id_outside_the_vocabulary(kind, token):
    async with rig(kind) as (standin, engine):
        standin.reply = writes([token, STOP])
        ids, error = await outcome(engine, job(None))
    assert (ids, summary(error)) == ([], (502, "engine_error"))


async def test_the_limits_hold_when_the_engine_runs_past_them(kind):
    async with rig(kind) as (standin, engine):
        standin.replies += [hangs_after(sentence()), hangs_after([*sentence(), STOP, 9])]
        assert await outcome(engine, job(max_tokens=2)) == (sentence()[:2], "length")
        assert await outcome(engine, job()) == ([*sentence(), STOP], "stop")
        for exchange in standin.jobs:
            await exchange.left.wait()


async def test_an_engine_that_runs_out_of_room_early_says_length(kind):
    async with rig(kind) as (standin, engine):
        standin.reply = writes(sentence()[:2], "length")
        assert await outcome(engine, job()) == (sentence()[:2], "length")


async def test_a_prompt_that_the_engine_cut(kind):
    async def truncates(exchange):
        exchange.prompt_tokens -= 1
        exchange.tokens([*sentence(), STOP], "stop")

    async with rig(kind) as (standin, engine):
        standin.reply = truncates
        _, error = await outcome(engine, job())
    assert "read 2 prompt tokens where 3 were sent" in error.message


@pytest.mark.parametrize("garbage", [b"{", b"7", b"{}", b'{"choices":[7],"meta_info":7}', b"\xff"])
async def test_an_event_that_cannot_be_read(kind, garbage):
    async def reply(exchange):
        exchange.tokens(sentence()[:1])
        exchange.write(b"data: %b\n\n" % garbage)
        await exchange.hang()

    async with rig(kind) as (standin, engine):
        standin.reply = reply
        ids, error = await outcome(engine, job())
    assert (ids, summary(error)) == (sentence()[:1], (502, "engine_error"))


async def test_logprobs_that_were_asked_for_and_left_out(kind):
    async def forgets(exchange):
        exchange.sampling.pop("logprobs", None)
        exchange.body.pop("return_logprob", None)
        exchange.tokens([*sentence(), STOP], "stop")

    async with rig(kind) as (standin, engine):
        standin.reply = forgets
        ids, error = await outcome(engine, job(logprobs=0))
    assert (ids, error.status) == ([], 502)


async def test_sglang_events_that_skip_tokens():
    async def skips(exchange):
        event = exchange.event(sentence()[:1])
        event["meta_info"]["completion_tokens"] = 3
        exchange.send(event)

    async with rig("sglang") as (standin, engine):
        standin.reply = skips
        ids, error = await outcome(engine, job())
    assert (ids, error.status) == ([], 502)


async def test_sglang_passing_off_nan_as_a_stop():
    async def nan(exchange):
        event = exchange.event([STOP], "stop")
        event["meta_info"]["finish_reason"]["matched"] = "NaN happened"
        exchange.send(event)

    async with rig("sglang") as (standin, engine):
        standin.reply = nan
        ids, error = await outcome(engine, job("[a-z]*"))
    assert (ids, summary(error)) == ([], (502, "engine_aborted"))


async def test_crlf_comments_and_event_names(kind):
    async def decorated(exchange):
        plain = exchange.write
        exchange.write = lambda content: plain(
            content
            and b": ping\r\n\r\nevent: x\r\n" + content.replace(b"\n", b"\r\n").replace(b"data: ", b"data:")
        )
        exchange.tokens([*sentence(), STOP], "stop")

    async with rig(kind) as (standin, engine):
        standin.reply = decorated
        assert await outcome(engine, job()) == ([*sentence(), STOP], "stop")


@pytest.mark.parametrize(
    ("status", "expected", "attempts"),
    [
        (200, (502, "engine_error"), 1),
        (307, (502, "engine_error"), 1),
        (400, (400, "engine_refused"), 1),
        (401, (502, "engine_error"), 1),
        (429, (429, "engine_busy"), 3),
        (500, (502, "engine_error"), 1),
        (503, (503, "engine_unavailable"), 3),
    ],
)
async def test_statuses(kind, status, expected, attempts):
    async with rig(kind) as (standin, engine):
        standin.reply = answers(status, b"<html>No.</html>", f"location: {standin.url}/elsewhere\r\n")
        _, error = await outcome(engine, job())
        assert (summary(error), len(standin.jobs)) == (expected, attempts)


@pytest.mark.parametrize("code", [400, 503])
async def test_an_error_after_a_token_is_a_fault_and_is_not_retried(kind, code):
    async def reply(exchange):
        exchange.send(exchange.event(sentence()[:1]), {"error": {"message": "Out of memory", "code": code}})
        exchange.end()

    async with rig(kind) as (standin, engine):
        standin.reply = reply
        ids, error = await outcome(engine, job())
    assert (ids, len(standin.jobs)) == (sentence()[:1], 1)
    assert error.status >= 500
    assert "Out of memory" in error.message


async def test_a_failure_before_the_first_token_is_retried(kind):
    async with rig(kind) as (standin, engine):
        standin.replies += [
            dies_after([]),
            answers(503, {"error": "Queue full"}),
            writes([*sentence(), STOP]),
        ]
        assert await outcome(engine, job()) == ([*sentence(), STOP], "stop")


async def ends_politely(exchange):
    exchange.tokens(sentence())
    exchange.end()


@pytest.mark.parametrize("polite", [False, True])
async def test_death_in_mid_stream_is_not_retried(kind, polite):
    async with rig(kind) as (standin, engine):
        standin.reply = ends_politely if polite else dies_after(sentence())
        ids, error = await outcome(engine, job())
    assert (ids, summary(error), len(standin.jobs)) == (sentence(), (502, "engine_disconnected"), 1)


@pytest.mark.parametrize("failing", [dies_after, hangs_after])
async def test_a_whole_reply_survives_the_loss_of_its_trailer(kind, failing):
    async with rig(kind, trailer=LONG) as (standin, engine):
        standin.reply = failing([*sentence(), STOP])
        assert await outcome_as_time_flies(standin, engine) == ([*sentence(), STOP], "stop")


@pytest.mark.parametrize("count", [0, 2])
async def test_a_stall_is_a_timeout_and_cancels_the_job(kind, count):
    timeouts = {"next_token": LONG} if count else {"first_token": LONG}
    async with rig(kind, **timeouts) as (standin, engine):
        standin.reply = hangs_after(sentence()[:count])
        ids, error = await outcome_as_time_flies(standin, engine)
        assert (ids, summary(error), len(standin.jobs)) == (sentence()[:count], (504, "engine_timeout"), 1)
        await standin.jobs[0].left.wait()


async def test_pings_do_not_hide_a_stall(kind):
    async def pings(exchange):
        exchange.tokens(sentence()[:1])
        while not (exchange.reader.at_eof() or exchange.writer.is_closing()):
            exchange.write(b": ping\n\n")
            await skip_ahead(LONG / 10)

    async with rig(kind, next_token=LONG) as (standin, engine):
        standin.reply = pings
        _, error = await outcome(engine, job())
    assert error.status == 504


async def test_a_slow_reader_is_no_stall(kind):
    resume = asyncio.Event()

    async def in_two_parts(exchange):
        exchange.tokens(sentence())
        await resume.wait()
        exchange.tokens([STOP], "stop")

    async with rig(kind, first_token=LONG, next_token=LONG) as (standin, engine):
        standin.reply = in_two_parts
        steps = engine.generate(job())
        await anext(steps)
        resume.set()
        await skip_ahead(2 * LONG)
        assert [step.finish async for step in steps] == ["stop"]


async def test_closing_the_generator_cancels(kind):
    async with rig(kind) as (standin, engine):
        standin.reply = hangs_after(sentence()[:1])
        async with aclosing(engine.generate(job())) as steps:
            await anext(steps)
        await standin.jobs[0].left.wait()
        assert engine.ready


async def test_a_job_can_be_cancelled_in_the_engines_queue(kind):
    async with rig(kind) as (standin, engine):
        standin.reply = hangs_after([])
        waiting = asyncio.create_task(outcome(engine, job()))
        await until(lambda: standin.jobs)
        waiting.cancel()
        await standin.jobs[0].left.wait()
        assert len(standin.jobs) == 1


async def test_one_jobs_fault_costs_no_other(kind):
    async with rig(kind) as (standin, engine):
        standin.replies.append(dies_after(sentence()[:1]))
        standin.reply = writes([*sentence(), STOP])
        ends = [end for _, end in await asyncio.gather(*(outcome(engine, job()) for _ in range(8)))]
        assert (ends.count("stop"), engine.ready) == (7, True)
