"""How characters are written: raw, or in a JSON string.

An automaton for a JSON string reads an escape as one symbol, the character's code point plus `LIMIT`. So it
counts characters and not bytes, and an escape breaks up a forbidden word.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from turnrail.grammar.scalars.automaton import Automaton
from turnrail.grammar.scalars.characters import ANY, ASCII, LIMIT, Chars

Span = tuple[int, int]

SYMBOLS = ANY | ANY.shifted(LIMIT)
UNESCAPED = ANY - Chars.between(0, 0x1F) - Chars.of('"\\')

_ESCAPED = Chars.between(LIMIT, 2 * LIMIT)
_USUALLY_PLAIN = (UNESCAPED & ASCII) - Chars.of("/\x7f")
_SHORT_ESCAPES = dict(zip('"\\/\b\f\n\r\t', '"\\/bfnrt', strict=True))
_BASIC_PLANE = Chars.between(0, 0xFFFF)
_FIRST_OF_A_LENGTH = Chars.of("\u0800\U00010000")  # The first characters of three and of four bytes in UTF-8.
_MAX_ESCAPED_RANGES = 24


def in_json(automaton: Automaton, forbidden: tuple[str, ...]) -> Automaton:
    """The same values, as the inside of a JSON string."""
    # Escaping its first or last character is how a value can still hold a forbidden word.
    needless = _USUALLY_PLAIN - Chars.of(end for word in forbidden for end in (word[0], word[-1]))
    # The escape `\/` holds a plain slash, which could begin a forbidden word.
    unsafe = Chars.of("/" for word in forbidden if word.startswith("/"))

    def symbols(chars: Chars) -> Chars:
        # Needless escapes would cost rules, and would leave no token forced. Free text alone keeps them all.
        escapable = (chars if chars == ANY else chars - needless) - unsafe
        if len(escapable) > 2 * _MAX_ESCAPED_RANGES:
            escapable &= ASCII
        return (chars & UNESCAPED) | escapable.shifted(LIMIT)

    edges = tuple(tuple((symbols(chars), target) for chars, target in row) for row in automaton.edges)
    return Automaton(edges, automaton.accepting)


def escape_proof_part(word: str) -> str:
    r"""A part of a forbidden word that no quote or escape can help to spell, as `\n` helps to spell `no`."""
    part = max((piece.lstrip("0123456789abcdefABCDEFnrtu") for piece in re.split(r'["\\]', word)), key=len)
    if not part:
        raise ValueError(f"{word!r} cannot be kept out of a JSON string")
    return part


def split(symbols: Chars) -> tuple[Chars, Chars]:
    """The characters that are written as they are, and those that are escaped."""
    return symbols & ANY, (symbols & _ESCAPED).shifted(-LIMIT)


@lru_cache(maxsize=1024)
def ebnf_class(chars: Chars) -> str:
    return _class(chars, r"\u{:04x}", r"\U{:08x}")


@lru_cache(maxsize=1024)
def regex_class(chars: Chars) -> str:
    # In a regex, xgrammar admits overlong UTF-8 for a range that holds the first character of its length.
    parts = filter(None, [chars - _FIRST_OF_A_LENGTH, chars & _FIRST_OF_A_LENGTH])
    texts = (_class(part, r"\u{:04x}", r"\u{{{:x}}}") for part in parts)
    return regex_choice([text[1] if len(text) == 3 and text[1].isalnum() else text for text in texts])


def _class(chars: Chars, basic: str, astral: str) -> str:
    def one(point: int) -> str:
        if 0x20 <= point < 0x7F:
            return "\\" + chr(point) if chr(point) in r"\]^-[" else chr(point)
        return (basic if point <= 0xFFFF else astral).format(point)

    spans = (one(first) if first == last else f"{one(first)}-{one(last)}" for first, last in chars.ranges())
    return f"[{''.join(spans)}]"


def regex_choice(alternatives: list[str]) -> str:
    return alternatives[0] if len(alternatives) == 1 else f"({'|'.join(alternatives)})"


@lru_cache(maxsize=256)
def escape_regex(chars: Chars) -> str:
    """A regex for what follows the backslash in an escape of these characters, with no lone surrogate."""
    letters = Chars.of(letter for character, letter in _SHORT_ESCAPES.items() if chars.has(ord(character)))
    units = [_hex(first, last) for first, last in (chars & _BASIC_PLANE).ranges()]
    for first, last in (chars - _BASIC_PLANE).shifted(-0x10000).ranges():
        # A surrogate pair is a numeral of two digits in base 1024.
        for (a, b), (c, d) in digit_spans(first, last, width=2, base=1024):
            units.append(rf"{_hex(0xD800 + a, 0xD800 + b)}\\u{_hex(0xDC00 + c, 0xDC00 + d)}")
    long_form = "u" + regex_choice(units)
    return regex_choice([regex_class(letters), long_form]) if letters else long_form


def _hex(first: int, last: int) -> str:
    def digit(low: int, high: int) -> str:
        digits = "0123456789abcdef"[low : high + 1]
        return regex_class(Chars.of(digits + digits.upper()))

    numerals = digit_spans(first, last, width=4, base=16)
    return regex_choice(["".join(digit(*span) for span in numeral) for numeral in numerals])


def digit_spans(first: int, last: int, *, width: int, base: int) -> Iterator[list[Span]]:
    """The zero-padded numerals of a range, as ranges of digits: 7 to 23 is 0[7-9], 1[0-9] and 2[0-3]."""
    while first <= last:
        free, size = 0, 1  # The last `free` digits take any value, which makes `size` numerals.
        while free < width - 1 and first % (size * base) == 0 and first + size * base - 1 <= last:
            free, size = free + 1, size * base
        head, low = divmod(first // size, base)
        count = min(base - low, (last + 1 - first) // size)
        spans = [(0, base - 1)] * free + [(low, low + count - 1)]
        while len(spans) < width:
            head, digit = divmod(head, base)
            spans.append((digit, digit))
        yield spans[::-1]
        first += count * size
