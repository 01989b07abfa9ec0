"""Each shape is derived from its template, and keeps the whole guarantee. The oracle is transformers."""

import json
import random
from functools import cache

import pytest
from transformers.utils.chat_template_utils import render_jinja_template

from tests.formats.test_schemas_shown import assert_all_is_shown
from tests.prompt.test_forgery import everywhere
from tests.support import derived
from tests.support.derived import SHAPES
from tests.support.prompts import assistant, call, controls, in_order, result, system, text, tool, user
from tests.support.requests import function, record
from tests.support.walks import run_walks
from turnrail.protocols.chat.decode import decode_chat
from turnrail.replay.tokens import replay_blocking
from turnrail.runtime.prepare import Preparer
from turnrail.vocabulary import spelling_pattern

every_shape = pytest.mark.parametrize("shape", SHAPES)
either_vocabulary = pytest.mark.parametrize("shielded", [True, False], ids=["local", "portable"])

WORDS = [
    "Oban",
    "a b",
    "é",
    "潮",
    "1",
    "true",
    "x < y",
    'say "hi"',
    "two\nlines",
    "{}",
    "a,b",
    "it's",
    "c:\\d",
]
SURVEY = function(
    "survey",
    record(
        depth={"type": "number"},
        name={"type": "string"},
        safe={"type": "boolean"},
        spots={"type": "array", "items": record(label={"type": "string"}, n={"type": "integer"})},
    ),
)
SURVEY["function"]["description"] = "Logs a survey."


def random_arguments(rng):
    spots = [{"label": rng.choice(WORDS), "n": rng.randint(-9, 9)} for _ in range(rng.randint(1, 2))]
    return {
        "depth": rng.choice([2.5, -3, 0]),
        "name": rng.choice(WORDS),
        "safe": rng.random() < 0.5,
        "spots": spots,
    }


@cache
def preparer(shape):
    return Preparer(derived.model(shape))


def templates_calls(shape, arguments):
    """What the template writes for these calls, from their start to the end of the turn."""
    as_text = shape.startswith(("DeepSeek R1", "DeepSeek V3"))
    calls = [
        {
            "id": f"abcdefgh{n}",
            "type": "function",
            "function": {"name": "survey", "arguments": json.dumps(values) if as_text else values},
        }
        for n, values in enumerate(arguments)
    ]
    turn = {"role": "assistant", "content": None if as_text else "", "tool_calls": calls}
    recipe = SHAPES[shape]
    (rendered,), _ = render_jinja_template(
        [[user("Ahoy"), turn]],
        tools=[SURVEY],
        chat_template=recipe.template,
        bos_token="",
        eos_token=recipe.ends[0],
    )
    _, start, rest = rendered.rpartition("Ahoy")[2].partition(recipe.calls_start)
    return spelling_pattern(recipe.ends).split(start + rest)[0] + recipe.ends[-1]


def replayed(shape, written, *, portable=False, **body):
    request = decode_chat({"messages": [user("Ahoy")], "tools": [SURVEY], "reasoning_effort": "none", **body})
    model = derived.model(shape)
    if preparer(shape).prepare(request).mode == "think":
        written = "Hm." + model.chat.syntax.format.think.close + written
    return replay_blocking(
        preparer(shape), request, model.vocabulary.encode_markup(written), portable=portable
    )


@every_shape
def test_it_is_derived_and_proved(shape):
    chat = derived.model(shape).chat
    assert (chat.origin, chat.no_tools, chat.proof.failure) == ("derived", None, None)
    assert (chat.syntax.format.calls.separator is not None) == SHAPES[shape].parallel


@every_shape
def test_the_templates_own_calls_come_back(shape):
    rng = random.Random(shape)
    for number in range(6):
        arguments = [random_arguments(rng) for _ in range(1 + (number // 3 if SHAPES[shape].parallel else 0))]
        outcome = replayed(shape, templates_calls(shape, arguments), portable=number % 2 == 1)
        assert outcome.terminated, outcome.problem
        assert [json.loads(call.arguments) for call in outcome.completion.calls] == arguments
        assert outcome.completion.text == ""


@every_shape
@pytest.mark.parametrize(("right", "wrong"), [("depth", "width"), ("2.5", "x.5")])
def test_a_wrong_call_is_refused(shape, right, wrong):
    written = templates_calls(shape, [random_arguments(random.Random(0)) | {"depth": 2.5}])
    assert "is not allowed" in replayed(shape, written.replace(right, wrong)).problem


@every_shape
def test_nothing_of_a_tool_loop_is_lost(shape):
    calls = call("x", "tide", {"port": "Oban"}), call("toolu_01ABCDEFGH", "ferry", {"port": "Mull"})
    results = result("toolu_01ABCDEFGH", "08:10"), result("x", "2.1 m")
    messages = [system("Be brief."), user("Ahoy"), assistant("Checking.", *calls), *results]
    tools = [
        tool("tide", "Tides."),
        tool("ferry", "Ferries."),
        {"type": "function", "function": {"name": "idle"}},
    ]
    for later in [], [assistant("At six."), system("Be kind."), user("Thanks")]:
        written = text(derived.model(shape), *messages, *later, tools=tools)
        assert all(word in written for word in ("Be brief.", "Checking.", "Tides.", "Ferries.", "idle"))
        assert in_order(written, "Ahoy", "Oban", "2.1 m", "08:10", *(m["content"] for m in later))
        assert in_order(written, "Oban", "Mull", "08:10")


@every_shape
def test_whole_schemas_are_shown(shape):
    assert_all_is_shown(derived.model(shape), 25)


@every_shape
def test_markers_cannot_be_forged(shape):
    model = derived.model(shape)
    forged, harmless = everywhere(model, "".join(model.vocabulary.controls)), everywhere(model, "XQZ")
    assert controls(model, forged) == controls(model, harmless)


@every_shape
def test_a_continued_turn_goes_on_as_text(shape):
    request = decode_chat({"messages": [user("Ahoy"), assistant("The tide")], "tools": [SURVEY]})
    model = derived.model(shape)
    closer = model.chat.syntax.format.response.close
    ids = model.vocabulary.encode_markup(f" is high.{closer}{SHAPES[shape].ends[0]}")
    outcome = replay_blocking(preparer(shape), request, ids)
    assert (outcome.terminated, outcome.completion.text) == (True, " is high."), outcome.problem


def faults_of(shape, shielded, **size):
    outcomes, faults = run_walks(shape, model=derived.model(shape), shielded=shielded, **size)
    assert faults or outcomes["finished"] >= 0.7 * outcomes["walks"]
    return faults


@every_shape
def test_finished_walks_are_valid(shape):
    assert faults_of(shape, True, requests=2, each=3, generated=40) == []


@pytest.mark.slow
@either_vocabulary
@every_shape
def test_many_finished_walks_are_valid(shape, shielded):
    assert faults_of(shape, shielded, requests=10, each=6, generated=200, seed=1) == []
