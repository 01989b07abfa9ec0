"""What drafting has learnt from earlier replies, kept apart for each cache salt."""

from collections.abc import Hashable
from functools import lru_cache, partial
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache

from turnrail.vocabulary import Vocabulary

_PRIOR_WEIGHT = 4
_TALLY_WINDOW = 200
_PLACES = 32768
_SALTS = 64
_PLACES_A_SALT = 4096


class Guess(NamedTuple):
    token: int
    situation: Hashable
    prior: float


class DraftHistory:
    """What the model has chosen before, and how often each kind of guess was right."""

    def __init__(self, vocabulary: Vocabulary, places: int) -> None:
        self.vocabulary = vocabulary
        self.first_token = lru_cache(places // 4)(partial(_first_token, vocabulary))
        self._choices: LRUCache[Hashable, tuple[int, int]] = LRUCache(places)
        # Drafts are made on other threads, and even reading an LRU cache changes it.
        self._lock = Lock()
        self._tallies: dict[Hashable, tuple[float, float]] = {}

    def chance(self, guess: Guess) -> float:
        hits, trials = self._tallies.get(guess.situation, (0, 0))
        return (hits + guess.prior * _PRIOR_WEIGHT) / (trials + _PRIOR_WEIGHT)

    def score(self, guess: Guess, token: int) -> None:
        hits, trials = self._tallies.get(guess.situation, (0, 0))
        fade = 1 - 1 / _TALLY_WINDOW
        self._tallies[guess.situation] = (hits * fade + (guess.token == token), trials * fade + 1)

    def recall(self, place: Hashable) -> tuple[int, int]:
        """The last token chosen at this place, and how many times running. That is zero at a new place."""
        with self._lock:
            return self._choices.get(place, (0, 0))

    def remember(self, place: Hashable, token: int) -> None:
        last, streak = self.recall(place)
        with self._lock:
            self._choices[place] = (token, streak + 1 if token == last else 1)


class HistoryBySalt:
    """The salts last used keep their habits. No number of them can displace those of jobs with no salt."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._unsalted = DraftHistory(vocabulary, _PLACES)
        self._salted: LRUCache[str, DraftHistory] = LRUCache(_SALTS)

    def __getitem__(self, salt: str | None) -> DraftHistory:
        if salt is None:
            return self._unsalted
        if salt not in self._salted:
            self._salted[salt] = DraftHistory(self._unsalted.vocabulary, _PLACES_A_SALT)
        return self._salted[salt]


def _first_token(vocabulary: Vocabulary, text: bytes) -> int | None:
    ids = vocabulary.encode_markup(text.decode(errors="ignore"))
    return ids[0] if ids else None
