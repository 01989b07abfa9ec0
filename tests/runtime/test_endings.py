"""Budgets, caps, stop strings and the token limit."""

import json

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.replies import WRITERS
from tests.support.requests import SYNTAXES, TIDE, VERDICT, answering, calls_of, chat, function, record, run
from tests.support.scripted import Attempt
from tests.support.serving import scripted_service
from turnrail.chat import Caps, PromptTooLong, Refusal
from turnrail.runtime.stops import StopStrings

K3 = WRITERS["kimi_k3"]
OBAN = ("tide", {"port": "Oban"})
PAGE = record(
    text={"type": "string"},
    author={"type": "string", "format": "email"},
    pages={"type": "array", "items": {"type": "integer", "minimum": 3}, "minItems": 2},
)
LONG_PAGE = {"text": "A bowline holds. " * 100}

pytestmark = pytest.mark.usefixtures("vocabularies")
every_syntax = pytest.mark.parametrize("name", SYNTAXES)


@pytest.mark.parametrize("name", [name for name in SYNTAXES if WRITERS[name].thinks])
def test_a_thinking_budget_is_honoured(name):
    writer = WRITERS[name]
    script = [
        writer.think_open,
        Attempt(" again", forever=True),
        writer.think_close.lstrip() + writer.respond("Done"),
    ]
    completion = run(scripted_service(name, script), chat(thinking={"type": "enabled", "budget_tokens": 21}))
    assert (completion.text, completion.finished.usage.reasoning_tokens) == ("Done", 21)
    assert "Reasoning was closed at its budget of 21 tokens" in completion.finished.warnings


@pytest.mark.parametrize("shielded", [True, False], ids=["local", "portable"])
def test_reasoning_that_is_cut_short_may_still_end_its_line(shielded):
    """Without that newline, SmolLM3 does not see that its reasoning is over."""
    script = ["<think>\n", Attempt(" again", forever=True), Attempt("\n"), "</think>\n\nDone"]
    service = scripted_service("qwen3", script)
    service.engine.shielded = shielded
    completion = run(service, chat(thinking={"type": "enabled", "budget_tokens": 21}))
    assert " again\n</think>" in service.model.vocabulary.decode(completion.finished.token_ids)
    assert (completion.reasoning[-5:], completion.text) == ("again", "Done")


@every_syntax
def test_text_before_a_required_call_is_capped(name):
    writer = WRITERS[name]
    opener = "" if name == "gpt_oss" else writer.response_open
    service = scripted_service(
        name, [writer.think() + opener, Attempt(" well", True)], caps=Caps(preamble_tokens=9)
    )
    completion = run(service, chat(tools=[TIDE], tool_choice="required"))
    assert completion.finished.reason == "tool_calls"
    assert completion.text.count("well") <= 9


def test_calls_in_a_turn_are_capped():
    script = K3.think() + K3.calls(*(("tide", {"port": str(number)}) for number in range(9)))
    completion = run(scripted_service("kimi_k3", script, caps=Caps(calls=3)), chat(tools=[TIDE]))
    assert [arguments["port"] for _, arguments in calls_of(completion)] == ["0", "1", "2"]
    assert completion.finished.warnings == ("The turn reached the cap of 3 calls",)


def test_repeats_of_one_call_are_capped():
    service = scripted_service("kimi_k3", K3.think() + K3.calls(*[OBAN] * 9), caps=Caps(identical_calls=2))
    completion = run(service, chat(tools=[TIDE]))
    assert (calls_of(completion), completion.finished.reason) == ([OBAN] * 2, "tool_calls")
    assert service.engine.active == 0


def test_digits_are_capped():
    service = scripted_service("smollm2", [Attempt("9", forever=True)], caps=Caps(digits=7))
    assert run(service, chat(response_format=answering({"type": "integer"}))).text == "9" * 7


def test_without_a_stated_limit_a_turn_gets_the_room_left():
    service = scripted_service("smollm2", [Attempt(" on", forever=True)], context_length=100)
    finished = run(service, chat()).finished
    assert (finished.reason, finished.usage.prompt_tokens + finished.usage.completion_tokens) == (
        "length",
        100,
    )


