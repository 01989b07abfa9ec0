"""Nothing that a request holds is lost on its way through a format."""

import json

import pytest

from tests.support import folders
from tests.support.derived import made_up, model_of
from tests.support.prompts import (
    ALL,
    ALWAYS_THINKING,
    PLAIN,
    REASONING,
    WITH_TOOLS,
    assistant,
    call,
    in_order,
    render,
    result,
    system,
    text,
    tool,
    user,
)
from tests.support.public import DATA, read_lines
from turnrail.chat import Refusal

TOOLS = [tool("tide"), tool("ferry")]
TWO_CALLS = assistant(None, call("a", "tide", {"port": "Oban"}), call("b", "ferry", {"port": "Mull"}))


@pytest.mark.parametrize("name", WITH_TOOLS)
def test_results_come_in_call_order(name):
    first, second = result("a", "2.1 m"), result("b", "08:10")
    shuffled = text(name, user("Hi"), TWO_CALLS, second, first, tools=TOOLS)
    assert shuffled == text(name, user("Hi"), TWO_CALLS, first, second, tools=TOOLS)
    assert in_order(shuffled, "Oban", "2.1 m", "08:10")
    assert in_order(shuffled, "Oban", "Mull", "08:10")


@pytest.mark.parametrize("name", WITH_TOOLS)
def test_calls_that_share_an_id_keep_their_results(name):
    twice = assistant(None, call("x", "tide", {}), call("x", "tide", {}))
    turns = [twice, result("x", "r1"), result("x", "r2"), twice, result("x", "r3"), result("x", "r4")]
    assert in_order(text(name, user("Hi"), *turns, tools=TOOLS), "r1", "r2", "r3", "r4")


def test_a_result_that_skips_a_call_is_warned_of():
    prompt = render("qwen3", user("Hi"), TWO_CALLS, result("b", "08:10"), tools=TOOLS)
    assert prompt.warnings == ("messages: tool call 'a' has no result",)


@pytest.mark.parametrize("name", WITH_TOOLS)
@pytest.mark.parametrize(
    "broken", ["{port: Oba", "[Oba, 1]", "Oba", '{"a": 1, Oba}', "[" * 5000 + "Oba"], ids=range(5)
)
def test_a_broken_earlier_call_is_shown(name, broken):
    history = [user("Hi"), assistant(None, call("a", "tide", broken)), result("a", "not JSON")]
    assert in_order(text(name, *history, tools=TOOLS), "Oba", "not JSON")


@pytest.mark.parametrize("name", ALL)
def test_system_messages_stay_in_place(name):
    words = [f"word{n}" for n in range(8)]
    roles = [system, system, user, assistant, system, user, user, system]
    assert in_order(text(name, *(role(word) for role, word in zip(roles, words, strict=True))), *words)


@pytest.mark.parametrize("name", REASONING)
def test_a_late_system_message_keeps_a_tool_loops_reasoning(name):
    turn = assistant(None, call("a", "tide", {}), reasoning_content="kestrel")
    written = text(name, user("Hi"), turn, result("a", "2.1 m"), system("Be brief."), tools=TOOLS)
    assert in_order(written, "kestrel", "2.1 m", "Be brief.")


@pytest.mark.parametrize("name", WITH_TOOLS)
def test_text_beside_a_call_outlives_the_loop(name):
    turn = assistant("Checking.", call("a", "tide", {}), reasoning_content="kestrel")
    loop = [user("Hi"), turn, result("a", "2.1 m")]
    assert "Checking." in text(name, *loop, tools=TOOLS)
    assert in_order(text(name, *loop, assistant("High."), user("Thanks"), tools=TOOLS), "Checking.", "High.")


@pytest.mark.parametrize("name", WITH_TOOLS)
def test_tools_declared_along_the_way_are_shown(name):
    late = {"role": "system", "tools": [tool("ferry", "Late ferries.")]}
    assert in_order(
        text(name, user("Hi"), late, user("Go"), tools=[tool("tide", "Tides.")]), "Tides.", "Late ferries."
    )


@pytest.mark.parametrize("name", WITH_TOOLS)
def test_awkward_declarations_are_shown(name):
    nested = tool("nested", crew={"$ref": "#/$defs/Crew"}, level={"enum": [1, 2], "default": 1}, free=True)
    nested["function"]["parameters"]["$defs"] = {"Crew": {"properties": {"skipper": {"const": "Ada"}}}}
    bare = {"type": "function", "function": {"name": "bare_tool"}}
    written = text(name, user("Hi"), tools=[nested, bare])
    assert all(word in written for word in ("skipper", "Ada", "level", "bare_tool"))


@pytest.mark.parametrize("name", ["kimi_k2", "kimi_k2_5", "kimi_linear"])
def test_k2_gets_its_own_call_ids(name):
    turns = [
        TWO_CALLS,
        result("b", "x"),
        result("a", "y"),
        assistant(None, call("a", "tide", {})),
        result("a", "z"),
    ]
    written = text(name, user("Hi"), *turns, tools=TOOLS)
    for call_id, answer in [("tide:0", "y"), ("ferry:1", "x"), ("tide:2", "z")]:
        assert in_order(
            written, f"<|tool_call_begin|>functions.{call_id}<", f"of functions.{call_id}\n{answer}"
        )


