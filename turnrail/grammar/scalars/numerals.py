"""The ways of writing the numbers in a range that is not negative, as expression trees.

A range is cut into pieces within which each digit varies on its own. Written as regexes:
    integers(7, 123)                            [7-9] | 1[01][0-9] | 12[0-3] | [1-9][0-9]
    decimals(Fraction(3, 2), Fraction(2), 2)    1[.][5-9][0-9]? | 2[.]0{1,2}
"""

import math
from collections.abc import Iterator
from fractions import Fraction
from itertools import groupby

from turnrail.grammar.scalars.characters import Chars
from turnrail.grammar.scalars.expression import Node, Repeat, Sequence, any_of, in_order, one_of
from turnrail.grammar.scalars.spelling import Span, digit_spans

_MINUS, _PLUS, _POINT, _E, _ZERO = (one_of(Chars.of(text)) for text in ("-", "+", ".", "eE", "0"))


def signed(positive: list[Node], negative: list[Node]) -> Node:
    if positive == negative:
        return Sequence((Repeat(_MINUS, 0, 1), any_of(positive)))
    return any_of([*positive, Sequence((_MINUS, any_of(negative)))] if negative else positive)


def integers(low: int, high: int) -> Iterator[Node]:
    if low == 0 and high >= 0:
        yield _ZERO
    low = max(low, 1)
    if low > high:
        return
    whole_widths = []  # The widths at which every numeral is in range share one alternative.
    for width in range(len(str(low)), len(str(high)) + 1):
        first, last = 10 ** (width - 1), 10**width - 1
        if low <= first and last <= high:
            whole_widths.append(width)
        else:
            for spans in digit_spans(max(low, first), min(high, last), width=width, base=10):
                yield in_order(_numeral(spans))
    if whole_widths:
        yield Sequence((_digit((1, 9)), Repeat(_digit((0, 9)), whole_widths[0] - 1, whole_widths[-1] - 1)))


def decimals(low: Fraction, high: Fraction, places: int) -> Iterator[Node]:
    """The numerals with a point and at most `places` digits after it."""
    for wholes, fractions in _pieces(low, high, 10**places):
        yield Sequence((any_of([*integers(*wholes)]), _POINT, any_of([*_fractions(*fractions, places)])))


def scientific(low: Fraction, high: Fraction, places: int) -> Iterator[Node]:
    """The numerals with one digit before the point and an exponent, as in `json.dumps`. `low` is not 0."""
    if low > high:
        return
    first, last = magnitude(low), magnitude(high)
    one, almost_ten = Fraction(1), 10 - Fraction(1, 10**places)
    least, most = low / Fraction(10) ** first, min(high / Fraction(10) ** last, almost_ten)
    # A piece is a range of mantissas and a range of exponents. Only the outer exponents limit the mantissa.
    if first == last:
        pieces = [(least, most, first, last)]
    elif least == one:
        pieces = [(one, almost_ten, first, last - 1), (one, most, last, last)]
    else:
        pieces = [(one, almost_ten, first + 1, last - 1), (one, most, last, last)]
        pieces.append((least, almost_ten, first, first))
    for start, end, lowest, highest in pieces:
        mantissas = [*integers(math.ceil(start), math.floor(end)), *decimals(start, end, places)]
        if mantissas and lowest <= highest:
            yield Sequence((any_of(mantissas), exponent(lowest, highest)))


def exponent(lowest: int, highest: int) -> Node:
    """`e` and a power within the range. A leading zero is allowed, since `json.dumps` writes 1e-05."""
    signs = (Repeat(_PLUS, 0, 1), max(lowest, 0), highest), (_MINUS, max(-highest, 0), -lowest)
    ways: list[Node] = [
        Sequence((sign, Repeat(_ZERO, 0, 1 if low < 10 else 0), any_of([*integers(low, high)])))
        for sign, low, high in signs
        if low <= high
    ]
    return Sequence((_E, any_of(ways)))


def magnitude(value: Fraction) -> int:
    """The exponent of a value above zero, when it is written with one digit before the point."""
    guess = len(str(value.numerator)) - len(str(value.denominator))
    return guess - 1 if value < Fraction(10) ** guess else guess


def _digit(span: Span) -> Node:
    return one_of(Chars.between(ord("0") + span[0], ord("0") + span[1]))


def _runs(spans: list[Span]) -> list[tuple[Node, int]]:
    return [(_digit(span), len(list(run))) for span, run in groupby(spans)]


def _numeral(spans: list[Span]) -> list[Node]:
    return [Repeat(digit, count, count) for digit, count in _runs(spans)]


def _fractions(low: int, high: int, places: int) -> Iterator[Node]:
    """The digits after the point. They may stop early wherever all the remaining digits could be zeros."""
    for spans in digit_spans(low, high, width=places, base=10):
        needed = max((place + 1 for place, span in enumerate(spans) if span[0]), default=0)
        head = _numeral(spans[:needed])
        if needed == places:
            yield in_order(head)
        for index, (digit, count) in enumerate(_runs(spans[needed:])):
            yield in_order([*head, Repeat(digit, 0 if head and not index else 1, count)])
            head.append(Repeat(digit, count, count))


def _pieces(low: Fraction, high: Fraction, scale: int) -> Iterator[tuple[Span, Span]]:
    """Ranges of whole parts, each with its fractions in units of `1 / scale`. The ends may be partial."""
    first, start = divmod(math.ceil(low * scale), scale)
    last, end = divmod(math.floor(high * scale), scale)
    if first == last and start <= end:
        yield (first, last), (start, end)
    elif first < last:
        if start:
            yield (first, first), (start, scale - 1)
        first_full = first if start == 0 else first + 1
        last_full = last if end == scale - 1 else last - 1
        if first_full <= last_full:
            yield (first_full, last_full), (0, scale - 1)
        if end < scale - 1:
            yield (last, last), (0, end)
