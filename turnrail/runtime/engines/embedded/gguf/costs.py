"""What a pass costs in llama.cpp, on this machine and for this file.

A drafted row is almost free on a GPU. On a small CPU it costs a third of a pass, and more the deeper it lies
in its sequence, since attention reads every earlier token once for each row. So the cost is measured.
"""

from bisect import bisect_left
from collections.abc import Callable
from itertools import accumulate
from statistics import median
from time import perf_counter

_TIMED_ROWS = (1, 2, 3, 4, 8, 12, 16)
"""The CPU kernels take four rows at a time, and a part of four takes as long."""
_ROUNDS = 3
_TIMING_SECONDS = 2
_MOST_OBSERVED_ROWS = 32
"""Longer passes read prompts, for which llama.cpp has another attention kernel."""
_DEPTH_UNIT = 1000
_FADE = 0.995
"""The fit reflects about the last 200 passes."""
_LEAST_PACE = 0.1


class PassCosts:
    """A pass takes `pace` times what it took at load, plus `attention` for each row and unit of depth.

    Both are fitted to recent passes. Only the second bears on drafts, but without the first, other work on
    the machine would pass for the cost of attention.
    """

    def __init__(self, seconds_at_load: Callable[[int], float]) -> None:
        rounds: list[list[float]] = []
        deadline = perf_counter() + _TIMING_SECONDS
        while not rounds or (len(rounds) < _ROUNDS and perf_counter() < deadline):
            rounds.append([seconds_at_load(rows) for rows in _TIMED_ROWS])
        # Noise must not make a longer pass look cheaper.
        seconds: list[float] = list(accumulate(map(median, zip(*rounds, strict=True)), max))
        self._unit = seconds[0]
        self._at_load = [each / self._unit for each in seconds]
        self._pace, self._attention = 1.0, 0.0
        self._sums = [0.0] * 5

    def estimate(self, rows: int, depth: int) -> float:
        """In passes of one row at load."""
        return self._pace * self._shallow(rows) + self._attention * rows * depth / _DEPTH_UNIT

    def observe(self, rows: int, depth: int, seconds: float) -> None:
        if rows > _MOST_OBSERVED_ROWS:
            return
        # The least squares fit of `time = pace * x + attention * y`.
        x, y, time = self._shallow(rows), rows * depth / _DEPTH_UNIT, seconds / self._unit
        products = x * x, x * y, y * y, x * time, y * time
        self._sums = [total * _FADE + product for total, product in zip(self._sums, products, strict=True)]
        xx, xy, yy, x_time, y_time = self._sums
        # The values at load count as one more pass of each kind, so that there is always a solution.
        xx, yy, x_time = xx + 1, yy + 1, x_time + 1
        determinant = xx * yy - xy * xy
        self._pace = max((yy * x_time - xy * y_time) / determinant, _LEAST_PACE)
        self._attention = max((xx * y_time - xy * x_time) / determinant, 0)

    def _shallow(self, rows: int) -> float:
        if rows > _TIMED_ROWS[-1]:
            return self._at_load[-1] * (rows + -rows % 4) / _TIMED_ROWS[-1]
        return self._at_load[bisect_left(_TIMED_ROWS, rows)]
