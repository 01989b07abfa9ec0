"""What a schema may cost. Past a `MAX_` limit it is refused; past a budget its grammar is looser."""

from time import thread_time

MAX_BYTES = 1 << 20
MAX_SUBSCHEMAS = 20_000
MAX_DEPTH = 64
"""Subschemas written inside one another, or applied to one value through `$ref` and the combinators."""
MAX_REFERENCE_CHAIN = 128
"""References that must be followed to reach a subschema."""
MAX_ENUM_VALUES = 20_000
"""In all the enums of one schema."""
MAX_PATTERNS = 256
MAX_STEPS = 200_000
"""Work on combining subschemas, counted in shapes and properties touched."""
MAX_SECONDS = 3.0
"""CPU time for the same. Only patterns, whose cost cannot be told in advance, can reach it first."""

ALTERNATIVES_BUDGET = 48
"""Shapes that combining two unions may give, unless one of them already has more."""
STEPS_BUDGET = 100_000
STATES_BUDGET = 4_000
"""Rules for counting members and items, in the whole schema."""
SECONDS_BUDGET = 1.0
"""CPU time for the automata of patterns, formats and ranges."""

ANY_ORDER = 6
"""The most keys that may come in any order. That takes a rule for each subset of them."""
ANY_ORDER_STATES = 256
"""The most such subsets, over all the branches of a union."""


class BadSchema(ValueError):
    """A schema that is malformed, past a limit or unsatisfiable."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(f"at {path}: {problem}")


class Work:
    """What one schema has cost so far."""

    def __init__(self) -> None:
        self.steps = 0
        self._started = thread_time()
        self._next_look = 0

    @property
    def exhausted(self) -> bool:
        return self.steps > STEPS_BUDGET

    @property
    def late(self) -> bool:
        return thread_time() - self._started > SECONDS_BUDGET

    def affords(self, steps: int) -> bool:
        return self.steps + steps <= STEPS_BUDGET

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > self._next_look + 64:  # Reading the clock is a system call.
            self._next_look = self.steps
            if self.steps > MAX_STEPS or thread_time() - self._started > MAX_SECONDS:
                raise BadSchema("#", "its subschemas combine in too many ways")
