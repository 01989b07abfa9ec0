"""The checks at start, waiting for an engine, and its return."""

import asyncio
import copy
import logging
from dataclasses import replace

import pytest

from tests.runtime.engines.remote.rig import (
    STOP,
    TIMEOUTS,
    answers,
    engine_for,
    job,
    model,
    outcome,
    rig,
    started,
    until,
    writes,
)
from tests.support import derived, folders
from tests.support.standin import ABOUT, DETOKENIZE, GENERATE, HEALTH, StandIn
from turnrail.runtime.engines.base import EngineUnusable
from turnrail.runtime.engines.remote.engine import RemoteEngine

pytestmark = pytest.mark.anyio


@pytest.fixture
async def standin(kind):
    async with StandIn(kind, model()) as standin:
        yield standin


async def refusal(engine):
    with pytest.raises(EngineUnusable) as raised:
        await engine.start()
    assert not engine.ready
    return str(raised.value)


def ignores_the_grammar():
    return writes([*model().vocabulary.encode(" Paris, the City of Light"), STOP])


def rewriting(standin, old, new):
    """A reply that obeys the grammar, once it has been tampered with."""

    async def reply(exchange):
        holder = exchange.sampling.get("structured_outputs", exchange.sampling)
        assert old in holder["structural_tag"]
        holder["structural_tag"] = holder["structural_tag"].replace(old, new)
        await standin.obey(exchange)

    return reply


async def test_the_context_is_what_the_engine_really_takes(kind, standin):
    async with started(engine_for(standin)) as engine:
        assert (engine.name, engine.ready, engine.shielded) == (kind, True, False)
        # SGLang advertises 2,048 and takes a prompt of 2,042.
        assert engine.context_length == {"vllm": 2048, "sglang": 2043}[kind]
    assert not engine.ready


@pytest.mark.slow
@pytest.mark.parametrize("name", folders.FORMATS)
async def test_every_format_passes_the_probe(name):
    served = folders.model(name)
    async with StandIn("sglang", served) as standin, started(engine_for(standin, served)):
        (probe,) = standin.probes
    syntax = served.chat.syntax
    unforced = [spelling for spelling, token in syntax.controls.items() if f"Token({token})" not in probe.tag]
    assert all(spelling in syntax.format.cues[0] for spelling in unforced)


async def test_sglang_ends_a_glm_reply_at_the_marker_that_opens_a_turn():
    served = folders.model("glm5_3")
    controls = served.vocabulary.controls
    async with StandIn("sglang", served) as standin:
        standin.unlisted_end_ids = [controls["<|assistant|>"]]
        async with started(engine_for(standin, served)):
            assert f"Token({controls['<arg_key>']})" in standin.probes[0].tag


async def test_a_router_that_hides_the_side_routes(kind, standin):
    standin.routes = {path[kind]: (404, b"") for path in (ABOUT, DETOKENIZE, HEALTH)}
    async with started(engine_for(standin)) as engine:
        assert engine.context_length == {"vllm": 2048, "sglang": 2043}[kind]


async def test_an_engine_that_ignores_the_grammar(kind, standin):
    standin.probe_reply = ignores_the_grammar()
    message = await refusal(engine_for(standin))
    assert "wrote ' Paris, the City of Light'" in message
    assert {"vllm": "--structured-outputs-config", "sglang": "--grammar-backend xgrammar"}[kind] in message


async def test_an_engine_that_ignores_budgets(standin):
    standin.probe_reply = rewriting(standin, "[max_tokens=2]", "")
    assert "xgrammar 0.2.9" in await refusal(engine_for(standin))


async def test_an_engine_that_cannot_compile_the_grammar(standin):
    standin.probe_reply = answers(400, {"error": {"message": "EBNF lexer error"}})
    message = await refusal(engine_for(standin))
    assert "EBNF lexer error" in message
    assert "xgrammar 0.2.9" in message


