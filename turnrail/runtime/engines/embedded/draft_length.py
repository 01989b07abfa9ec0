"""How much of a draft to check, where a longer pass takes longer.

Say passes of 1, 4 and 8 rows take 1, 2 and 3 units, and a job has one token to read:

    stretch           rows   chance   saves      pass costs   gain so far
    `, "unit":`       3      0.9      0.9 × 2    1 more       0.8
    ` "celsius"`      4      0.3      0.3 × 2    2 more       0.4

Only the first stretch is checked.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from turnrail.runtime.engines.embedded.drafts import Stretch

_LEAST_CHANCE = 0.2
"""Even in a row that is free, a guess that is less likely than this is not worth its masks."""
_SAVED_SHARE = 0.8
"""A right guess saves less than a whole pass, since that pass would have checked a draft of its own."""


@dataclass(frozen=True, slots=True)
class PlannedPass:
    cost: Callable[[int], float]
    """By the number of rows."""
    rows: int
    jobs: int

    def least_chance(self, room: int) -> float:
        """Below this, a guess would not pay for a row even at the price of a long draft's."""
        return max(_LEAST_CHANCE, self._added(room) / room / self._saved(1))

    def worth_checking(self, draft: Sequence[Stretch]) -> list[int]:
        """The start of the draft that should save the most time."""
        tokens: list[int] = []
        best, most_gained, saved = 0, 0.0, 0.0
        for stretch in draft:
            tokens += stretch.tokens
            saved += stretch.chance * self._saved(len(stretch.tokens))
            if (gained := saved - self._added(len(tokens))) > most_gained:
                best, most_gained = len(tokens), gained
        return tokens[:best]

    def _added(self, rows: int) -> float:
        return self.cost(self.rows + rows) - self.cost(self.rows)

    def _saved(self, rows: int) -> float:
        """One job's share of a pass in which each job reads so many rows."""
        return _SAVED_SHARE * self.cost(rows * self.jobs) / self.jobs
