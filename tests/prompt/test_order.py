"""Whatever order a client sends its messages in, each reaches the prompt, and each turn is well formed."""

from functools import cache

import pytest

from tests.support import derived
from tests.support.derived import SHAPES, made_up, makers, model_of
from tests.support.prompts import assistant, call, in_order, render, result, text, tool, user

TOOLS = [tool("tide")]
SYSTEM = {"role": "system", "content": "Be brief."}
CALL, RESULT = assistant(None, call("a", "tide", {"port": "Oban"})), result("a", "2.1 m")
SECOND_CALL, SECOND_RESULT = (
    assistant("Once more.", call("b", "tide", {"port": "Mull"})),
    result("b", "0.4 m"),
)
_ALTERNATION = (
    "{% for m in messages if m.role in ('user', 'assistant') and not m.tool_calls %}"
    "{{ raise_exception('Roles must alternate') if (m.role == 'user') != (loop.index0 is even) }}{% endfor %}"
)
ORDERS = {
    "a greeting": ([assistant("Welcome."), user("Tides?")], ["Welcome.", "Tides?"]),
    "instructions and a greeting": ([SYSTEM, assistant("Welcome."), user("Tides?")], ["Welcome.", "Tides?"]),
    "instructions alone": ([SYSTEM], ["Be brief."]),
    "a loop with no question": ([SYSTEM, CALL, RESULT], ["Be brief.", "Oban", "2.1 m"]),
    "a question after a result": ([user("Tides?"), CALL, RESULT, user("Stop.")], ["Oban", "2.1 m", "Stop."]),
    "a question after a call": ([user("Tides?"), CALL, user("Stop.")], ["Oban", "Stop."]),
    "instructions after a result": ([user("Tides?"), CALL, RESULT, SYSTEM], ["2.1 m", "Be brief."]),
    "an aside with no question": (
        [SYSTEM, CALL, RESULT, user("Stop.", beside_results=True)],
        ["Be brief.", "2.1 m", "Stop."],
    ),
    "an empty answer": ([user("Tides?"), assistant(""), user("Hello?")], ["Tides?", "Hello?"]),
}


@cache
def model(name):
    if name == "alternating":
        return model_of(_ALTERNATION + made_up())
    return derived.model(name)


@pytest.mark.parametrize("name", ["alternating", "Mistral", "bare JSON", "DeepSeek V3.1", "Gemma 4"])
@pytest.mark.parametrize("order", ORDERS)
def test_every_message_the_tools_and_a_cue_are_shown(name, order):
    messages, words = ORDERS[order]
    written = text(model(name), *messages, tools=TOOLS)
    assert in_order(written, *words)
    assert TOOLS[0]["function"]["description"] in written
    usual = text(
        model(name), *[user("Tides?"), CALL, RESULT][: 3 if messages[-1] is RESULT else 1], tools=TOOLS
    )
    assert written[-7:] == usual[-7:]


def test_a_turn_is_added_only_where_the_template_needs_it():
    greeting = assistant("Welcome."), user("Tides?")
    assert text(model("Mistral"), *greeting).count("[INST]") == 2
    assert text(model("Mistral"), SYSTEM, *greeting).count("[INST]") == 1
    broken_into = user("Tides?"), CALL, RESULT, user("Stop.")
    assert in_order(text(model("alternating"), *broken_into), "2.1 m", "assistant\nUnderstood.", "Stop.")
    assert "[/TOOL_RESULTS][INST]" in text(model("Mistral"), *broken_into)


@pytest.mark.parametrize("name", ["Mistral", "DeepSeek V3.1", "DeepSeek V4.1", "bare JSON"])
def test_a_last_answer_that_is_not_continued_is_followed_by_a_cue(name):
    written = text(model(name), user("Tides?"), assistant("At six."), continue_final_message=False)
    assert "At six." in written
    assert written.endswith(text(model(name), user("Tides?")).partition("Tides?")[2])


def test_a_last_system_message_is_followed_by_a_cue():
    after_user = "{{ '<|open|>assistant\\n' if messages[-1].role != 'system' }}"
    written = text(model_of(made_up(cue=after_user)), user("Tides?"), SYSTEM)
    assert written.endswith("Be brief.\n[/System]<|done|><|open|>assistant\n")


def test_text_ahead_of_calls_does_not_end_their_turn():
    gemma = model_of(makers("gemma4"), SHAPES["Gemma 4"].ends)
    written = text(gemma, user("Tides?"), SECOND_CALL, SECOND_RESULT, tools=TOOLS)
    assert "<|turn>model\nOnce more.<|tool_call>call:tide" in written


def test_text_that_is_lost_by_joining_it_to_calls_is_warned_of():
    strict = model_of(_ALTERNATION + made_up(text="{{ m.content if not m.tool_calls }}"))
    prompt = render(strict, user("Tides?"), assistant("Checking."), CALL, RESULT, tools=TOOLS)
    assert prompt.warnings == (
        "messages: this model's chat template has no place for text beside tool_calls",
    )


def test_an_answer_of_reasoning_alone_is_left_out_only_where_it_would_be_refused():
    turns = user("Tides?"), assistant(None, reasoning_content="Hm."), user("Hello?")
    refusing = made_up(text="{{ m.content or ('' if m.tool_calls else raise_exception('Empty')) }}")
    assert text(model_of(refusing), *turns) == text(model_of(refusing), turns[0], turns[2])
    assert "[THINK]Hm." in text(model("Mistral"), *turns)


def test_an_answer_ahead_of_calls_does_not_fail_a_template_that_would_join_them():
    mixed = "m.tool_calls and (m.content or loop.previtem and loop.previtem.role == 'assistant')"
    joining = model_of(made_up(reasoning="{{ raise_exception('Mixed') if " + mixed + " }}"))
    prompt = render(joining, user("Tides?"), assistant("Checking."), CALL, RESULT, tools=TOOLS)
    assert "no place for text" in prompt.warnings[0]
