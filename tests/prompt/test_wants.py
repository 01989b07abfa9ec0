"""Each template is handed a conversation in the way that it wants."""

import pytest

from tests.support.derived import made_up, makers, model_of, thinking
from tests.support.prompts import assistant, call, in_order, render, result, system, text, tool, user

TOOLS = [tool("tide"), tool("ferry")]
TIDE, FERRY = call("a", "tide", {"port": "Oban"}), call("b", "ferry", {"port": "Mull"})
LOOP = [user("Hi"), assistant(None, TIDE), result("a", "2.1 m")]
WRITTEN = '<|open|>assistant\n<|call|>{"name": "tide", "arguments": {"port": "Oban"}}<|called|><|done|>'


def raising_if(condition):
    return "{{ raise_exception('No.') if " + condition + " }}"


@pytest.mark.parametrize(
    "parts",
    [
        {},
        {"call": '<|call|>{"name": "{{ name }}", "arguments": {{ values }}}<|called|>'},
        {
            "text": "{{ m.content if not m.tool_calls }}"
            + raising_if("m.tool_calls and m.content is not none")
        },
        {"reasoning": raising_if("m.reasoning_content is not string")},
        {"tools": "{% for tool in tools %}{{ tool | tojson }}{% endfor %}"},
    ],
    ids=["an object", "text", "null content", "reasoning always", "tools never null"],
)
def test_a_call_reaches_the_prompt_as_the_model_wrote_it(parts):
    model = model_of(made_up(**parts))
    assert WRITTEN in text(model, *LOOP, tools=TOOLS)
    assert WRITTEN in text(model, *LOOP)


def test_a_family_that_prefers_text_does_not_get_it_encoded_twice():
    encodes_again = makers("qwen3").replace("tool_call.arguments is string", "false")
    model = model_of(encodes_again, ("<|im_end|>",))
    assert model.chat.name == "qwen3"
    assert '"arguments": {"port": "Oban"}}' in text(model, *LOOP, tools=TOOLS)


def test_ids_are_numbered_and_stay_as_the_conversation_grows():
    nine = raising_if("c.id | length != 9")
    model = model_of(
        made_up(
            call="[CALLS]{{ name }}[CALL_ID]" + nine + "{{ c.id }}[ARGS]{{ values | tojson }}",
            result="[RESULT]{{ m.tool_call_id }} {{ m.content }}",
            cue="",
            head="",
        )
    )
    first = [user("Hi"), assistant(None, TIDE, FERRY), result("b", "08:10"), result("a", "2.1 m")]
    written = text(model, *first, assistant(None, TIDE), result("a", "2.2 m"), tools=TOOLS)
    assert written.startswith(text(model, *first, tools=TOOLS))
    assert in_order(
        written,
        "tide[CALL_ID]call00000",
        "ferry[CALL_ID]call00001",
        "call00000 2.1 m",
        "call00001 08:10",
        "call00002 2.2 m",
    )
    orphaned = text(model, *LOOP, result("z", "?"), tools=TOOLS)
    assert in_order(orphaned, "unknown_tool[CALL_ID]call00001", "call00001 ?")


def test_parallel_calls_take_turns_where_the_template_has_room_for_one():
    model = model_of(made_up(before=raising_if("m.tool_calls | length > 1")))
    both = assistant("Checking.", TIDE, FERRY)
    answered = text(model, user("Hi"), both, result("b", "08:10"), result("a", "2.1 m"), tools=TOOLS)
    assert in_order(answered, "Checking.", "Oban", "2.1 m", "Mull", "08:10")
    assert in_order(text(model, user("Hi"), both, result("b", "08:10"), tools=TOOLS), "Oban", "Mull", "08:10")
    assert in_order(text(model, user("Hi"), both, user("Stop."), tools=TOOLS), "Oban", "Mull", "Stop.")


def test_text_that_no_turn_can_hold_is_warned_of():
    follows_assistant = "loop.index0 and messages[loop.index0 - 1].role == 'assistant'"
    model = model_of(made_up(text="{{ m.content if not m.tool_calls }}" + raising_if(follows_assistant)))
    prompt = render(model, user("Hi"), assistant("Checking.", TIDE), result("a", "2.1 m"), tools=TOOLS)
    assert prompt.warnings == (
        "messages: this model's chat template has no place for text beside tool_calls",
    )
    assert render(model, *LOOP, tools=TOOLS).warnings == ()


