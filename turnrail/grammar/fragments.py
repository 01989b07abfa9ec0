"""The rules of an answer and of a call's arguments, kept for as long as their schema recurs."""

import threading

from cachetools import LRUCache, cached

from turnrail.chat import Refusal
from turnrail.grammar.codec import Codec
from turnrail.grammar.ebnf import Fragment
from turnrail.grammar.scalars.expression import TooSlow
from turnrail.grammar.schema.json_rules import JsonRules
from turnrail.grammar.target import GrammarTarget
from turnrail.grammar.values import Schema

_CACHE_BYTES = 64 << 20
_BYTES_PER_RULE = 150


def _fragment_bytes(fragment: Fragment) -> int:
    return sum(len(rule) + _BYTES_PER_RULE for rule in fragment.rules.definitions.values())


def _fragment_key(schema: Schema, target: GrammarTarget) -> tuple[str, GrammarTarget]:
    return schema.digest, target


@cached(LRUCache(_CACHE_BYTES, _fragment_bytes), _fragment_key, threading.Lock())
def answer_fragment(schema: Schema, target: GrammarTarget) -> Fragment:
    """One JSON value, with no whitespace around it."""
    writer = JsonRules(target, f"answer_{schema.digest}", also_sorted=False)
    writer.exact = schema.plan.certain
    return writer.fragment(writer.value(schema.plan.root))


@cached(LRUCache(_CACHE_BYTES, _fragment_bytes), _fragment_key, threading.Lock())
def arguments_fragment(schema: Schema, target: GrammarTarget) -> Fragment:
    """What stands between a call's head and its tail."""
    calls = target.syntax.format.calls
    assert calls and isinstance(calls.arguments, Codec), "only a format with calls has arguments"
    writer = JsonRules(target, f"call_{schema.digest}", also_sorted=calls.sorted_keys, in_call=True)
    writer.exact = schema.plan.certain
    try:
        ways = calls.arguments.rules(writer, schema)
    except TooSlow as error:
        raise Refusal(f"tools: {error}", "tools") from None
    if not ways:
        problem = "a required key or value holds a delimiter of this model's format, so it cannot be written"
        raise Refusal(f"tools: no call can satisfy {schema.summary()}: {problem}", "tools")
    return writer.fragment(writer.named(ways))
