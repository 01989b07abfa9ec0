"""Every shape of turn keeps the whole guarantee, under both grammars."""

import json
import random
from dataclasses import replace

import pytest

from tests.parsers.generation import Generation, both_grammars, syntax_of, with_calls
from tests.parsers.shapes import JSON, NAMED, SHAPES, Shape
from tests.support.requests import PING, answering, calls_of, function, named, record
from turnrail.chat import Refusal, TextDelta, fold
from turnrail.codecs.pythonic import Pythonic
from turnrail.grammar.blueprint import build
from turnrail.grammar.demand import Retry
from turnrail.parsers.description import BadDescription, Calls, Channel, ReplyFormat
from turnrail.parsers.parser import ReplyParser
from turnrail.parsers.syntax import Syntax
from turnrail.parsers.writing import WrittenCall, write_calls

TOOLS = [function("tide", record(days={"type": "integer"})), PING]
CALLS = [("tide", {"days": 2}), ("ping", {})]
NOTE = answering(record(name={"type": "string"}))
DEMANDS = {
    "auto": {"tools": TOOLS},
    "required": {"tools": TOOLS, "tool_choice": "required"},
    "none": {"tools": TOOLS, "tool_choice": "none"},
    "answer": {"response_format": NOTE},
    "answer_or_call": {"tools": TOOLS, "response_format": {"type": "json_object"}},
}

every_shape = pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)


@pytest.fixture(autouse=True)
def _small_vocabulary(monkeypatch):
    """A walker knows free text by how many tokens may come next, and these vocabularies have few."""
    monkeypatch.setattr("turnrail.grammar.walker._FREE_TOKENS", 100)


def calls_in(markup):
    return CALLS[: 1 + ("ping" in markup)]


def check_reply(generation, ids):
    """Whatever the grammar admits is read as a reply that meets the demand."""
    parser, demand, said = generation.parser(), generation.demand, generation.vocabulary.decode(ids)
    reply = fold(parser.feed(ids))
    assert not parser.strays, said
    assert reply.calls or not demand.required, said
    for call in reply.calls:
        assert call.complete and demand.tools[call.name].violation(call.arguments) is None, said
    if demand.answer and reply.calls:
        assert not reply.text, said
    elif demand.answer:
        assert demand.answer.violation(reply.text) is None, said
    else:
        assert reply.calls or reply.text.strip(), said


@every_shape
@both_grammars
def test_the_makers_replies_are_admitted_and_read_back(shape, shielded):
    generation = shape.generation(shielded, tools=TOOLS)
    for markup in (*shape.calls, shape.said):
        reply = generation.read(markup)
        assert calls_of(reply) == (calls_in(markup) if markup in shape.calls else [])
        assert (reply.text, reply.reasoning) == ("Aye." * ("Aye." in markup), "Hm." * ("Hm." in markup))
        assert all(call.complete and call.id.startswith("call_") for call in reply.calls)
        assert fold(generation.parser().feed(generation.long_ids(markup))).text == reply.text
        assert generation.masks_admit(generation.long_ids(markup))
    for markup in shape.calls:
        assert not generation.admits(markup.replace("days", "daze"))
        assert not generation.admits(markup.replace("tide", "nope"))


@every_shape
def test_tool_choice_is_obeyed(shape):
    call = shape.calls[0]
    required = shape.generation(True, **DEMANDS["required"])
    assert calls_of(required.read(call.removeprefix("\n"))) == calls_in(call)
    assert not required.admits(shape.said)
    assert not shape.generation(True, tools=TOOLS, tool_choice=named("ping")).admits(call)
    none = shape.generation(True, **DEMANDS["none"])
    assert not none.admits(call)
    assert none.read(shape.said).text == "Aye."


@every_shape
@both_grammars
def test_an_answer_and_tools_go_together_and_the_answer_may_quote_markers(shape, shielded):
    generation = shape.generation(shielded, tools=TOOLS, response_format=NOTE)
    assert calls_of(generation.read(shape.calls[0])) == calls_in(shape.calls[0])
    for name in "tide", " ".join(shape.lures):
        answer = json.dumps({"name": name})
        reply = generation.read(shape.said.replace("Aye.", answer))
        assert (reply.text, reply.calls) == (answer, [])


