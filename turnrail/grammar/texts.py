"""Rules for the texts between markers. Each is one regex, since xgrammar shares its masks among grammars."""

import re
from functools import lru_cache

from turnrail.grammar.ebnf import Rules
from turnrail.grammar.scalars.automaton import Automaton, TooLarge, avoiding
from turnrail.grammar.scalars.characters import ANY, Chars
from turnrail.grammar.scalars.determinize import determinize, python
from turnrail.grammar.scalars.emit import as_regex, as_rules, regex_rule
from turnrail.grammar.scalars.patterns import parse_pattern
from turnrail.grammar.scalars.spelling import regex_class

_WHITESPACE = Chars.of(filter(str.isspace, map(chr, range(0x3001))))
_BLANK = regex_class(_WHITESPACE) + "*"
_STEM = 5
_ANY_TEXT = r"[\s\S]*"


def blank(rules: Rules) -> str:
    """Whitespace or nothing."""
    return regex_rule(rules, "blank", _BLANK)


def lines(
    rules: Rules,
    without: tuple[str, ...],
    *,
    starts: tuple[str, ...] = (),
    visible: bool = False,
    unless_first: tuple[str, ...] = (),
    unless_last: str = "",
    unless_within: tuple[str, ...] = (),
) -> str:
    """Text that holds none of the words in `without`, and has no line that begins with one of `starts`.

    It does not begin with a match of a pattern in `unless_first`, even after whitespace, nor hold one of a
    pattern in `unless_within`, nor end in the word `unless_last`. With `visible` it is more than whitespace.
    """
    bad_start = rf"({_ANY_TEXT}\n)?({'|'.join(map(re.escape, starts))}){_ANY_TEXT}" if starts else ""
    bad_end = _ANY_TEXT + re.escape(unless_last) if unless_last else ""
    bad_matches = [rf"[ \t\n]*{pattern}{_ANY_TEXT}" for pattern in unless_first]
    bad_matches += [_ANY_TEXT + pattern + _ANY_TEXT for pattern in unless_within]
    unless = "|".join(filter(None, [bad_start, bad_end, *bad_matches]))
    matching = rf"\s*\S{_ANY_TEXT}" if visible else _ANY_TEXT
    if starts and not bad_matches and not (visible and unless_last):
        # Written line by line, the regex is a third shorter, and so is the time to compile it.
        line = _regex((*without, "\n"), _ANY_TEXT, bad_start)
        odd_line = _regex((*without, "\n"), matching, unless)
        if line and odd_line:
            source = rf"({_BLANK}\n)*{odd_line}(\n{line})*" if visible else rf"({line}\n)*{odd_line}"
            return regex_rule(rules, "text", source)
    return _rule(rules, without, matching, unless)


def one_line(rules: Rules, without: tuple[str, ...], *, matching: str = ".*", unless: str = "") -> str:
    """A line without the words, which matches the first pattern from end to end and not the second."""
    return _rule(rules, (*without, "\n"), matching, unless)


def stems(words: tuple[str, ...]) -> tuple[str, ...]:
    """Shorter words for rare lines, since each letter costs a remote engine a pass over its vocabulary."""
    return tuple(dict.fromkeys(word[:_STEM] for word in words))


def _rule(rules: Rules, without: tuple[str, ...], matching: str, unless: str) -> str:
    source = _regex(without, matching, unless)
    return regex_rule(rules, "text", source) if source else as_rules(rules, _texts(without, matching, unless))


@lru_cache(maxsize=256)
def _regex(without: tuple[str, ...], matching: str, unless: str) -> str | None:
    """None where a vocabulary has so many kinds of control token that the regex would be too long."""
    try:
        return as_regex(_texts(without, matching, unless))
    except TooLarge:
        return None


def _texts(without: tuple[str, ...], matching: str, unless: str) -> Automaton:
    texts = _matching(matching) & avoiding(without, ANY)
    return texts & ~_matching(unless) if unless else texts


def _matching(pattern: str) -> Automaton:
    automaton, exact = determinize(parse_pattern(pattern), python, search=False)
    assert exact, "these patterns are plain regular expressions"
    return automaton
