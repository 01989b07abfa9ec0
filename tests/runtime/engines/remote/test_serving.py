"""A remote engine's faults as a client of the server sees them."""

import asyncio
import json
from contextlib import asynccontextmanager

import httpx
import pytest

from tests.runtime.engines.remote.rig import (
    STOP,
    dies_after,
    engine_for,
    hangs_after,
    model,
    rig,
    sentence,
    writes,
)
from tests.support.serving import events, live
from tests.support.standin import StandIn
from turnrail.chat import EngineFault
from turnrail.protocols.chat.decode import decode_chat
from turnrail.replay.tokens import replay_blocking
from turnrail.runtime.service import Service

pytestmark = pytest.mark.anyio

CHAT = "/v1/chat/completions"
QUESTION = {"model": "m", "messages": [{"role": "user", "content": "Is the tide out?"}], "max_tokens": 40}


def answering(schema):
    return QUESTION | {
        "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}
    }


@asynccontextmanager
async def serving(kind):
    """The server runs in a thread, so that this loop stays free for the stand-in."""
    async with StandIn(kind, model()) as standin:
        server = live(Service(model(), engine_for(standin), name="m"))
        url = await asyncio.to_thread(server.__enter__)
        try:
            async with httpx.AsyncClient(base_url=url, trust_env=False, timeout=60) as http:
                yield standin, http
        finally:
            await asyncio.to_thread(server.__exit__, None, None, None)


async def test_faults_become_statuses_and_error_events_and_the_server_recovers(kind):
    async with serving(kind) as (standin, http):
        standin.reply = writes([*sentence(), STOP])
        ignored = await http.post(CHAT, json=answering({"type": "boolean"}))
        assert (ignored.status_code, ignored.json()["error"]["code"]) == (502, "engine_ignored_grammar")

        standin.replies.append(dies_after(sentence()))
        cut = await http.post(CHAT, json=QUESTION | {"stream": True})
        *chunks, last = events(cut.text)
        assert (cut.status_code, last["error"]["code"]) == (200, "engine_disconnected")
        assert {chunk["choices"][0]["finish_reason"] for chunk in chunks} == {None}

        await standin.stop()
        assert (await http.post(CHAT, json=QUESTION | {"stream": True})).status_code == 503
        while (await http.get("/health")).status_code != 503:
            await asyncio.sleep(0.005)

        await standin.start()
        reply = (await http.post(CHAT, json=QUESTION)).json()
        assert reply["choices"][0]["message"]["content"] == "The tide is out now"
        assert (await http.get("/health")).status_code == 200


async def test_the_ids_of_a_disobeyed_turn_replay_to_the_token_at_fault(kind):
    written = [*model().vocabulary.encode("[1,"), sentence()[0]]
    request = decode_chat(answering({"type": "array", "items": {"type": "integer"}}))
    async with rig(kind) as (standin, engine):
        standin.reply = writes([*written, STOP])
        service = Service(model(), engine)
        turn = await service.admit(request)
        with pytest.raises(EngineFault, match="did not obey"):
            [event async for event in turn.events()]
    assert turn.generated(0) == written
    assert replay_blocking(service, request, written, portable=True).rejected_at == len(written) - 1


async def test_a_client_that_leaves_cancels_the_engines_request(kind):
    async with serving(kind) as (standin, http):
        standin.reply = hangs_after(sentence())
        async with http.stream("POST", CHAT, json=QUESTION | {"stream": True}) as stream:
            await anext(stream.aiter_bytes())
        await standin.jobs[0].left.wait()


async def test_what_the_grammar_cannot_enforce_is_resampled_on_the_engine(kind):
    encode = model().vocabulary.encode
    async with serving(kind) as (standin, http):
        standin.replies += [writes([*encode("[1, 1]"), STOP]), writes([*encode("[1, 2]"), STOP])]
        schema = {"type": "array", "items": {"type": "integer"}, "uniqueItems": True}
        reply = (await http.post(CHAT, json=answering(schema))).json()
    assert json.loads(reply["choices"][0]["message"]["content"]) == [1, 2]
    first, second = standin.jobs
    assert second.prompt == first.prompt


async def test_refusals_come_before_the_engine_is_touched():
    begun = {"role": "assistant", "content": '{"out":'}
    async with serving("sglang") as (standin, http):
        continued = answering({"type": "object"}) | {"messages": [*QUESTION["messages"], begun]}
        assert (
            "cannot continue a JSON answer"
            in (await http.post(CHAT, json=continued)).json()["error"]["message"]
        )

        too_long = await http.post(
            "/v1/completions", json={"model": "m", "prompt": [5] * 2043, "max_tokens": 1}
        )
        assert too_long.json()["error"]["code"] == "context_length_exceeded"
    assert not standin.jobs