@pytest.mark.parametrize("can_detokenize", [True, False])
async def test_another_tokenizer(kind, can_detokenize):
    async with StandIn(kind, folders.model("template")) as standin:
        if not can_detokenize:
            standin.routes[DETOKENIZE[kind]] = (404, b"")
        assert "give --model the model that the engine runs" in await refusal(engine_for(standin))
        assert bool(standin.probes or standin.jobs) != can_detokenize


async def test_a_tokenizer_that_differs_in_one_control_token(standin):
    standin.vocabulary = copy.copy(standin.vocabulary)
    standin.vocabulary.tokens = [*model().vocabulary.tokens]
    standin.vocabulary.tokens[STOP] = b"<|eot|>"
    assert "token 2 is not '<|im_end|>'" in await refusal(engine_for(standin))


async def test_an_engine_with_an_end_token_of_its_own(standin):
    standin.end_ids = (0,)
    standin.probe_reply = rewriting(standin, "\\nfree[", " Token(0)\\nfree[")
    assert "ends replies at token 0" in await refusal(engine_for(standin))


async def test_an_old_engine(kind, standin):
    standin.about["version"] = "0.5.9"
    assert f"upgrade it to {'0.35.0' if kind == 'vllm' else '1.0.1'}" in await refusal(engine_for(standin))


@pytest.mark.parametrize("version", ["0.1.dev9+g3f1", "0.0.0", "0.5.9.dev1", "12.0.0rc1", None])
async def test_a_version_that_tells_nothing_is_left_to_the_probe(standin, version):
    standin.about["version"] = version
    async with started(engine_for(standin)):
        assert standin.probes


@pytest.mark.parametrize(
    ("setting", "fix"),
    [
        ({"allow_auto_truncate": True}, "without --allow-auto-truncate"),
        ({"skip_tokenizer_init": True}, "without --skip-tokenizer-init"),
        ({"grammar_backend": "llguidance"}, "--grammar-backend xgrammar"),
    ],
)
async def test_sglang_settings(setting, fix):
    async with StandIn("sglang", model()) as standin:
        standin.about |= setting
        assert fix in await refusal(engine_for(standin))


async def test_vllm_without_its_token_route():
    async with StandIn("vllm", model()) as standin:
        standin.routes[GENERATE["vllm"]] = (403, {"detail": "Forbidden"})
        assert "--enable-scale-out" in await refusal(engine_for(standin))


async def test_the_other_engine(kind, standin):
    other = "vllm" if kind == "sglang" else "sglang"
    assert f"pass --engine {kind}" in await refusal(RemoteEngine(other, standin.url, model()))


@pytest.mark.parametrize(
    "answer", [(404, b""), (200, b"<html>"), (200, {"data": [7]}), (200, {"data": [{}]})]
)
async def test_a_server_that_is_no_engine(standin, answer):
    standin.routes["/v1/models"] = answer
    assert "--engine-url" in await refusal(engine_for(standin))


async def test_https_to_an_engine_that_speaks_http_is_not_waited_for():
    async def plain(reader, writer):
        await reader.read(1 << 16)
        writer.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(plain, "127.0.0.1", 0) as server:
        url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        assert "TLS fails" in await refusal(RemoteEngine("vllm", url, model()))


async def test_the_key(standin):
    standin.key = "open-sesame"
    for wrong in (None, "open-barley"):
        message = await refusal(engine_for(standin, api_key=wrong))
        assert "--engine-key" in message
        assert "open-" not in message
    async with started(engine_for(standin, api_key="open-sesame")) as engine:
        assert (await outcome(engine, job()))[1] == "stop"


@pytest.mark.parametrize(
    "url",
    [
        "",
        "127.0.0.1:1",
        "ftp://127.0.0.1",
        "http://",
        "http://127.0.0.1:x",
        "http://[",
        "http://a:b@127.0.0.1",
    ],
)
def test_a_malformed_address(url):
    with pytest.raises(EngineUnusable, match="--engine-url"):
        RemoteEngine("vllm", url, model())


