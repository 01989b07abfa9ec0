"""A generation whose grammar is too slow to follow is ended, wherever it runs. An honest one never is."""

import asyncio
import threading
from dataclasses import replace
from functools import partial

import pytest

from tests.runtime.engines.remote import rig as remote
from tests.support import folders
from tests.support.requests import chat, run, service_for
from tests.support.serving import client, scripted_service
from tests.support.slowness import AMBIGUOUS_EBNF, AMBIGUOUS_TOOL, long_call, shrink_budget
from turnrail import ReplyError, load_format
from turnrail.chat import GrammarTooSlow
from turnrail.grammar import budget
from turnrail.grammar.budget import MaskingBudget
from turnrail.grammar.matcher import Matcher
from turnrail.runtime.closing import find_closing

BODY = {"model": "m", "messages": [{"role": "user", "content": "Ahoy"}], **AMBIGUOUS_TOOL}


@pytest.fixture
def small_budget(monkeypatch):
    shrink_budget(monkeypatch)


def long_call_ids(words):
    return folders.model("smollm2").vocabulary.encode_markup(long_call(words))


class Clocks:
    """Time passes only when a call says so."""

    def __init__(self, monkeypatch):
        self.processor = self.wall = 0
        monkeypatch.setattr(budget, "thread_time", lambda: self.processor)
        monkeypatch.setattr(budget, "perf_counter", lambda: self.wall)

    def work(self, seconds, waited=0):
        self.processor += seconds
        self.wall += seconds + waited
        return True

    def tokens_until_ended(self, masks, accept=0, waited=0):
        allowance = MaskingBudget("tools")
        for count, seconds in enumerate(masks):
            try:
                allowance.spend(partial(self.work, waited=waited), seconds)
                allowance.spend(partial(self.work, waited=waited), accept, tokens=1)
            except GrammarTooSlow:
                return count
        return None


@pytest.fixture
def clocks(monkeypatch):
    return Clocks(monkeypatch)


def test_waiting_for_a_loaded_machine_costs_nothing(clocks):
    assert clocks.tokens_until_ended([0.001] * 1000, waited=60) is None


def test_slow_first_masks_are_forgiven_again_and_again(clocks):
    assert clocks.tokens_until_ended(([4, 3, 2] + [0.001] * 200) * 20) is None


def test_a_long_reply_is_not_ended_for_its_length(clocks):
    assert clocks.tokens_until_ended([0.03] * 20_000) is None


def test_quick_tokens_save_up_no_more_than_the_reserve(clocks):
    assert clocks.tokens_until_ended([0] * 5000 + [1] * 99) in range(5010, 5015)


def test_slow_masks_cannot_hide_among_quick_ones(clocks):
    assert clocks.tokens_until_ended(([6] + [0] * 30) * 9) is not None


def test_slow_accepts_count_too(clocks):
    assert clocks.tokens_until_ended([0] * 99, accept=1) in range(10, 15)


def test_a_weightless_engine_ends_the_reply_with_an_error_that_names_the_field(small_budget):
    with client(scripted_service("smollm2", long_call(200))) as http:
        reply = http.post("/v1/chat/completions", json=BODY)
    error = reply.json()["error"]
    assert (reply.status_code, error["code"], error["param"]) == (422, "grammar_too_slow", "tools")


def test_a_short_use_of_the_same_grammar_finishes():
    completion = run(scripted_service("smollm2", long_call(1)), chat(**AMBIGUOUS_TOOL))
    assert completion.finished.reason == "tool_calls"


def test_a_replay_is_ended(small_budget):
    with client(service_for("smollm2")) as http:
        body = {"request": BODY, "token_ids": long_call_ids(200)}
        assert (
            http.post("/v1/chat/completions/replay", json=body).json()["error"]["code"] == "grammar_too_slow"
        )


def test_a_closing_is_ended(small_budget):
    run = asyncio.run(service_for("smollm2").admit(chat(**AMBIGUOUS_TOOL)))
    with pytest.raises(GrammarTooSlow):
        find_closing(run.prepared, run.job, long_call_ids(200)[:150])


def test_the_library_raises_its_own_error(small_budget):
    mask = load_format(folders.folder("smollm2")).prepare(BODY).mask()
    with pytest.raises(ReplyError, match="too long to follow"):
        for token in long_call_ids(200):
            mask.allowed()
            mask.accept(token)


@pytest.mark.anyio
@pytest.mark.parametrize("kind", ["vllm", "sglang"])
async def test_the_relay_follows_a_slow_grammar_off_the_event_loop_and_then_ends_it(
    kind, small_budget, monkeypatch
):
    threads, accept = [], Matcher.accept

    def noted(matcher, token):
        threads.append(threading.current_thread())
        return accept(matcher, token)

    job = replace(remote.job(AMBIGUOUS_EBNF.removeprefix("root ::= ")), max_tokens=500)
    async with remote.rig(kind) as (standin, engine):
        monkeypatch.setattr(Matcher, "accept", noted)
        standin.replies.append(remote.writes(remote.model().vocabulary.encode(" word" * 200), None))
        _, end = await remote.outcome(engine, job)
        assert isinstance(end, GrammarTooSlow)
        assert threads[0] is threading.current_thread() is not threads[-1]
        assert engine.ready
