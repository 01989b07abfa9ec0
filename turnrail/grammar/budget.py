"""How much processor time one generation may spend in its matcher.

An ambiguous grammar such as `s: s s | /[a-z]+/` makes each token cost more than the one before, without
limit. An ordinary grammar has a few slow masks, where they are compiled on first use, and then quick ones.
So a generation starts with a reserve, every call draws on it, and every token pays a little back.
"""

from collections.abc import Callable
from time import perf_counter, thread_time
from typing import TypeVar

from turnrail.cancellation import checkpoint
from turnrail.chat import GrammarTooSlow

A = TypeVar("A")
T = TypeVar("T")

RESERVE_SECONDS = 10.0
SECONDS_A_TOKEN = 0.1
"""A call to one of 1,000 tools takes about a seventh of this for each token, while all its masks are new."""

_SLOW_SECONDS = 0.0002


class MaskingBudget:
    """Only the calling thread's processor time counts, so a loaded machine ends no generation.

    Reading the processor's clock takes as long as a quick call does. So the cheap wall clock watches for a
    slow call, and only the next calls are charged. The slower that call was, the more of them are.
    """

    def __init__(self, param: str | None) -> None:
        self.slow = False
        """Whether the last call took long enough that the next should not be made on an event loop."""
        self._param = param
        self._left = RESERVE_SECONDS
        self._calls_to_time = 0

    def spend(self, call: Callable[[A], T], argument: A, tokens: int = 0) -> T:
        """Make a call that accepts so many `tokens`, unless the reserve is used up."""
        checkpoint()
        start = perf_counter()
        result = self._timed(call, argument, tokens) if self._calls_to_time else call(argument)
        if (seconds := perf_counter() - start) > _SLOW_SECONDS:
            self._calls_to_time = max(self._calls_to_time, int(4 * seconds / _SLOW_SECONDS))
        return result

    def _timed(self, call: Callable[[A], T], argument: A, tokens: int) -> T:
        if self._left < 0:
            raise GrammarTooSlow(self._param)
        start = thread_time()
        result = call(argument)
        seconds = thread_time() - start
        self._left = min(RESERVE_SECONDS, self._left - seconds + tokens * SECONDS_A_TOKEN)
        self._calls_to_time -= 1
        self.slow = seconds > _SLOW_SECONDS
        return result