@pytest.mark.parametrize("name", REASONING)
def test_reasoning_is_replayed_once_within_a_tool_loop(name):
    cases = read_lines(DATA / "clients" / "cases.jsonl")
    body = next(case["body"] for case in cases if case["name"] == "reasoning-replayed")
    question, turn, answer = body["messages"]
    thought = turn.pop("reasoning_content")
    (written,) = {
        text(name, question, turn | dict.fromkeys(keys, thought), answer, tools=body["tools"])
        for keys in (["reasoning_content"], ["reasoning"], ["reasoning", "reasoning_content"])
    }
    think = folders.model(name).chat.syntax.format.think
    assert written.count(thought) == 1
    assert think.open + thought + think.close in written


@pytest.mark.parametrize("name", ALL)
def test_the_model_is_shown_the_answers_schema(name):
    schema = {"type": "object", "properties": {"height": {"type": "number", "description": "In metres"}}}
    asked = {"type": "json_schema", "json_schema": {"name": "tide", "schema": schema}}
    written = text(name, system("Be brief."), user("Hi"), response_format=asked)
    assert in_order(written, "Be brief.", "In metres")
    assert "JSON" in text(name, user("Hi"), response_format={"type": "json_object"})


@pytest.mark.parametrize("name", PLAIN)
def test_a_plain_format_refuses_tool_history(name):
    for turns, word in [([result("a", "x")], "tool results"), ([TWO_CALLS, user("Well?")], "tool_calls")]:
        with pytest.raises(Refusal, match=word) as refusal:
            render(name, user("Hi"), *turns)
        assert (refusal.value.param, refusal.value.code) == ("messages", "unsupported_field")


def test_a_templates_own_error_is_a_refusal():
    fussy = model_of("{{ raise_exception('No tides.') if 'Tides' in messages[-1].content }}" + made_up())
    with pytest.raises(Refusal, match="rejects this request: No tides"):
        render(fussy, user("Tides?"))


@pytest.mark.parametrize("name", ALL)
def test_a_name_is_shown_or_warned_of(name):
    prompt = render(name, user("Hi", name="skipper"))
    assert ("skipper" in folders.model(name).vocabulary.decode(prompt.packed.tolist())) != bool(
        prompt.warnings
    )


@pytest.mark.parametrize("name", ALL)
def test_thinking_off_is_honoured_or_warned_of(name):
    assert render(name, user("Hi")).thinking == (name in REASONING)
    prompt = render(name, user("Hi"), reasoning_effort="none")
    assert prompt.thinking == bool(prompt.warnings) == (name in ALWAYS_THINKING)


@pytest.mark.parametrize(
    ("name", "asked", "used"),
    [
        ("kimi_k3", "medium", "high"),
        ("kimi_k3", "minimal", "low"),
        ("qwen3_8", "high", "xhigh"),
        ("qwen3_8", "max", "xhigh"),
        ("glm5_2", "low", "high"),
        ("glm5_3", "medium", "high"),
        ("deepseek_v4", "xhigh", "max"),
        ("inkling", "xhigh", "max"),
        ("gpt_oss", "max", "high"),
        ("qwen3", "high", None),
    ],
)
def test_an_effort_maps_to_the_nearest(name, asked, used):
    prompt, exact = (render(name, user("Hi"), reasoning_effort=effort) for effort in (asked, used))
    assert prompt.packed.tolist() == exact.packed.tolist()
    assert not exact.warnings
    assert len(prompt.warnings) == 1
    assert prompt.warnings[0].startswith("reasoning_effort: ")


@pytest.mark.parametrize("name", ["kimi_k3", "kimi_k2_5", "qwen3_6", "qwen3_8"])
@pytest.mark.parametrize("keep", [True, False])
def test_preserve_thinking(name, keep):
    history = [user("Hi"), assistant("Hello.", reasoning_content="kestrel"), user("Again")]
    assert ("kestrel" in text(name, *history, chat_template_kwargs={"preserve_thinking": keep})) == keep


def test_smollm2_sees_tools_and_calls_as_its_card_shows():
    written = text("smollm2", user("Hi"), TWO_CALLS, result("a", "x"), result("b", "y"), tools=TOOLS)
    assert written.startswith("<|im_start|>system\nYou are an expert in composing functions.")
    assert f"<tools>{json.dumps(TOOLS)}</tools>" in written
    calls = [
        {"name": "tide", "arguments": {"port": "Oban"}},
        {"name": "ferry", "arguments": {"port": "Mull"}},
    ]
    assert f"assistant\n<tool_call>{json.dumps(calls)}</tool_call><|im_end|>" in written
    assert "user\nResult of tide: x\nResult of ferry: y\nNow answer my question in plain words" in written
    assert "<tool_call>" not in text("smollm2", user("Hi"), tools=TOOLS, tool_choice="none")


def test_k2_5_declares_tools_as_moonshots_converter_does():
    declared = tool(
        "plan",
        "Plan a trip.\n\nBy sea.",
        stops={"type": "array", "items": {"type": "string", "maxLength": 9}, "minItems": 1},
        crew={"$ref": "#/$defs/Crew"},
        night={"anyOf": [{"type": "boolean"}, {"type": "null"}], "default": False},
    )
    crew = {"type": "object", "description": "Who sails", "additionalProperties": {"type": "integer"}}
    declared["function"]["parameters"] |= {"required": ["stops"], "$defs": {"Crew": crew}}
    assert """\
// Who sails
interface Crew {
  [k: string]: number
}
// Plan a trip.

// By sea.
type plan = (_: {
  // minItems: 1
  stops: Array<
    // maxLength: 9
    string
  >,
  crew?: Crew,
  // Default: False
  night?: boolean | null
}) => any;
""" in text("kimi_k2_5", user("Hi"), tools=[declared])
