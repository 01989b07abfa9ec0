"""Seeded walks over recorded and generated schemas, for the test gate and for the long run."""

import asyncio
import random
from collections import Counter
from functools import cache

from hypothesis import HealthCheck, Phase, given, settings

from tests.support import folders
from tests.support.public import DATA, read_lines
from tests.support.requests import answering, chat, function, named
from tests.support.schemas import schemas
from tests.support.thinning import thinned
from tests.support.walking import PROFILES, WalkingEngine, walk
from turnrail.protocols.type_names import with_standard_types
from turnrail.runtime.service import Service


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
    """What real SDKs sent, as the grammar gets it, and what the reference replies were written for."""
    paths = [*(DATA / "clients").glob("*.jsonl"), DATA / "replies" / "kimi_k3.jsonl"]
    found = map(with_standard_types, _schemas_in([read_lines(path) for path in sorted(paths)]))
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


BARE_CONSTRAINTS = [
    {"structured_outputs": {"choice": ["invoice", "cv"]}},
    {
        "guided_choice": [
            "1",
            "10",
            "",
            " padded ",
            "\nlines\n",
            "日本語",
            'a "b" \\ c',
            "</think>",
            "<|im_end|>",
        ]
    },
    {"regex": "[0-9]{3}"},
    {"structured_outputs": {"regex": r"\s{0,3}[a-z]{1,8}(, [a-z]+)*\n{0,3}"}},
    {"guided_regex": r"[^#]*END"},
    # No grammar can enforce a back reference, so that branch is resampled. The other lets a walk finish.
    {"guided_regex": r"[0-9]{1,3}|([ab])-\1"},
    {"structured_outputs": {"grammar": 'start: term ("+" term)*\nterm: /[0-9]+/ | "(" start ")"'}},
    {"guided_grammar": 'start: line+\nline: /[a-z]+/ "=" /[^\\n#]{1,9}/ "\\n"'},
    {"json_schema": '{"type": "object", "properties": {"a": {"enum": ["x"]}}, "required": ["a"]}'},
]
"""In every spelling. Among them are texts that begin or end like padding, or that spell a marker."""


def random_request(syntax, pool, rng):
    fields = {"max_tokens": 2048}
    if syntax.format.think:
        fields["chat_template_kwargs"] = {"thinking": rng.random() < 0.6}
    if syntax.format.calls and rng.random() < 0.85:
        # One name is the start of the other.
        fields["tools"] = [function(name, rng.choice(pool)) for name in ("get", "get_all")]
        fields["tool_choice"] = rng.choice(["auto", "auto", "required", "required", "none", named("get")])
        fields["parallel_tool_calls"] = rng.random() < 0.8
    if rng.random() < 0.25:
        fields |= rng.choice(BARE_CONSTRAINTS)
    elif rng.random() < (0.25 if "tools" in fields else 0.8):
        fields["response_format"] = rng.choice([{"type": "json_object"}, *[answering(rng.choice(pool))] * 5])
    return chat(**fields)


def run_walks(name, *, shielded, requests, each, generated, whole_vocabulary=False, seed=0, model=None):
    """A count of outcomes, and the faults. `model` is for a format that has no folder."""
    model = model or (folders.model(name) if whole_vocabulary else thinned(name))
    rng = random.Random(f"{name} {seed}")
    syntax = model.chat.syntax
    service = Service(model, WalkingEngine(syntax, shielded=shielded))
    pool, outcomes, faults = recorded_schemas() + generated_schemas(generated), Counter(), []

    async def walk_all():
        for _ in range(requests):
            request = random_request(syntax, pool, rng)
            for number in range(each):
                service.engine.profile = PROFILES[number % len(PROFILES)]
                walked = await walk(service, request, rng.getrandbits(32))
                outcomes.update(walks=not walked.refused, finished=walked.finished)
                if walked.fault:
                    faults.append(f"{walked.fault}\nfor {request.all_tools} {request.answer}")
        await service.close()

    asyncio.run(walk_all())
    return outcomes, faults
