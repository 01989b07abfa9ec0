"""Finding the part of the assistant's turn that the prompt already holds."""

from collections.abc import Sequence
from functools import lru_cache

from turnrail.parsers.alphabet import Alphabet

_TOKENS_PER_LETTER = 4
"""A vocabulary may spell a character byte by byte."""


def last_turn(alphabet: Alphabet, prompt_ids: Sequence[int]) -> str:
    """What follows the prompt's last cue. Nothing if it has none."""
    cues = _spelled_cues(alphabet)
    for start in reversed(range(len(prompt_ids) if cues else 0)):
        for cue in cues.get(prompt_ids[start], ()):
            if alphabet.decode(prompt_ids[start : start + _TOKENS_PER_LETTER * len(cue)]).startswith(cue):
                return alphabet.decode(prompt_ids[start:]).removeprefix(cue)
    return ""


@lru_cache(maxsize=64)
def _spelled_cues(alphabet: Alphabet) -> dict[int, list[str]]:
    """The cues by their first token, the longest first. They may hold control tokens that no marker does."""
    syntax = alphabet.syntax
    cues: dict[int, list[str]] = {}
    for cue in sorted(syntax.format.cues, key=len, reverse=True):
        ids = syntax.vocabulary.encode_markup(cue)
        cues.setdefault(ids[0], []).append(alphabet.decode(ids))
    return cues
