"""How much processor time one generation may spend in its matcher.

An ambiguous grammar such as `s: s s | /[a-z]+/` makes each token cost more than the one before, without
limit. An ordinary grammar has a few slow masks, where they are compiled on first use, and then quick ones.
So a generation starts with a reserve, every call draws on it, and every token pays a little back.
"""

from collections.abc import Callable
from time import perf_counter, thread_time
from typing import Any, TypeVar

from turnrail.cancellation import checkpoint
from turnrail.chat import GrammarTooSlow

T = TypeVar("T")

RESERVE_SECONDS = 10.0
SECONDS_A_TOKEN = 0.05

_SLOW_SECONDS = 0.0002
_WATCHED_CALLS = 16


class MaskingBudget:
    """Only the calling thread's processor time counts, so a loaded machine ends no generation."""

    def __init__(self, param: str | None) -> None:
        self.slow = False
        """Whether the last call took long enough that the next should not be made on an event loop."""
        self._param = param
        self._left = RESERVE_SECONDS
        self._watched_calls = 0

    def spend(self, call: Callable[..., T], *arguments: Any) -> T:
        """Make the call, unless the reserve is used up. A call that has begun cannot be stopped."""
        checkpoint()
        if self._left < 0:
            raise GrammarTooSlow(self._param)
        start = thread_time()
        result = call(*arguments)
        seconds = thread_time() - start
        self._left -= seconds
        self.slow = seconds > _SLOW_SECONDS
        return result

    def spend_on_token(self, accept: Callable[[int], bool], token: int) -> bool:
        """Reading the processor clock costs about as much as accepting a token does. So it is read only
        for a while after the cheap wall clock has seen a slow one."""
        start = perf_counter()
        if self._watched_calls:
            self._watched_calls -= 1
            accepted = self.spend(accept, token)
        else:
            accepted = accept(token)
        if perf_counter() - start > _SLOW_SECONDS:
            self._watched_calls = _WATCHED_CALLS
        if self._left < RESERVE_SECONDS:
            self._left = min(RESERVE_SECONDS, self._left + SECONDS_A_TOKEN)
        return accepted
