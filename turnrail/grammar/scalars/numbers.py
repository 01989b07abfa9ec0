"""JSON numbers within bounds, exact as decimals and also once they are parsed into floats."""

import math
import sys
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import count

from cachetools import LRUCache

from turnrail.grammar.ebnf import EMPTY, Fragment, Rules, sequence
from turnrail.grammar.scalars.automaton import TooLarge
from turnrail.grammar.scalars.characters import Chars
from turnrail.grammar.scalars.determinize import determinize, ecma
from turnrail.grammar.scalars.effort import remembered
from turnrail.grammar.scalars.emit import as_expression, as_rules
from turnrail.grammar.scalars.expression import Node, Repeat, Sequence, any_of, one_of
from turnrail.grammar.scalars.multiples import as_written, divisible, scientific_multiples
from turnrail.grammar.scalars.numerals import decimals, exponent, integers, scientific, signed

Number = int | float

_LARGEST = Fraction(repr(sys.float_info.max))
_SMALLEST = Fraction(repr(math.ulp(0.0)))
_FLOAT_DIGITS = 17
_EXACT_DIGITS = 15  # Floats hold every whole number of this many digits.
_MAX_LISTED = 256


@dataclass(frozen=True, slots=True)
class NumberLimits:
    integer: bool = False
    minimum: Number | None = None
    maximum: Number | None = None
    exclusive_minimum: bool = False
    exclusive_maximum: bool = False
    multiples: tuple[Number, ...] = ()


@dataclass(frozen=True, slots=True)
class _Range:
    """Closed bounds for each way of parsing a number: as an integer, and as a float."""

    whole: tuple[int | None, int | None]
    real: tuple[Fraction, Fraction]

    @staticmethod
    def of(limits: NumberLimits) -> "_Range":
        whole_low, real_low = _at_least(limits.minimum, limits.exclusive_minimum)
        whole_high, real_high = _at_least(_negated(limits.maximum), limits.exclusive_maximum)
        return _Range((whole_low, None if whole_high is None else -whole_high), (real_low, -real_high))

    def __neg__(self) -> "_Range":
        low, high = (None if bound is None else -bound for bound in self.whole)
        return _Range((high, low), (-self.real[1], -self.real[0]))


def number_fragment(limits: NumberLimits, digits: int) -> Fragment | None:
    """None if no number fits. A run of digits is at most `digits` long, unless the bounds need more."""
    # 1e23 and an integer may be equal as keys, yet be different bounds as they are written.
    return _fragment(limits, digits, repr(limits))


@remembered(LRUCache(512))
def _fragment(limits: NumberLimits, digits: int, _written: str) -> Fragment | None:
    if limits.minimum == math.inf or limits.maximum == -math.inf:
        return None
    if limits.multiples:
        return _multiples(limits, digits)
    bounds = _Range.of(limits)
    positive, negative = (_magnitudes(side, limits.integer, digits) for side in (bounds, -bounds))
    if limits.minimum is not None and limits.minimum >= 0:
        negative = []
    if not positive and not negative:
        return _fragment(limits, _FLOAT_DIGITS, _written) if digits < _FLOAT_DIGITS else None
    return _as_fragment(signed(positive, negative), exact=True)


def _as_fragment(node: Node, *, exact: bool) -> Fragment:
    rules = Rules()
    return Fragment(rules.add("number", as_expression(node)), rules, exact)


def _negated(bound: Number | None) -> Number | None:
    return None if bound is None else -bound


def _at_least(bound: Number | None, exclusive: bool) -> tuple[int | None, Fraction]:
    if bound is None or bound == -math.inf:
        return None, -_LARGEST
    strictest = max(Fraction(bound), as_written(bound))
    whole = math.floor(strictest) + 1 if exclusive else math.ceil(strictest)
    # Parsing rounds monotonically, so a decimal is safe from the spelling of the first float that fits.
    nearest = float(max(-_LARGEST, min(bound, _LARGEST)))
    if nearest < bound or (exclusive and nearest == bound):
        nearest = math.nextafter(nearest, math.inf)
    return whole, 2 * _LARGEST if nearest == math.inf else max(as_written(nearest), as_written(bound))


def _capped(low: int | None, high: int | None, digits: int) -> tuple[int, int]:
    """The part of a range that is not negative and has few enough digits."""
    low = max(low or 0, 0)
    cap = 10 ** max(digits, len(str(low)) + (low >= 10**digits)) - 1
    return low, cap if high is None else min(high, cap)


