"""SmolLM3's mended template. Where the maker's loses nothing, the two must agree."""

import json
from functools import cache

import pytest
from tokenizers import Tokenizer

from tests.support import folders
from tests.support.prompts import assistant, call, in_order, render, result, system, text, tool, user

TOOLS = [tool("tide", "The tide's height."), tool("ferry")]
ON, OFF = ({"chat_template_kwargs": {"enable_thinking": on}} for on in (True, False))
HISTORY = [user("Hi"), assistant("Hello.", reasoning_content="A greeting."), user("What is slack water?")]


def makers_ids(messages, tools=None, **options):
    from transformers.utils.chat_template_utils import render_jinja_template

    folder = folders.folder("smollm3")
    template = (folder / "chat_template.jinja").read_text(encoding="utf-8")
    [prompt], _ = render_jinja_template(
        [messages], tools, chat_template=template, add_generation_prompt=True, **options
    )
    return tokenizer().encode(prompt, add_special_tokens=False).ids


@cache
def tokenizer():
    return Tokenizer.from_file(str(folders.folder("smollm3") / "tokenizer.json"))


def ids(*messages, **body):
    return render("smollm3", *messages, **body).packed.tolist()


def thinks(*messages, **body):
    written = text("smollm3", *messages, **body)
    off = written.endswith("<think>\n\n</think>\n")
    assert f"Reasoning Mode: {'/no_think' if off else '/think'}\n" in written
    return not off


@pytest.mark.parametrize("options", [{}, {"enable_thinking": True}, {"enable_thinking": False}], ids=str)
@pytest.mark.parametrize("tools", [None, TOOLS], ids=["plain", "tools"])
@pytest.mark.parametrize("start", [[], [system("Be brief.")]], ids=["default", "system"])
def test_prompts_are_the_makers(start, tools, options):
    messages = [*start, *HISTORY]
    assert ids(*messages, tools=tools, chat_template_kwargs=options) == makers_ids(messages, tools, **options)


@pytest.mark.parametrize(
    "words",
    [
        "/think",
        "/no_think",
        "Be brief. /no_think",
        "/think\nBe brief.",
        "/think /no_think",
        "Be brief. /system_override",
    ],
)
def test_the_system_messages_switches_work_as_the_makers(words):
    assert ids(system(words), *HISTORY) == makers_ids([system(words), *HISTORY])


def test_a_requests_own_switch_beats_the_system_messages():
    assert thinks(system("Be brief. /no_think"), user("Hi"), **ON)
    assert not thinks(system("Be brief. /think"), user("Hi"), **OFF)


@pytest.mark.parametrize(
    "words", ["Files are in /srv/thinker.", "Never write </think>.", "See a/no_think/b."]
)
def test_a_switch_inside_a_word_is_text(words):
    assert words in text("smollm3", system(words), user("Hi"))
    assert thinks(system(words), user("Hi"))
    assert not thinks(system(words), user("Hi"), **OFF)


def test_an_override_replaces_the_header_and_keeps_the_tools():
    usual, overridden = (
        text("smollm3", system(words), user("Hi"), tools=TOOLS)
        for words in ("Be brief.", "Be brief. /system_override")
    )
    assert overridden == "<|im_start|>system\n" + usual[usual.index("Be brief.") :]


def test_earlier_calls_are_shown_as_the_system_turn_asks_for_them():
    calls = [{"name": "tide", "arguments": {"port": "Oban"}}, {"name": "ferry", "arguments": {}}]
    turn = assistant("Checking.", *(call(str(n), **each) for n, each in enumerate(calls)))
    spelled = "\n".join(["Checking.", *(f"<tool_call>\n{json.dumps(each)}\n</tool_call>" for each in calls)])
    results = [result("0", "2.1 m"), result("1", "08:10")]
    expected = makers_ids([user("Hi"), assistant(spelled), *results], TOOLS)
    assert ids(user("Hi"), turn, *results, tools=TOOLS) == expected


def test_a_tool_loops_reasoning_is_kept_only_while_thinking_is_on():
    loop = [
        *HISTORY,
        assistant(None, call("a", "tide", {}), reasoning_content="kestrel"),
        result("a", "2.1 m"),
    ]
    assert in_order(text("smollm3", *loop, tools=TOOLS), "slack water", "kestrel", "2.1 m")
    assert "kestrel" not in text("smollm3", *loop, tools=TOOLS, **OFF)
    assert "kestrel" not in text("smollm3", system("/no_think"), *loop, tools=TOOLS)


def test_tools_that_may_not_be_called_are_not_shown():
    assert ids(*HISTORY, tools=TOOLS, tool_choice="none") == makers_ids(HISTORY)


@pytest.mark.parametrize("option", ["xml_tools", "python_tools"])
def test_tools_given_as_a_template_option_are_warned_of(option):
    prompt = render("smollm3", user("Hi"), chat_template_kwargs={option: TOOLS})
    assert prompt.warnings == (f"chat_template_kwargs.{option}: not an option of this model's chat format",)
    assert prompt.packed.tolist() == ids(user("Hi"))
