"""What drafting has learnt from earlier replies, kept apart for each cache salt."""

from collections.abc import Hashable
from functools import lru_cache, partial
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache

from turnrail.vocabulary import Vocabulary

_PRIOR_TRIALS = 4
"""A prior weighs as much as so many counted guesses."""
_FADE = 1 - 1 / 200
"""Counts shrink by this at each guess, so they reflect about the last 200."""
_UNSALTED_CONTEXTS = 32768
_SALTED_CONTEXTS = 4096
_SALTS = 64


class Guess(NamedTuple):
    token: int
    kind: Hashable
    """Guesses of one kind share one count of hits."""
    prior: float


class DraftHistory:
    """What the model has chosen before, and how often each kind of guess was right."""

    def __init__(self, vocabulary: Vocabulary, most_contexts: int) -> None:
        self.vocabulary = vocabulary
        self.first_token = lru_cache(most_contexts // 4)(partial(_first_token, vocabulary))
        self._choices: LRUCache[Hashable, tuple[int, int]] = LRUCache(most_contexts)
        # Drafts are made on other threads, and even reading an LRU cache changes it.
        self._lock = Lock()
        self._counts: dict[Hashable, tuple[float, float]] = {}

    def chance(self, guess: Guess) -> float:
        hits, trials = self._counts.get(guess.kind, (0, 0))
        return (hits + guess.prior * _PRIOR_TRIALS) / (trials + _PRIOR_TRIALS)

    def score(self, guess: Guess, chosen: int) -> None:
        hits, trials = self._counts.get(guess.kind, (0, 0))
        hit = 1 if guess.token == chosen else 0
        self._counts[guess.kind] = (hits * _FADE + hit, trials * _FADE + 1)

    def recall(self, context: Hashable) -> tuple[int, int]:
        """The last token chosen in this context, and how many times running: zero if the context is new."""
        with self._lock:
            return self._choices.get(context, (0, 0))

    def remember(self, context: Hashable, token: int) -> None:
        last, streak = self.recall(context)
        with self._lock:
            self._choices[context] = (token, streak + 1 if token == last else 1)


class HistoryBySalt:
    """The most recent salts each keep a history. They never displace the history of jobs with no salt."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._unsalted = DraftHistory(vocabulary, _UNSALTED_CONTEXTS)
        self._salted: LRUCache[str, DraftHistory] = LRUCache(_SALTS)

    def __getitem__(self, salt: str | None) -> DraftHistory:
        if salt is None:
            return self._unsalted
        if salt not in self._salted:
            self._salted[salt] = DraftHistory(self._unsalted.vocabulary, _SALTED_CONTEXTS)
        return self._salted[salt]


def _first_token(vocabulary: Vocabulary, text: bytes) -> int | None:
    ids = vocabulary.encode_markup(text.decode(errors="ignore"))
    return ids[0] if ids else None
