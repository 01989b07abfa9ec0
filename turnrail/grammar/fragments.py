"""The rules of an answer and of a call's arguments, kept for as long as their schema recurs."""

import threading

from cachetools import LRUCache, cached

from turnrail.chat import Refusal
from turnrail.grammar.ebnf import Fragment, sequence
from turnrail.grammar.scalars.expression import TooSlow
from turnrail.grammar.schema.json_rules import JsonRules
from turnrail.grammar.schema.keyed import KeyedRules
from turnrail.grammar.target import GrammarTarget
from turnrail.grammar.values import Schema

_CACHE_BYTES = 64 << 20
_BYTES_PER_RULE = 150


def _fragment_bytes(fragment: Fragment) -> int:
    return sum(map(len, fragment.rules.definitions.values())) + _BYTES_PER_RULE * len(
        fragment.rules.definitions
    )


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
    try:
        return _arguments(schema, target)
    except TooSlow as error:
        raise Refusal(f"tools: {error}", "tools") from None


def _arguments(schema: Schema, target: GrammarTarget) -> Fragment:
    calls = target.syntax.format.calls
    assert calls, "only a format with calls has arguments"
    writer = JsonRules(target, f"call_{schema.digest}", also_sorted=calls.sorted_keys, in_call=True)
    writer.exact = schema.plan.certain
    forms = schema.signatures
    codec = calls.keyed
    if codec is None:
        return writer.fragment(writer.named(writer.object(form, "arguments") for form in forms))
    keyed = KeyedRules(writer)
    ways = [way for form in forms for way in keyed.arguments(form)]
    if codec.whole:
        whole = writer.named(writer.object(form, "block") for form in forms)
        ways.append(sequence(target.marker(codec.whole.open), whole, target.marker(codec.whole.close)))
    if not ways:
        problem = "a required key or value holds a delimiter of this model's format, so it cannot be written"
        raise Refusal(f"tools: no call can satisfy {schema.outline()}: {problem}", "tools")
    writer.exact &= bool(codec.type_marks) or schema.types_are_plain
    return writer.fragment(writer.named(ways))
