"""A key that the model writes late reaches the client, and one that it writes twice does so once."""

import json
import random
from itertools import pairwise

import jsonschema
import pytest

from tests.support import folders
from tests.support.replies import WRITERS
from tests.support.requests import (
    SYNTAXES,
    answering,
    calls_of,
    chat,
    function,
    run,
    service_for,
    shared_service,
)
from tests.support.scripted import ScriptedEngine
from turnrail.replay.tokens import replay_blocking
from turnrail.runtime.repeats import RepeatedKeys

pytestmark = pytest.mark.usefixtures("vocabularies")

LEAVES = [
    ({"type": "string"}, 'a "quoted", {braced} text'),
    ({"type": "integer"}, 42),
    ({"type": "boolean"}, False),
    ({"enum": ["ebb", "flood"]}, "flood"),
    ({"type": "array", "items": {"type": "number"}}, [1.5, -2]),
]
NAMES = [f"{word}{ending}" for word in ("path", "line", "z", "id", "潮") for ending in ("", "s", "_2", " x")]


def shuffled_object(rng, depth=0):
    """A schema, and a valid value in the schema's order but for optional keys that were moved later."""
    members = {key: member(rng, depth) for key in rng.sample(NAMES, rng.choice([2, 5, 7, 10, 18]))}
    required = [key for key in members if rng.random() < rng.choice([0.1, 0.5])]
    keys = [key for key in members if key in required or rng.random() < 0.8]
    for key in [key for key in keys if key not in required and rng.random() < 0.6]:
        at = keys.index(key)
        keys.insert(rng.randint(at, len(keys)), keys.pop(at))
    properties = {key: schema for key, (schema, _) in members.items()}
    schema = {"type": "object", "properties": properties, "required": required}
    return schema, {key: members[key][1] for key in keys}


def member(rng, depth):
    if depth == 2 or rng.random() > 0.12:
        return rng.choice(LEAVES)
    schema, value = shuffled_object(rng, depth + 1)
    return rng.choice([(schema, value), ({"type": "array", "items": schema}, [value])])


def writer_of(name):
    """Formats that write calls alike share a writer. One without calls writes a bare response."""
    calls = folders.model(name).chat.syntax.format.calls
    alike = [other for other in SYNTAXES[::-1] if folders.model(other).chat.syntax.format.calls == calls]
    return WRITERS.get(name) or WRITERS[alike[0] if alike else "smollm2"]


def replayed(name, service, request, text, *, portable):
    prepared = service.prepare(request)
    thought = "Hm." + writer_of(name).think_close if prepared.mode == "think" else ""
    ids = [*service.model.vocabulary.encode_markup(thought + text), prepared.stop_ids[0]]
    result = replay_blocking(service, request, ids, portable=portable)
    assert result.terminated, result.problem
    assert not result.completion.finished.warnings
    return result.completion


@pytest.mark.parametrize("name", folders.FORMATS + folders.VARIANTS)
@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 6))])
def test_a_value_with_optional_keys_moved_later_comes_back_unchanged(name, seed):
    service, writer = shared_service(name), writer_of(name)
    schema, value = shuffled_object(random.Random(f"{name} {seed}"))
    jsonschema.validate(value, schema)
    text, portable = json.dumps(value, ensure_ascii=False), seed % 3 == 0
    request = chat(response_format=answering(schema))
    assert replayed(name, service, request, writer.respond(text), portable=portable).text == text
    if service.model.chat.syntax.format.calls:
        request = chat(tools=[function("log", schema)])
        [call] = replayed(name, service, request, writer.calls(("log", value)), portable=portable).calls
        assert json.dumps(json.loads(call.arguments), ensure_ascii=False) == text


WIDE = {"type": "object", "properties": {key: {"type": "integer"} for key in "abcdefghij"}}


def scripted(name, script):
    return service_for(name, ScriptedEngine(folders.model(name).vocabulary, script))


