from functools import cache

import pytest

from tests.support import derived, folders
from tests.support.prompts import ALL, REASONING, assistant, call, in_order, render, result, text, tool, user
from turnrail.chat import Refusal
from turnrail.parsers.parser import ReplyParser

HISTORY = [user("Where is Oban?"), assistant("In Argyll."), user("And Bergen?")]


def mode(name, prompt):
    return ReplyParser(folders.model(name).chat.syntax, prompt.packed.tolist()).mode


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("thinking", [True, False])
def test_only_the_last_assistant_turn_is_opened(name, thinking):
    switch = {"chat_template_kwargs": {"thinking": thinking}}
    prompt = render(name, *HISTORY, assistant("Bergen is in"), **switch)
    written = folders.model(name).vocabulary.decode(prompt.packed.tolist())
    assert written.endswith("Bergen is in")
    assert written.partition("And Bergen?")[0] == text(name, *HISTORY, **switch).partition("And Bergen?")[0]
    assert (prompt.continued, prompt.uncounted, mode(name, prompt)) == (True, 0, "response")


@pytest.mark.parametrize("name", REASONING)
def test_opening_a_turn_keeps_the_tool_loop_before_it(name):
    loop = [
        user("Hi"),
        assistant(None, call("a", "tide", {}), reasoning_content="kestrel"),
        result("a", "2.1 m"),
    ]
    before, after = (text(name, *loop, *last, tools=[tool("tide")]) for last in ([], [assistant("It is")]))
    assert after.partition("2.1 m")[0] == before.partition("2.1 m")[0]


@pytest.mark.parametrize("name", REASONING)
def test_a_turn_with_only_reasoning_continues_inside_it(name):
    turn = assistant(None, reasoning_content="It lies on the")
    assert text(name, *HISTORY, turn).endswith("It lies on the")
    assert mode(name, render(name, *HISTORY, turn)) == "think"


@pytest.mark.parametrize("name", ALL)
def test_the_request_overrides_the_default(name):
    turn = assistant("Bergen is in")
    opened, closed = (render(name, *HISTORY, turn, continue_by_default=default) for default in (True, False))
    assert (opened.continued, closed.continued) == (True, False)
    assert not text(name, *HISTORY, turn, continue_by_default=False).endswith("Bergen is in")
    assert render(name, *HISTORY, turn | {"partial": True}, continue_by_default=False) == opened
    assert render(name, *HISTORY, turn, continue_final_message=False) == closed


@pytest.mark.parametrize("name", ALL)
def test_an_empty_final_turn_is_the_usual_cue(name):
    assert render(name, *HISTORY, assistant("")) == render(name, *HISTORY)


@pytest.mark.parametrize("name", ["kimi_k3", "qwen3"])
@pytest.mark.parametrize(
    ("messages", "body", "reason"),
    [
        ([*HISTORY, assistant("Bergen is ")], {}, "trailing whitespace"),
        ([*HISTORY, assistant("Bergen\n")], {}, "trailing whitespace"),
        ([*HISTORY, assistant("Checking.", call("a", "tide", {}))], {}, "tool_calls"),
        ([assistant("Bergen is in")], {}, "no turn comes before"),
        (
            [*HISTORY, assistant(None, reasoning_content="It lies")],
            {"reasoning_effort": "none"},
            "thinking off",
        ),
    ],
)
def test_what_cannot_be_continued_is_refused_with_the_reason(name, messages, body, reason):
    with pytest.raises(Refusal, match=reason) as refusal:
        render(name, *messages, **body)
    assert refusal.value.param == "messages"


@cache
def reasoner(name):
    if name == "text in the open block":
        block = "{{ '<think>' if enable_thinking is not false else '<think></think>' }}"
        head = "<|open|>assistant\n{% if loop.last %}" + block + "{% endif %}"
        return derived.model_of(derived.thinking(head=head, reasoning=""))
    if name == "reasoning on request":
        block = "<think>{{ m.reasoning_content }}</think>"
        shown = "{% if enable_thinking and m.reasoning_content %}" + block + "{% endif %}"
        return derived.model_of(derived.thinking("enable_thinking", reasoning=shown))
    if name == "reasoning dropped":
        return derived.model_of(derived.thinking(reasoning=""))
    return derived.model(name)


@pytest.mark.parametrize(
    "name",
    [
        "text in the open block",
        "reasoning dropped",
        "reasoning on request",
        "reasoning opened by words",
        "DeepSeek R1",
        "DeepSeek V3.1",
    ],
)
@pytest.mark.parametrize("body", [{}, {"chat_template_kwargs": {"thinking": True}}])
@pytest.mark.parametrize(
    ("turn", "words", "channel"),
    [
        (assistant("Bergen is in"), ["Bergen is in"], "response"),
        (assistant(None, reasoning_content="It lies </think>"), ["It lies </think>"], "think"),
        (assistant("Bergen is in", reasoning_content="It lies"), ["It lies", "Bergen is in"], "response"),
    ],
)
def test_a_turn_is_opened_in_its_own_channel_whatever_the_template_does(name, body, turn, words, channel):
    model = reasoner(name)
    prompt = render(model, *HISTORY, turn, **body)
    written = model.vocabulary.decode(prompt.packed.tolist())
    assert in_order(written, "And Bergen?", *words)
    assert written.endswith(words[-1])
    assert ReplyParser(model.chat.syntax, prompt.packed.tolist()).mode == channel
