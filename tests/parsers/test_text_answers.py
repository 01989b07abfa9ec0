"""A text under a constraint is read as the grammar meant it, whatever markup it resembles."""

import random
from dataclasses import replace

import pytest

from tests.parsers.generation import Generation, both_grammars
from tests.parsers.shapes import SHAPES
from tests.parsers.test_agreement import ALL_TEXT, LLAMA
from tests.support.requests import TIDE
from tests.support.walking import obeys
from turnrail.chat import Refusal, fold
from turnrail.formats.qwen import QWEN3
from turnrail.parsers.description import Channel, ReplyFormat

PLAIN = ReplyFormat(stops=("<|stop|>",), controls=("<|cue|>",), cues=("<|cue|>",))
FORMATS = {
    **{name: (shape.format, shape.cue) for name, shape in SHAPES.items()},
    "qwen3": (QWEN3, ""),
    "markers in words": (ALL_TEXT, ""),
    "padded": (replace(PLAIN, lead=" ", end="\n"), ""),
    "ends in words": (replace(PLAIN, end="\nEND"), ""),
    "padded response": (replace(PLAIN, response=Channel("<r>\n", "\n</r>")), ""),
}
AWKWARD = ["a", " a ", "\na\n", "\n\n\na\n\n\n", "a END", "a\n</r>", "a</think>", "a<|stop|>"]


@both_grammars
@pytest.mark.parametrize("name", FORMATS)
def test_every_choice_can_be_written_and_is_read_back_whole(name, shielded):
    format, cue = FORMATS[name]
    for text in AWKWARD:
        generation = Generation(format, shielded, cue, guided_choice=[text])
        for seed in range(3):
            ids = generation.closed_walk(random.Random(seed))
            assert fold(generation.parser().feed(ids)).text == text, generation.vocabulary.decode(ids)


@both_grammars
@pytest.mark.parametrize("name", FORMATS)
def test_walks_under_a_wide_regex_are_read_as_valid(name, shielded):
    format, cue = FORMATS[name]
    generation = Generation(format, shielded, cue, regex=r"[\s<>/a-z]{7}")
    for seed in range(10):
        ids = generation.closed_walk(random.Random(seed))
        text = fold(generation.parser().feed(ids)).text
        assert obeys(text, generation.request.answer.allowed), generation.vocabulary.decode(ids)


@both_grammars
def test_padding_stays_optional_for_a_text_that_cannot_be_taken_for_it(shielded):
    generation = Generation(QWEN3, shielded, guided_choice=["cv"])
    assert [generation.read(f"<think>Hm.</think>{gap}cv").text for gap in ("", "\n", "\n\n")] == ["cv"] * 3


@both_grammars
def test_a_text_that_would_be_read_as_markup_is_masked_or_refused(shielded):
    assert not Generation(ALL_TEXT, shielded, regex="<[a-z]+>").admits("<think>")
    assert Generation(ALL_TEXT, shielded, regex="<[a-z]+>").read("<thing>").text == "<thing>"
    with pytest.raises(Refusal, match=r"guided_choice: .* '<think>'"):
        Generation(ALL_TEXT, shielded, guided_choice=["<think>", "b"])
    with pytest.raises(Refusal, match="regex: "):
        Generation(LLAMA, shielded, regex=".*", tools=[TIDE])
    assert Generation(LLAMA, shielded, regex="[a-z ]*", tools=[TIDE]).read("aye").text == "aye"