@pytest.mark.parametrize("name", ["kimi_k3", "qwen3", "qwen3_5"])
def test_a_repeated_argument_is_sent_once_and_named(name):
    writer = WRITERS[name]
    script = writer.think() + writer.calls(("log", {"j": 1, "a": 2, "AGAIN": 3, "b": 4}), ("log", {"j": 5}))
    completion = run(scripted(name, script.replace("AGAIN", "j")), chat(tools=[function("log", WIDE)]))
    assert [call.arguments for call in completion.calls] == ['{"j": 1, "a": 2, "b": 4}', '{"j": 5}']
    [warning] = completion.finished.warnings
    assert "'j' twice" in warning


def test_a_model_that_keeps_repeating_a_key_is_made_to_close():
    script = '{"a": 1' + ', "a": 2' * 200 + "}"
    completion = run(scripted("smollm2", script), chat(response_format=answering(WIDE), max_tokens=100))
    assert (completion.finished.reason, json.loads(completion.text)) == ("stop", {"a": 1})
    assert completion.text.count('"a"') == 1


@pytest.mark.parametrize(
    ("written", "script"),
    [('{"b": 1, "a": 2', ', "b": 3, "c": 4}'), ('{"b": 1, "a', '": 2, "a": 3, "c": 4}')],
)
def test_a_continued_answer_does_not_repeat_what_the_prompt_holds(written, script):
    messages = [{"role": "user", "content": "Log it."}, {"role": "assistant", "content": written}]
    request = chat(messages=messages, response_format=answering(WIDE))
    assert written + run(scripted("smollm2", script), request).text == '{"b": 1, "a": 2, "c": 4}'


def test_a_call_that_is_cut_in_a_key_is_returned_as_far_as_it_got():
    service, request = service_for("qwen3"), chat(tools=[function("log", WIDE)])
    ids = service.model.vocabulary.encode_markup('<tool_call>\n{"name": "log", "arguments": {"a": 1, "b')
    assert replay_blocking(service, request, ids).completion.calls[0].arguments == '{"a": 1, "b'


def test_the_arguments_of_a_wide_tool_stream():
    writer = WRITERS["qwen3"]
    service = scripted("qwen3", writer.think() + writer.calls(("log", {"j": 1, "a": 2})))
    request = chat(tools=[function("log", WIDE)])
    assert not service.prepare(request).blueprint.loose
    assert calls_of(run(service, request)) == [("log", {"j": 1, "a": 2})]


def random_json(rng, depth=0):
    """Text in which keys repeat, with every spelling that could mislead a reader of its structure."""
    roll, space = rng.random(), rng.choice(["", " ", "\n "])
    if depth > 2 or (depth and roll < 0.5):
        return rng.choice(["1", "null", '"a"', r'"\\"', r'"\", \"a\": }"', '"{["'])
    items = [random_json(rng, depth + 1) for _ in range(rng.randrange(5))]
    if depth and roll < 0.7:
        return f"[{','.join(items)}]"
    keys = rng.choices(['"a"', r'"\u0061"', r'"q\""', '",}"', '"free"'], k=len(items))
    return "{" + ",".join(f"{space}{key}:{space}{item}" for key, item in zip(keys, items, strict=True)) + "}"


def first_of_each(pairs):
    keys = [key for key, _ in pairs]
    return tuple(pair for at, pair in enumerate(pairs) if pair[0] == "free" or pair[0] not in keys[:at])


def test_only_the_repeats_are_left_out_however_the_text_is_cut():
    rng, dropped = random.Random(0), 0
    for _ in range(500):
        text, repeats = random_json(rng), RepeatedKeys({"a", 'q"', ",}"})
        cuts = [0, *sorted(rng.sample(range(1, len(text)), rng.randrange(len(text)))), len(text)]
        kept = "".join(repeats.feed(text[start:end]) for start, end in pairwise(cuts))
        assert json.loads(kept, object_pairs_hook=tuple) == json.loads(text, object_pairs_hook=first_of_each)
        assert (kept == text) == (not repeats.dropped)
        dropped += bool(repeats.dropped)
    assert dropped > 100
