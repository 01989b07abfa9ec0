"""How characters are written: raw, or between the quotes of JSON or of Python.

An automaton for such a string reads an escape as one symbol, the character's code point plus `LIMIT`. So it
counts characters and not bytes, and an escape breaks up a forbidden word.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from json.encoder import encode_basestring

from turnrail.grammar.scalars.automaton import Automaton
from turnrail.grammar.scalars.characters import ANY, ASCII, LIMIT, Chars

Span = tuple[int, int]

SYMBOLS = ANY | ANY.shifted(LIMIT)

_ESCAPED = Chars.between(LIMIT, 2 * LIMIT)
_USUALLY_PLAIN = Chars.between(0x20, 0x7E) - Chars.of('"\\/')
_SHORT_ESCAPES = dict(zip('"\\/\b\f\n\r\t', '"\\/bfnrt', strict=True))
_PYTHON_ESCAPES = {"'": "'", "\a": "a", "\v": "v"}
_ONE_BYTE = Chars.between(0, 0xFF)
_BASIC_PLANE = Chars.between(0, 0xFFFF)
_FIRST_OF_A_LENGTH = Chars.of("\u0800\U00010000")  # The first characters of three and of four bytes in UTF-8.
_MAX_ESCAPED_RANGES = 24


@dataclass(frozen=True)
class Quotes:
    """A kind of string literal. Every kind takes JSON's escapes."""

    mark: str
    python: bool = False
    """Whether it takes Python's escapes too."""
    multiline: bool = False
    """Whether a line end, or any other control character but NUL, may stand in it unescaped."""

    @property
    def unescaped(self) -> Chars:
        return ANY - Chars.between(0, 0 if self.multiline else 0x1F) - Chars.of(self.mark + "\\")

    @property
    def short_escapes(self) -> dict[str, str]:
        """The letter that follows the backslash, for each character that has one."""
        escapes = _SHORT_ESCAPES | (_PYTHON_ESCAPES if self.python else {})
        if self.mark != '"':
            del escapes["/"]  # Such a string cannot be JSON, and to Python `\/` is two characters.
        return escapes

    def escape(self, text: str) -> str:
        """The usual way to write a text between these quotes."""
        inside = encode_basestring(text)[1:-1]
        return inside if self.mark == '"' else inside.replace('\\"', '"').replace("'", "\\'")


JSON_QUOTES = Quotes('"')


def in_quotes(automaton: Automaton, quotes: Quotes, forbidden: tuple[str, ...]) -> Automaton:
    """The same values, as the inside of a string literal."""
    unescaped = quotes.unescaped
    usually_plain = _USUALLY_PLAIN - Chars.of("'") if quotes.python else _USUALLY_PLAIN
    # Escaping its first or last character is how a value can still hold a forbidden word.
    needless = usually_plain - Chars.of(end for word in forbidden for end in (word[0], word[-1]))
    # The escape `\/` holds a plain slash, which could begin a forbidden word.
    unsafe = Chars.of("/" for word in forbidden if word.startswith("/"))

    def symbols(chars: Chars) -> Chars:
        # Needless escapes would cost rules, and would leave no token forced. Free text alone keeps them all.
        escapable = (chars if chars == ANY else chars - needless) - unsafe
        if len(escapable) > 2 * _MAX_ESCAPED_RANGES:
            escapable &= ASCII
        return (chars & unescaped) | escapable.shifted(LIMIT)

    edges = tuple(tuple((symbols(chars), target) for chars, target in row) for row in automaton.edges)
    return Automaton(edges, automaton.accepting)


def escape_proof_part(word: str, quotes: Quotes) -> str:
    r"""A part of a forbidden word that no quote or escape can help to spell, as `\n` helps to spell `no`."""
    pieces = re.split(r"""["'\\]""" if quotes.python else r'["\\]', word)
    in_escapes = "0123456789abcdefABCDEFnrtu" + ("vxU" if quotes.python else "")
    part = max((piece.lstrip(in_escapes) for piece in pieces), key=len)
    if not part:
        raise ValueError(f"{word!r} cannot be kept out of a quoted string")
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
def escape_regex(chars: Chars, quotes: Quotes) -> str:
    """A regex for what follows the backslash in an escape of these characters, with no lone surrogate."""
    letters = Chars.of(letter for plain, letter in quotes.short_escapes.items() if chars.has(ord(plain)))
    units = [_hex(first, last) for first, last in (chars & _BASIC_PLANE).ranges()]
    for first, last in (chars - _BASIC_PLANE).shifted(-0x10000).ranges():
        # A surrogate pair is a numeral of two digits in base 1024.
        for (a, b), (c, d) in digit_spans(first, last, width=2, base=1024):
            units.append(rf"{_hex(0xD800 + a, 0xD800 + b)}\\u{_hex(0xDC00 + c, 0xDC00 + d)}")
    forms = [regex_class(letters)] if letters else []
    forms.append("u" + regex_choice(units))
    if quotes.python:
        for letter, width, some in ("x", 2, chars & _ONE_BYTE), ("U", 8, chars - _BASIC_PLANE):
            if some:
                forms.append(letter + regex_choice([_hex(*span, width) for span in some.ranges()]))
    return regex_choice(forms)


def _hex(first: int, last: int, width: int = 4) -> str:
    def digit(low: int, high: int) -> str:
        digits = "0123456789abcdef"[low : high + 1]
        return regex_class(Chars.of(digits + digits.upper()))

    numerals = digit_spans(first, last, width=width, base=16)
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
