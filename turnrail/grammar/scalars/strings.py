"""The grammar of a string: between quotes, or as raw text."""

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
from turnrail.grammar.scalars.spelling import JSON_QUOTES, SYMBOLS, Quotes, escape_proof_part, in_quotes

MAX_BREADTH = 256
_MAX_GUARDED_BREADTH = 384  # Once the states that keep out forbidden words are added.
_CACHE_BYTES = 32 << 20


def _bytes(fragment: Fragment | None) -> int:
    rules = fragment.rules.definitions.values() if fragment else ()
    return 16_384 + sum(len(rule) + 150 for rule in rules)  # The first term stands for the key.


@remembered(LRUCache(_CACHE_BYTES, lambda built: _bytes(built[0])))
def string_fragment(
    limits: StringLimits, *, quoted: Quotes | bool, forbidden: tuple[str, ...]
) -> Fragment | None:
    """None if no string fits. The text as it is written never holds a `forbidden` word.

    `quoted` is True for a JSON string, False for raw text, or the quotes of another notation.
    """
    quotes = quoted if isinstance(quoted, Quotes) else JSON_QUOTES if quoted else None
    words = tuple(escape_proof_part(word, quotes) for word in forbidden) if quotes else forbidden
    if fragment := _context_free(limits, quotes, words):
        return fragment
    # Each state must remember how much of a word it has seen, so keeping words out can take looser limits.
    for max_breadth in MAX_BREADTH, MAX_BREADTH // 8:
        with suppress(TooLarge):
            return _regular(strings_within(limits, max_breadth), quotes, words)
    lengths = strings_within(StringLimits(limits.min_length, limits.max_length), MAX_BREADTH)
    fragment = _regular(lengths, quotes, words)
    return Fragment(fragment.expression, fragment.rules, exact=False) if fragment else None


def _context_free(limits: StringLimits, quotes: Quotes | None, words: tuple[str, ...]) -> Fragment | None:
    """The rules of a Lark grammar that no cheap automaton matches, if they cannot spell a forbidden word."""
    if not limits.grammar or limits.grammar.syntax != "lark":
        return None
    found = language(limits.grammar.definition)
    if found.exact and found.automaton.breadth() <= MAX_BREADTH:
        return None
    rules = Rules()
    expression = found.write(rules, quotes)
    rules.endings.update(endings(found.automaton, quotes))
    with suppress(TooLarge):
        if found.automaton & avoiding(words, ANY) == found.automaton:
            exact = limits == StringLimits(grammar=limits.grammar)
            return Fragment(
                rules.add("text", sequence(_mark(quotes), expression, _mark(quotes))), rules, exact
            )
    return None


def _mark(quotes: Quotes | None) -> str:
    return literal(quotes.mark) if quotes else EMPTY


def _regular(strings: Strings, quotes: Quotes | None, words: tuple[str, ...]) -> Fragment | None:
    """Counting rules for a long string, one regex for a simple one, and otherwise a rule for each state."""
    words = _spellable(words, strings)
    positions = strings.least if strings.most is None else strings.most
    if positions > LAST_POSITIONS or (
        positions > 1 and positions * len(avoiding(words, ANY).edges) > MAX_BREADTH
    ):
        return _counted(strings, quotes, words)
    automaton, rules = strings.automaton.within(strings.least, strings.most), Rules()
    if len(strings.automaton.edges) > 1:
        rules.endings.update(endings(automaton, quotes))
    simple = len(automaton.edges) <= 2
    written = _written(automaton, quotes, words) if simple else _cheaply_written(automaton, quotes, words)
    if not written:
        return None
    if simple:
        with suppress(TooLarge):
            source = quotes.mark + as_regex(written, quotes) + quotes.mark if quotes else as_regex(written)
            return Fragment(regex_rule(rules, "string", source) if source else EMPTY, rules, strings.exact)
    body = as_rules(rules, written, _mark(quotes), quotes)
    return Fragment(rules.add("string", sequence(_mark(quotes), body)), rules, strings.exact)


def _counted(strings: Strings, quotes: Quotes | None, words: tuple[str, ...]) -> Fragment | None:
    # The start of a word counts as one character, so it should be rare: not the newline before a closing tag.
    words = tuple(word.lstrip() or word for word in words)
    text = _written(strings.automaton, quotes, words)
    ending = _written(strings.automaton, quotes, _shortened(words))
    if not ending.within(min(strings.least, LAST_POSITIONS), None):
        return None
    rules = Rules()
    body = counted(rules, text, ending, strings.least, strings.most, quotes)
    # A step through the start of a word holds several characters, which can take a text past its maximum.
    exact = strings.most is None or strings.most <= LAST_POSITIONS or len(text.edges) == 1
    return Fragment(rules.add("string", sequence(_mark(quotes), body)), rules, exact and strings.exact)


def _spellable(words: tuple[str, ...], strings: Strings) -> tuple[str, ...]:
    alphabet = leaving(tuple(edge for row in strings.automaton.edges for edge in row))
    short_enough = (word for word in words if strings.most is None or len(word) <= strings.most)
    return tuple(word for word in short_enough if not Chars.of(word) - alphabet)


def _shortened(words: tuple[str, ...]) -> tuple[str, ...]:
    """Keeping out the start of each word takes far fewer states, and keeps out a little more."""
    return tuple(word[:2] for word in words)


def _written(automaton: Automaton, quotes: Quotes | None, words: tuple[str, ...]) -> Automaton:
    """The ways to write the automaton's values without any of the words."""
    symbols = in_quotes(automaton, quotes, words) if quotes else automaton
    return symbols & avoiding(words, SYMBOLS if quotes else ANY) if words else symbols


def _cheaply_written(automaton: Automaton, quotes: Quotes | None, words: tuple[str, ...]) -> Automaton:
    for some in words, _shortened(words):
        with suppress(TooLarge):
            written = _written(automaton, quotes, some)
            if written.breadth() <= _MAX_GUARDED_BREADTH:
                return written
    raise TooLarge
