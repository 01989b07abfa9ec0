"""Values that the grammar cannot vouch for are held back, checked and resampled."""

import pytest

from tests.support import folders
from tests.support.replies import WRITERS
from tests.support.requests import (
    SYNTAXES,
    TIDE,
    answering,
    calls_of,
    chat,
    function,
    record,
    run,
    run_events,
    service_for,
)
from tests.support.scripted import ScriptedEngine
from turnrail.chat import ArgumentsDelta, CallStart, Caps, EngineFault, InvalidOutput, TextDelta, Token, fold
from turnrail.codecs.keyed import Keyed
from turnrail.replay.tokens import replay_blocking
from turnrail.runtime.engines.base import Step

CREW = record(crew={"type": "array", "items": {"type": "string"}, "uniqueItems": True})
MUSTER = function("muster", CREW)
TWICE, ONCE = {"crew": ["Ann", "Ann"]}, {"crew": ["Ann", "Bo"]}
OBAN = ("tide", {"port": "Oban"})

every_syntax = pytest.mark.parametrize("name", SYNTAXES)
either_vocabulary = pytest.mark.parametrize("shielded", [True, False], ids=["local", "portable"])


def scripted(name, *scripts, shielded=True, **options):
    return service_for(
        name, ScriptedEngine(folders.model(name).vocabulary, *scripts, shielded=shielded), **options
    )


def from_arguments(name, call):
    """A call's text from where its arguments start."""
    text = WRITERS[name].call(*call)
    codec = folders.model(name).chat.syntax.format.calls.arguments
    start = codec.head.partition("{key}")[0] if isinstance(codec, Keyed) else '{"crew'
    return text[text.index(start) :]


@every_syntax
@either_vocabulary
def test_a_bad_call_is_resampled_and_never_sent(name, shielded):
    writer, earlier = WRITERS[name], [] if name == "gpt_oss" else [OBAN]
    first = writer.think() + writer.calls(*earlier, ("muster", TWICE))
    service = scripted(name, first, from_arguments(name, ("muster", ONCE)), shielded=shielded)
    request = chat(tools=[TIDE, MUSTER], temperature=0, trace=True)

    completion = run(service, request)

    assert calls_of(completion) == [*earlier, ("muster", ONCE)]
    assert (completion.finished.reason, completion.finished.resamples) == ("tool_calls", 1)
    assert tuple(token.id for token in completion.tokens) == completion.finished.token_ids
    assert replay_blocking(service, request, completion.finished.token_ids, portable=not shielded).terminated
    assert [job.sampling.temperature > 0 for job in service.engine.jobs] == [False, True]


@every_syntax
@either_vocabulary
def test_a_bad_answer_is_resampled_after_its_reasoning(name, shielded):
    writer, good = WRITERS[name], '{"crew": ["Ann", "Bo"]}'
    service = scripted(
        name, writer.think() + writer.respond('{"crew": ["Ann", "Ann"]}'), good, shielded=shielded
    )

    completion = run(service, chat(response_format=answering(CREW), seed=1))

    assert (completion.reasoning, completion.text) == ("Hm." if writer.thinks else "", good)
    assert len({job.sampling.seed for job in service.engine.jobs}) == 2


def test_a_value_that_keeps_failing_is_an_error_that_names_keyword_and_path():
    writer, sent = WRITERS["kimi_k3"], []
    scripts = writer.think() + writer.calls(("muster", TWICE)), from_arguments("kimi_k3", ("muster", TWICE))
    service = scripted("kimi_k3", *scripts, caps=Caps(resamples=2))

    with pytest.raises(InvalidOutput, match=r"'muster' failed `uniqueItems` at \S*crew") as raised:
        run_events(service, chat(tools=[MUSTER], trace=True), into=sent)

    assert (raised.value.status, len(service.engine.jobs)) == (422, 3)
    assert not any(isinstance(event, CallStart | ArgumentsDelta | TextDelta) for event in sent)
    assert "Ann" not in service.model.vocabulary.decode(
        event.id for event in sent if isinstance(event, Token)
    )


def test_an_exact_value_streams_although_another_tool_is_loose():
    writer = WRITERS["kimi_k3"]
    service = scripted("kimi_k3", writer.think() + writer.calls(("tide", {"port": "far " * 40})))
    events = run_events(service, chat(tools=[TIDE, MUSTER], max_tokens=60))
    assert sum(isinstance(event, ArgumentsDelta) for event in events) > 2


def test_a_continued_answer_is_checked_whole():
    messages = [{"role": "user", "content": "Who?"}, {"role": "assistant", "content": '{"crew": ["Ann", "'}]
    service = scripted("kimi_k3", 'Ann"]}', 'Bo"]}')
    assert run(service, chat(messages=messages, response_format=answering(CREW))).text == 'Bo"]}'


class Disobedient(ScriptedEngine):
    async def generate(self, job):
        yield Step([*self.vocabulary.encode_markup(self._scripts[0]), job.stop_ids[0]], "stop")


@pytest.mark.parametrize(
    "reply",
    [
        "Just chatting",
        '<tool_call>\n{"name": "tide", "arguments": {"port": 5}}\n</tool_call>',
        '<tool_call>\n{"name": "other", "arguments": {}}\n</tool_call>',
        '<tool_call>\n{"name": "tide", "arguments": {"port": "Ob',
        '<|vision_pad|><tool_call>\n{"name": "tide", "arguments": {"port": "Oban"}}\n</tool_call>',
    ],
)
def test_an_engine_that_ignores_the_grammar_cannot_finish_a_reply(reply):
    service, sent = service_for("qwen3", Disobedient(folders.model("qwen3").vocabulary, reply)), []
    with pytest.raises((EngineFault, InvalidOutput)):
        run_events(service, chat(tools=[TIDE], tool_choice="required"), into=sent)
    assert fold(sent).finished is None
