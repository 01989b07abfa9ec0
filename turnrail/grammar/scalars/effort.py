"""Counting the work of building automata, which decides how exact a grammar is.

A clock would give one request different grammars on a busy machine and an idle one. So would a count that
left out cached work, so a cache remembers what each result cost and charges it again.
"""

import threading
from collections.abc import Callable, MutableMapping
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from cachetools import cached

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class _Meter(threading.local):
    units = 0


_meter = _Meter()


def spend(units: int) -> None:
    """A unit is about a microsecond."""
    _meter.units += units


def spent() -> int:
    """The units that this thread has spent so far. Only the difference of two readings means anything."""
    return _meter.units


def remembered(
    cache: MutableMapping[Any, Any],
) -> Callable[[Callable[_Arguments, _Result]], Callable[_Arguments, _Result]]:
    """Cache a function's results. The cache's values are pairs of a result and its cost."""

    def decorate(build: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
        @cached(cache, lock=threading.Lock())
        def with_cost(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> tuple[_Result, int]:
            before = _meter.units
            result = build(*arguments, **options)
            cost = _meter.units - before
            _meter.units = before  # `charged` spends the cost, on this call as on every later one.
            return result, cost

        @wraps(build)
        def charged(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
            result, cost = with_cost(*arguments, **options)
            spend(cost)
            return result

        return charged

    return decorate
