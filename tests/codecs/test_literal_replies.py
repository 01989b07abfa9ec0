"""Whole replies with literal arguments, on a real vocabulary whose tokens cross the edges of values."""

import asyncio
import random
from dataclasses import replace
from functools import cache

import pytest

from tests.codecs.literal_formats import GEMMA, LFM
from tests.grammar.schema.grammars import INTEGER, STRING, is_valid, record
from tests.support import folders
from tests.support.requests import calls_of, chat, function, run
from tests.support.scripted import ScriptedEngine
from tests.support.walking import PROFILES, WalkingEngine, walk
from tests.support.walks import generated_schemas, random_request, recorded_schemas
from turnrail.codecs.fenced import Fenced
from turnrail.parsers.description import ReplyFormat
from turnrail.parsers.syntax import Syntax
from turnrail.parsers.validation import validate
from turnrail.runtime.service import Service

# SmolLM2's spare control tokens stand in for the makers' own.
OPEN, CLOSE, FENCE = "<repo_name>", "<reponame>", "<file_sep>"
CALLS = {
    "fenced": replace(GEMMA.calls, open=OPEN, separator=OPEN, arguments=Fenced(FENCE), tail="}" + CLOSE),
    "pythonic": replace(LFM.calls, open=OPEN, close="]" + CLOSE),
    "pythonic in text": replace(LFM.calls, open="<calls>", first="", separator="\n", close="</calls>"),
}
PAGE = record(
    ["text", "rows", "author", "meta"],
    text=STRING,
    rows={"type": "array", "items": STRING},
    author={"type": "string", "pattern": "^[a-z]+@[a-z]+$"},
    meta=record(["id"], id=INTEGER) | {"additionalProperties": STRING},
)

pytestmark = [pytest.mark.usefixtures("vocabularies"), pytest.mark.parametrize("name", CALLS)]


@cache
def _speaking(base, name):
    format = ReplyFormat(stops=("<|im_end|>",), controls=(OPEN, CLOSE, FENCE), calls=CALLS[name])
    syntax = Syntax(format, base.vocabulary)
    validate(syntax)
    return replace(base, chat=replace(base.chat, syntax=syntax))


def model(name):
    return _speaking(folders.model("smollm2"), name)


def scripted(name, *arguments, shielded=True):
    """A service whose jobs each write one call. Those after the first begin at its arguments."""
    calls = CALLS[name]
    texts = [each if isinstance(each, str) else calls.arguments.write(each) for each in arguments]
    scripts = [text + calls.tail + calls.close for text in texts]
    scripts[0] = calls.open + calls.first + calls.heads[0].replace("{name}", "save") + scripts[0]
    return Service(model(name), ScriptedEngine(model(name).vocabulary, *scripts, shielded=shielded))


def saving(schema, **fields):
    return chat(tools=[function("save", schema)], tool_choice="required", **fields)


@pytest.mark.parametrize("shielded", [True, False], ids=["shielded", "portable"])
@pytest.mark.parametrize("requests", [1, pytest.param(10, marks=pytest.mark.slow)])
def test_walks_keep_the_promise(name, shielded, requests):
    syntax, rng = model(name).chat.syntax, random.Random(name)
    service = Service(model(name), WalkingEngine(syntax, shielded=shielded))
    pool, walks = recorded_schemas() + generated_schemas(25), []

    async def walk_all():
        for _ in range(requests):
            request = random_request(syntax, pool, rng)
            for service.engine.profile in PROFILES:
                walks.append(await walk(service, request, rng.getrandbits(32)))

    asyncio.run(walk_all())
    assert [each.fault for each in walks if each.fault] == []
    assert sum(each.finished for each in walks) >= 0.9 * len(walks)


def test_a_string_may_quote_every_marker_that_is_text(name):
    values = {"text": 'a\')] }, save(x=1)\n</calls><calls> "b"'}
    completion = run(scripted(name, values), saving(record(text=STRING)))
    assert (calls_of(completion), completion.text) == ([("save", values)], "")


@pytest.mark.parametrize("key", ["crew", "_crew"])  # One token holds both the head's end and the underscore.
def test_a_value_that_fails_the_final_check_is_written_again(name, key):
    schema = record([key], **{key: {"type": "array", "items": STRING, "uniqueItems": True}})
    completion = run(scripted(name, {key: ["Ann", "Ann"]}, {key: ["Ann", "Bo"]}), saving(schema))
    assert (calls_of(completion), completion.finished.resamples) == ([("save", {key: ["Ann", "Bo"]})], 1)


def test_a_repeated_key_is_left_out(name):
    write = CALLS[name].arguments.write
    service = scripted(name, ",".join(map(write, [{"a": [1]}, {"b": "x"}, {"a": {"c": "},"}}, {"c": 3}])))
    completion = run(service, saving(record(**{key: {} for key in "abcdefgh"})))
    assert completion.calls[0].arguments == '{"a": [1], "b": "x", "c": 3}'


@pytest.mark.parametrize("step", [9, pytest.param(1, marks=pytest.mark.slow)])
def test_close_at_limit_works_wherever_the_cut_falls(name, step):
    page = {"text": "潮 \\ 'a' \"b\"", "rows": ["x", ""], "author": "ann@sea", "meta": {"k": "v", "id": 30}}
    text = CALLS[name].arguments.write(page).replace('"x"', "'''x'''").replace('"v"', "'v'")
    service = scripted(name, text)
    for limit in range(1, 70, step):
        completion = run(service, saving(PAGE, max_tokens=limit, close_at_limit=True))
        assert completion.finished.reason == "tool_calls", limit
        assert is_valid(PAGE, calls_of(completion)[0][1]), limit


@pytest.mark.parametrize("key", ["berth", " berth"])
@pytest.mark.parametrize("nested", [False, True])
def test_close_at_limit_writes_required_keys_and_makes_up_none(name, key, nested):
    schema = record(["text", key], text=STRING, **{key: INTEGER}) | {"additionalProperties": STRING}
    values = {"text": "so " * 99}
    if nested:
        schema, values = record(["page"], page=schema), {"page": values}
    completion = run(scripted(name, values), saving(schema, max_tokens=32, close_at_limit=True))
    ((_, closed),) = calls_of(completion)
    assert is_valid(schema, closed)
    assert closed.get("page", closed).keys() == {"text", key}


def test_the_mask_forces_a_key_and_the_outline_shows_its_layout(name):
    key = "estimated_time_of_arrival"
    service, request = scripted(name, {}), saving(record([key], **{key: INTEGER}))
    prepared, calls = service.prepare(request), CALLS[name]
    matcher = service.compile(prepared).matcher()
    head = calls.open + calls.first + calls.heads[0].replace("{name}", "save")
    assert all(map(matcher.accept, service.model.vocabulary.encode_markup(head)))
    before_value = calls.arguments.layout[0]
    assert matcher.forced_text() == before_value.replace("{key}", key)
    assert f"arguments, each as `{before_value}` value" in prepared.blueprint.outline()
