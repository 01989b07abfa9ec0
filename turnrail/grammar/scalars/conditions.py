"""The set of strings that meet some limits, or the tightest set around it that is cheap to enforce."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from cachetools import LRUCache

from turnrail.chat import TextGrammar
from turnrail.grammar.scalars.automaton import (
    ANYTHING,
    NOTHING,
    Automaton,
    TooLarge,
    any_run_of,
    leaving,
    none_of,
)
from turnrail.grammar.scalars.characters import Chars
from turnrail.grammar.scalars.context_free import language
from turnrail.grammar.scalars.determinize import Dialect, determinize, in_both, in_either, python
from turnrail.grammar.scalars.effort import remembered
from turnrail.grammar.scalars.expression import END, START, Capture, Class, Look, Node, Repeat, Sequence
from turnrail.grammar.scalars.formats import FORMATS
from turnrail.grammar.scalars.patterns import parse_pattern

_LETTERS = Chars.between(ord("a"), ord("z"))
_ENDLESS = 1 << 32  # No reply is this long.


@dataclass(frozen=True, slots=True)
class StringLimits:
    min_length: int = 0
    max_length: int | None = None
    patterns: tuple[str, ...] = ()
    formats: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()
    """Values that are not allowed, however they are spelled."""
    unmatched: tuple[str, ...] = ()
    """Patterns that must not match."""
    grammar: TextGrammar | None = None


@dataclass(frozen=True, slots=True)
class Strings:
    """What an automaton admits, within lengths that it does not count itself."""

    automaton: Automaton
    exact: bool = True
    least: int = 0
    most: int | None = None


Condition = Callable[[bool], Strings]
"""Gives its strings exactly or, if asked, loosely. It may raise `TooLarge`."""


def breadth(automaton: Automaton) -> int:
    """How many states admit most words. The mask of each takes a pass over the whole vocabulary."""
    return sum((leaving(row) & _LETTERS).size() > 16 for row in automaton.edges)


def strings_within(limits: StringLimits, max_breadth: int) -> Strings:
    """Lengths are left to count only beside an automaton of one state."""
    found = Strings(ANYTHING, least=limits.min_length, most=limits.max_length)
    for condition in _conditions(limits):
        found = _narrowed(found, condition, max_breadth)
    automaton, least, most = found.automaton, found.least, found.most
    if not automaton or least >= _ENDLESS or (most is not None and max(least, automaton.shortest()) > most):
        return Strings(NOTHING)
    if most is not None and most >= _ENDLESS:
        most = None
    if len(automaton.edges) == 1 and automaton.edges[0]:
        return replace(found, most=most)
    least *= least > automaton.shortest()
    for lengths in dict.fromkeys([(least, most), (least, None)]):
        with suppress(TooLarge):
            if breadth(counted := automaton.within(*lengths)) <= max_breadth:
                return Strings(counted, found.exact and lengths == (least, most))
    return Strings(automaton, exact=False)


def _narrowed(strings: Strings, condition: Condition, max_breadth: int) -> Strings:
    for loose in False, True:
        with suppress(TooLarge):
            more = condition(loose)
            automaton = strings.automaton & more.automaton
            if breadth(automaton) <= max_breadth:
                most = min((most for most in (strings.most, more.most) if most is not None), default=None)
                return Strings(automaton, strings.exact and more.exact, max(strings.least, more.least), most)
    return replace(strings, exact=False)


def _conditions(limits: StringLimits) -> Iterator[Condition]:
    if limits.grammar:
        yield partial(_of_grammar, limits.grammar)
    for name in limits.formats:
        if name in FORMATS:
            yield partial(_of_format, name)
    for pattern in limits.patterns:
        for part, wanted in _conjuncts(parse_pattern(pattern)):
            yield partial(_matching, part, in_both) if wanted else partial(_not_matching, part)
    for pattern in limits.unmatched:
        yield partial(_not_matching, parse_pattern(pattern))
    if limits.excluded:
        yield lambda _: Strings(none_of(limits.excluded))


def _of_grammar(grammar: TextGrammar, loose: bool) -> Strings:
    if grammar.syntax == "regex":
        return _matching(Sequence((START, parse_pattern(grammar.definition, posix=True), END)), python, loose)
    found = language(grammar.definition)
    return Strings(found.automaton, found.exact)


def _of_format(name: str, loose: bool) -> Strings:
    found = _matching(Sequence((START, parse_pattern(FORMATS[name].pattern), END)), in_both, loose)
    return replace(found, exact=False) if FORMATS[name].check else found


def _flat(node: Node) -> list[Node]:
    if isinstance(node, Capture):
        return _flat(node.item)
    return [part for item in node.items for part in _flat(item)] if isinstance(node, Sequence) else [node]


def _conjuncts(node: Node) -> Iterator[tuple[Node, bool]]:
    """A lookahead at the very start is one more pattern that must match, or must not."""
    parts, looks = _flat(node), []
    anchored = False
    while parts:
        if parts[0] == START:
            anchored = True
        elif isinstance(parts[0], Look) and not parts[0].behind:
            looks.append(parts[0])
        else:
            break
        del parts[0]
    if not anchored or not looks:
        yield node, True
        return
    yield Sequence((START, *parts)), True
    for look in looks:
        yield Sequence((START, look.item)), not look.negated


def _matching(node: Node, dialect: Dialect, loose: bool) -> Strings:
    parts = _flat(node)
    inner = [part for part in parts if part not in (START, END)]
    if len(inner) == 1 and isinstance(run := inner[0], Repeat):
        before, after = set(parts[: parts.index(run)]), set(parts[parts.index(run) + 1 :])
        match _flat(run.item):
            case [Class() as one] if (before, after) == ({START}, {END}):
                return Strings(any_run_of(dialect(one)), least=run.least, most=run.most)
    return Strings(*_searching(node, dialect, loose))


def _not_matching(node: Node, loose: bool) -> Strings:
    automaton, exact = _searching(node, in_either, False)
    return Strings(~automaton) if exact else Strings(ANYTHING, exact=False)


def _searching(node: Node, dialect: Dialect, loose: bool) -> tuple[Automaton, bool]:
    if found := _attempt(node, dialect, loose):
        return found
    raise TooLarge


@remembered(LRUCache(256))
def _attempt(node: Node, dialect: Dialect, loose: bool) -> tuple[Automaton, bool] | None:
    """Failures cost the most, so they are remembered too."""
    with suppress(TooLarge):
        return determinize(node, dialect, search=True, loose=loose)
    return None
