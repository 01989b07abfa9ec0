"""Finding the required keys that the innermost open object of a cut reply still lacks.

Say the schema requires `ship` and `port`, and `flag` within `ship`, and both objects take free keys too:

    {"ship": {"                     lacks `flag`
    {"ship": {"flag": ""}, "        lacks `port`
    {"ship": {"flag": ""}, "po      lacks the rest of it

The mask cannot tell this, since it admits either word in both places.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

from turnrail.chat import ArgumentsDelta, CallStart, TextDelta
from turnrail.grammar.schema.forms import Value
from turnrail.grammar.schema.lookup import item_values, member_values, object_forms
from turnrail.runtime.prepare import Prepared

_PIECE = re.compile(r'\s*("[^"\\]*(?:\\.[^"\\]*)*"|[^"\s])')
"""A whole string, or else one character."""
_LONGEST_KEY = 256
"""How far back from the cut the start of a key is looked for."""


class MissingKeys:
    """Follows a reply from `ids`, where it was cut, through the tokens that are added to close it."""

    def __init__(self, prepared: Prepared, ids: Sequence[int]) -> None:
        self._demand = demand = prepared.demand
        self._answers_json = demand.json_answer is not None
        self._parser = prepared.parser()
        self._spellings = cache(prepared.syntax.key_spellings)
        self._json = _PartialJson([demand.json_answer.plan.root] if demand.json_answer else [])
        self._json.feed(prepared.written)
        self._read(ids)
        self._added = 0
        self._vocabulary = prepared.syntax.vocabulary
        self._before_cut = prepared.written + self._vocabulary.decode(ids[-_LONGEST_KEY:])

    def after(self, added: Sequence[int]) -> list[tuple[int, ...]]:
        """Each way to spell such a key. `added` must start with what it was the last time."""
        self._read(added[self._added :])
        self._added = len(added)
        keys = self._json.missing_keys()
        rests = [] if added else [rest for key in keys for rest in self._rests(key)]
        return rests + [spelling for key in keys for spelling in self._spellings(key)]

    def _rests(self, key: str) -> Iterator[tuple[int, ...]]:
        """What finishes a key, if the cut fell within it."""
        starts = (key[:length] for length in range(min(len(key), _LONGEST_KEY), 0, -1))
        if begun := next(filter(self._before_cut.endswith, starts), None):
            for spelled in map(self._vocabulary.decode, self._spellings(key)):
                yield tuple(self._vocabulary.encode_markup(spelled.removeprefix(begun)))

    def _read(self, ids: Sequence[int]) -> None:
        for event in self._parser.feed(ids):
            if isinstance(event, CallStart):
                self._json = _PartialJson([self._demand.tools[event.name].plan.root])
            elif isinstance(event, ArgumentsDelta) or (isinstance(event, TextDelta) and self._answers_json):
                self._json.feed(event.text)


@dataclass
class _Container:
    values: list[Value]
    is_array: bool
    keys: list[str] = field(default_factory=list)
    commas: int = 0


class _PartialJson:
    """Where JSON text that a grammar has admitted stands in its plan."""

    def __init__(self, root: list[Value]) -> None:
        self._unread = ""
        self._open: list[_Container] = []
        self._next: list[Value] | None = root
        """What the value that comes next may be. None where a key or punctuation comes next."""

    def feed(self, text: str) -> None:
        text, end = self._unread + text, 0
        while piece := _PIECE.match(text, end):
            self._next, end = self._follow(piece[1]), piece.end()
        self._unread = text[end:]

    def missing_keys(self) -> list[str]:
        # A codec may hold a brace back until the first key is whole, so a value that is due counts as open.
        if self._next is not None:
            return _required(self._next)
        if not self._open:
            return []
        inner = self._open[-1]
        return [key for key in _required(inner.values) if key not in inner.keys]

    def _follow(self, piece: str) -> list[Value] | None:
        """Pass one piece, and give what may come after it, if that is a value."""
        if piece in ("{", "["):
            self._open.append(_Container(self._next or [], is_array=piece == "["))
        if not self._open:
            return None
        inner = self._open[-1]
        if piece in ("}", "]"):
            self._open.pop()
        elif inner.is_array and piece in ("[", ","):
            inner.commas += piece == ","
            return item_values(inner.values, inner.commas)
        elif piece == ":":
            return member_values(inner.values, inner.keys[-1])
        elif piece.startswith('"') and self._next is None:
            inner.keys.append(json.loads(piece))
        return None


def _required(values: list[Value]) -> list[str]:
    return [key for form in object_forms(values) for key in form.declared if key in form.required]
