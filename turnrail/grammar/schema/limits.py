"""What a schema may cost. Past a `MAX_` limit it is refused; past a budget its grammar is looser.

Budgets count work and never time, so the same schema always gets the same grammar. A clock may only refuse.
"""

from time import thread_time

from turnrail.cancellation import checkpoint

MAX_BYTES = 1 << 20
MAX_SUBSCHEMAS = 20_000
MAX_DEPTH = 64
"""Subschemas written inside one another, or applied to one value through `$ref` and the combinators."""
MAX_REFERENCE_CHAIN = 128
"""References that must be followed to reach a subschema."""
MAX_ENUM_VALUES = 20_000
"""Counted over all the enums of one schema."""
MAX_PATTERNS = 256
MAX_STEPS = 200_000
"""Work on combining subschemas, counted in shapes and properties touched."""
MAX_SECONDS = 8.0
"""Processor time for that work. Only patterns, whose cost is unknown, can use it up before the steps."""

ALTERNATIVES_BUDGET = 48
"""Shapes that combining two unions may give, unless one of them already has more."""
STEPS_BUDGET = 100_000
STATES_BUDGET = 4_000
"""Rules for counting members and items, in the whole schema."""
EFFORT_BUDGET = 1_000_000
"""Counted work on the automata of patterns, formats and ranges. It comes to about a second."""

ANY_ORDER = 6
"""The most keys that may come in any order and yet only once. That takes a rule for each subset of them."""
ANY_ORDER_STATES = 256
"""The most such subsets for a call's arguments. The other objects of a schema share as many again."""


class BadSchema(ValueError):
    """A schema that is malformed, past a limit or unsatisfiable."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(f"at {path}: {problem}")


class Allowance:
    """A budget that is handed out, at most `portion` at a time, until it is used up."""

    def __init__(self, total: int, portion: int | None = None) -> None:
        self._left = total
        self._portion = portion or total

    def take(self, amount: int) -> bool:
        if amount > min(self._left, self._portion):
            return False
        self._left -= amount
        return True


class Work:
    """What one schema has cost so far."""

    def __init__(self) -> None:
        self.steps = 0
        self._started = thread_time()
        self._steps_at_last_check = 0

    @property
    def exhausted(self) -> bool:
        return self.steps > STEPS_BUDGET

    def affords(self, steps: int) -> bool:
        return self.steps + steps <= STEPS_BUDGET

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > self._steps_at_last_check + 64:  # Not each time: the clock is a system call.
            self._steps_at_last_check = self.steps
            checkpoint()
            if self.steps > MAX_STEPS or thread_time() - self._started > MAX_SECONDS:
                raise BadSchema("#", "its subschemas combine in too many ways")
