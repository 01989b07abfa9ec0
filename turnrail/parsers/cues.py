"""Finding the part of the assistant's turn that the prompt already holds."""

from collections.abc import Sequence
from functools import lru_cache

from turnrail.parsers.alphabet import Alphabet

_TOKENS_PER_LETTER = 4
"""A vocabulary may spell a character byte by byte."""
_FIRST_WINDOW = 64


def last_turn(alphabet: Alphabet, prompt_ids: Sequence[int]) -> str:
    """What follows the prompt's last cue. Nothing if it has none."""
    by_control, in_words = _sorted_cues(alphabet)
    turns = _after_control(alphabet, prompt_ids, by_control), _after_words(alphabet, prompt_ids, in_words)
    return min((turn for turn in turns if turn is not None), key=len, default="")


def _after_control(alphabet: Alphabet, prompt_ids: Sequence[int], cues: dict[int, list[str]]) -> str | None:
    if not cues:
        return None
    for start in reversed(range(len(prompt_ids))):
        for cue in cues.get(prompt_ids[start], ()):
            if alphabet.decode(prompt_ids[start : start + _TOKENS_PER_LETTER * len(cue)]).startswith(cue):
                return alphabet.decode(prompt_ids[start:]).removeprefix(cue)
    return None


def _after_words(alphabet: Alphabet, prompt_ids: Sequence[int], cues: list[str]) -> str | None:
    """A message may spell such a cue, but the template's own comes after all that the user wrote."""
    if not cues:
        return None
    window = _FIRST_WINDOW
    while True:
        text = alphabet.decode(prompt_ids[-window:])
        if turns := [text.rpartition(cue)[2] for cue in cues if cue in text]:
            return min(turns, key=len)
        if window >= len(prompt_ids):
            return None
        window *= 4


@lru_cache(maxsize=64)
def _sorted_cues(alphabet: Alphabet) -> tuple[dict[int, list[str]], list[str]]:
    """The cues that start with a control token, by its id and the longest first, and then the others."""
    vocabulary = alphabet.syntax.vocabulary
    by_control: dict[int, list[str]] = {}
    in_words = []
    for cue in sorted(alphabet.syntax.format.cues, key=len, reverse=True):
        # A cue may hold control tokens that no marker does, so it is spelled through its ids.
        ids = vocabulary.encode_markup(cue)
        if ids[0] in vocabulary.control_ids:
            by_control.setdefault(ids[0], []).append(alphabet.decode(ids))
        else:
            in_words.append(cue)
    return by_control, in_words
