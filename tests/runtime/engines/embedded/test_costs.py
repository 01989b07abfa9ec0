"""The sums by which drafts are cut and memory is divided. None needs a model."""

import random

import pytest

from turnrail.runtime.engines.embedded.draft_length import PlannedPass
from turnrail.runtime.engines.embedded.drafts import Stretch
from turnrail.runtime.engines.embedded.gguf.budget import Needs, Placement, divide, place
from turnrail.runtime.engines.embedded.gguf.costs import PassCosts

DRAFT = [Stretch([1, 2, 3], 0.9), Stretch([4], 0.3), Stretch([5, 6], 0.25)]


@pytest.mark.parametrize(
    ("row_cost", "jobs", "checked"),
    [(0, 1, [1, 2, 3, 4, 5, 6]), (0.4, 1, [1, 2, 3]), (0.4, 16, []), (1, 1, [])],
)
def test_the_dearer_a_row_the_less_of_a_draft_is_checked(row_cost, jobs, checked):
    planned = PlannedPass(lambda rows: 1 + row_cost * (rows - 1), jobs, jobs)
    assert planned.worth_checking(DRAFT) == checked


@pytest.mark.parametrize(("slowdown", "attention"), [(1, 0), (2, 0), (1, 0.004), (2, 0.004)])
def test_the_cost_of_attention_is_told_apart_from_a_slower_machine(slowdown, attention):
    def seconds(rows, depth=0, slowdown=1):
        return slowdown * (0.02 if rows == 1 else 0.03 + 0.004 * rows) + attention * rows * depth / 1000

    costs, choices = PassCosts(seconds), random.Random(0)
    for _ in range(200):
        rows, depth = choices.choice([1, 1, 4, 8, 16]), choices.randrange(10_000)
        costs.observe(rows, depth, seconds(rows, depth, slowdown))
    for depth in 0, 20_000:
        expected = seconds(8, depth, slowdown) / seconds(1, depth, slowdown)
        assert costs.estimate(8, depth) / costs.estimate(1, depth) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(
    ("on_host", "on_gpus", "expected"),
    [
        (1000, 0, Placement(0, 400, 600)),
        (10, 1000, Placement(40, 0, 600)),
        (1000, 250, Placement(20, 200, 100)),
        (210, 250, Placement(20, 200, 20)),
    ],
)
def test_as_many_layers_as_fit_go_to_the_gpus(on_host, on_gpus, expected):
    assert place(400, 40, on_host, on_gpus) == expected


@pytest.mark.parametrize(
    ("sequence_bytes", "expected"),
    [(0, (33, 800)), (10, (33, 800)), (250, (10, 750)), (1500, (3, 550)), (4000, (1, 600)), (20_000, (1, 0))],
)
def test_recurrent_states_leave_most_of_the_cache_to_tokens(sequence_bytes, expected):
    assert divide(10_000, Needs(10, sequence_bytes), 33, 800) == expected
