"""A remote engine wired to a stand-in, with SmolLM2's vocabulary."""

import asyncio
import json
import time
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cache

import xgrammar

from tests.support import folders
from tests.support.standin import StandIn
from turnrail.chat import ChatError, Sampling
from turnrail.grammar.matcher import Constraint, tokenizer_info
from turnrail.runtime.engines.base import Job
from turnrail.runtime.engines.remote.client import Timeouts
from turnrail.runtime.engines.remote.engine import RemoteEngine

STOP = 2
PROMPT = (1, 4093, 198)
SENTENCE = "The tide is out now"
# No heartbeat comes and no timeout passes, unless a test asks for one.
_NEVER = 10**9
TIMEOUTS = Timeouts(_NEVER, _NEVER, _NEVER, _NEVER, _NEVER, _NEVER, retries=(0, 0))


def model():
    return folders.model("smollm2")


def sentence():
    return model().vocabulary.encode(SENTENCE)


@cache
def _compiler(stop_ids):
    info = tokenizer_info(model().vocabulary, stop_ids, shielded=False)
    return xgrammar.GrammarCompiler(info, max_threads=1, enable_dynamic_compilation=True)


def constraint(tag, stop_ids=(STOP,)):
    return Constraint(tag, _compiler(stop_ids).compile_structural_tag(tag), len(model().vocabulary))


def job(grammar=f'"{SENTENCE}"', *, prompt=PROMPT, max_tokens=40, stop_ids=(STOP,), **sampling):
    tag = json.dumps(
        {"type": "structural_tag", "format": {"type": "grammar", "grammar": f"root ::= {grammar}"}}
    )
    return Job(
        prompt, max_tokens, stop_ids, Sampling(**sampling), constraint(tag, stop_ids) if grammar else None
    )


def engine_for(standin, served=None, *, api_key=None, **timeouts):
    timeouts = replace(TIMEOUTS, **timeouts)
    return RemoteEngine(standin.kind, standin.url, served or model(), api_key=api_key, timeouts=timeouts)


@asynccontextmanager
async def started(engine):
    await engine.start()
    try:
        yield engine
    finally:
        await engine.close()


@asynccontextmanager
async def rig(kind, **timeouts):
    async with StandIn(kind, model()) as standin, started(engine_for(standin, **timeouts)) as engine:
        yield standin, engine


async def outcome(engine, job):
    """The ids that came, then the finish or the error."""
    steps, end = [], None
    try:
        async for step in engine.generate(job):
            assert end is None
            steps.append(step)
            end = step.finish
    except ChatError as error:
        assert end is None
        end = error
    return [token for step in steps for token in step.token_ids], end


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.005)


async def skip_ahead(seconds):
    """Move the event loop's clock on, and let the timers that fall due fire."""
    loop = asyncio.get_running_loop()
    offset = loop.time() - time.monotonic() + seconds
    loop.time = lambda: time.monotonic() + offset
    await asyncio.sleep(0.001)


def writes(ids, finish="stop"):
    async def reply(exchange):
        exchange.tokens(ids, finish)

    return reply


def answers(status, body, headers=""):
    async def reply(exchange):
        exchange.answer(status, body, headers)

    return reply


def dies_after(ids):
    async def reply(exchange):
        if ids:
            exchange.tokens(ids)
        exchange.writer.close()

    return reply


def hangs_after(ids):
    async def reply(exchange):
        if ids:
            exchange.tokens(ids)
        await exchange.hang()

    return reply