def test_a_tool_is_changed_only_as_far_as_its_template_needs():
    fields = (
        "{% for t in tools or [] %}{{ t.function.name + ': ' + t.function.description }}"
        "{% for key, field in t.function.parameters.properties.items() %} {{ key + ' is ' + field.type }}"
        "{% endfor %}{% endfor %}"
    )
    model = model_of(made_up(tools=fields))

    def shown(**properties):
        return text(model, user("Hi"), tools=[tool("tide", "Tides.", **properties)]).partition("<|open|>")[0]

    assert shown(port={"type": "string"}) == "tide: Tides. port is string"
    assert shown(days={"type": "integer", "minimum": 3}).endswith('"minimum": 3}}} days is integer')
    assert shown(days={"type": ["integer", "null"]}).endswith('["integer", "null"]}}} days is integer')


def test_text_that_the_template_would_refuse_is_left_out_with_the_warning():
    follows_assistant = "loop.index0 and messages[loop.index0 - 1].role == 'assistant'"
    model = model_of(made_up(reasoning=raising_if(f"m.content and m.tool_calls or {follows_assistant}")))
    turns = user("Hi"), assistant("Checking.", TIDE), result("a", "2.1 m")
    assert WRITTEN in text(model, *turns, tools=TOOLS)
    assert "no place for text" in render(model, *turns, tools=TOOLS).warnings[0]


def test_text_beside_a_call_leaves_gemma_its_cue():
    model = model_of(makers("gemma4_v10"), ("<turn|>", "<|tool_response>"))
    written = text(model, user("Hi"), assistant("Checking.", TIDE), result("a", "2.1 m"), tools=TOOLS)
    assert in_order(written, "Checking.", "Oban", "2.1 m")
    assert written.replace("Checking.", "") == text(model, *LOOP, tools=TOOLS)


def test_a_system_message_outlives_the_question_that_carries_it():
    only_when_asked = "{{ '' if m.role == 'system' and messages[-1].role != 'user' else m.content }}<|done|>"
    usual = "{{ m.content }}<|done|>{% endif %}"
    model = model_of(made_up().replace(usual, only_when_asked + "{% endif %}"))
    assert "system\nBe brief." in text(model, system("Be brief."), user("Hi"))
    assert "user\nBe brief.\n\nHi" in text(model, system("Be brief."), *LOOP, tools=TOOLS)


def test_a_user_may_follow_a_result_where_the_template_allows_only_an_answer():
    model = model_of(made_up(result=raising_if("(loop.nextitem or m).role == 'user'") + "{{ m.content }}"))
    written = text(model, *LOOP, user("Stop."), user("Now."), tools=TOOLS)
    assert in_order(written, "Oban", "2.1 m", "assistant\nUnderstood.", "user\nStop.", "Now.")


@pytest.mark.parametrize("template", ["deepseekv3", "deepseekv3_v3", "deepseek_r1_distill"])
def test_later_calls_are_shown_as_the_first_were(template):
    model = model_of(makers(template), ("<｜end▁of▁sentence｜>",))
    written = text(model, *LOOP, assistant("Now Mull.", FERRY), result("b", "08:10"), tools=TOOLS)
    turns = written.partition("<｜User｜>")[2]
    assert turns.count("<｜tool▁calls▁begin｜>") == turns.count("<｜tool▁calls▁end｜>") == 2
    assert in_order(turns, "Oban", "2.1 m", "Now Mull.", '"Mull"', "08:10")


def test_a_tool_is_shown_by_a_template_that_knows_only_plain_types():
    fields = (
        "{% for t in tools or [] %}{{ t.function.name + ': ' + t.function.description }}"
        "{% for field in t.function.parameters.properties.values() %}"
        + raising_if("field.type not in ['string', 'integer', 'number', 'boolean', 'array', 'object']")
        + "{% endfor %}{% endfor %}"
    )
    declared = tool("tide", port={"anyOf": [{"const": "Oban"}, {"type": "null"}]})
    assert '{"const": "Oban"}' in text(model_of(made_up(tools=fields)), user("Hi"), tools=[declared])


@pytest.mark.parametrize(
    ("words", "switches"),
    [
        ("Hi /no_think", True),
        ("/no_think\nHi", True),
        ("Hi./no_think", True),
        ("Open src/no_think", False),
        ("Open /no_thinking", False),
        ("Open /no_think.py", False),
        ("What is </no_think>?", False),
    ],
)
def test_a_switch_counts_only_as_a_word_of_its_own(words, switches):
    template = thinking("'/no_think' not in messages[-1].content")
    cutting = template.replace("{{ m.content }}", "{{ m.content.replace('/no_think', '') }}")
    written = text(model_of(cutting), user(words))
    assert (words not in written, written.endswith("</think>")) == (switches, switches)
