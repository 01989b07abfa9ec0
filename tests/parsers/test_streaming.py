import random

import pytest

from tests.support import folders
from tests.support.replies import WRITERS
from tests.support.requests import SYNTAXES, TIDE, VERDICT, calls_of, chat, function, record, service_for
from turnrail.chat import ArgumentsDelta, CallEnd, CallStart, ReasoningDelta, TextDelta, fold
from turnrail.grammar.walker import byte_tokens

every_syntax = pytest.mark.parametrize("name", SYNTAXES)


def parser_for(name, **fields):
    return service_for(name).prepare(chat(**fields)).parser()


def markup(name, text):
    return folders.model(name).vocabulary.encode_markup(text)


def parse(name, text, **fields):
    stop = folders.model(name).chat.syntax.stop_ids[0]
    return fold(parser_for(name, **fields).feed([*markup(name, text), stop]))


@pytest.mark.parametrize(
    ("name", "thinking", "mode"),
    [
        ("kimi_k3", True, "think"),
        ("kimi_k3", False, "response"),
        ("kimi_k2", False, "response"),
        ("kimi_k2_5", True, "think"),
        ("kimi_k2_5", False, "response"),
        ("kimi_linear", False, "response"),
        ("qwen3", True, "none"),
        ("qwen3", False, "response"),
        ("qwen3_5", True, "think"),
        ("qwen3_5", False, "response"),
        ("glm4_7", True, "think"),
        ("glm4_7", False, "response"),
        ("glm5_2", False, "response"),
        ("glm5_3", False, "think"),
        ("deepseek_v4", True, "think"),
        ("deepseek_v4", False, "response"),
        ("inkling", True, "none"),
        ("inkling", False, "none"),
        ("gpt_oss", True, "none"),
        ("olmoe", False, "response"),
        ("smollm2", False, "response"),
    ],
)
def test_mode_comes_from_the_prompt(name, thinking, mode):
    assert parser_for(name, chat_template_kwargs={"thinking": thinking}).mode == mode


@every_syntax
def test_markers_spelled_in_a_continued_turn_do_not_set_the_mode(name):
    quoted = "See <think> and <|open|>think<|sep|> and <tool_call> and <|channel|>analysis<|message|> <"
    messages = [{"role": "user", "content": "Go on"}, {"role": "assistant", "content": quoted}]
    assert parser_for(name, messages=messages, tools=[TIDE]).mode == "response"
    assert parse(name, " more", messages=messages, tools=[TIDE]).text == " more"


@every_syntax
def test_arguments_stream_before_the_call_ends(name):
    writer = WRITERS[name]
    reply = writer.think() + writer.calls(("tide", {"port": "one two three four"}))
    events = parser_for(name, tools=[TIDE]).feed(markup(name, reply[: reply.index(" four")]))

    assert fold(events).calls[0].arguments.endswith('"one two three')
    assert not any(isinstance(event, CallEnd) for event in events)


@every_syntax
def test_a_cut_anywhere_leaks_no_marker_and_splits_no_character(name):
    writer, vocabulary = WRITERS[name], folders.model(name).vocabulary
    single = byte_tokens(vocabulary)
    for body in (writer.respond("潮 🦭"), writer.calls(("tide", {"port": "Ærø"}))):
        parser, events = parser_for(name, tools=[TIDE]), []
        for token in markup(name, writer.think("灯台") + body):
            pieces = (
                [token] if token in vocabulary.control_ids else [single[b] for b in vocabulary.tokens[token]]
            )
            for piece in pieces:
                events += parser.feed([piece])
                so_far = fold(events)
                assert "灯台".startswith(so_far.reasoning)
                assert "潮 🦭".startswith(so_far.text)
                assert all(
                    '{"port":"Ærø"}'.startswith(call.arguments.replace(" ", "")) for call in so_far.calls
                )
        assert so_far.text == "潮 🦭" or calls_of(so_far) == [("tide", {"port": "Ærø"})]


@every_syntax
@pytest.mark.parametrize("ending", ["<", "<tool_c", "\n", "\n\n<"])
def test_text_held_back_as_a_possible_marker_arrives_at_the_stop(name, ending):
    writer = WRITERS[name]
    assert parse(name, writer.think() + writer.respond(f"a{ending}"), tools=[TIDE]).text == f"a{ending}"


def test_a_call_opener_in_ordinary_text_counts_only_where_a_call_can_start():
    assert parse("smollm2", "Write <tool_call> here").text == "Write <tool_call> here"
    answer = '{"safe": "<tool_call>[]</tool_call>"}'
    assert parse("smollm2", answer, tools=[TIDE], response_format=VERDICT).text == answer


def test_a_skipped_closer_loses_no_call():
    completion = parse(
        "qwen3_5", "I need it.\n\n" + WRITERS["qwen3_5"].calls(("tide", {"port": "Oban"})), tools=[TIDE]
    )
    assert (completion.reasoning, calls_of(completion)) == ("I need it.", [("tide", {"port": "Oban"})])


@pytest.mark.parametrize("name", ["qwen3_5", "glm5_2"])
@pytest.mark.parametrize(
    ("raw", "value"),
    [
        ("12", 12),
        ("5", "5"),
        ("012", "012"),
        ("12 ", "12 "),
        ("null", None),
        ("nullify", "nullify"),
        ("", ""),
    ],
)
def test_the_schema_decides_an_unmarked_value(name, raw, value):
    either = {"anyOf": [{"type": ["string", "null"]}, {"type": "integer", "minimum": 10}]}
    reply = WRITERS[name].think() + WRITERS[name].calls(("f", {"x": raw}))
    assert calls_of(parse(name, reply, tools=[function("f", record(x=either))])) == [("f", {"x": value})]


def test_k3_takes_all_arguments_as_one_json_block():
    block = '<|open|>json type="object"<|sep|>{"port":"Oban"}<|close|>json<|sep|>'
    call = f'<|open|>tools<|sep|><|open|>call tool="tide" index="1"<|sep|>{block}<|close|>call<|sep|>'
    (call,) = parse("kimi_k3", WRITERS["kimi_k3"].think() + call, tools=[TIDE]).calls
    assert (call.arguments, call.complete) == ('{"port":"Oban"}', True)


@every_syntax
def test_any_ids_parse_to_well_formed_events(name):
    writer, vocabulary = WRITERS[name], folders.model(name).vocabulary
    whole = markup(
        name, writer.think() + writer.respond("Hi") + writer.calls(*[("tide", {"port": 'a\\"b'})] * 2)
    )
    controls = [token for token in whole if token in vocabulary.control_ids] + sorted(vocabulary.control_ids)[
        :4
    ]
    prepared, rng = service_for(name).prepare(chat(tools=[TIDE])), random.Random(0)
    for _ in range(300):
        ids = list(whole)
        for _ in range(rng.randint(1, 6)):
            start = rng.randrange(len(ids) + 1)
            junk = [
                rng.choice(controls),
                rng.randrange(len(vocabulary)),
                rng.randrange(256),
                *rng.sample(whole, 2),
            ]
            ids[start : start + rng.randint(0, 3)] = rng.sample(junk, rng.randint(0, 3))
        started = 0
        for event in prepared.parser().feed(ids):
            started += isinstance(event, CallStart)
            if isinstance(event, CallStart | ArgumentsDelta | CallEnd):
                assert event.index == started - 1
            if isinstance(event, ReasoningDelta | TextDelta | ArgumentsDelta):
                assert event.text.encode()
