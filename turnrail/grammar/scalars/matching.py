"""Checking finished text against a pattern, a format or a text grammar, in bounded time."""

import threading
from contextlib import suppress

import regex
from cachetools import LRUCache, cached

from turnrail.chat import TextGrammar
from turnrail.grammar.scalars.automaton import Automaton, TooLarge
from turnrail.grammar.scalars.context_free import language
from turnrail.grammar.scalars.determinize import Dialect, determinize, ecma, python
from turnrail.grammar.scalars.expression import (
    END,
    START,
    Anchor,
    Backreference,
    BadPattern,
    Boundary,
    Capture,
    Choice,
    Class,
    Look,
    Node,
    Repeat,
    Sequence,
    children,
)
from turnrail.grammar.scalars.formats import FORMATS
from turnrail.grammar.scalars.patterns import parse_pattern

_QUICK_SECONDS = 0.05
_SECONDS = 1.0
_MAX_UNROLLED = 100_000


def pattern_matches(pattern: str, text: str) -> bool:
    """Whether ECMA-262 finds the pattern anywhere in the text."""
    return _matcher(pattern, ecma, whole=False).matches(text)


def format_matches(name: str, text: str) -> bool:
    """An unknown format admits anything."""
    if name not in FORMATS:
        return True
    known = FORMATS[name]
    return _matcher(known.pattern, ecma, whole=True).matches(text) and (not known.check or known.check(text))


def grammar_matches(grammar: TextGrammar, text: str) -> bool:
    if grammar.syntax == "lark":
        return language(grammar.definition).matches(text)
    return _matcher(grammar.definition, python, whole=True).matches(text)


class _Matcher:
    """Backtracking is nearly always quickest. A pattern that makes it slow once moves to an automaton."""

    def __init__(self, node: Node, dialect: Dialect) -> None:
        self.size = _unrolled(node, dialect)
        if self.size > _MAX_UNROLLED:
            raise BadPattern("the pattern's counts are too large")
        self._node = node
        self._dialect = dialect
        self._automaton: Automaton | None = None
        self._seconds = _QUICK_SECONDS
        try:
            flags = regex.ASCII if dialect is ecma else 0
            self._compiled = regex.compile(_source(node, dialect), flags, cache_pattern=False)
        except (regex.error, OverflowError, RecursionError) as error:
            raise BadPattern(f"the pattern cannot be checked: {error}") from None

    def matches(self, text: str) -> bool:
        if self._automaton is not None:
            return self._automaton.matches(text)
        seconds = self._seconds
        with suppress(TimeoutError, MemoryError):
            return self._compiled.search(text, concurrent=True, timeout=seconds) is not None
        if seconds == _SECONDS:
            raise BadPattern("the pattern takes too long to check")
        with suppress(TooLarge):
            automaton, exact = determinize(self._node, self._dialect, search=True)
            self._automaton = automaton if exact else None
        self._seconds = _SECONDS
        return self.matches(text)


@cached(LRUCache(5 * _MAX_UNROLLED, lambda matcher: 256 + matcher.size), lock=threading.Lock())
def _matcher(source: str, dialect: Dialect, *, whole: bool) -> _Matcher:
    node = parse_pattern(source, posix=True) if dialect is python else parse_pattern(source)
    return _Matcher(Sequence((START, node, END)) if whole else node, dialect)


def _unrolled(node: Node, dialect: Dialect) -> int:
    """The `regex` module copies a repeat's body for each time that it must match."""
    if isinstance(node, Class):
        return 1 + len(dialect(node)) // 4
    size = sum(_unrolled(child, dialect) for child in children(node)) or 1
    return size * (node.least + (node.most != node.least)) if isinstance(node, Repeat) else size


def _source(node: Node, dialect: Dialect) -> str:
    inner = [_source(child, dialect) for child in children(node)]
    match node:
        case Class():
            spans = "".join(rf"\U{first:08x}-\U{last:08x}" for first, last in dialect(node).ranges())
            return f"[{spans}]" if spans else "(?!)"
        case Choice():
            return f"(?:{'|'.join(inner)})"
        case Repeat(_, least, most, lazy):
            return f"(?:{inner[0]}){{{least},{'' if most is None else most}}}{'?' * lazy}"
        case Capture():
            return f"({inner[0]})"
        case Look(_, behind, negated):
            return f"(?{'<' * behind}{'!' if negated else '='}{inner[0]})"
        case Anchor(side):
            return r"\A" if side == "start" else r"\Z"
        case Boundary(source):
            return source
        case Backreference(group):
            return rf"(?({group})\g<{group}>)"  # A group that took no part stands for the empty text.
    return "".join(inner)
