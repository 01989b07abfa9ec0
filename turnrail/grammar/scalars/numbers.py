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
_FLOAT_DIGITS = 17  # This many digits tell any two floats apart.
_EXACT_DIGITS = 15  # Floats hold every whole number of this many digits.
_MAX_LISTED = 256  # Up to this many multiples are written out one by one.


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


def number_fragment(limits: NumberLimits, digits: int) -> Fragment | None:
    """None if no number fits. A run of digits is at most `digits` long, unless the bounds need more."""
    # The `repr` is for the cache: 1e23 equals a certain integer, yet as written they are different bounds.
    return _fragment(limits, digits, repr(limits))


@remembered(LRUCache(512))
def _fragment(limits: NumberLimits, digits: int, _written: str) -> Fragment | None:
    if limits.minimum == math.inf or limits.maximum == -math.inf:
        return None
    if limits.multiples:
        return _multiples(limits, digits)
    sides = _sides(limits)
    positive = _unsigned(sides[0], limits.integer, digits)
    negative = _unsigned(sides[1], limits.integer, digits) if len(sides) == 2 else []
    if not positive and not negative:
        return _fragment(limits, _FLOAT_DIGITS, _written) if digits < _FLOAT_DIGITS else None
    return _as_fragment(signed(positive, negative), exact=True)


def _as_fragment(node: Node, *, exact: bool) -> Fragment:
    rules = Rules()
    return Fragment(rules.add("number", as_expression(node)), rules, exact)


def _sides(limits: NumberLimits) -> list[_Range]:
    """The bounds of a number without a sign and, if a minus is allowed, the bounds of what follows one."""
    whole, real = _at_least(limits.minimum, limits.exclusive_minimum)
    mirrored_maximum = None if limits.maximum is None else -limits.maximum
    mirrored_whole, mirrored_real = _at_least(mirrored_maximum, limits.exclusive_maximum)
    positive = _Range((whole, None if mirrored_whole is None else -mirrored_whole), (real, -mirrored_real))
    negative = _Range((mirrored_whole, None if whole is None else -whole), (mirrored_real, -real))
    return [positive] if limits.minimum is not None and limits.minimum >= 0 else [positive, negative]


def _at_least(bound: Number | None, exclusive: bool) -> tuple[int | None, Fraction]:
    """The least integer and the least decimal that meet a lower bound. The decimal may exceed all floats."""
    if bound is None or bound == -math.inf:
        return None, -_LARGEST
    strictest = max(Fraction(bound), as_written(bound))
    whole = math.floor(strictest) + 1 if exclusive else math.ceil(strictest)
    # Parsing keeps order, so a decimal at or above the first float that fits parses into one that fits.
    nearest = float(max(-_LARGEST, min(bound, _LARGEST)))
    if nearest < bound or (exclusive and nearest == bound):
        nearest = math.nextafter(nearest, math.inf)
    return whole, 2 * _LARGEST if nearest == math.inf else max(as_written(nearest), as_written(bound))


def _widened(digits: int, value: int) -> int:
    """`digits`, or if the value needs more, one more than it needs."""
    return digits if value < 10**digits else len(str(value)) + 1


def _capped(low: int | None, high: int | None, digits: int) -> tuple[int, int]:
    """The part of a range that is not negative and has few enough digits."""
    low = max(low or 0, 0)
    cap = 10 ** _widened(digits, low) - 1
    return low, cap if high is None else min(high, cap)


def _unsigned(bounds: _Range, integer: bool, digits: int) -> list[Node]:
    found = list(integers(*_capped(*bounds.whole, digits)))
    low, high = max(bounds.real[0], Fraction(0)), bounds.real[1]
    if integer or low > high:
        return found
    _, cap = _capped(int(low), None, digits)
    if low > _SMALLEST or high < _LARGEST or digits > 200:  # Far more digits could overflow before `e99`.
        found += decimals(low, min(high, cap + 1 - Fraction(1, 10**digits)), digits)
        return [*found, *scientific(max(low, _SMALLEST), high, digits)]
    # With no bound but zero, any mantissa takes a two-digit exponent, and one below 10 takes a longer one.
    mantissa = any_of([*found, *decimals(low, cap + 1 - Fraction(1, 10**digits), digits)])
    scaled = Sequence((mantissa, Repeat(exponent(-99, 99), 0, 1)))
    leading = any_of([*integers(1, 9), *decimals(Fraction(1), 10 - Fraction(1, 10**digits), digits)])
    return [scaled, Sequence((leading, any_of([exponent(-323, -100), exponent(100, 307)])))]


def _multiples(limits: NumberLimits, digits: int) -> Fragment | None:
    steps = [as_written(multiple) for multiple in limits.multiples]
    if limits.integer:
        steps.append(Fraction(1))
    step = Fraction(math.lcm(*(s.numerator for s in steps)), math.gcd(*(s.denominator for s in steps)))
    sides = _sides(limits)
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
    """The multiples without an exponent. The step is `unit` with its point moved `shift` places left."""
    shift = next(shift for shift in count() if (step * 10**shift).denominator == 1)
    unit, places = int(step * 10**shift), max(shift, 0 if integer else 1)
    zeros = Repeat(one_of(Chars.of("0")), 0, max(digits - places, 0))

    def spelled(width: int, pointed: dict[int, int], *, listed: bool = False) -> Node:
        """The multiples alone if `listed`, and otherwise all numerals from the first multiple to the last.

        An integer has up to `width` digits. `pointed` maps the digits after a point to the digits before it.
        """

        def spans(side: _Range, width: int) -> list[tuple[Fraction, Fraction]]:
            found = _multipliers(side, step, width, integer)
            if listed or not found:
                return [(n * step, n * step) for n in found]
            return [(found[0] * step, found[-1] * step)]

        ways: list[list[Node]] = [[], []]
        for nodes, side in zip(ways, sides, strict=False):
            for low, high in spans(side, width):
                nodes += integers(math.ceil(low), math.floor(high))
            for after, before in pointed.items() if places else ():
                if fractions := [n for span in spans(side, before) for n in decimals(*span, after)]:
                    nodes.append(Sequence((any_of(fractions), zeros)))
        return signed(*ways)

    multipliers = [_multipliers(side, step, digits, integer) for side in sides]
    total = sum(found.stop - found.start for found in multipliers if found)  # `len` would overflow.
    if not total:
        return None
    if unit == 1 and shift == places:  # Under a step such as 0.01, every numeral of that many places fits.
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
    digits = _widened(digits, int(step))
    if integer:
        first, last = _capped(*bounds.whole, digits)
        return range(math.ceil(first / step), math.floor(last / step) + 1)
    low = max(bounds.real[0], Fraction(0))
    high = min(bounds.real[1], Fraction(_capped(int(low), None, digits)[1]))
    return range(math.ceil(low / step), math.floor(high / step) + 1)