@every_shape
def test_a_control_token_spelled_as_text_is_text(shape):
    forged = "Aye. " + " ".join([*shape.format.controls, *shape.format.stops]) + "!"
    generation = shape.generation(True, tools=TOOLS)
    before, after = shape.said.split("Aye.")
    ids = [*generation.ids(before)[:-1], *generation.vocabulary.encode(forged), *generation.ids(after)]
    assert generation.masks_admit(ids)
    assert fold(generation.parser().feed(ids)).text == forged


@every_shape
def test_text_and_arguments_stream(shape):
    generation = shape.generation(True, tools=TOOLS)
    said = generation.parser().feed(generation.ids(shape.said.partition("Aye.")[0] + "Aye.")[:-1])
    assert fold(said).text == "Aye."
    begun = generation.parser().feed(generation.ids(shape.calls[0].partition("2")[0])[:-1])
    assert fold(begun).calls[0].arguments.startswith('{"days')


@every_shape
def test_closers_lead_out_of_an_answer_that_takes_anything(shape):
    generation = shape.generation(True, tools=TOOLS, response_format={"type": "json_object"})
    ids = generation.ids(shape.said.partition("Aye.")[0] + '{"a": [{"b": "c')[:-1]
    walker = generation.walker(random.Random(0))
    walker.catch_up(ids)
    check_reply(generation, ids + walker.close_all(40, float("inf")))


@every_shape
def test_a_call_can_be_resampled_from_its_arguments(shape):
    generation, markup = shape.generation(True, tools=TOOLS), shape.calls[0]
    generation.begin(build(generation.blueprint.target, Retry("tide"), generation.demand, generation.budgets))
    start = markup.index(shape.format.calls.arguments.write({"days": 2}))
    assert generation.admits(markup[start:])
    assert not generation.admits(markup)


@every_shape
def test_a_reply_cut_anywhere_can_be_closed(shape):
    generation = shape.generation(True, **DEMANDS["required"])
    ids = generation.ids(shape.calls[0])
    for cut in range(0, len(ids), 9):
        walker = generation.walker(random.Random(cut))
        walker.catch_up(ids[:cut])
        closed = ids[:cut] + walker.close_all(400, float("inf"))
        check_reply(generation, closed)
        assert len(fold(generation.parser().feed(closed)).calls) <= len(CALLS)


@every_shape
@pytest.mark.parametrize("demand", ["auto", "answer_or_call"])
def test_a_few_walks_are_read_as_valid_replies(shape, demand):
    generation, rng = shape.generation(True, **DEMANDS[demand]), random.Random(0)
    for _ in range(5):
        check_reply(generation, generation.closed_walk(rng))


@pytest.mark.slow
@every_shape
@both_grammars
@pytest.mark.parametrize("demand", DEMANDS)
def test_every_walk_is_read_as_a_valid_reply(shape, shielded, demand):
    generation, rng = shape.generation(shielded, **DEMANDS[demand]), random.Random(60)
    for _ in range(60):
        check_reply(generation, generation.closed_walk(rng))


@every_shape
def test_written_calls_are_read_back(shape):
    calls = shape.format.calls
    written = [WrittenCall(*call, id="a1") for call in CALLS[: 1 if calls.separator is None else 2]]
    reply = shape.generation(True, tools=TOOLS).read(write_calls(calls, written).lstrip("\n"))
    assert calls_of(reply) == [(call.name, call.arguments) for call in written]


@both_grammars
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("bare_json", '{"name": "tide"}'),
        ("bare_json", ' {"name": "Ann Lee", "parameters": 1}'),
        ("optional_opener", '{"name": "Ann"}'),
        ("optional_opener", 'Send {"name": "tide", "parameters": {}}'),
        ("json_after_text", 'She is {"name": "Ann"}, and {"name": "tide'),
        ("bracket_first", "[1] See [tide(days)]."),
        ("bracket_first", "[tide](almanac.html)"),
        ("bare_array", '[{"name": "Ann"}]'),
        ("bare_array", "["),
        ("stop_in_the_cue", "One.\n\nTwo.\n"),
    ],
)
def test_text_that_starts_like_a_marker_is_kept(shielded, name, text):
    reply = SHAPES[name].generation(shielded, tools=TOOLS).read(text)
    assert (reply.text, reply.calls) == (text, [])


