"""What the released engines really sent, byte for byte."""

import asyncio
import json

import pytest

from tests.runtime.engines.remote.rig import STOP, constraint, job, model, outcome, rig
from tests.support.public import DATA
from turnrail.chat import EngineFault, PromptTooLong, Refusal, Sampling
from turnrail.runtime.engines.base import Job

pytestmark = pytest.mark.anyio

RECORDINGS = DATA / "engines"
PYTHON, RUST, CUMULATIVE = SERVERS = "vllm-0.35.0-python", "vllm-0.35.0-rust", "sglang-1.0.1"
INCREMENTAL = "sglang-1.0.1-reasoning-parser-incremental"


def kind_of(server):
    return server.partition("-")[0]


def recorded_job(server, case):
    body = json.loads((RECORDINGS / server / f"{case}.request.http").read_bytes().partition(b"\r\n\r\n")[2])
    sampling = body["sampling_params"]
    tag = sampling.get("structured_outputs", sampling).get("structural_tag")
    return Job(
        body.get("token_ids") or body["input_ids"],
        sampling.get("max_tokens") or sampling["max_new_tokens"],
        () if sampling.get("ignore_eos") else (STOP,),
        Sampling(temperature=0, logprobs=sampling.get("logprobs", body.get("top_logprobs_num"))),
        tag and constraint(tag),
    )


def replays(server, case, piece=1 << 20):
    async def reply(exchange):
        raw = (RECORDINGS / server / f"{case}.response.http").read_bytes()
        for start in range(0, len(raw), piece):
            exchange.writer.write(raw[start : start + piece])
            await asyncio.sleep(0)
        exchange.writer.close()

    return reply


async def steps_of(server, case, **options):
    async with rig(kind_of(server)) as (standin, engine):
        standin.reply = replays(server, case, **options)
        return [step async for step in engine.generate(recorded_job(server, case))]


async def outcome_of(server, case, sent):
    async with rig(kind_of(server)) as (standin, engine):
        standin.reply = replays(server, case)
        return *await outcome(engine, sent), len(standin.jobs)


@pytest.mark.parametrize("piece", [7, 1 << 20])
@pytest.mark.parametrize("server", [*SERVERS, INCREMENTAL])
async def test_a_call_arrives_once_however_the_bytes_are_cut(server, piece):
    steps = await steps_of(server, "tag_stream", piece=piece)
    ids = [token for step in steps for token in step.token_ids]
    assert model().vocabulary.decode(ids) == '<call>{ "city": "Paris" }</call><|im_end|>'
    assert [step.finish for step in steps] == [None] * (len(steps) - 1) + ["stop"]
    assert steps[-1].token_ids[-1] == STOP


@pytest.mark.parametrize("server", SERVERS)
async def test_the_token_limit(server):
    (step,) = await steps_of(server, "tag_length")
    assert (len(step.token_ids), step.finish) == (3, "length")


@pytest.mark.parametrize("server", [*SERVERS, INCREMENTAL])
async def test_logprobs_leave_out_forbidden_alternatives(server):
    steps = await steps_of(server, "tag_stream_logprobs", piece=64)
    first, second, last = (entry for step in steps for entry in step.logprobs)
    assert first.logprob == pytest.approx(-0.429, abs=1e-3)
    assert dict(first.top) == pytest.approx({62: -0.429, 5230: -1.053}, abs=1e-3)
    assert (second.top, last.top) == (((95, 0.0),), ((STOP, 0.0),))


@pytest.mark.parametrize(("server", "cached"), [(PYTHON, 128), (RUST, 128), (CUMULATIVE, 159)])
async def test_cached_tokens_are_reported_once(server, cached):
    steps = await steps_of(server, "cached_2", piece=64)
    assert [step.cached_tokens for step in steps if step.cached_tokens is not None] == [cached]


@pytest.mark.parametrize("server", [*SERVERS, INCREMENTAL])
async def test_a_refused_tag_under_200_is_a_400_with_no_junk_token(server):
    ids, error, attempts = await outcome_of(server, "error_bad_tag_stream", job("[^x]*", prompt=[1]))
    assert isinstance(error, Refusal)
    assert (ids, error.status, error.code, attempts) == ([], 400, "engine_refused", 1)


@pytest.mark.parametrize(("server", "limit"), [(PYTHON, 2048), (RUST, 2048), (CUMULATIVE, 2042)])
async def test_a_long_prompt_is_refused_in_the_words_that_agents_know(server, limit):
    _, error, _ = await outcome_of(server, "error_prompt_too_long_stream", job(prompt=[5] * 3200))
    assert isinstance(error, PromptTooLong)
    assert error.message.startswith(f"prompt_tokens (3200) exceeds context_length ({limit}) for model")


@pytest.mark.parametrize(
    ("server", "case"),
    [(PYTHON, "abort_by_prefixed_id"), (RUST, "abort_by_prefixed_id"), (INCREMENTAL, "abort")],
)
async def test_an_abort_is_a_fault_and_not_an_end(server, case):
    ids, error, attempts = await outcome_of(server, case, recorded_job(server, case))
    assert ids
    assert (error.status, error.code, attempts) == (502, "engine_aborted", 1)


@pytest.mark.parametrize(("server", "case"), [(PYTHON, "error_unknown_model"), (INCREMENTAL, "error_no_key")])
async def test_our_standing_with_the_engine_is_not_the_clients_fault(server, case):
    _, error, _ = await outcome_of(server, case, job())
    assert isinstance(error, EngineFault)
    assert error.status == 502
