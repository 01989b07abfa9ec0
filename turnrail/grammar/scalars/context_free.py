"""A Lark grammar as an automaton where it is regular, and otherwise as rules."""

from contextlib import suppress
from functools import cache
from time import thread_time
from typing import TYPE_CHECKING

from cachetools import LRUCache

from turnrail.cancellation import checkpoint
from turnrail.grammar.ebnf import Rules, digest, either, sequence
from turnrail.grammar.scalars.automaton import ANYTHING, Automaton, TooLarge
from turnrail.grammar.scalars.determinize import determinize, python
from turnrail.grammar.scalars.effort import remembered
from turnrail.grammar.scalars.emit import as_rules, repeated
from turnrail.grammar.scalars.expression import (
    BadPattern,
    Choice,
    Class,
    Node,
    Repeat,
    Rule,
    TooSlow,
    children,
    descendants,
)
from turnrail.grammar.scalars.lark import parse_lark
from turnrail.grammar.scalars.spelling import JSON_QUOTES, Quotes, in_quotes
from turnrail.lazy import cached_property

if TYPE_CHECKING:
    import xgrammar

MAX_DEFINITIONS = 500
_MAX_RULES = 10_000
_MAX_COUNT = 64
_SECONDS = 2.0
_BYTES_AT_ONCE = 16

_START = Rule("start")


class Language:
    def __init__(self, source: str) -> None:
        self._name = digest(source)
        self._rules = parse_lark(source)
        if len(self._rules) > MAX_DEFINITIONS:
            raise BadPattern(f"the grammar has more than {MAX_DEFINITIONS} rules and terminals")
        self._recursive = _recursive(self._rules)
        _check_productive(self._rules)
        self.automaton, self.exact = self._approximation()
        """The automaton admits all of the language and, if it is exact, no more."""

    def _approximation(self) -> tuple[Automaton, bool]:
        # Each attempt is smaller and looser. The last builds every rule once, as if all were recursive.
        for loose, once in (False, self._recursive), (True, self._recursive), (True, self._rules):
            with suppress(TooLarge):
                return determinize(
                    _START, python, search=False, loose=loose, rules=self._rules, recursive=once
                )
        return ANYTHING, False

    def write(self, rules: Rules, quotes: Quotes | None) -> str:
        """Add rules for the exact language. The text is escaped for the `quotes`, which are not written."""
        # Each way to escape the text gets rules of its own, and the two usual ways get short names.
        spelling = {None: "0", JSON_QUOTES: "1"}.get(quotes) or digest(repr(quotes))
        stem, deadline = f"lark_{self._name}_{spelling}", thread_time() + _SECONDS
        names = {name: f"{stem}_{number}" for number, name in enumerate(self._rules)}
        called: list[str] = []

        def expression(node: Node) -> str:
            if thread_time() > deadline:
                raise TooSlow("the grammar is too costly to enforce")
            if len(rules.definitions) > _MAX_RULES:
                raise BadPattern("the grammar is too costly to enforce")
            if self._recursive.isdisjoint(_calls(node)):
                with suppress(TooLarge):
                    automaton, _ = determinize(node, python, search=False, rules=self._rules)
                    written = in_quotes(automaton, quotes, ()) if quotes else automaton
                    return as_rules(rules, written, quotes=quotes)
            if isinstance(node, Rule):
                if node.name not in called:
                    called.append(node.name)
                return names[node.name]
            parts = [expression(child) for child in children(node)]
            if not isinstance(node, Repeat):
                return either(parts) if isinstance(node, Choice) else sequence(*parts)
            if max(node.least, node.most or 0) > _MAX_COUNT:
                raise BadPattern(f"the grammar is too costly to enforce: keep its counts within {_MAX_COUNT}")
            return repeated(parts[0], node.least, node.most)

        start = expression(_START)
        for name in called:  # The list grows as rules call others.
            rules.define(names[name], expression(self._rules[name]))
        return start

    def matches(self, text: str) -> bool:
        if self.exact:
            return self.automaton.matches(text)
        from xgrammar import GrammarMatcher  # It brings in torch, which loading a model must not wait for.

        matcher, written = GrammarMatcher(self._compiled), text.encode(errors="surrogatepass")
        # An ambiguous grammar takes cubic time, and one call cannot be interrupted.
        deadline = thread_time() + _SECONDS
        for start in range(0, len(written), _BYTES_AT_ONCE):
            checkpoint()
            if not matcher.accept_string(written[start : start + _BYTES_AT_ONCE]):
                return False
            if thread_time() > deadline:
                raise TooSlow("the grammar takes too long to check")
        return matcher.is_completed()

    @cached_property
    def _compiled(self) -> "xgrammar.CompiledGrammar":
        rules = Rules()
        source = rules.source(self.write(rules, None))
        return _byte_compiler().compile_grammar(source)


@remembered(LRUCache(32))
def language(source: str) -> Language:
    return Language(source)


@cache
def _byte_compiler() -> "xgrammar.GrammarCompiler":
    import xgrammar

    vocabulary = xgrammar.TokenizerInfo([bytes([byte]) for byte in range(256)])
    return xgrammar.GrammarCompiler(
        vocabulary, max_threads=1, cache_enabled=False, enable_dynamic_compilation=True
    )


def _calls(node: Node) -> set[str]:
    return {part.name for part in descendants(node) if isinstance(part, Rule)}


def _recursive(rules: dict[str, Node]) -> frozenset[str]:
    """The rules from which a cycle can be reached."""
    calls = {name: _calls(node) for name, node in rules.items()}
    left = set(rules)
    while finite := {name for name in left if left.isdisjoint(calls[name])}:
        left -= finite
    return frozenset(left)


def _check_productive(rules: dict[str, Node]) -> None:
    """A part that no text matches would be a dead end for the model."""
    productive: set[str] = set()

    def can_match(node: Node) -> bool:
        if isinstance(node, Rule):
            return node.name in productive
        if isinstance(node, Repeat) and node.least == 0:
            return True
        parts = map(can_match, children(node))
        return any(parts) if isinstance(node, Choice) else all(parts)

    while found := {name for name, node in rules.items() if name not in productive and can_match(node)}:
        productive |= found
    for name, node in rules.items():
        if name not in productive or any(isinstance(p, Class) and not p.python for p in descendants(node)):
            raise BadPattern(f"no text can match '{name}'")
