"""A real model's reasoning: switched on and off, cut at a budget, and continued."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.prompts import assistant, call, result, system, user
from tests.support.requests import answering, record
from tests.weights.asking import WEATHER, calls_of, settings

pytestmark = pytest.mark.slow

BRIEF = system("Think very briefly, then answer in a few words.")
SUM = user("What is 17 + 25?")
LISBON = user("What is the weather in Lisbon?")
CALLED = assistant(None, call("a", "get_weather", {"city": "Lisbon"}), reasoning_content="I need the tool.")
BUDGET = 16

REQUESTS = {
    "default": ([BRIEF, SUM], {"thinking": None, "max_tokens": 600}),
    "off": ([BRIEF, SUM], {"thinking": False}),
    "budget": ([BRIEF, SUM], {"thinking_token_budget": BUDGET}),
    "answer": (
        [BRIEF, SUM],
        {"thinking_token_budget": BUDGET, "response_format": answering(record(sum={"type": "integer"}))},
    ),
    "call": ([BRIEF, LISBON], {"tools": [WEATHER], "max_tokens": 600}),
    "required": (
        [BRIEF, LISBON],
        {"tools": [WEATHER], "tool_choice": "required", "thinking_token_budget": BUDGET},
    ),
    "loop": (
        [BRIEF, LISBON, CALLED, result("a", '{"celsius": 27}')],
        {"tools": [WEATHER], "max_tokens": 200, "thinking_token_budget": 64},
    ),
    "in reasoning": (
        [BRIEF, SUM, assistant(None, reasoning_content="Adding them, 17 + 25 equals")],
        {"thinking_token_budget": BUDGET},
    ),
    "in the response": ([BRIEF, SUM, assistant("The sum is", reasoning_content="It is 42.")], {}),
}


@pytest.fixture(scope="module")
def replies(client, http):
    """All are asked at once, since reasoning is long and a batch takes little more time than one reply."""
    asked = {"messages": [SUM], "chat_template_kwargs": {"enable_thinking": True}}
    if "does not support reasoning" in http.post("/v1/chat/completions/render", json=asked).text:
        pytest.skip("this model does not reason; `make test-weights` runs one that does")

    def reply(messages, fields):
        return client.chat.completions.create(messages=messages, **settings(**{"thinking": True} | fields))

    with ThreadPoolExecutor(len(REQUESTS)) as pool:
        return {name: pool.submit(reply, *request) for name, request in REQUESTS.items()}


def read(replies, name):
    """The choice, its reasoning, and how many tokens that took."""
    reply = replies[name].result()
    [choice] = reply.choices
    reasoning = getattr(choice.message, "reasoning_content", None) or ""
    assert "think>" not in reasoning + (choice.message.content or "")
    return choice, reasoning, reply.usage.completion_tokens_details.reasoning_tokens


def test_the_model_reasons_by_default_and_then_answers(replies):
    choice, reasoning, tokens = read(replies, "default")
    assert (choice.finish_reason, "42" in choice.message.content, "17" in reasoning) == ("stop", True, True)
    assert tokens > BUDGET


def test_thinking_off(replies):
    choice, reasoning, tokens = read(replies, "off")
    assert (choice.finish_reason, reasoning, tokens) == ("stop", "", 0)
    assert "42" in choice.message.content


def test_a_budget_cuts_the_same_reasoning_short_and_the_answer_follows(replies):
    choice, reasoning, tokens = read(replies, "budget")
    assert tokens in (BUDGET, BUDGET + 1)  # A newline may end reasoning that is cut short.
    assert read(replies, "default")[1].startswith(reasoning)
    assert choice.message.content == read(replies, "default")[0].message.content


def test_a_json_answer_follows_reasoning(replies):
    choice, reasoning, _ = read(replies, "answer")
    assert reasoning
    assert (choice.finish_reason, json.loads(choice.message.content)) == ("stop", {"sum": 42})


@pytest.mark.parametrize("name", ["call", "required"])
def test_a_call_with_thinking_on(replies, name):
    choice, _, _ = read(replies, name)
    assert (choice.finish_reason, calls_of(choice)) == ("tool_calls", [("get_weather", {"city": "Lisbon"})])


def test_a_tool_loop_with_reasoning_ends_in_an_answer(replies):
    choice, _, _ = read(replies, "loop")
    assert (choice.finish_reason, "27" in choice.message.content) == ("stop", True)


def test_reasoning_is_continued(replies):
    choice, reasoning, _ = read(replies, "in reasoning")
    assert reasoning.startswith(" 42")
    assert choice.message.content.startswith("42")


def test_a_response_is_continued_after_its_reasoning(replies):
    choice, reasoning, _ = read(replies, "in the response")
    assert (choice.finish_reason, reasoning) == ("stop", "")
    assert "42" in choice.message.content