def test_a_budget_that_just_fits_is_served():
    service = scripted_service("kimi_k3", context_length=400, exact_max_tokens=True)
    room = 400 - len(service.prepare(chat()).prompt_ids)
    assert service.prepare(chat(max_tokens=room)).max_tokens == room
    with pytest.raises(PromptTooLong, match=r"= 401 exceeds context_length \(400\)"):
        service.prepare(chat(max_tokens=room + 1))


def test_a_growing_conversation_keeps_its_grammar():
    service = scripted_service("kimi_k3")
    short, long = ([{"role": "user", "content": "Ahoy " * count}] for count in (1, 500))
    assert service.prepare(chat(messages=short)).blueprint is service.prepare(chat(messages=long)).blueprint


@every_syntax
def test_close_at_limit_gives_a_valid_call_and_says_so(name):
    script = WRITERS[name].think() + WRITERS[name].calls(("save", LONG_PAGE))
    fields = {"tools": [function("save", PAGE)], "max_tokens": 64}
    cut = run(scripted_service(name, script), chat(**fields))
    closed = run(scripted_service(name, script), chat(**fields, close_at_limit=True))

    assert (cut.finished.reason, cut.calls[0].complete) == ("length", False)
    assert (closed.finished.reason, closed.finished.usage.completion_tokens) == ("tool_calls", 64)
    assert closed.calls[0].arguments.startswith(cut.calls[0].arguments)
    jsonschema.validate(calls_of(closed)[0][1], PAGE, format_checker=jsonschema.FormatChecker())
    assert any(warning.startswith("close_at_limit") for warning in closed.finished.warnings)


@pytest.mark.parametrize(
    "name", ["smollm2", *(pytest.param(name, marks=pytest.mark.slow) for name in ("kimi_k3", "qwen3_5"))]
)
def test_close_at_limit_works_wherever_the_cut_falls(name):
    page = {"text": '潮 \\ "a"', "author": "ann@example.org", "pages": [30, 41]}
    writer = WRITERS[name]
    for fields, body in (
        ({"tools": [function("save", PAGE)], "tool_choice": "required"}, writer.calls(("save", page))),
        ({"response_format": answering(PAGE)}, writer.respond(json.dumps(page))),
    ):
        service = scripted_service(name, writer.think() + body)
        for limit in range(1, 90):
            completion = run(service, chat(**fields, max_tokens=limit, close_at_limit=True))
            assert completion.finished.reason != "length"
            jsonschema.validate(
                calls_of(completion)[0][1] if completion.calls else json.loads(completion.text), PAGE
            )


@every_syntax
def test_close_at_limit_writes_required_keys_and_makes_up_none(name):
    schema = record(text={"type": "string"}, berth={"type": "integer"}, port={"type": "string"})
    schema["additionalProperties"] = {"type": "string"}
    script = WRITERS[name].think() + WRITERS[name].calls(("save", {"text": "so " * 99}))
    request = chat(tools=[function("save", schema)], max_tokens=64, close_at_limit=True)
    ((_, arguments),) = calls_of(run(scripted_service(name, script), request))
    jsonschema.validate(arguments, schema)
    assert arguments.keys() == {"text", "berth", "port"}


@pytest.mark.parametrize("name", ["smollm2", pytest.param("qwen3_5", marks=pytest.mark.slow)])
def test_close_at_limit_writes_each_required_key_in_its_own_object(name):
    def open_record(**members):
        return record(**members) | {"additionalProperties": {"type": "string"}}

    string = {"type": "string"}
    crew = {"type": "array", "items": open_record(rank=string, watch=string), "minItems": 2}
    schema = open_record(text=string, ship=open_record(flag=string), crew=crew, port=string)
    tools = [function("other", open_record(cargo=string)), function("save", schema)]
    script = WRITERS[name].think() + WRITERS[name].calls(("save", {"text": "so " * 99}))
    completion = run(scripted_service(name, script), chat(tools=tools, max_tokens=64, close_at_limit=True))
    ((_, arguments),) = calls_of(completion)
    assert arguments.keys() == {"text", "ship", "crew", "port"}
    assert arguments["ship"].keys() == {"flag"}
    assert [member.keys() for member in arguments["crew"]] == [{"rank", "watch"}] * 2


