"""Leaving a repeated key out of JSON text that arrives in pieces.

The grammar of an object with many optional keys cannot forbid a repeat (`grammar/schema/key_order.py`), and
strict parsers refuse one. The first value has been sent by then, so it is the one that stays:

    {"a": 1, "b": 2, "a": [3], "c": 4}   ->   {"a": 1, "b": 2, "c": 4}
"""

import json
from collections.abc import Container


class RepeatedKeys:
    """Follows one JSON value. A member is held back from its comma to the end of its key."""

    def __init__(self, repeatable: Container[str], written: str = "") -> None:
        """`written` is the start of the value, which the client already has."""
        self.dropped: list[str] = []
        self._repeatable = repeatable
        self._open: list[set[str] | None] = []
        """The keys so far of each open object, and None for each open array."""
        self._in_string = False
        self._escaped = False
        self._key: list[str] | None = None
        """The text from a member's comma or brace, until its key ends."""
        self._held = ""
        self._dropping_at: int | None = None
        """The depth of the member that is being left out."""
        self._too_late = False
        """Whether the client has the start of this member, which can then no longer be left out."""
        self.feed(written)
        self._too_late = bool(self.flush())

    def feed(self, text: str) -> str:
        """The text that is certain to stay."""
        if self._in_string and self._key is None and not (self._escaped or '"' in text or "\\" in text):
            return text if self._dropping_at is None else ""
        return "".join(map(self._take, text))

    def flush(self) -> str:
        held, self._held = self._held, ""
        return held

    def _take(self, character: str) -> str:
        key_ends = False
        if self._in_string:
            self._in_string = self._escaped or character != '"'
            self._escaped = not self._escaped and character == "\\"
            key_ends = not self._in_string and self._key is not None
        else:
            self._follow_structure(character)
        if self._key is not None:
            self._key.append(character)
        if self._dropping_at is None:
            self._held += character
        if key_ends:
            self._end_key()
        # The first member of an object cannot be a repeat, so it need not wait.
        return "" if self._key is not None and self._open[-1] else self.flush()

    def _follow_structure(self, character: str) -> None:
        if character in ",}" and self._dropping_at == len(self._open):
            self._dropping_at = None
        if character == '"':
            self._in_string = True
        elif character in "{[,]}":
            if character in "{[":
                self._open.append(set() if character == "{" else None)
            elif character in "]}":
                del self._open[-1:]
            in_object = bool(self._open) and self._open[-1] is not None
            self._key = [] if character in "{," and in_object else None

    def _end_key(self) -> None:
        written, seen = "".join(self._key or ()), self._open[-1]
        too_late, self._too_late, self._key = self._too_late, False, None
        assert seen is not None, "a key begins only in an object"
        try:
            key = json.loads(written[1:])
        except ValueError:
            return  # No grammar admits this, and the final check will say so.
        if key in seen and key in self._repeatable and self._dropping_at is None and not too_late:
            self.dropped.append(key)
            self._held, self._dropping_at = "", len(self._open)
        seen.add(key)
