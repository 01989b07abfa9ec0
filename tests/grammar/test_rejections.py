"""What the grammar must refuse, for every format and for both kinds of vocabulary."""

import pytest

from tests.support.replies import WRITERS
from tests.support.requests import (
    PING,
    SYNTAXES,
    TIDE,
    VERDICT,
    answering,
    chat,
    function,
    named,
    shared_service,
)
from turnrail.replay.tokens import replay_blocking

OBAN = ("tide", {"port": "Oban"})

pytestmark = [
    pytest.mark.usefixtures("vocabularies"),
    pytest.mark.parametrize("portable", [False, True], ids=["local", "portable"]),
]
every_syntax = pytest.mark.parametrize("name", SYNTAXES)
thinkers = pytest.mark.parametrize("name", [name for name in SYNTAXES if WRITERS[name].thinks])


def replayed(name, portable, reply, **fields):
    service = shared_service(name)
    ids = service.model.vocabulary.encode_markup(reply) if isinstance(reply, str) else reply
    ids = [*ids, service.model.chat.syntax.stop_ids[0]]
    return replay_blocking(service, chat(**fields), ids, portable=portable)


def admitted(*arguments, **fields):
    result = replayed(*arguments, **fields)
    assert result.accepted == result.terminated
    return result.accepted


@thinkers
def test_a_stop_inside_think(name, portable):
    result = replayed(name, portable, WRITERS[name].think_open + "Let me see")
    assert not result.accepted
    assert "Let me see', is not allowed. Allowed there: " in result.problem
    assert result.completion.reasoning == "Let me see"


@every_syntax
def test_an_answer_alone_where_a_call_is_required(name, portable):
    reply = WRITERS[name].think() + WRITERS[name].respond("Good evening")
    assert admitted(name, portable, reply, tools=[TIDE])
    assert not admitted(name, portable, reply, tools=[TIDE], tool_choice="required")


@every_syntax
@pytest.mark.parametrize(
    "limit", [{"tool_choice": named("tide")}, {"parallel_tool_calls": False}], ids=["named", "serial"]
)
def test_a_second_call_where_one_is_allowed(name, portable, limit):
    one, two = (WRITERS[name].think() + WRITERS[name].calls(*[OBAN] * count) for count in (1, 2))
    assert admitted(name, portable, one, tools=[TIDE], **limit)
    assert not admitted(name, portable, two, tools=[TIDE], **limit)
    assert admitted(name, portable, two, tools=[TIDE]) == (name != "gpt_oss")


@every_syntax
def test_a_tool_that_the_choice_leaves_out(name, portable):
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [named("ping")]}}
    reply = WRITERS[name].think() + WRITERS[name].calls(OBAN)
    assert admitted(name, portable, reply, tools=[TIDE, PING])
    for choice in (allowed, named("ping"), "none"):
        assert not admitted(name, portable, reply, tools=[TIDE, PING], tool_choice=choice)


@pytest.mark.parametrize("name", [name for name in SYNTAXES if name != "smollm2"])
def test_a_marker_spelled_in_ordinary_tokens_is_no_structure(name, portable):
    vocabulary, writer = shared_service(name).model.vocabulary, WRITERS[name]
    ids = vocabulary.encode_markup(writer.think() + writer.calls(OBAN))
    controls = [position for position, token in enumerate(ids) if token in vocabulary.control_ids]
    for position in controls:
        spelled = [
            *ids[:position],
            *vocabulary.encode(vocabulary.decode([ids[position]])),
            *ids[position + 1 :],
        ]
        result = replayed(name, portable, spelled, tools=[TIDE], tool_choice="required")
        # A call may be opened inside reasoning, and the spelled closer is then part of that reasoning.
        assert not result.accepted or vocabulary.decode([ids[position]]) in result.completion.reasoning


@every_syntax
def test_a_control_token_inside_a_value(name, portable):
    writer, syntax = WRITERS[name], shared_service(name).model.chat.syntax
    others = [text for text, token in syntax.vocabulary.controls.items() if token not in syntax.stop_ids]
    for control in {*syntax.controls, others[0], others[-1]}:
        call = writer.think() + writer.calls(("tide", {"port": f"a{control}b"}))
        assert not admitted(name, portable, call, tools=[TIDE])
        answer = writer.think() + writer.respond(f'"a{control}b"')
        assert not admitted(name, portable, answer, response_format=answering({"type": "string"}))


@every_syntax
def test_an_answer_schema_with_tools_gives_the_answer_or_calls(name, portable):
    writer, fields = WRITERS[name], {"tools": [TIDE], "response_format": VERDICT}
    answer, between = writer.respond('{"safe": true}'), "<|message_model|>" if name == "inkling" else ""
    assert admitted(name, portable, writer.think() + answer, **fields)
    assert replayed(name, portable, writer.think() + writer.calls(OBAN), **fields).completion.text == ""
    assert admitted(name, portable, writer.think() + writer.calls(OBAN), **fields)
    for text in (answer, writer.respond("Checking.")):
        assert not admitted(name, portable, writer.think() + text + between + writer.calls(OBAN), **fields)


def test_newlines_before_a_call_pad_only_reasoning_that_was_written(portable):
    writer, fields = WRITERS["qwen3"], {"tools": [TIDE], "response_format": VERDICT}
    call = "\n\n" + writer.calls(OBAN).lstrip()
    assert admitted("qwen3", portable, writer.think().rstrip() + call, **fields)
    assert not admitted("qwen3", portable, call, **fields)


@pytest.mark.parametrize("declared", [{}, {"<think": {}}], ids=["free", "declared"])
def test_a_control_token_that_spells_a_key_and_the_end_of_its_head(portable, declared):
    tools = [function("save", {"properties": declared, "additionalProperties": True})]
    good, bad = (
        WRITERS["qwen3_5"].think() + WRITERS["qwen3_5"].calls(("save", {key: "a"})) for key in ("b", "<think")
    )
    assert admitted("qwen3_5", portable, good, tools=tools)
    assert not admitted("qwen3_5", portable, bad, tools=tools)


def test_k3_type_agrees_with_its_value(portable):
    reply = WRITERS["kimi_k3"].think() + WRITERS["kimi_k3"].calls(OBAN)
    assert not admitted("kimi_k3", portable, reply.replace('"string"', '"number"'), tools=[TIDE])


def test_reasoning_that_was_switched_off(portable):
    reply = WRITERS["inkling"].think() + WRITERS["inkling"].respond("Hi")
    assert admitted("inkling", portable, reply)
    assert not admitted("inkling", portable, reply, reasoning_effort="none")


def test_ids_after_the_stop_or_outside_the_vocabulary(portable):
    stop = shared_service("smollm2").model.chat.syntax.stop_ids[0]
    assert "follows the stop token" in replayed("smollm2", portable, [1000, stop]).problem
    assert "is not in the vocabulary" in replayed("smollm2", portable, [10**9]).problem
