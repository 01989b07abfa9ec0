"""Seeded walks over recorded and generated schemas, for the test gate and for the long run."""

import asyncio
import random
from collections import Counter
from dataclasses import replace
from functools import cache

from hypothesis import HealthCheck, Phase, given, settings

from tests.support import folders
from tests.support.public import DATA, read_lines
from tests.support.requests import answering, chat, function, named, service_for
from tests.support.schemas import schemas
from tests.support.walking import PROFILES, WalkingEngine, walk
from turnrail.parsers.syntax import Syntax
from turnrail.runtime.engines.walker import byte_tokens
from turnrail.runtime.service import Service
from turnrail.vocabulary import Vocabulary

COMMON_TOKENS = 4000


def _schemas_in(value):
    if isinstance(value, dict):
        for key, inner in value.items():
            if (
                key in ("parameters", "input_schema", "schema")
                and isinstance(inner, dict)
                and "properties" in inner
            ):
                yield inner
            else:
                yield from _schemas_in(inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _schemas_in(inner)


@cache
def recorded_schemas():
    """What real SDKs sent, and what the reference replies were written for."""
    paths = [*(DATA / "clients").glob("*.jsonl"), DATA / "replies" / "kimi_k3.jsonl"]
    found = _schemas_in([read_lines(path) for path in sorted(paths)])
    return list({repr(schema): schema for schema in found}.values())


@cache
def generated_schemas(count):
    found = []

    @settings(
        max_examples=count,
        derandomize=True,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(schemas())
    def collect(schema):
        found.append(schema)

    collect()
    return found


def random_request(syntax, pool, rng):
    fields = {"max_tokens": 2048}
    if syntax.format.think:
        fields["chat_template_kwargs"] = {"thinking": rng.random() < 0.6}
    if syntax.format.calls and rng.random() < 0.85:
        # One name is the start of the other.
        fields["tools"] = [function(name, rng.choice(pool)) for name in ("get", "get_all")]
        fields["tool_choice"] = rng.choice(["auto", "auto", "required", "required", "none", named("get")])
        fields["parallel_tool_calls"] = rng.random() < 0.8
    if rng.random() < (0.25 if "tools" in fields else 0.8):
        fields["response_format"] = rng.choice([{"type": "json_object"}, *[answering(rng.choice(pool))] * 5])
    return chat(**fields)


@cache
def thinned(name):
    """The model with only its commonest tokens, its bytes and its controls. Masks are then far cheaper."""
    model, service = folders.model(name), service_for(name)
    real, syntax = model.vocabulary, model.chat.syntax
    switches = [True, False] if syntax.format.think else [False]
    prompts = [service.prepare(chat(chat_template_kwargs={"thinking": on})).prompt_ids for on in switches]
    single = byte_tokens(real)
    kept = {*range(COMMON_TOKENS), *single.values(), *real.control_ids}.union(*prompts)

    def encode(text):
        spelled = ([t] if t in kept else [single[byte] for byte in real.tokens[t]] for t in real.encode(text))
        return [token for tokens in spelled for token in tokens]

    tokens = [data if token in kept else b"" for token, data in enumerate(real.tokens)]
    vocabulary = Vocabulary(tokens, real.controls, encode)
    chat_format = replace(model.chat, syntax=Syntax(syntax.format, vocabulary, syntax.stop_ids))
    return replace(model, vocabulary=vocabulary, chat=chat_format)


def run_walks(name, *, shielded, requests, each, generated, whole_vocabulary=False, seed=0):
    """A count of outcomes, and the faults."""
    model, rng = folders.model(name) if whole_vocabulary else thinned(name), random.Random(f"{name} {seed}")
    syntax = model.chat.syntax
    service = Service(model, WalkingEngine(syntax, shielded=shielded))
    pool, outcomes, faults = recorded_schemas() + generated_schemas(generated), Counter(), []

    async def walk_all():
        for _ in range(requests):
            request = random_request(syntax, pool, rng)
            for number in range(each):
                service.engine.profile = PROFILES[number % len(PROFILES)]
                walked = await walk(service, request, rng.getrandbits(32))
                outcomes.update(walks=1, finished=walked.finished)
                if walked.fault:
                    faults.append(f"{walked.fault}\nfor {request.all_tools} {request.answer}")
        await service.close()

    asyncio.run(walk_all())
    return outcomes, faults
