"""The same schema gets the same grammar, whatever the clock says and whatever was built before."""

import itertools
from unittest.mock import Mock

import pytest

from tests.grammar.schema.grammars import STRING, answer, arguments, record
from turnrail.chat import Refusal, TextGrammar
from turnrail.formats.kimi_k3 import KIMI_K3
from turnrail.grammar.scalars import context_free
from turnrail.grammar.schema import limits


def patterned(salt, title="", count=12):
    """A title changes no rule, but makes the schema new to the caches."""
    properties = {f"k{n}": {**STRING, "pattern": f"^{salt}[ab]*a[ab]{{4}}{n}$"} for n in range(count)}
    properties["price"] = {"type": "number", "multipleOf": 7, "minimum": len(salt)}
    return {**record(**properties), "title": title}


def enforced(grammar):
    return [key for key in grammar.schema.keys if not grammar.admits_value({key: "no match"})]


def test_a_slow_machine_gets_the_same_grammar(monkeypatch):
    clock = Mock(side_effect=itertools.chain([0.0], itertools.repeat(limits.MAX_SECONDS * 0.9)))
    monkeypatch.setattr(limits, "thread_time", clock)
    assert answer(patterned("slow", count=30)).exact
    assert clock.call_count > 1


def test_cached_work_is_counted_like_new_work(monkeypatch):
    monkeypatch.setattr(limits, "EFFORT_BUDGET", 20_000)
    cold, warm = (answer(patterned("cached", title)) for title in ("cold", "warm"))
    assert 1 < len(enforced(cold)) < 12 and not cold.exact
    assert warm.source == cold.source


def test_limits_that_recur_are_charged_once(monkeypatch):
    monkeypatch.setattr(limits, "EFFORT_BUDGET", 20_000)
    assert answer(record(**{f"k{n}": {**STRING, "format": "date"} for n in range(300)})).exact


def test_a_clock_that_runs_out_refuses_and_never_loosens(monkeypatch):
    lark = TextGrammar("lark", 'start: "(" start ")" | "clock"')
    parameters = record(["input"], input=STRING)
    assert arguments(parameters, KIMI_K3, grammar=lark).exact
    monkeypatch.setattr(context_free, "_SECONDS", -1)
    with pytest.raises(Refusal, match="too costly"):
        arguments(parameters, KIMI_K3, grammar=lark, shielded=False)
