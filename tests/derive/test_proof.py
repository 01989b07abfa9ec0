"""What is served when a format and a template disagree, and what the user is told."""

from dataclasses import replace

import pytest

from tests.support import derived, folders
from tests.support.derived import made_up, makers, model_of, thinking
from tests.support.prompts import WITH_TOOLS, assistant, call, result, text, tool, user
from tests.support.requests import TIDE, VERDICT, chat
from turnrail.chat import Refusal
from turnrail.codecs.json_object import JsonObject
from turnrail.formats import catalog
from turnrail.model.binding import Binder
from turnrail.model.folder import Folder
from turnrail.parsers.description import Channel
from turnrail.prompt.template import Jinja
from turnrail.runtime.prepare import Preparer

CHATML_END = ("<|im_end|>",)


def failed_probes(description, template):
    """The probes that fail when this description is bound to the template."""
    model = model_of(template)
    files = Folder(model.files, {}, {}, {}, template)
    bound = Binder(files, model.vocabulary, model.end_ids).bind_description(description, prove=True)
    return [probe.name for probe in bound.proof.probes if probe.outcome == "failed"]


@pytest.mark.parametrize("name", WITH_TOOLS)
def test_each_known_format_is_proved_by_its_template(name):
    bound = folders.model(name).chat
    assert (bound.origin, bound.rejected) == ("known", ())
    assert (bound.proof is not None) == isinstance(bound.description.writer, Jinja)
    assert bound.proof is None or bound.proof.failure is None


def test_a_known_format_that_fails_gives_way_to_a_derived_one():
    joined_calls = makers("qwen3_5_think").replace(
        r"'\n<tool_call>\n<function='", r"'<tool_call>\n<function='"
    )
    bound = model_of(joined_calls, CHATML_END).chat
    assert (bound.origin, bound.syntax.format.calls.separator) == ("derived", "<tool_call>\n")
    assert [rejected.name for rejected in bound.rejected] == ["qwen3_5"]
    assert "'two calls'" in bound.rejected[0].why
    # It keeps what the family knows of the slips in these tags.
    assert bound.syntax.format.calls.arguments == catalog.WITH_TOOLS["qwen3_5"].reply.calls.arguments

    named = model_of(joined_calls, CHATML_END, "qwen3_5").chat
    assert (named.name, "'two calls'" in named.proof.failure) == ("qwen3_5", True)


@pytest.mark.parametrize(
    ("change", "probe"),
    [
        ({"separator": None}, "two calls"),
        ({"tail": "} <|called|>"}, "one call"),
        ({"after_response": False, "bare": ()}, "text before a call"),
    ],
)
def test_a_wrong_marker_fails_its_probe(change, probe):
    known = model_of(made_up()).chat.description
    assert failed_probes(known, made_up()) == []
    wrong = replace(known, reply=replace(known.reply, calls=replace(known.reply.calls, **change)))
    assert probe in failed_probes(wrong, made_up())


def test_a_grammar_that_takes_calls_for_text_is_caught():
    known = model_of(made_up()).chat.description
    plain_text = made_up(call="CALL {{ name }} {{ values | tojson }}{# <|call|><|called|> #}")
    assert {"one call", "a wrong key is refused"} <= set(failed_probes(known, plain_text))


def test_reasoning_that_the_format_lacks_is_caught():
    known = model_of(made_up()).chat.description
    assert "an answer" in failed_probes(known, thinking(switch="true"))


def test_a_switch_that_does_nothing_is_caught():
    known = model_of(thinking()).chat.description
    assert failed_probes(known, thinking(switch="true")) == ["thinking off"]


_EACH = (
    "<|call|>{{ name }}<|with|>"
    "{% for k, v in values.items() %}<|key|>{{ k }}<|is|>VALUE<|end|>{% endfor %}<|called|>"
)


