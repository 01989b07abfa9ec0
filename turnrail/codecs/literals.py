"""What the codecs share whose arguments are `key`, a delimiter and a literal, with commas between.

    port='Oban', days=[1, 2]          port:<|"|>Oban<|"|>,days:[1,2]

Each is read as `{"port": "Oban", "days": [1, 2]}`. Brackets, commas and numbers are JSON's, so a notation
adds only its strings and keys. The call's tail stands where the closing brace would.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from turnrail.grammar.scalars.conditions import StringLimits
from turnrail.grammar.schema.json_rules import JsonRules
from turnrail.grammar.schema.scalar_budget import Unaffordable
from turnrail.parsers.arguments import OpenCall, Waiting
from turnrail.parsers.description import WHITESPACE
from turnrail.parsers.json_text import PYTHON_WORDS, escaped
from turnrail.parsers.syntax import Syntax

_CLOSERS = {"[": "]", "{": "}"}
_WORD = re.compile(r"[A-Za-z0-9.+-]*")


def tail_problem(syntax: Syntax, closer: str) -> str | None:
    calls = syntax.format.calls
    if calls and calls.tail.startswith(closer):
        return None
    return f"tail: the call's tail must start with {closer!r}, which ends the arguments"


def bare_free_keys(json: JsonRules, limits: StringLimits, without: str) -> list[str]:
    """The made-up keys that need no quotes, if there are any. Those hold none of the characters `without`."""
    # The reader skips a space ahead of a key, so a key with one could pass for a declared key.
    bare = replace(limits, patterns=(r"""^[^ \t,"']([^\n]*[^ \t])?$""", *limits.patterns))
    # A pattern is dropped if it costs too much, but these never are, so the reader can find the key's end.
    forbidden = (*json.target.forbidden, "\n", *without)
    with suppress(Unaffordable):
        if json.scalars.string(bare, quoted=False, forbidden=forbidden) is None:
            return []
    return [json.text(bare, quoted=False, forbidden=forbidden)]


class LiteralReader(ABC):
    """Emits literals as JSON while they arrive. A method gives False if the call breaks off."""

    def __init__(self, call: OpenCall) -> None:
        self._call = call
        self._scanner = call.scanner

    @abstractmethod
    def _scalar(self) -> Waiting[bool]:
        """Read a string, or else a `_word`."""

    @abstractmethod
    def _key(self) -> Waiting[bool]:
        """Read a key, and pass its colon."""

    def _arguments(self, key: Callable[[], Waiting[bool]]) -> Waiting[bool]:
        """Read members to past the call's tail."""
        call, first = self._call, True
        call.emit("{")
        while (yield from self._another(call.tail[0], first=first)):
            first = False
            if not ((yield from key()) and (yield from self.value())):
                return False
        call.emit("}")
        return (yield from call.expect(call.tail)) is not None

    def value(self) -> Waiting[bool]:
        """Read one value, and nothing after it. It may be nested more deeply than Python's stack allows."""
        awaited: list[str] = []
        while True:
            closer = _CLOSERS.get((yield from self._next_visible()))
            if closer:
                self._call.emit(self._scanner.take(1))
                awaited.append(closer)
            elif not (yield from self._scalar()):
                return False
            first = closer is not None
            while awaited and not (yield from self._another(awaited[-1], first=first)):
                self._scanner.skip(1)
                self._call.emit(awaited.pop())
                first = False
            if not awaited:
                return True
            if awaited[-1] == "}" and not (yield from self._key()):
                return False

    def _another(self, closer: str, *, first: bool) -> Waiting[bool]:
        """Go to the next item, or else to the closer. A comma waits, since JSON allows none at the end."""
        if (yield from self._next_visible()) == "," and not first:
            self._scanner.skip(1)
        if (yield from self._next_visible()) == closer:
            return False
        if not first:
            self._call.emit(", ")
        return True

    def _word(self) -> Waiting[bool]:
        """Read a number, a boolean or null."""
        while (word := self._ahead(_WORD)) == self._scanner.unread:
            yield
        self._scanner.skip(len(word))
        self._call.emit(PYTHON_WORDS.get(word, word))
        return bool(word)

    def _copy(self, run: re.Pattern[str]) -> Waiting[str]:
        """Emit a run of characters as part of a JSON string, and give the character that follows it."""
        while True:
            self._emit_text(self._scanner.take(len(self._ahead(run))))
            if self._scanner.unread:
                return self._scanner.unread[0]
            yield

    def _delimiter(self, delimiter: str) -> Waiting[bool]:
        """Pass what stands between a key and its value."""
        if (yield from self._next_visible()) != delimiter:
            return False
        self._scanner.skip(1)
        self._call.emit(": ")
        return True

    def _next_visible(self) -> Waiting[str]:
        scanner = self._scanner
        while True:
            scanner.unread = scanner.unread.lstrip(WHITESPACE)
            if scanner.unread:
                return scanner.unread[0]
            yield

    def _ahead(self, pattern: re.Pattern[str]) -> str:
        """The start of the unread text that matches, which may be none of it."""
        found = pattern.match(self._scanner.unread)
        return found[0] if found else ""

    def _emit_text(self, text: str) -> None:
        self._call.emit(escaped(text))
