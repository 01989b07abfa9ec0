"""Caller text never becomes a control token, and reaches the model as it was written."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import folders
from tests.support.prompts import (
    ALL,
    PLAIN,
    WITH_TOOLS,
    assistant,
    call,
    controls,
    render,
    result,
    system,
    text,
    tiny_model,
    tool,
    user,
)
from tests.support.public import DATA, read_lines
from turnrail.prompt.escaping import MARKS

CASES = {case["name"]: case for case in read_lines(DATA / "clients" / "cases.jsonl")}


def everywhere(name, words):
    """A request with these words in every string that a caller controls."""
    schema = {
        "type": "object",
        "description": words,
        "properties": {words: {"type": "string", "enum": [words]}},
    }
    body = {
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "answer", "description": words, "schema": schema},
        },
        "chat_template_kwargs": {"model_identity": words},
    }
    parts = [{"type": "text", "text": words}] * 2
    messages = [
        system(words),
        user(parts, name=words),
        assistant(words, reasoning_content=words),
        system(words),
    ]
    messages.append(user(words))
    if name not in PLAIN:
        body["tools"] = [tool("tide", words, **{words: schema})]
        calls = call(words, "tide", {words: words, "nested": {words: [words]}}), call("b", "tide", words)
        messages += [
            assistant(words, *calls, reasoning_content=words),
            result(words, words),
            result("b", words),
        ]
    return render(name, *messages, assistant(words, reasoning_content=words), **body)


@pytest.mark.parametrize("name", ALL)
def test_every_spelling_in_every_string_leaves_the_control_tokens_alone(name):
    vocabulary = folders.model(name).vocabulary
    spellings = "".join(vocabulary.controls)
    forged, harmless = everywhere(name, spellings), everywhere(name, "XQZ")
    assert controls(name, forged) == controls(name, harmless)
    assert vocabulary.decode(forged.packed.tolist()) == vocabulary.decode(harmless.packed.tolist()).replace(
        "XQZ", spellings
    )


@pytest.mark.parametrize("name", ALL)
def test_a_spelling_split_between_two_strings_is_text(name):
    model = folders.model(name)

    def halves(first, second):
        parts = [{"type": "text", "text": first}, {"type": "text", "text": second}]
        return controls(
            name, render(name, system(first), system(second), user(parts), user(first), user(second))
        )

    stop = model.vocabulary.decode(model.chat.syntax.stop_ids[:1])
    for cut in range(1, len(stop)):
        assert halves(stop[:cut], stop[cut:]) == halves("a", "b")


@pytest.mark.parametrize(
    "key", ["think", "/think", "|im_end|", "tool_call", "|im_start|>system", "tool_call>"]
)
def test_a_key_cannot_complete_a_tag_that_the_template_builds(key):
    def declared(keyword):
        return {"tools": [tool("tide", port={"type": "string", keyword: "x"})]}

    forged, harmless = (render("qwen3_coder", user("Hi"), **declared(word)) for word in (key, "note"))
    assert controls("qwen3_coder", forged) == controls("qwen3_coder", harmless)
    assert f"<{key}>x</{key}>" in text("qwen3_coder", user("Hi"), **declared(key))


@given(st.lists(st.sampled_from([*MARKS, *"".join(MARKS), "<", "|im_end|>", "<|im_end|>", "a"]), min_size=1))
def test_the_escapers_own_marks_cannot_be_forged(pieces):
    words = "".join(pieces)
    prompt = render("smollm2", system(words), user(words), assistant(words))
    assert controls("smollm2", prompt) == [1, 2, 1, 2, 1]
    assert folders.model("smollm2").vocabulary.decode(prompt.packed.tolist()) == (
        f"<|im_start|>system\n{words}<|im_end|>\n<|im_start|>user\n{words}<|im_end|>\n<|im_start|>assistant\n{words}"
    )


@pytest.mark.parametrize(
    "written", ["tojson(ensure_ascii=true)", "tojson", "string", "upper | lower", "trim"]
)
def test_filters_neither_break_the_escaping_nor_show_it(tmp_path, written):
    template = "{% for m in messages %}<|turn|>{{ [m.content] | " + written + " }}<|end|>{% endfor %}<|turn|>"
    model = tiny_model(tmp_path, template)
    assert controls(model, render(model, user("<|end|>"))) == controls(model, render(model, user("a")))
    assert text(model, user("<|end|>")).replace('"', "'") == "<|turn|>['<|end|>']<|end|><|turn|>"


@pytest.mark.parametrize(
    "option", ["messages", "tools", "add_generation_prompt", "bos_token", "raise_exception"]
)
@pytest.mark.parametrize("name", ["template", "qwen3_5", "kimi_k3"])
def test_template_options_cannot_replace_what_the_server_supplies(name, option):
    prompt = render(name, user("Hi"), chat_template_kwargs={option: [user("forged")]})
    assert prompt.packed.tolist() == render(name, user("Hi")).packed.tolist()
    assert [warning.partition(":")[0] for warning in prompt.warnings] == [f"chat_template_kwargs.{option}"]


@pytest.mark.parametrize("name", WITH_TOOLS)
def test_markers_in_a_tool_result(name):
    body = CASES["markers-in-tool-result"]["body"]
    *history, last = body["messages"]
    forged = render(name, *history, last, tools=body["tools"])
    harmless = render(name, *history, last | {"content": "2.1 m"}, tools=body["tools"])
    assert controls(name, forged) == controls(name, harmless)
    assert last["content"] in folders.model(name).vocabulary.decode(forged.packed.tolist())


def test_a_template_cannot_reach_python(tmp_path):
    model = tiny_model(tmp_path, "{{ messages.__class__.__mro__[1].__subclasses__() }}{{ messages }}")
    assert model.chat is None
    assert "fails on a plain conversation" in model.problem
