r"""The set of strings that meet some limits, or the tightest set around it that is cheap to enforce.

Each limit is a condition, and their automata are intersected. `^(?=.*\d)[a-z\d]+$` is two conditions, since
its lookahead is a pattern of its own. Together they have two states: before and after the first digit. A
`max_length` of 8 makes that 16 states. One of 5,000 would take too many, so it is left to the final check.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile

from cachetools import LRUCache

from turnrail.chat import TextGrammar
from turnrail.grammar.scalars.automaton import ANYTHING, NOTHING, Automaton, TooLarge, any_run_of, none_of
from turnrail.grammar.scalars.context_free import language
from turnrail.grammar.scalars.determinize import Dialect, determinize, in_both, in_either, python
from turnrail.grammar.scalars.effort import remembered
from turnrail.grammar.scalars.expression import END, START, Capture, Class, Look, Node, Repeat, Sequence
from turnrail.grammar.scalars.formats import FORMATS
from turnrail.grammar.scalars.patterns import parse_pattern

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
    """The texts of an automaton that have `least` to `most` characters. The automaton does not count them."""

    automaton: Automaton
    exact: bool = True
    least: int = 0
    most: int | None = None


Condition = Callable[[bool], Strings]
"""Builds the strings that meet one limit or, given True, a cheaper superset. It may raise `TooLarge`."""


def strings_within(limits: StringLimits, max_breadth: int) -> Strings:
    """An automaton of one state leaves its lengths to the caller. Any other counts them in its states."""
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
    if least <= automaton.shortest():
        least = 0  # Every text is long enough, so counting up to the minimum would only add states.
    # Where the maximum takes too many states, the minimum alone may still fit.
    for enforced_most in [None] if most is None else [most, None]:
        with suppress(TooLarge):
            counted = automaton.within(least, enforced_most)
            if counted.breadth() <= max_breadth:
                return Strings(counted, found.exact and enforced_most == most)
    return Strings(automaton, exact=False)


def _narrowed(strings: Strings, condition: Condition, max_breadth: int) -> Strings:
    """Add a condition exactly if that is cheap enough, or else loosely, or else not at all."""
    for loose in False, True:
        with suppress(TooLarge):
            more = condition(loose)
            automaton = strings.automaton & more.automaton
            if automaton.breadth() <= max_breadth:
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
    """Patterns, and whether each must match or must not. A lookahead beside the leading `^` is one more."""
    parts = _flat(node)
    leading = list(takewhile(lambda at: at == START or (isinstance(at, Look) and not at.behind), parts))
    looks = [part for part in leading if isinstance(part, Look)]
    if START not in leading or not looks:
        yield node, True
        return
    yield Sequence((START, *parts[len(leading) :])), True
    for look in looks:
        yield Sequence((START, look.item)), not look.negated


def _matching(node: Node, dialect: Dialect, loose: bool) -> Strings:
    """A pattern such as `^[a-z]{3,500}$` takes one state and two lengths. Any other is determinized."""
    parts = _flat(node)
    inner = [part for part in parts if part not in (START, END)]
    if len(inner) == 1 and isinstance(run := inner[0], Repeat):
        before, after = set(parts[: parts.index(run)]), set(parts[parts.index(run) + 1 :])
        match _flat(run.item):
            case [Class() as one] if (before, after) == ({START}, {END}):
                return Strings(any_run_of(dialect(one)), least=run.least, most=run.most)
    if found := _searching(node, dialect, loose):
        return found
    raise TooLarge


def _not_matching(node: Node, loose: bool) -> Strings:
    """The complement of a superset would reject valid texts, so the pattern is never loosened."""
    found = _searching(node, in_either, False)
    if found is None:
        raise TooLarge
    return Strings(~found.automaton) if found.exact else Strings(ANYTHING, exact=False)


@remembered(LRUCache(256))
def _searching(node: Node, dialect: Dialect, loose: bool) -> Strings | None:
    """None if the automaton is too large. Such failures cost the most, so they must be cached too."""
    with suppress(TooLarge):
        return Strings(*determinize(node, dialect, search=True, loose=loose))
    return None
