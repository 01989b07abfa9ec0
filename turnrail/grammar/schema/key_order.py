"""Choosing the orders in which an object's keys may be written.

A model that passes over an optional key often comes back to it, so such a key stays writable until the object
closes. Take an answer with the keys `note?`, `reason`, `score?`, `tags?`, where `?` marks an optional one:

    ordered: [reason]    tracked: [note, score, tags]    gates: note 0, score 1, tags 1

A key's *gate* is how many ordered keys must precede it. So `note` may come anywhere, and `score` and `tags`
anywhere after `reason`. In a call every gate is 0.

To forbid a repeat, a grammar needs a rule for each subset of the keys, so only a few can be *tracked* like
that. More are *pooled*: the model picks from all of them, at most as many times in a row as there are keys. A
repeat is then possible but cannot loop, and `runtime/repeats.py` leaves it out of the reply.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Literal

from turnrail.grammar.schema import limits
from turnrail.grammar.schema.forms import Members
from turnrail.grammar.schema.step_graph import CountBounds, Layout

Setting = Literal["answer", "arguments", "call", "block"]
"""Where an object stands: in an "answer", as a call's "arguments", or deeper inside a "call". A "block" is
all the arguments as JSON in a keyed format. Models seldom write one, so its keys are not worth tracking."""


@dataclass(frozen=True)
class KeyOrder:
    ordered: list[str]
    """Required keys that keep their order."""
    tracked: list[str]
    pooled: list[str]
    gates: dict[str, int]
    """A key that is not here has the gate 0."""
    free: int | None
    """The gate of made-up keys, or None if there may be none."""

    @property
    def extra_states(self) -> int:
        """Tracking costs a state for each subset of the writable keys, at each place among the ordered."""
        gates = [0, *sorted([self.gates.get(key, 0) for key in self.tracked]), len(self.ordered) + 1]
        return sum((end - start) * (2**count - 1) for count, (start, end) in enumerate(pairwise(gates)))

    def pools(self) -> dict[int, list[str]]:
        """The pooled keys by their gates, ascending."""
        pools: dict[int, list[str]] = {}
        for key in self.pooled:
            pools.setdefault(self.gates.get(key, 0), []).append(key)
        return pools

    def layout(self, required: frozenset[str], bounds: CountBounds) -> Layout:
        tracked = tuple((self.gates.get(key, 0), key in required) for key in self.tracked)
        return Layout(len(self.ordered), tracked, tuple(self.pools()), self.free, bounds)


class KeyOrderChooser:
    """Gives each object of one schema the freest order that its budgets allow."""

    def __init__(self) -> None:
        self._for_arguments = limits.Allowance(limits.ANY_ORDER_STATES, portion=2**limits.ANY_ORDER)
        self._for_tracking = limits.Allowance(limits.ANY_ORDER_STATES, portion=2**limits.ANY_ORDER)
        self._for_conditions = limits.Allowance(limits.STATES_BUDGET)

    def choose(self, form: Members, keys: Sequence[str], setting: Setting, *, free: bool) -> KeyOrder:
        required = [key for key in keys if key in form.required]
        optional = [key for key in keys if key not in form.required]

        def order(ordered: list[str], tracked: list[str], pooled: list[str]) -> KeyOrder:
            gates = _gates(keys, ordered) if setting == "answer" else {}
            return KeyOrder(ordered, tracked, pooled, gates, len(ordered) if free else None)

        def candidates() -> Iterator[tuple[KeyOrder, limits.Allowance]]:
            if setting == "arguments":
                yield order([], list(keys), []), self._for_arguments
                # A pool doubles the states (before and after its run), which leaves room for one key less.
                if len(required) < limits.ANY_ORDER:
                    yield order([], required, optional), self._for_arguments
            # A key that only a condition requires is optional to the model, which may write it late.
            fixed = [key for key in required if key not in form.conditional]
            conditional = [key for key in required if key in form.conditional]
            if setting != "block":
                yield order(fixed, conditional + optional, []), self._for_tracking
            yield order(fixed, conditional, optional), self._for_conditions

        for candidate, allowance in candidates():  # The freest comes first.
            few = len(candidate.tracked) <= limits.ANY_ORDER
            if few and allowance.take(candidate.extra_states):
                return candidate
        return order(required, [], optional)


def _gates(keys: Sequence[str], ordered: list[str]) -> dict[str, int]:
    fixed = set(ordered)
    return dict(zip(keys, accumulate(1 if key in fixed else 0 for key in keys), strict=True))