def _magnitudes(bounds: _Range, integer: bool, digits: int) -> list[Node]:
    found = list(integers(*_capped(*bounds.whole, digits)))
    low, high = max(bounds.real[0], Fraction(0)), bounds.real[1]
    if integer or low > high:
        return found
    _, cap = _capped(int(low), None, digits)
    if low > _SMALLEST or high < _LARGEST or digits > 200:
        found += decimals(low, min(high, cap + 1 - Fraction(1, 10**digits)), digits)
        return [*found, *scientific(max(low, _SMALLEST), high, digits)]
    # Any mantissa may take an exponent that can neither overflow nor, where zero is out, underflow.
    mantissa = any_of([*found, *decimals(low, cap + 1 - Fraction(1, 10**digits), digits)])
    scaled = Sequence((mantissa, Repeat(exponent(-99, 99), 0, 1)))
    leading = any_of([*integers(1, 9), *decimals(Fraction(1), 10 - Fraction(1, 10**digits), digits)])
    return [scaled, Sequence((leading, any_of([exponent(-323, -100), exponent(100, 307)])))]


def _multiples(limits: NumberLimits, digits: int) -> Fragment | None:
    steps = [as_written(multiple) for multiple in limits.multiples] + [Fraction(1)] * limits.integer
    step = Fraction(math.lcm(*(s.numerator for s in steps)), math.gcd(*(s.denominator for s in steps)))
    bounds = _Range.of(limits)
    sides = [bounds] if limits.minimum is not None and limits.minimum >= 0 else [bounds, -bounds]
    plain = _plain_multiples(step, sides, digits, integer=limits.integer)
    if plain is None or limits.integer:
        return plain
    ways, places = [plain.expression], min(digits, _EXACT_DIGITS - 1)
    ranges = [(max(side.real[0], step), side.real[1]) for side in sides]
    found = {ends: scientific_multiples(plain.rules, step, *ends, places) for ends in dict.fromkeys(ranges)}
    for sign, ends in zip((EMPTY, '"-"'), ranges, strict=False):
        if rule := found[ends]:
            ways.append(sequence(sign, rule))
    return Fragment(plain.rules.add("number", " | ".join(ways)), plain.rules, plain.exact)


def _plain_multiples(step: Fraction, sides: list[_Range], digits: int, *, integer: bool) -> Fragment | None:
    """The multiples that have no exponent. `sides` are the bounds above zero and, mirrored, those below."""
    shift = next(shift for shift in count() if (step * 10**shift).denominator == 1)
    unit, places = int(step * 10**shift), max(shift, 0 if integer else 1)
    zeros = Repeat(one_of(Chars.of("0")), 0, max(digits - places, 0))

    def counts(side: _Range, width: int) -> range:
        return _multipliers(
            side, step, max(width, len(str(int(step))) + 1 if step >= 10**width else 0), integer
        )

    def spelled(width: int, pointed: dict[int, int], *, listed: bool = False) -> Node:
        """`width` digits without a point. With one, `pointed` gives the digits before it by those after."""

        def spans(found: range) -> list[tuple[Fraction, Fraction]]:
            ends = [(n, n) for n in found] if listed else [(found[0], found[-1])] if found else []
            return [(first * step, last * step) for first, last in ends]

        ways: list[list[Node]] = [[], []]
        for nodes, side in zip(ways, sides, strict=False):
            for low, high in spans(counts(side, width)):
                nodes += integers(math.ceil(low), math.floor(high))
            for after, before in pointed.items() if places else ():
                if fractions := [n for span in spans(counts(side, before)) for n in decimals(*span, after)]:
                    nodes.append(Sequence((any_of(fractions), zeros)))
        return signed(*ways)

    total = sum(max(found.stop - found.start, 0) for found in (counts(side, digits) for side in sides))
    if not total:
        return None
    if unit == 1 and shift == places:
        return _as_fragment(spelled(digits, {places: digits}), exact=True)
    if total <= _MAX_LISTED:
        return _as_fragment(spelled(digits, {places: digits}, listed=True), exact=True)
    # A client parses a numeral with a point into a float, and a long one would round to no multiple.
    short = {after: min(digits, max(_EXACT_DIGITS - after, 1)) for after in (min(places, 2), places)}
    # The automaton has a state for each remainder at each digit, so a large unit may fit only with fewer.
    for width in dict.fromkeys([digits, short[places]]):
        with suppress(TooLarge):
            automaton = divisible(unit, shift) & determinize(spelled(width, short), ecma, search=False)[0]
            rules = Rules()
            return Fragment(as_rules(rules, automaton), rules, exact=True)
    return _as_fragment(spelled(digits, short), exact=False)


def _multipliers(bounds: _Range, step: Fraction, digits: int, integer: bool) -> range:
    """The counts of `step` that lie within the bounds, from zero up."""
    if integer:
        first, last = _capped(*bounds.whole, digits)
        return range(math.ceil(first / step), math.floor(last / step) + 1)
    low = max(bounds.real[0], Fraction(0))
    high = min(bounds.real[1], Fraction(_capped(int(low), None, digits)[1]))
    return range(math.ceil(low / step), math.floor(high / step) + 1)
