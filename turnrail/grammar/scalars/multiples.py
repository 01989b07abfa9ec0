"""Multiples of a step, computed in decimals: 19.99 is a multiple of 0.01, although in floats it is not.

A step of 0.25 is a unit of 25 at 2 places. `divisible(25, 2)` reads 1.75 as 175, and keeps only the remainder
by 25 after each digit: 1, 17, 0. It accepts 1.5 too, since the missing place turns the remainder 15 into 150.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache

from turnrail.grammar.ebnf import Rules, sequence
from turnrail.grammar.scalars.automaton import MAX_STATES, Automaton, TooLarge, explore
from turnrail.grammar.scalars.characters import Chars
from turnrail.grammar.scalars.emit import as_expression
from turnrail.grammar.scalars.numerals import exponent, magnitude

_MANTISSA_STATES = 100


def as_written(number: float) -> Fraction:
    """The shortest decimal that parses to a float, which is what its author wrote."""
    return Fraction(repr(number)) if isinstance(number, float) else Fraction(number)


def is_multiple(value: float, step: float) -> bool:
    return as_written(value) % as_written(step) == 0


def divisible(unit: int, places: int) -> Automaton:
    """The numerals that are a multiple of `unit` once their point has moved `places` to the right."""
    if unit > MAX_STATES:
        raise TooLarge

    def step(state: tuple[int, int | None]) -> Iterator[tuple[Chars, tuple[int, int | None]]]:
        remainder, read = state  # `read` counts the digits past the point, and is None before the point.
        if read is None:
            yield Chars.of("-"), state
            yield Chars.of("."), (remainder, 0)
        if read is None or read < places:
            for digit in range(10):
                following = (remainder * 10 + digit) % unit, None if read is None else read + 1
                yield Chars.of(str(digit)), following
        else:
            yield Chars.of("0"), state

    start: tuple[int, int | None] = 0, None
    return explore(start, step, lambda state: state[0] * 10 ** (places - (state[1] or 0)) % unit == 0)


def scientific_multiples(
    rules: Rules, step: Fraction, low: Fraction, high: Fraction, places: int
) -> str | None:
    """The multiples from `low` to `high`, both above zero, with one digit before the point and an exponent.

    Any mantissa may be written, and decides which exponents can follow. Under a step of 0.05, `1.5` takes
    an exponent of -1 or more, `1.2` likewise, and `1.23` one of 1 or more.
    """
    return _Mantissas(rules, step, low, high, places).after(0, -1) if low <= high else None


class _Mantissas:
    """A rule for each start of a mantissa. Starts that leave the same choices share one."""

    def __init__(self, rules: Rules, step: Fraction, low: Fraction, high: Fraction, places: int) -> None:
        self._rules = rules
        # The step is `unit` times ten to the power of `scale`, and `unit` does not end in a zero.
        self._scale = magnitude(step)
        while (step / Fraction(10) ** self._scale).denominator > 1:
            self._scale -= 1
        self._unit = int(step / Fraction(10) ** self._scale)
        # Each place takes a rule for every remainder, so a large unit gets fewer places.
        self._places = min(places, max(_MANTISSA_STATES // self._unit, 2))
        self._lowest, self._highest = magnitude(low), magnitude(high)
        # The mantissas of the two bounds, scaled to compare with the digits read after each number of places.
        shifts = range(self._places + 1)
        self._low = [low * Fraction(10) ** (read - self._lowest) for read in shifts]
        self._high = [high * Fraction(10) ** (read - self._highest) for read in shifts]
        self._bounds = [(int(low), int(high)) for low, high in zip(self._low, self._high, strict=True)]
        self._known: dict[tuple[int, ...], str | None] = {}

    def after(self, digits: int, read: int) -> str | None:
        """What may follow these digits, if anything. `read` of them are past the point (-1: no digit yet)."""
        ways = [] if read < 0 else list(self._endings(digits, read))
        onward = defaultdict(list)
        if read < self._places:
            for digit in range(1 if read < 0 else 0, 10):
                if rest := self._shared(digits * 10 + digit, read + 1):
                    onward[rest].append(str(digit))
        point = '"." ' if read == 0 else ""
        ways += [f"{point}[{''.join(choices)}] {rest}" for rest, choices in onward.items()]
        return self._rules.add("mantissa", " | ".join(ways)) if ways else None

    def _shared(self, digits: int, read: int) -> str | None:
        low, high = self._bounds[read]
        key = read, digits % self._unit, digits < low, digits == low, digits < high, digits == high
        if key not in self._known:
            self._known[key] = self.after(digits, read)
        return self._known[key]

    def _endings(self, digits: int, read: int) -> Iterator[str]:
        """Zeros, which change nothing, and then an exponent that makes a multiple within the bounds."""
        zeros = _zeros_to_divide(self._unit // math.gcd(digits, self._unit))
        if zeros is None:
            return
        lowest = self._lowest + 1 if digits < self._low[read] else self._lowest
        lowest = max(lowest, self._scale + read + zeros)
        highest = self._highest - 1 if digits > self._high[read] else self._highest
        if lowest <= highest:
            padding = '"0"{0,15}' if read else '("." "0"{1,15})?'
            yield sequence(padding, self._rules.add("exponent", _exponents(lowest, highest)))


def _zeros_to_divide(divisor: int) -> int | None:
    """The least n for which `divisor` divides 10**n, if there is one."""
    return next((zeros for zeros in range(divisor.bit_length()) if 10**zeros % divisor == 0), None)


@lru_cache(maxsize=1024)
def _exponents(lowest: int, highest: int) -> str:
    return as_expression(exponent(lowest, highest))
