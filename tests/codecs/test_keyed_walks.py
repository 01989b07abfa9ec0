"""Random walks under the keyed shapes: the parser reads all that the grammar admits as a valid call."""

import asyncio
import json
import random
from itertools import takewhile

import pytest

from tests.codecs.keyed_shapes import MARK, NESTED_XML, SHAPES, served
from tests.codecs.test_keyed_shapes import both_grammars, read
from tests.grammar.schema.grammars import INTEGER, STRING, arguments, is_valid, record
from tests.support import folders
from tests.support.thinning import thinned
from tests.support.walking import PROFILES, WalkingEngine, walk
from tests.support.walks import generated_schemas, random_request, recorded_schemas
from turnrail.codecs.raw_values import CDATA
from turnrail.runtime.service import Service

_SHAPES = SHAPES | {"nested_xml": NESTED_XML}
every_shape = pytest.mark.parametrize("format", _SHAPES.values(), ids=_SHAPES)

_WORDS = {"type": "array", "items": STRING}
_AWKWARD = [
    record(["a"], a=STRING, b=STRING),
    record(["a", "b"], a={"type": "string", "minLength": 3, "maxLength": 40}, b=INTEGER),
    record(["a"], a={"type": "string", "minLength": 2}, b={"type": ["boolean", "null"]}),
    record(["a"], a=_WORDS, b={"type": "object", "additionalProperties": STRING}),
    record(["a"], a={"anyOf": [_WORDS, {"enum": ["x", "[", "<![CDATA[x"]}]}, b={}),
    {"type": "object", "additionalProperties": STRING},
]


def _lures(format, vocabulary):
    """The markers and their halves, as tokens and spelled in bytes, and what opens and closes literals."""
    codec, tail = format.calls.arguments, format.calls.tail
    if format is NESTED_XML:
        markers = [tail, *(f"{MARK}<{slash}{key}>" for slash in ("", "/") for key in ("a", "b", "item"))]
    else:
        onward = codec.separator + codec.key_start
        markers = [codec.tail, codec.tail + onward, codec.tail + tail, onward, tail, codec.key_end]
        markers += [CDATA.open, CDATA.close, CDATA.close + codec.tail, '["', "['", '"]', "']"]
    markers += "\"'[]{}\n\\ab1:"
    return [ids for marker in markers for ids in (vocabulary.encode_markup(marker), list(marker.encode()))]


def _lured_walk(grammar, lures, rng):
    """The longest complete start of a walk, which is empty if there is none."""
    matcher, tokens, complete = grammar._constraint.matcher(), [], 0
    for _ in range(100):
        lure = rng.choice(lures)
        move = lure[: rng.randint(1, 3 * len(lure))]
        if forced := matcher.forced_text():
            move = forced.encode()
        elif rng.random() < 0.25:
            allowed = set(matcher.allowed().nonzero()[0].tolist()) - set(grammar.target.syntax.stop_ids)
            assert allowed or matcher.complete, f"a dead end after {grammar.vocabulary.decode(tokens)!r}"
            move = rng.sample(sorted(allowed), min(1, len(allowed)))
        for token in takewhile(matcher.accept, move):
            tokens.append(token)
            complete = len(tokens) if matcher.complete else complete
    return tokens[:complete]


@both_grammars
@every_shape
@pytest.mark.parametrize("count", [3, pytest.param(60, marks=pytest.mark.slow)])
def test_walks_that_keep_trying_to_write_markers_are_read_as_valid_calls(format, shielded, count):
    rng, finished = random.Random(0), 0
    for schema in _AWKWARD:
        grammar = arguments(schema, format, shielded=shielded)
        lures = _lures(format, grammar.vocabulary)
        for tokens in filter(None, (_lured_walk(grammar, lures, rng) for _ in range(count))):
            said = grammar.vocabulary.decode(tokens)
            text = read(grammar, tokens)
            assert text is not None, said
            assert not grammar.exact or is_valid(schema, json.loads(text)), said
            finished += 1
    assert finished >= 2 * count


async def _served_walks(model, format, shielded, requests):
    model = served(model, format)
    syntax = model.chat.syntax
    service = Service(model, WalkingEngine(syntax, shielded=shielded))
    pool, rng, walks = recorded_schemas() + generated_schemas(40) + _AWKWARD * 4, random.Random(0), []
    for _ in range(requests):
        request = random_request(syntax, pool, rng)
        for service.engine.profile in PROFILES:
            walks.append(await walk(service, request, rng.getrandbits(32)))
    await service.close()
    assert [walked.fault for walked in walks if walked.fault] == []
    assert sum(walked.finished for walked in walks) >= 0.8 * len(walks)


def test_served_walks_are_valid():
    asyncio.run(_served_walks(thinned("qwen3"), SHAPES["minicpm"], True, 3))


@pytest.mark.slow
@both_grammars
@every_shape
def test_served_walks_are_valid_where_tokens_span_the_markers(format, shielded):
    asyncio.run(_served_walks(thinned("qwen3", markup=True), format, shielded, 12))


@pytest.mark.slow
@both_grammars
def test_served_walks_are_valid_on_a_whole_vocabulary(shielded):
    asyncio.run(_served_walks(folders.model("qwen3"), SHAPES["minicpm"], shielded, 6))