@pytest.mark.parametrize("name", ["smollm2", pytest.param("qwen3_5", marks=pytest.mark.slow)])
def test_close_at_limit_finishes_a_key_that_was_cut(name):
    values = {"harbour_master": "Ann", "tonnage": "9"}
    schema = record(**{key: {"type": "string"} for key in values}) | {
        "additionalProperties": {"type": "string"}
    }
    script = WRITERS[name].think() + WRITERS[name].calls(("save", values))
    service = scripted_service(name, script)
    fields = {"tools": [function("save", schema)], "tool_choice": "required", "close_at_limit": True}
    for limit in range(16, len(service.model.vocabulary.encode_markup(script))):
        ((_, arguments),) = calls_of(run(service, chat(**fields, max_tokens=limit)))
        assert arguments.keys() == values.keys(), limit


def test_close_at_limit_does_not_call_cut_prose_finished():
    service = scripted_service("smollm2", [Attempt(" on", forever=True)])
    assert run(service, chat(max_tokens=5, close_at_limit=True)).finished.reason == "length"


def test_a_stop_string_cannot_cost_a_required_call():
    service = scripted_service(
        "kimi_k3", K3.think() + K3.respond("One. END Two.") + K3.calls(("tide", {"port": "END"}))
    )
    completion = run(service, chat(tools=[TIDE], tool_choice="required", stop=["END"]))
    assert (completion.text, calls_of(completion)) == ("One. ", [("tide", {"port": "END"})])


def test_a_stop_string_cannot_break_a_json_answer():
    completion = run(scripted_service("smollm2", '{"safe": true}'), chat(response_format=VERDICT, stop=["}"]))
    assert completion.text == '{"safe": true}'
    assert completion.finished.warnings[0].startswith("stop: not applied")


@given(
    st.lists(st.text("ab", max_size=4)),
    st.lists(st.text("ab", min_size=1, max_size=4), min_size=1, max_size=3),
)
def test_stop_strings_do_not_depend_on_the_pieces(pieces, stops):
    text, filtered = "".join(pieces), StopStrings(tuple(stops), min_tokens=0)
    sent = "".join(filtered.feed(piece, at) for at, piece in enumerate(pieces, 1)) + filtered.flush()
    prefixes = (text[:end] for end in range(len(text) + 1))
    first = next((prefix for prefix in prefixes if prefix.endswith(tuple(stops))), None)
    assert (sent, filtered.hit) == (text, None) if first is None else sent + filtered.hit == first


@every_syntax
def test_a_json_answer_continues_in_mid_value(name):
    def continuing(text):
        messages = [{"role": "user", "content": "Where?"}, {"role": "assistant", "content": text}]
        return chat(messages=messages, response_format=answering(record(city={"type": "string"})))

    service = scripted_service(name, 'Oban"}')
    assert run(service, continuing('{"city": "')).text == 'Oban"}'
    with pytest.raises(Refusal, match="not the start of any JSON"):
        run(service, continuing('{"town": "'))


@every_syntax
def test_a_required_call_follows_continued_text(name):
    messages = [{"role": "user", "content": "Tide?"}, {"role": "assistant", "content": "Let me"}]
    request = chat(messages=messages, tools=[TIDE], tool_choice="required")
    service = scripted_service(name, " check.")
    if name == "gpt_oss":
        with pytest.raises(Refusal, match="cannot call a tool after text"):
            run(service, request)
    else:
        completion = run(service, request)
        assert (completion.reasoning, completion.text, len(completion.calls)) == ("", " check.", 1)


def test_tools_that_take_too_long_together_are_refused(monkeypatch):
    monkeypatch.setattr("turnrail.grammar.demand.TOOLS_SECONDS", -1)
    with pytest.raises(Refusal, match="tools: together, the schemas take more than"):
        scripted_service("kimi_k3").prepare(chat(tools=[TIDE]))


@pytest.mark.parametrize("name", ["kimi_k3", "smollm2"])
@pytest.mark.parametrize("pattern", ["material", r"\d{4}-\d{2}", "^.+@.+$", r"^(\+.+\n)+END$"])
def test_close_at_limit_finishes_a_pattern(name, pattern):
    schema = record(text={"type": "string", "pattern": pattern})
    script = WRITERS[name].think() + WRITERS[name].calls(("save", {"text": "+ so " * 99}))
    request = chat(tools=[function("save", schema)], max_tokens=48, close_at_limit=True)
    ((_, arguments),) = calls_of(run(scripted_service(name, script), request))
    jsonschema.validate(arguments, schema)
    assert len(arguments["text"]) < 200
