"""What a pass costs in llama.cpp, on this machine and for this file.

A drafted row is almost free on a GPU. On a small CPU it costs a third of a pass, and more the deeper it lies
in its sequence, since attention reads every earlier token once for each row. So the cost is measured.
"""

from bisect import bisect_left
from collections.abc import Callable
from statistics import median
from time import perf_counter

import numpy as np

_TIMED_ROWS = (1, 2, 3, 4, 8, 12, 16)
"""The CPU kernels take four rows at a time, and a part of four takes as long."""
_ROUNDS = 3
_TIMING_SECONDS = 2
_MOST_OBSERVED_ROWS = 32
"""Longer passes read prompts, for which llama.cpp has another attention kernel."""
_DEPTH_UNIT = 1000
_FADE = 0.995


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
        seconds = np.maximum.accumulate([median(times) for times in zip(*rounds, strict=True)])
        self._unit = float(seconds[0])
        self._at_load: list[float] = (seconds / self._unit).tolist()
        self._pace, self._attention = 1.0, 0.0
        self._products, self._targets = np.zeros((2, 2)), np.zeros(2)

    def estimate(self, rows: int, depth: int) -> float:
        """In passes of one row at load."""
        return self._pace * self._shallow(rows) + self._attention * rows * depth / _DEPTH_UNIT

    def observe(self, rows: int, depth: int, seconds: float) -> None:
        if rows > _MOST_OBSERVED_ROWS:
            return
        terms = np.array([self._shallow(rows), rows * depth / _DEPTH_UNIT])
        self._products = self._products * _FADE + np.outer(terms, terms)
        self._targets = self._targets * _FADE + terms * seconds / self._unit
        # Least squares, with the values at load counted as one more pass, so that there is always a solution.
        pace, attention = np.linalg.solve(self._products + np.eye(2), self._targets + np.array([1, 0]))
        self._pace, self._attention = max(float(pace), 0.1), max(float(attention), 0.0)

    def _shallow(self, rows: int) -> float:
        if rows > _TIMED_ROWS[-1]:
            return self._at_load[-1] * (rows + -rows % 4) / _TIMED_ROWS[-1]
        return self._at_load[bisect_left(_TIMED_ROWS, rows)]
