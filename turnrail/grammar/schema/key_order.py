"""The orders in which an object's keys may be written.

A model that passes over an optional key often comes back to it, so such a key stays writable until the object
closes. Take an answer with the keys `note?`, `reason`, `score?`, `tags?`, where `?` marks an optional one:

    note? reason (the rest, in any order)

No key may jump ahead of `reason` but the one that is listed before it. In a call, any optional key may.

To forbid a repeat, a grammar needs a rule for each subset of the keys, so only a few can be *tracked* like
that. More are *pooled*: the model picks from all of them, at most as many times as there are keys. A repeat
is then possible but cannot loop, and `runtime/repeats.py` leaves it out of the reply.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Literal

from turnrail.grammar.schema import limits
from turnrail.grammar.schema.forms import Members
from turnrail.grammar.schema.step_graph import CountBounds, Layout

Setting = Literal["answer", "arguments", "call", "block"]
"""Where an object stands: anywhere in an answer, as the arguments of a call, or inside them. A "block" is a
second way to write the arguments, which models seldom take, so it is not worth the rules that tracking takes.
"""


@dataclass(frozen=True)
class KeyOrder:
    ordered: list[str]
    """Required keys that keep their order."""
    tracked: list[str]
    pooled: list[str]
    gates: dict[str, int]
    """How many of the ordered keys must precede each key. One that is not here may come first."""
    free: int | None
    """The same for made-up keys, if there may be any."""

    @property
    def extra_states(self) -> int:
        """What tracking costs: at each place among the ordered keys, a state for each subset of its keys."""
        gates = [0, *sorted([self.gates.get(key, 0) for key in self.tracked]), len(self.ordered) + 1]
        return sum([(end - start) * ((1 << count) - 1) for count, (start, end) in enumerate(pairwise(gates))])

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
        self._for_arguments = limits.Allowance(limits.ANY_ORDER_STATES, 1 << limits.ANY_ORDER)
        self._for_tracking = limits.Allowance(limits.ANY_ORDER_STATES, 1 << limits.ANY_ORDER)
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
                # Beside a pool, each state comes twice: before its run and after.
                if len(required) < limits.ANY_ORDER:
                    yield order([], required, optional), self._for_arguments
            # A key that only a condition requires is optional to the model, which may write it late.
            fixed = [key for key in required if key not in form.conditional]
            conditional = [key for key in required if key in form.conditional]
            if setting != "block":
                yield order(fixed, conditional + optional, []), self._for_tracking
            yield order(fixed, conditional, optional), self._for_conditions

        for candidate, allowance in candidates():
            few = len(candidate.tracked) <= limits.ANY_ORDER
            if few and allowance.take(candidate.extra_states):
                return candidate
        return order(required, [], optional)


def _gates(keys: Sequence[str], ordered: list[str]) -> dict[str, int]:
    fixed = set(ordered)
    return dict(zip(keys, accumulate(int(key in fixed) for key in keys), strict=True))