def test_a_key_with_a_line_break():
    with pytest.raises(EngineUnusable, match="--engine-key"):
        RemoteEngine("vllm", "http://127.0.0.1:1", model(), api_key="key\n")


async def test_an_openai_style_address_and_no_proxy(kind, standin, monkeypatch):
    async with StandIn(kind, model()) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        async with started(RemoteEngine(kind, f"{standin.url}/v1/", model(), timeouts=TIMEOUTS)):
            assert (len(standin.probes), len(proxy.probes)) == (1, 0)


async def test_waiting_while_the_engine_loads(kind, standin, caplog):
    await standin.stop()
    engine = engine_for(standin, heartbeat=0.01)
    starting = asyncio.create_task(engine.start())
    await until(lambda: "takes no connection" in caplog.text)
    assert (await outcome(engine, job()))[1].status == 503

    standin.routes[HEALTH[kind]] = (503, b"Warming up")
    await standin.start()
    await until(lambda: "Warming up" in caplog.text)
    assert not (engine.ready or starting.done() or standin.probes)

    standin.routes.clear()
    await starting
    assert engine.ready
    assert len(caplog.records) == 2
    await engine.close()


async def test_a_refused_connection_then_the_very_next_job_after_its_return(kind):
    async with rig(kind) as (standin, engine):
        await standin.stop()
        _, error = await outcome(engine, job())
        assert (error.status, error.code) == (503, "engine_unavailable")
        await until(lambda: not engine.ready)
        assert "127.0.0.1" not in error.message

        standin.listing["max_model_len"], standin.about["max_req_input_len"] = 512, 511
        await standin.start()
        ends = await asyncio.gather(*(outcome(engine, job()) for _ in range(4)))
        assert [end for _, end in ends] == ["stop"] * 4
        assert (engine.ready, engine.context_length, len(standin.probes)) == (True, 512, 2)


async def test_readiness_follows_an_idle_engine(kind):
    async with rig(kind, heartbeat=0.01) as (standin, engine):
        await standin.stop()
        await until(lambda: not engine.ready)
        await standin.start()
        await until(lambda: engine.ready)
        assert len(standin.probes) == 2


async def test_an_engine_that_changes_for_the_worse_gets_no_jobs_until_it_is_fixed(kind, caplog):
    async with rig(kind) as (standin, engine):
        standin.reply = standin.probe_reply = ignores_the_grammar()
        assert (await outcome(engine, job()))[1].code == "engine_ignored_grammar"
        await until(lambda: not engine.ready)
        assert (await outcome(engine, job()))[1].status == 503
        assert len(standin.jobs) == 1
        assert [record.levelno for record in caplog.records if "xgrammar" in record.message] == [
            logging.ERROR
        ]

        standin.reply = standin.probe_reply = standin.obey
        assert (await outcome(engine, job()))[1] == "stop"


async def test_a_full_queue_takes_no_engine_out_of_service(kind, caplog):
    async with rig(kind, heartbeat=0.01) as (standin, engine):
        standin.reply = standin.probe_reply = answers(503, {"error": "The request queue is full"})
        assert (await outcome(engine, job()))[1].status == 503
        await until(lambda: len(standin.probes) > 3)
        assert (engine.ready, caplog.records) == (True, [])


async def test_a_model_without_a_chat_format_still_serves_text(kind):
    async with (
        StandIn(kind, model()) as standin,
        started(engine_for(standin, replace(model(), chat=None))) as engine,
    ):
        assert engine.ready


async def test_an_end_token_within_a_turn_is_refused_with_the_remedy(standin):
    shape = derived.SHAPES["an end token within the turn"]
    served = derived.model_of(shape.template, ("</s>", "<|done|>"))
    assert served.chat.syntax.format.calls
    assert "end a reply at <|done|>" in (message := await refusal(engine_for(standin, served)))
    assert "from eos_token_id" in message
