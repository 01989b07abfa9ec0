"""Fragments compiled for a vocabulary of single bytes, where a match takes microseconds."""

import json
from functools import cache, lru_cache

import xgrammar

from tests.support.oracle import oracle_for
from turnrail.chat import Answer, Caps, Tool
from turnrail.formats.kimi_k3 import KIMI_K3
from turnrail.grammar.fragments import answer_fragment, arguments_fragment
from turnrail.grammar.matcher import Constraint, tokenizer_info
from turnrail.grammar.target import GrammarTarget
from turnrail.grammar.values import answer_schema, tool_schema
from turnrail.parsers.syntax import Syntax
from turnrail.vocabulary import Vocabulary

_CLOSERS = b'"}]<'
_LIKELY = b'abc0123,{["-tfn'


@cache
def target_of(format, shielded=True, caps=Caps()):  # noqa: B008
    spellings = list(dict.fromkeys(format.controls + format.stops))
    tokens = [bytes([byte]) for byte in range(256)] + [spelling.encode() for spelling in spellings]
    controls = {spelling: 256 + index for index, spelling in enumerate(spellings)}
    vocabulary = Vocabulary(tokens, controls, lambda text: list(text.encode()))
    return GrammarTarget(Syntax(format, vocabulary), caps, shielded=shielded)


@cache
def _compiler(target):
    info = tokenizer_info(target.syntax.vocabulary, target.syntax.stop_ids, shielded=target.shielded)
    return xgrammar.GrammarCompiler(info, max_threads=1, cache_enabled=False, enable_dynamic_compilation=True)


@lru_cache(maxsize=64)
def _constraint(source, target):
    """Many schemas have the same rules, and a compiled grammar keeps the masks that it has worked out."""
    return Constraint("", _compiler(target).compile_grammar(source), len(target.syntax.vocabulary))


@lru_cache(maxsize=4096)
def _pools(mask, stop_ids):
    """The tokens of a mask that may close something, those that are likely in JSON, and all of them."""
    allowed = [token for token, is_allowed in enumerate(mask) if is_allowed and token not in stop_ids]
    closers = [token for token in allowed if token > 255 or token in _CLOSERS]
    likely = [token for token in allowed if token < 256 and token in _LIKELY]
    return closers, likely, allowed


class Grammar:
    def __init__(self, schema, fragment, target):
        self.schema, self.exact, self.target = schema, fragment.exact, target
        self.vocabulary = target.syntax.vocabulary
        self.source = fragment.rules.source(fragment.expression)
        self._constraint = _constraint(self.source, target)

    def admits(self, markup):
        """Control spellings in the text stand for their tokens."""
        return self.admits_tokens(self.vocabulary.encode_markup(markup))

    def admits_tokens(self, tokens):
        matcher = self._constraint.matcher()
        return all(map(matcher.accept, tokens)) and matcher.complete

    def admits_value(self, value):
        return self.admits_tokens(json.dumps(value, ensure_ascii=False).encode())

    def sample(self, rng, limit=400):
        """The tokens of a random walk, or None if it runs on. A dead end fails the test."""
        matcher, tokens = self._constraint.matcher(), []
        while len(tokens) < limit:
            closers, likely, allowed = _pools(matcher.allowed().tobytes(), self.target.syntax.stop_ids)
            if matcher.complete and (not allowed or rng.random() < 0.3):
                return tokens
            assert allowed, f"a dead end after {self.vocabulary.decode(tokens)!r}"
            pool = (
                rng.choices([closers, likely, allowed], [4 + len(tokens) / 20, 4, 1])[0] or likely or allowed
            )
            tokens.append(rng.choice(pool))
            assert matcher.accept(tokens[-1])
        return None


def answer(schema, target=None):
    target = target or target_of(KIMI_K3)
    read = answer_schema(Answer(schema))
    return Grammar(read, answer_fragment(read, target), target)


def arguments(parameters, format, *, shielded=True, grammar=None):
    target = target_of(format, shielded)
    read = tool_schema(Tool("tide", parameters, {}, input_grammar=grammar))
    return Grammar(read, arguments_fragment(read, target), target)


def is_valid(schema, value):
    return oracle_for(schema).is_valid(value)


def assert_exact(schema, good, bad, *, oracle=True):
    """The grammar alone tells the good values from the bad, as the final check and stock jsonschema do."""
    grammar = answer(schema)
    for values, valid in ((good, True), (bad, False)):
        for value in values:
            assert grammar.admits_value(value) == valid, value
            assert (grammar.schema.violation(json.dumps(value)) is None) == valid, value
            assert not oracle or is_valid(schema, value) == valid, value
    assert grammar.exact


def assert_checked_afterwards(schema, good, bad, keyword):
    grammar = answer(schema)
    assert not grammar.exact
    assert is_valid(schema, good) and not is_valid(schema, bad)
    assert grammar.admits_value(good)
    assert grammar.schema.violation(json.dumps(good)) is None
    assert grammar.schema.violation(json.dumps(bad)).keyword == keyword


def record(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


STRING, INTEGER, NULL = {"type": "string"}, {"type": "integer"}, {"type": "null"}