@both_grammars
@pytest.mark.parametrize("name", ["bare_json", "optional_opener", "json_after_text", "bracket_first"])
@pytest.mark.parametrize("gap", ["\n", " ", "\n\n "])
def test_whitespace_ahead_of_a_bare_call_does_not_make_it_text(shielded, name, gap):
    generation, call = SHAPES[name].generation(shielded, tools=TOOLS), SHAPES[name].calls[0]
    reply = generation.read(gap + call)
    assert (reply.text, calls_of(reply)) == ("", calls_in(call))
    for ahead in gap, gap * 9:
        assert not generation.admits(ahead + call.replace("days", "daze"))


@both_grammars
@pytest.mark.parametrize("name", ["bare_json", "optional_opener", "json_after_text"])
@pytest.mark.parametrize("spacing", [{"separators": (",", ":")}, {"indent": 2}], ids=["compact", "indented"])
def test_a_bare_call_is_a_call_however_its_json_is_spaced(shielded, name, spacing):
    generation = SHAPES[name].generation(shielded, tools=TOOLS)
    call = json.dumps({"name": "tide", "parameters": {"days": 2}}, **spacing)[:-1].rstrip() + "}"
    reply = generation.read(call)
    assert (reply.text, calls_of(reply), reply.calls[0].arguments[0]) == ("", CALLS[:1], "{")
    assert not generation.admits(call.replace("days", "daze"))
    assert not SHAPES[name].generation(shielded, **DEMANDS["none"]).admits(call)


@pytest.mark.parametrize("name", ["bare_json", "bracket_first", "id_after_arguments"])
def test_a_continued_text_keeps_its_whitespace_and_is_no_call(name):
    generation = SHAPES[name].generation(True, cue="Aye", continued=True, tools=TOOLS)
    for text in " aye.", "\n[1]":
        assert generation.parser().feed(generation.ids(text))[0] == TextDelta(text[0])
        assert generation.read(text).text == text


def test_a_call_cannot_be_required_after_text_where_it_must_come_first():
    with pytest.raises(Refusal, match="cannot call a tool after text"):
        SHAPES["bracket_first"].generation(True, cue="Aye", continued=True, **DEMANDS["required"])


def test_a_continued_text_that_spells_a_closer_is_still_open():
    generation = SHAPES["all_ordinary_text"].generation(
        True, cue="<answer>\nUse </answer> to", continued=True
    )
    assert generation.read(" end.\n</answer>").text == " end."


@pytest.mark.parametrize(
    ("id", "admitted"), [("a" * 40, True), ("a" * 41, False), ("", False), ("a.b", False)]
)
def test_an_id_is_short_and_plain(id, admitted):
    generation = SHAPES["id_after_name"].generation(True, tools=TOOLS)
    assert generation.admits(f"[TOOL_CALLS]ping[CALL_ID]{id}[ARGS]{{}}") is admitted


@pytest.mark.parametrize("name", ["user", "self", "commentary"])
def test_a_tool_named_as_a_channel_is_refused(name):
    with pytest.raises(Refusal, match=f"a call to '{name}' would be read as") as refused:
        SHAPES["addressed"].generation(True, tools=[function(name, record())])
    assert refused.value.param == "tools"
    generation = SHAPES["addressed"].generation(True, tools=[function(f"{name}s", record())])
    reply = generation.read(f' to={name}s<|message|><invoke name="{name}s">{{}}</invoke>')
    assert calls_of(reply) == [(f"{name}s", {})]


def test_a_preamble_owes_a_call():
    assert (
        not SHAPES["addressed"].generation(True, tools=TOOLS).admits(" to=commentary<|message|>Aye.<|eom|>")
    )


def test_the_turn_starts_after_the_last_of_several_cues():
    shape = SHAPES["newline_first"]
    syntax = syntax_of(replace(shape.format, cues=("<|cue|>", "<|stop|>result")))

    def mode(prompt):
        return ReplyParser(syntax, syntax.vocabulary.encode_markup(prompt)).mode

    assert mode("<|cue|>\n<think>Hm.<|stop|>result") == "none"
    assert mode("<|stop|>result<think></think><|cue|> \n <think>") == "think"
    assert mode("<|cue|>\n<think></think>\n\n") == "response"


def test_a_cue_may_be_ordinary_words():
    syntax = syntax_of(replace(SHAPES["all_ordinary_text"].format, cues=("<assistant>\n",)))

    def mode(prompt):
        return ReplyParser(syntax, syntax.vocabulary.encode(prompt)).mode

    assert mode("<user>Say <assistant>\n<think></user><assistant>\n") == "none"
    assert mode("<assistant>\n<answer>Aye.</answer><assistant>\n<think>\n" + "Hm. " * 200) == "think"
    assert mode("<think>" * 50) == "none"


