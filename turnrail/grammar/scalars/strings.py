"""The grammar of a string: in JSON, or as the raw text of a keyed argument."""

from contextlib import suppress

from cachetools import LRUCache

from turnrail.grammar.ebnf import EMPTY, Fragment, Rules, literal, sequence
from turnrail.grammar.scalars.automaton import Automaton, TooLarge, avoiding, leaving
from turnrail.grammar.scalars.characters import ANY, Chars
from turnrail.grammar.scalars.conditions import StringLimits, Strings, strings_within
from turnrail.grammar.scalars.context_free import language
from turnrail.grammar.scalars.counting import LAST_POSITIONS, counted
from turnrail.grammar.scalars.effort import remembered
from turnrail.grammar.scalars.emit import as_regex, as_rules, regex_rule
from turnrail.grammar.scalars.endings import endings
from turnrail.grammar.scalars.spelling import SYMBOLS, escape_proof_part, in_json

MAX_BREADTH = 256
_MAX_GUARDED_BREADTH = 384  # Once the states that keep out forbidden words are added.
_CACHE_BYTES = 32 << 20

_QUOTE = literal('"')


def _bytes(fragment: Fragment | None) -> int:
    rules = fragment.rules.definitions.values() if fragment else ()
    return 16_384 + sum(len(rule) + 150 for rule in rules)  # The first term stands for the key.


@remembered(LRUCache(_CACHE_BYTES, lambda built: _bytes(built[0])))
def string_fragment(limits: StringLimits, *, quoted: bool, forbidden: tuple[str, ...]) -> Fragment | None:
    """None if no string fits. The text as it is written never holds a `forbidden` word."""
    words = tuple(map(escape_proof_part, forbidden)) if quoted else forbidden
    if fragment := _context_free(limits, quoted, words):
        return fragment
    # Each state must remember how much of a word it has seen, so keeping words out can take looser limits.
    for max_breadth in MAX_BREADTH, MAX_BREADTH // 8:
        with suppress(TooLarge):
            return _regular(strings_within(limits, max_breadth), quoted, words)
    lengths = strings_within(StringLimits(limits.min_length, limits.max_length), MAX_BREADTH)
    fragment = _regular(lengths, quoted, words)
    return Fragment(fragment.expression, fragment.rules, exact=False) if fragment else None


def _context_free(limits: StringLimits, quoted: bool, words: tuple[str, ...]) -> Fragment | None:
    """The rules of a Lark grammar that no cheap automaton matches, if they cannot spell a forbidden word."""
    if not limits.grammar or limits.grammar.syntax != "lark":
        return None
    found = language(limits.grammar.definition)
    if found.exact and found.automaton.breadth() <= MAX_BREADTH:
        return None
    rules = Rules()
    expression = found.write(rules, quoted=quoted)
    rules.endings.update(endings(found.automaton, quoted=quoted))
    with suppress(TooLarge):
        if found.automaton & avoiding(words, ANY) == found.automaton:
            exact = limits == StringLimits(grammar=limits.grammar)
            return Fragment(rules.add("text", _enclosed(expression, quoted, _QUOTE)), rules, exact)
    return None


def _enclosed(expression: str, quoted: bool, closer: str = EMPTY) -> str:
    return sequence(_QUOTE, expression, closer) if quoted else expression


def _regular(strings: Strings, quoted: bool, words: tuple[str, ...]) -> Fragment | None:
    """Counting rules for a long string, one regex for a simple one, and otherwise a rule for each state."""
    words = _spellable(words, strings)
    positions = strings.least if strings.most is None else strings.most
    if positions > LAST_POSITIONS or (
        positions > 1 and positions * len(avoiding(words, ANY).edges) > MAX_BREADTH
    ):
        return _counted(strings, quoted, words)
    automaton, rules = strings.automaton.within(strings.least, strings.most), Rules()
    if len(strings.automaton.edges) > 1:
        rules.endings.update(endings(automaton, quoted=quoted))
    simple = len(automaton.edges) <= 2
    written = _written(automaton, quoted, words) if simple else _cheaply_written(automaton, quoted, words)
    if not written:
        return None
    if simple:
        with suppress(TooLarge):
            source = f'"{as_regex(written)}"' if quoted else as_regex(written)
            return Fragment(regex_rule(rules, "string", source) if source else EMPTY, rules, strings.exact)
    body = as_rules(rules, written, _QUOTE if quoted else EMPTY)
    return Fragment(rules.add("string", _enclosed(body, quoted)), rules, strings.exact)


def _counted(strings: Strings, quoted: bool, words: tuple[str, ...]) -> Fragment | None:
    # The start of a word counts as one character, so it should be rare: not the newline before a closing tag.
    words = tuple(word.lstrip() or word for word in words)
    text = _written(strings.automaton, quoted, words)
    ending = _written(strings.automaton, quoted, _shortened(words))
    if not ending.within(min(strings.least, LAST_POSITIONS), None):
        return None
    rules = Rules()
    body = counted(rules, text, ending, strings.least, strings.most, quoted=quoted)
    # A step through the start of a word holds several characters, which can take a text past its maximum.
    exact = strings.most is None or strings.most <= LAST_POSITIONS or len(text.edges) == 1
    return Fragment(rules.add("string", _enclosed(body, quoted)), rules, exact and strings.exact)


def _spellable(words: tuple[str, ...], strings: Strings) -> tuple[str, ...]:
    alphabet = leaving(tuple(edge for row in strings.automaton.edges for edge in row))
    short_enough = (word for word in words if strings.most is None or len(word) <= strings.most)
    return tuple(word for word in short_enough if not Chars.of(word) - alphabet)


def _shortened(words: tuple[str, ...]) -> tuple[str, ...]:
    """Keeping out the start of each word takes far fewer states, and keeps out a little more."""
    return tuple(word[:2] for word in words)


def _written(automaton: Automaton, quoted: bool, words: tuple[str, ...]) -> Automaton:
    """The ways to write the automaton's values without any of the words."""
    symbols = in_json(automaton, words) if quoted else automaton
    return symbols & avoiding(words, SYMBOLS if quoted else ANY) if words else symbols


def _cheaply_written(automaton: Automaton, quoted: bool, words: tuple[str, ...]) -> Automaton:
    for some in words, _shortened(words):
        with suppress(TooLarge):
            written = _written(automaton, quoted, some)
            if written.breadth() <= _MAX_GUARDED_BREADTH:
                return written
    raise TooLarge
