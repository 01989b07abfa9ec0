"""Looking for markers in text that arrives a token at a time."""

from collections.abc import Iterable
from typing import Generic, TypeVar

import regex

from turnrail.parsers.alphabet import without_controls

T = TypeVar("T")


class Patterns(Generic[T]):
    """Patterns to look for at once, each with its meaning.

    A *partial* match runs to the end of the text, so later text decides whether it is a match.
    """

    def __init__(self, patterns: Iterable[tuple[str, T]]) -> None:
        groups = {f"m{number}": entry for number, entry in enumerate(patterns)}
        self._meanings = {group: meaning for group, (_, meaning) in groups.items()}
        choices = (f"(?P<{group}>{source})" for group, (source, _) in groups.items())
        self._pattern = regex.compile("|".join(choices))

    def match(self, text: str) -> regex.Match[str] | None:
        return self._pattern.match(text, partial=True)

    def search(self, text: str) -> regex.Match[str] | None:
        return self._pattern.search(text, partial=True)

    def meaning(self, found: regex.Match[str]) -> T:
        return next(meaning for group, meaning in self._meanings.items() if found[group] is not None)


class Scanner:
    def __init__(self) -> None:
        self.unread = ""
        self.strays = 0
        """Control tokens that were part of no marker, and were left out. The grammar allows none."""

    def skip(self, length: int) -> None:
        self.unread = self.unread[length:]

    def take(self, length: int) -> str:
        text, self.unread = self.unread[:length], self.unread[length:]
        plain = without_controls(text)
        self.strays += len(text) - len(plain)
        return plain

    def take_until(self, markers: Patterns[T]) -> tuple[str, regex.Match[str] | None]:
        """Take the text ahead of anything that may be a marker, and give the marker if it is whole."""
        found = markers.search(self.unread)
        text = self.take(found.start() if found else len(self.unread))
        return text, None if found is None or found.partial else found
