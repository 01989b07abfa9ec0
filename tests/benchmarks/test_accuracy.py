"""The accuracy benchmarks' own judgements. Their figures are worth no more than these."""

import json
from argparse import Namespace

import numpy as np
import pytest

from benchmarks import bfcl, tool_loops
from benchmarks.bfcl_cases import Case, is_right, right_values
from benchmarks.model_server import ModelServer
from benchmarks.ranking import auroc, caught_in_lowest_tenth
from tests.support.prompts import user
from tests.support.replies import WRITERS
from tests.support.requests import TIDE
from tests.support.serving import client, scripted_service

TRUTH = [{"sea.tide": {"port": ["St. Ives"], "days": [1, ""]}}, {"sea.tide": {"port": ["Oban"]}}]


def tide(**arguments):
    return {"name": "sea_tide", "arguments": arguments}


def options(replies=None):
    return Namespace(replies=replies, max_tokens=100, thinking=None)


@pytest.mark.parametrize(
    ("calls", "right"),
    [
        ([tide(port="St. Ives", days=1), tide(port="Oban")], True),
        ([tide(port="oban"), tide(port="St Ives")], True),
        ([tide(port="St. Ives", days=True), tide(port="Oban")], False),
        ([tide(port="St. Ives"), tide(port="Oban", days=1)], False),
        ([tide(days=1), tide(port="Oban")], False),
        ([tide(port="Oban"), tide(port="Oban")], False),
        ([tide(port="Oban")], False),
        ([], False),
    ],
)
def test_scoring(calls, right):
    assert is_right(calls, TRUTH) == right


def test_each_value_is_held_to_the_nearest_wanted_call():
    calls = [
        ("sea_tide", {("port",): "Oban", ("days",): 1}),
        ("sea_tide", {("port",): "St Ives", ("days",): 2}),
        ("sea_wind", {("port",): "Oban"}),
    ]
    marks = list(right_values(calls, [TRUTH[1], TRUTH[0]]))
    assert marks == [[True, False], [True, False], None]


def test_a_tie_flatters_no_ranking():
    scores, right = np.array([0.1] * 2 + [0.9] * 8), np.array([False] + [True] * 9)
    assert auroc(scores, right) == pytest.approx(8.5 / 9)
    assert caught_in_lowest_tenth(scores, right) == 0


def test_unconstrained_calls_are_read_leniently_and_not_from_reasoning():
    nested = tide(crew={"name": "Ada"})
    quoted = {"name": "sea_tide", "arguments": '{"port": "Oban"}'}
    text = (
        f'<think>{json.dumps(tide())}</think><tool_call>{json.dumps(nested)} {json.dumps(quoted)} {{"name": '
    )
    assert bfcl.calls_in(text) == [nested, tide(port="Oban")]


def test_a_spoiled_case_is_listed_and_kept_replies_are_not_asked_again(tmp_path):
    case = Case("a_0", "a", {"messages": [user("Oban?")], "tools": [TIDE]}, [{"tide": {"port": ["Oban"]}}])
    right, wrong = (WRITERS["smollm2"].calls(("tide", {"port": port})) for port in ("Oban", "Mull"))
    service = scripted_service("smollm2", right, right, wrong)
    with client(service) as http:
        for _ in range(2):
            outcomes = bfcl.outcomes_of(ModelServer(http, options(tmp_path / "replies")), bfcl.CHOICES, case)
            assert [mode for _, mode, _ in bfcl.spoiled([(case, outcomes)])] == ["required"]
    assert len(service.engine.jobs) == 3


@pytest.mark.parametrize(
    ("code", "result"), [("A-7731", {"city": "Leipzig"}), ("123", {"error": "not found"})]
)
def test_a_loop_learns_its_fact_only_from_the_right_code(code, result):
    calls = [("find_order", {"customer_name": "Maya Lind"}), ("track_order", {"order_id": code})]
    scripts = [*(WRITERS["smollm2"].calls(call) for call in calls), "In Leipzig."]
    with client(scripted_service("smollm2", *scripts)) as http:
        messages = tool_loops.loop(ModelServer(http, options()), tool_loops.WORLDS[0], "Where is it?")
    assert [json.loads(m["content"]) for m in messages if m["role"] == "tool"] == [
        {"order_id": "A-7731"},
        result,
    ]
    assert tool_loops.is_right(messages, "Leipzig")
    assert not tool_loops.is_right(messages[:-1], "Leipzig")