def test_an_end_token_that_a_marker_holds_is_no_stop():
    format = SHAPES["addressed"].format
    vocabulary = syntax_of(format).vocabulary
    syntax = Syntax(format, vocabulary, [vocabulary.controls["<|eom|>"], 0])
    assert syntax.stop_ids == (vocabulary.controls["<|stop|>"], 0)


def test_an_outline_shows_the_trailer_and_what_may_be_left_out():
    outline = SHAPES["id_after_arguments"].generation(True, tools=TOOLS).blueprint.outline()
    assert 'arguments [`, "id": "{id}"`] `}`' in outline
    assert "turn:\n  [` `] " in outline


def test_a_long_series_of_numbered_tokens_is_forbidden_by_its_start():
    format = SHAPES["id_after_name"].format
    format = replace(format, controls=(*format.controls, *(f"<SPECIAL_{n}>" for n in range(20, 300))))
    generation = Generation(format, False, response_format=NOTE)
    assert [word for word in generation.blueprint.target.forbidden if "SPECIAL" in word] == ["<SPECIAL_"]
    assert not generation.admits('{"name": "<SPECIAL_21>"}')


def made_up_shape(rng):
    """Fields drawn apart from each other, as a description file could combine them."""

    def any_of(*choices):
        return rng.choice(choices)

    def rarely():
        return rng.random() < 0.25

    heads, arguments, tail = any_of(
        (NAMED, JSON, "}"),
        (('{"id": "{id}", "name": "{name}", "arguments": ',), JSON, "}<|b|>"),
        (("{name}<|b|>{id}<|c|>", "{name}<|c|>"), JSON, ""),
        ((" to={name}<|c|>",), JSON, ""),
        (("<call {name}>\n",), JSON, "\n</call>"),
        (("{name}(",), Pythonic(), ")"),
    )
    calls = Calls(
        any_of("", "[", "<|a|>", "\n<|a|>\n", " <calls>", "calls<|a|>"),
        *(heads, arguments, tail),
        first=any_of("", "", "\n", " ["),
        separator=any_of(None, "", "\n", ", ", "\n<|a|>"),
        close=any_of("", "", "\n", "]", "\n</calls>", " <|d|>"),
        after_response=not rarely(),
        trailer=' "{id}"' if rarely() and rarely() else "",
        may_stay_open=rarely(),
        preamble=Channel("<say>", "<|d|>") if rarely() and rarely() else None,
        only_first=rarely(),
        optional_open=rarely(),
    )
    think = Channel(any_of("", "<think>\n", "<|t|>"), any_of("\n</think>\n\n", "<|/t|>\n"), rarely())
    response = Channel(
        any_of("", "", "", "<|r|>\n", "<answer>\n"), any_of("", "", "", "<|/r|>", "\n</answer>\n")
    )
    format = ReplyFormat(
        stops=("<|stop|>",),
        controls=tuple(f"<|{word}|>" for word in ("cue", "a", "b", "c", "d", "t", "/t", "r", "/r", "e")),
        cues=("<|cue|>",),
        lead=any_of("", "", "\n", " \n"),
        think=any_of(None, think),
        response=response,
        calls=calls,
        between=any_of("", "", "", "<|e|>"),
        end=any_of("", "", "\n\n", "\n</assistant>\n", "<|e|>"),
    )
    return Shape(format, ())


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_any_description_that_passes_validation_is_read_as_its_grammar_meant(seed):
    rng, sound = random.Random(seed), 0
    for _ in range(100):
        shape, demand = made_up_shape(rng), rng.choice(list(DEMANDS.values()))
        try:
            generation = shape.generation(rng.random() < 0.5, **demand)
        except BadDescription:
            continue
        sound += 1
        for _ in range(12):
            check_reply(generation, generation.closed_walk(rng))
    assert sound >= 25


@pytest.mark.parametrize(
    ("said", "text"), [("\n  Aye.", "  Aye."), ("  Aye.", "  Aye."), ("\tAye.", "\tAye.")]
)
def test_only_the_leads_own_whitespace_is_left_out(said, text):
    assert SHAPES["bracket_first"].generation(True).read(said).text == text


def test_calls_that_may_be_empty_need_a_closer():
    format = with_calls(SHAPES["newline_first"].format, may_be_empty=True)
    with pytest.raises(BadDescription, match=r"calls\.may_be_empty"):
        Generation(format, True)
