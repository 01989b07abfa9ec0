"""Sets of code points, and the named classes of the two regex dialects that a value must satisfy."""

import operator
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache

import numpy as np
import regex

LIMIT = 0x110000  # One past the last code point.


class Chars(tuple[int, ...]):
    """The points where membership flips: `[a-z]` is (97, 123). A tuple hashes quickly, which suits caches."""

    __slots__ = ()

    @staticmethod
    def of(text: Iterable[str]) -> "Chars":
        return Chars.covering((ord(character), ord(character)) for character in text)

    @staticmethod
    def between(first: int, last: int) -> "Chars":
        return Chars((first, last + 1))

    @staticmethod
    def covering(ranges: Iterable[tuple[int, int]]) -> "Chars":
        points: list[int] = []
        for first, last in sorted(ranges):
            if points and first <= points[-1]:
                points[-1] = max(points[-1], last + 1)
            else:
                points += first, last + 1
        return Chars(points)

    def ranges(self) -> Iterator[tuple[int, int]]:
        return ((self[index], self[index + 1] - 1) for index in range(0, len(self), 2))

    def has(self, point: int) -> bool:
        return bisect_right(self, point) % 2 == 1

    def size(self) -> int:
        return sum(self[1::2]) - sum(self[::2])

    def shifted(self, distance: int) -> "Chars":
        return Chars(point + distance for point in self)

    def __or__(self, other: "Chars") -> "Chars":
        if not self or not other:
            return self or other
        return _combine(self, other, operator.or_)

    def __and__(self, other: "Chars") -> "Chars":
        return _combine(self, other, operator.and_)

    def __sub__(self, other: "Chars") -> "Chars":
        return _combine(self, other, _only_first)


def _only_first(first: bool, second: bool) -> bool:
    return first and not second


@lru_cache(maxsize=4096)
def _combine(first: Chars, second: Chars, keep: Callable[[bool, bool], bool]) -> Chars:
    points: list[int] = []
    for point in sorted({*first, *second}):
        inside = len(points) % 2 == 1
        if keep(first.has(point), second.has(point)) != inside:
            points.append(point)
    return Chars(points)


NONE = Chars()
ANY = Chars((0, 0xD800, 0xE000, LIMIT))
"""All that UTF-8 can hold: no surrogates."""
ASCII = Chars.between(0, 0x7F)

_ECMA = {
    "d": "[0-9]",
    "w": "[0-9A-Z_a-z]",
    "s": r"[\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff]",
}


@cache
def _every_character() -> str:
    return np.arange(LIMIT, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


def _matched_by(pattern: re.Pattern[str] | regex.Pattern[str], end: int = LIMIT) -> Chars:
    runs = pattern.finditer(_every_character(), 0, end)
    return Chars(point for run in runs for point in run.span()) & ANY


@cache
def shorthand(letter: str) -> tuple[Chars, Chars]:
    r"""The characters of `\d`, `\w`, `\s`, `\D`, `\W` or `\S`: first in ECMA-262, then in Python."""
    if letter.isupper():
        ecma, python = shorthand(letter.lower())
        return ANY - ecma, ANY - python
    return _matched_by(re.compile(_ECMA[letter] + "+"), 0x10000), _matched_by(re.compile(rf"\{letter}+"))


@lru_cache(maxsize=256)
def unicode_property(name: str) -> Chars | None:
    try:
        return _matched_by(regex.compile(rf"\p{{{name}}}+"))
    except regex.error:
        return None


@cache
def _other_cases() -> tuple[dict[int, set[str]], dict[int, set[str]]]:
    """The cases of each letter: as a plain pair for ECMA-262, and as Python's wider group (s, S and ſ)."""
    pairs: dict[int, set[str]] = {}
    groups: dict[int, set[str]] = {}
    by_capital: dict[str, set[str]] = defaultdict(set)
    for point, character in enumerate(_every_character()[:0x20000]):
        lower, upper = character.lower(), character.upper()
        if lower != upper:
            groups[point] = by_capital[lower[0].upper()]
            groups[point].add(character)
            if character == upper and len(lower) == 1 and lower.upper() == upper:
                pairs[point] = pairs[ord(lower)] = {lower, upper}
    return pairs, groups


@lru_cache(maxsize=1024)
def any_case(chars: Chars, *, python: bool) -> Chars:
    pairs, groups = _other_cases()
    others = groups if python else pairs
    points: Iterable[int] = filter(chars.has, others)
    if chars.size() < len(others):  # Go through whichever of the two is smaller.
        points = (point for first, last in chars.ranges() for point in range(first, last + 1))
    return chars | Chars.of(other for point in points for other in others.get(point, ()))