@pytest.mark.parametrize(
    ("parts", "why"),
    [
        ({"call": ""}, "does not show a call and its result"),
        ({"call": "<|call|>{{ values | tojson }} {{ name }}"}, "after its name"),
        ({"joint": "<|step|> {{ loop.index }} "}, "has a hole"),
        ({"call": _EACH.replace("VALUE", "{{ v | e if v is string else v | tojson }}")}, "'awkward text'"),
        (
            {
                "call": _EACH.replace(
                    "VALUE", "{{ v | join(',') if v is iterable and v is not string else v }}"
                )
            },
            "'nested values'",
        ),
    ],
)
def test_tools_are_refused_with_the_cause_and_chat_still_works(parts, why):
    preparer = Preparer(model_of(thinking(**parts)))
    with pytest.raises(Refusal, match=f"{why}.*JSON answer.*--format.*description file") as refusal:
        preparer.prepare(chat(tools=[TIDE]))
    assert (refusal.value.param, refusal.value.code) == ("tools", "unsupported_field")
    assert preparer.prepare(chat(response_format=VERDICT)).mode == "think"
    assert preparer.prepare(chat(reasoning_effort="none")).mode == "response"


@pytest.mark.parametrize(
    ("switch", "efforts"),
    [
        ("enable_thinking", ()),
        ("thinking is not false", ()),
        ("thinking_mode == 'thinking'", ()),
        ("reasoning_effort | default('no_think') in ['low', 'high']", ("low", "high")),
        ("reasoning_effort != 'none'", ()),
        ("'/no_think' not in messages[0].content", ()),
    ],
)
def test_the_switch_is_found(switch, efforts):
    model = model_of(thinking(switch))
    preparer = Preparer(model)
    off, on = (preparer.prepare(chat(chat_template_kwargs={"thinking": flag})) for flag in (False, True))
    assert (off.mode, on.mode, off.warnings) == ("response", "think", ())
    assert model.chat.renderer.reasoning.efforts == efforts


def test_reasoning_without_a_switch_is_warned_of():
    prepared = Preparer(model_of(thinking("true"))).prepare(chat(reasoning_effort="none"))
    assert prepared.mode == "think"
    assert "cannot be switched off" in prepared.warnings[0]


def test_reasoning_that_only_the_source_names_is_found():
    dropping = made_up(text="{{ m.content.split('</think>')[-1] }}")
    think = model_of(dropping).chat.syntax.format.think
    assert think == Channel("<think>\n", "\n</think>\n\n", may_stay_open=True)


@pytest.mark.parametrize(
    ("shape", "mode"), [("Mistral", "none"), ("Gemma 4", "think"), ("DeepSeek R1", "none")]
)
def test_the_model_may_reason_after_a_result_that_no_cue_follows(shape, mode):
    loop = [user("Ahoy"), assistant(None, call("a", "tide", {})), result("a", "2.1 m")]
    request = chat(messages=loop, tools=[TIDE], reasoning_effort="high")
    assert Preparer(derived.model(shape)).prepare(request).mode == mode


def test_a_template_that_hides_tools_gets_a_note_with_its_own_call():
    model = model_of(made_up(tools=""))
    written = text(model, user("Ahoy"), tools=[tool("tide", "Tides.")])
    assert "### tide\nDescription: Tides.\n" in written
    assert (
        '<|call|>{"name": "tool_call_name", "arguments": {"argument_name": "argument_value"}}<|called|>'
        in written
    )
    assert "Tools" not in text(model, user("Ahoy"))


def test_a_second_template_serves_requests_with_tools():
    model = model_of(made_up(call="", tools="For chat."), tool_template=made_up() + "\n")
    assert model.chat.syntax.format.calls.arguments == JsonObject()
    assert text(model, user("Ahoy")) == "For chat.<|open|>user\nAhoy<|done|><|open|>assistant\n"
    with_tools = text(model, user("Ahoy"), tools=[TIDE])
    assert with_tools == text(model_of(made_up()), user("Ahoy"), tools=[TIDE])
