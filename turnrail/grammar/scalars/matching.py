"""Checking finished text against a pattern, a format or a text grammar, in bounded time.

The clock picks between two methods that give the same answer, or raises. It never changes an answer.
"""

import threading
from contextlib import suppress
from functools import lru_cache

import regex
from cachetools import LRUCache, cached

from turnrail.chat import TextGrammar
from turnrail.grammar.scalars.automaton import Automaton, TooLarge
from turnrail.grammar.scalars.characters import ANY, ASCII, NONE, Chars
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
    TooSlow,
    children,
    descendants,
)
from turnrail.grammar.scalars.formats import FORMATS
from turnrail.grammar.scalars.patterns import parse_pattern

_QUICK_SECONDS = 0.05
_SECONDS = 1.0
_MAX_UNROLLED = 100_000

# The `regex` module counts combining marks as part of a word, and Python's `re` does not.
_WORD = r"[\p{L}\p{N}_]"
_PYTHON_BOUNDARIES = {
    r"\b": f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))",
    r"\B": f"(?:(?<={_WORD})(?={_WORD})|(?<!{_WORD})(?!{_WORD}))",
}

Verdict = bool | None
"""None where validators disagree. Such a text passes neither the limit nor its negation."""


def pattern_matches(pattern: str, text: str) -> bool:
    """Whether ECMA-262 finds the pattern anywhere in the text."""
    return _matcher(pattern, ecma, whole=False).matches(text)


def pattern_verdict(pattern: str, text: str) -> Verdict:
    """Whether the pattern is found, if ECMA-262 and Python's `re` agree on that."""
    matcher = _matcher(pattern, ecma, whole=False)
    in_ecma = in_python = matcher.matches(text)
    if any(map(_disputed(pattern).has, map(ord, set(text)))):
        # Python's classes are far larger. If they make the pattern too large, the standard's reading stands.
        with suppress(BadPattern):
            matcher = _matcher(pattern, python, whole=False)
        in_python = matcher.matches(text)
    if not in_python and text.endswith("\n"):  # Python's `$` also matches before a last newline.
        in_python = matcher.matches(text[:-1])
    return in_ecma if in_ecma == in_python else None


@lru_cache(maxsize=256)
def _disputed(pattern: str) -> Chars:
    """The characters that the two dialects may read differently in this pattern."""
    chars = NONE
    for node in descendants(parse_pattern(pattern)):
        if isinstance(node, Class) and node.ecma != node.python:
            chars |= (node.ecma - node.python) | (node.python - node.ecma)
        elif isinstance(node, Boundary):
            chars |= ANY - ASCII
    return chars


def format_verdict(name: str, text: str) -> Verdict:
    """An unknown format admits anything."""
    if name not in FORMATS:
        return True
    known = FORMATS[name]
    if _matches_whole(known.pattern, text) and (not known.check or known.check(text)):
        return True
    # Checkers that end their regex in `$` let a last newline through.
    if known.standard and _matches_whole(known.standard, text.removesuffix("\n")):
        return None
    return None if known.lenient and known.lenient(text) else False


def _matches_whole(pattern: str, text: str) -> bool:
    return _matcher(pattern, ecma, whole=True).matches(text)


def grammar_matches(grammar: TextGrammar, text: str) -> bool:
    if grammar.syntax == "lark":
        return language(grammar.definition).matches(text)
    return _matcher(grammar.definition, python, whole=True, posix=True).matches(text)


class _PatternMatcher:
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
            raise TooSlow("the pattern takes too long to check")
        with suppress(TooLarge):
            automaton, exact = determinize(self._node, self._dialect, search=True)
            self._automaton = automaton if exact else None
        self._seconds = _SECONDS
        return self.matches(text)


@cached(LRUCache(5 * _MAX_UNROLLED, lambda matcher: 256 + matcher.size), lock=threading.Lock())
def _matcher(source: str, dialect: Dialect, *, whole: bool, posix: bool = False) -> _PatternMatcher:
    # Passing `posix=False` would miss the entry that other callers left in the cache of `parse_pattern`.
    node = parse_pattern(source, posix=True) if posix else parse_pattern(source)
    return _PatternMatcher(Sequence((START, node, END)) if whole else node, dialect)


def _unrolled(node: Node, dialect: Dialect) -> int:
    """The compiled size: `regex` copies a repeat's body for each required match, and once for the rest."""
    if isinstance(node, Class):
        return 1 + len(dialect(node)) // 4
    size = sum(_unrolled(child, dialect) for child in children(node)) or 1
    if isinstance(node, Repeat):
        return size * (node.least if node.most == node.least else node.least + 1)
    return size


def _source(node: Node, dialect: Dialect) -> str:
    inner = [_source(child, dialect) for child in children(node)]
    match node:
        case Class():
            spans = "".join(rf"\U{first:08x}-\U{last:08x}" for first, last in dialect(node).ranges())
            return f"[{spans}]" if spans else "(?!)"
        case Choice():
            return f"(?:{'|'.join(inner)})"
        case Repeat(_, least, most, lazy):
            return f"(?:{inner[0]}){{{least},{'' if most is None else most}}}{'?' if lazy else ''}"
        case Capture():
            return f"({inner[0]})"
        case Look(_, behind, negated):
            return f"(?{'<' if behind else ''}{'!' if negated else '='}{inner[0]})"
        case Anchor(side):
            return r"\A" if side == "start" else r"\Z"
        case Boundary(source):
            return _PYTHON_BOUNDARIES.get(source, source) if dialect is python else source
        case Backreference(group):
            return rf"(?({group})\g<{group}>)"  # A group that took no part stands for the empty text.
    return "".join(inner)
