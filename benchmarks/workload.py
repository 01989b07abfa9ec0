"""Seeded tools and calls of the usual size: two to six arguments, mostly plain, some enums and nesting."""

import random

from tests.support.requests import function

_NOUNS = """
account address amount archive balance berth branch budget cargo category channel city comment country
currency customer deadline depth email engine event filter folder harbour invoice label language limit
location message method network offset order owner passenger period priority project query rating region
report route schedule score season source speed status subject target ticket title topic vessel volume
"""
WORDS = _NOUNS.split()


def sentence(rng, words):
    return " ".join(rng.choices(WORDS, k=words)).capitalize() + "."


def _argument(rng, nested=False):
    """A schema, and a value that fits it."""
    roll = rng.random()
    if roll < 0.45:
        return {"type": "string"}, sentence(rng, rng.randint(1, 8))
    if roll < 0.6:
        return {"type": "integer"}, rng.randrange(1000)
    if roll < 0.68:
        return {"type": "number"}, round(rng.uniform(0, 100), 2)
    if roll < 0.76:
        return {"type": "boolean"}, True
    if roll < 0.88:
        choices = rng.sample(WORDS, 4)
        return {"type": "string", "enum": choices}, choices[0]
    if roll < 0.95 or nested:
        return {"type": "array", "items": {"type": "string"}}, rng.sample(WORDS, 3)
    return _object(rng, 3, nested=True)


def _object(rng, count, nested=False):
    arguments = {"_".join(rng.sample(WORDS, 2)): _argument(rng, nested) for _ in range(count)}
    # Sorted, since the built-in tag takes keys only as declared and K3 is shown them sorted.
    keys = sorted(arguments)
    properties = {key: arguments[key][0] | {"description": sentence(rng, 6)} for key in keys}
    schema = {"type": "object", "properties": properties, "required": rng.sample(keys, (len(keys) + 1) // 2)}
    return schema, {key: arguments[key][1] for key in keys}


def tools_and_calls(count, seed):
    rng, tools, calls = random.Random(seed), [], []
    for number in range(count):
        name = f"{rng.choice(['get', 'set', 'find', 'send'])}_{'_'.join(rng.sample(WORDS, 2))}_{number}"
        schema, arguments = _object(rng, rng.randint(2, 6))
        tools.append(function(name, schema))
        tools[-1]["function"]["description"] = sentence(rng, 12)
        calls.append((name, arguments))
    return tools, calls
