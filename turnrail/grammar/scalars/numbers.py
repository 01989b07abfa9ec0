"""JSON numbers within bounds, exact as decimals and also once they are parsed into floats."""

import math
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from itertools import count

from turnrail.grammar.ebnf import Fragment, Rules
from turnrail.grammar.scalars.automaton import MAX_STATES, Automaton, TooLarge, explore
from turnrail.grammar.scalars.characters import Chars
from turnrail.grammar.scalars.determinize import determinize, ecma
from turnrail.grammar.scalars.emit import as_expression, as_rules
from turnrail.grammar.scalars.expression import Node, Repeat, Sequence, any_of
from turnrail.grammar.scalars.numerals import decimals, exponent, integers, scientific, signed
from turnrail.grammar.scalars.spelling import Span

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


@lru_cache(maxsize=512)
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


def _as_written(number: Number) -> Fraction:
    return Fraction(repr(number)) if isinstance(number, float) else Fraction(number)


def _at_least(bound: Number | None, exclusive: bool) -> tuple[int | None, Fraction]:
    if bound is None or bound == -math.inf:
        return None, -_LARGEST
    strictest = max(Fraction(bound), _as_written(bound))
    whole = math.floor(strictest) + 1 if exclusive else math.ceil(strictest)
    # Parsing rounds monotonically, so a decimal is safe from the spelling of the first float that fits.
    nearest = float(max(-_LARGEST, min(bound, _LARGEST)))
    if nearest < bound or (exclusive and nearest == bound):
        nearest = math.nextafter(nearest, math.inf)
    return whole, 2 * _LARGEST if nearest == math.inf else max(_as_written(nearest), _as_written(bound))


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
    steps = [_as_written(multiple) for multiple in limits.multiples] + [Fraction(1)] * limits.integer
    step = Fraction(math.lcm(*(s.numerator for s in steps)), math.gcd(*(s.denominator for s in steps)))
    shift = next(shift for shift in count() if (step * 10**shift).denominator == 1)
    unit, bounds = int(step * 10**shift), _Range.of(limits)
    places = max(shift, 0 if limits.integer else 1)
    width = min(digits, _EXACT_DIGITS - places) if places < _EXACT_DIGITS else 1
    width = max(width, len(str(int(step))) + 1 if step >= 10**width else 0)
    positive, negative = (_multipliers(side, step, width, limits.integer) for side in (bounds, -bounds))
    negative = range(max(negative.start, 1), negative.stop)
    if not positive and not negative:
        return None
    # Validators divide floats: to them 0.07 is no multiple of 0.01.
    exact = all(Fraction(multiple) == _as_written(multiple) for multiple in limits.multiples)
    if places or any(isinstance(multiple, float) for multiple in limits.multiples):
        exact &= max(positive.stop - 1, negative.stop - 1) * unit < 2**53

    def written(spans: Iterable[Span]) -> list[Node]:
        found: list[Node] = []
        for first, last in spans:
            low, high = first * step, last * step
            found += integers(math.ceil(low), math.floor(high))
            found += decimals(low, high, places) if places else ()
        return found

    sides = positive, negative
    if unit > 1 and sum(max(side.stop - side.start, 0) for side in sides) <= _MAX_LISTED:
        return _as_fragment(signed(*(written((n, n) for n in side) for side in sides)), exact=exact)
    spelled = signed(*(written([(side[0], side[-1])] if side else []) for side in sides))
    if unit == 1 and shift == places:
        return _as_fragment(spelled, exact=exact)
    try:
        automaton = determinize(spelled, ecma, search=False)[0] & _divisible(unit, shift)
    except TooLarge:
        return _as_fragment(spelled, exact=False)
    rules = Rules()
    return Fragment(as_rules(rules, automaton), rules, exact)


def _multipliers(bounds: _Range, step: Fraction, digits: int, integer: bool) -> range:
    """The counts of `step` that lie within the bounds, from zero up."""
    if integer:
        first, last = _capped(*bounds.whole, digits)
        return range(math.ceil(first / step), math.floor(last / step) + 1)
    low = max(bounds.real[0], Fraction(0))
    high = min(bounds.real[1], Fraction(_capped(int(low), None, digits)[1]))
    return range(math.ceil(low / step), math.floor(high / step) + 1)


def _divisible(unit: int, places: int) -> Automaton:
    """The numerals that are a multiple of `unit` once their point has moved `places` to the right."""
    if unit > MAX_STATES:
        raise TooLarge

    def step(state: tuple[int, int | None]) -> Iterator[tuple[Chars, tuple[int, int | None]]]:
        remainder, read = state
        if read is None:
            yield Chars.of("-"), state
            yield Chars.of("."), (remainder, 0)
        if read is None or read < places:
            for digit in range(10):
                following = (remainder * 10 + digit) % unit, None if read is None else read + 1
                yield Chars.between(ord("0") + digit, ord("0") + digit), following
        else:
            yield Chars.of("0"), state

    start: tuple[int, int | None] = 0, None
    return explore(start, step, lambda state: state[0] * 10 ** (places - (state[1] or 0)) % unit == 0)
