"""Building the rules of one schema's strings and numbers, for as long as its budget of work lasts."""

from collections.abc import Callable, Hashable
from functools import partial

from turnrail.cancellation import checkpoint
from turnrail.grammar.ebnf import Fragment
from turnrail.grammar.scalars import effort
from turnrail.grammar.scalars.conditions import StringLimits
from turnrail.grammar.scalars.expression import BadPattern, TooSlow
from turnrail.grammar.scalars.numbers import NumberLimits, number_fragment
from turnrail.grammar.scalars.spelling import Quotes
from turnrail.grammar.scalars.strings import string_fragment
from turnrail.grammar.schema import limits

# Writing the rules out is charged by their length. The rates were fitted to measured times.
_EFFORT_PER_FRAGMENT = 500
_EFFORT_PER_CHARACTER = {"string": 0.5, "number": 1.5}


class Unaffordable(Exception):
    """These limits get no rules. The caller falls back on looser limits, and the final check decides."""


class ScalarBudget:
    """Its methods give None where no value fits. Limits that recur are charged once."""

    def __init__(self) -> None:
        self._left: float = limits.EFFORT_BUDGET
        self._charged: set[Hashable] = set()

    def string(
        self, wanted: StringLimits, *, quoted: Quotes | bool, forbidden: tuple[str, ...]
    ) -> Fragment | None:
        build = partial(string_fragment, wanted, quoted=quoted, forbidden=forbidden)
        # All kinds of quotes are charged as one, so that a notation with two is as exact as JSON.
        return self._build((wanted, bool(quoted), forbidden), build, _EFFORT_PER_CHARACTER["string"])

    def number(self, wanted: NumberLimits, digits: int) -> Fragment | None:
        return self._build(wanted, partial(number_fragment, wanted, digits), _EFFORT_PER_CHARACTER["number"])

    def _build(self, key: Hashable, build: Callable[[], Fragment | None], rate: float) -> Fragment | None:
        is_new = key not in self._charged
        if is_new and self._left <= 0:
            raise Unaffordable
        checkpoint()
        before = effort.spent()
        try:
            fragment = build()
        except TooSlow:
            raise
        except BadPattern:
            self._left -= limits.EFFORT_BUDGET / 4  # A failure is costly, so only a few are allowed.
            raise Unaffordable from None
        if is_new:
            self._charged.add(key)
            size = sum(map(len, fragment.rules.definitions.values())) if fragment else 0
            self._left -= effort.spent() - before + _EFFORT_PER_FRAGMENT + rate * size
        return fragment
