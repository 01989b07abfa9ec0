"""Reading one value of a keyed argument, from past its head to past its tail.

A string is written raw, with no quotes or escapes, so the reader ends it at the first thing that reads as a
tail. The rules in `raw_strings.py` keep all such things out of the value.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from turnrail.codecs.python_values import LiteralConverter
from turnrail.parsers.alphabet import STOP, Alphabet
from turnrail.parsers.arguments import ArgumentTypes, OpenCall, Waiting
from turnrail.parsers.description import KINDS, Channel, Kind
from turnrail.parsers.json_text import PYTHON_WORDS, escaped
from turnrail.parsers.scanner import Patterns

if TYPE_CHECKING:
    from turnrail.codecs.keyed import Keyed

CDATA = Channel("<![CDATA[", "]]>")

_STRING: frozenset[Kind] = frozenset(["string"])
_BEGINNINGS: dict[Kind, tuple[str, ...]] = {
    "number": tuple("-0123456789"),
    "boolean": ("true", "false", "True", "False"),
    "null": ("null", "None"),
    "object": ("{",),
    "array": ("[",),
}
_BRACKETS = "[", "{"
_LONGEST_BEGINNING = 5


@dataclass(frozen=True)
class LooseTail:
    """Slips in a tail that is ordinary text on a line of its own.

    A raw value may quote such a tail, so a slip counts only where the next head or the call's tail follows
    it. There the tag may share the value's last line, be misspelt, or be missing.
    """

    pattern: str
    """A regular expression for the tag and its misspellings. Each starts with `<` and stays on one line."""
    named: str
    """The tag as a model writes it when it closes `{key}` instead."""


def read_value(codec: "Keyed", call: OpenCall, key: str, mark: str | None) -> Waiting[bool]:
    """Emit the value as JSON, and pass its tail. False if the turn stops first."""
    wrapped = codec.cdata and (yield from call.expect(CDATA.open)) is not None
    kinds = _STRING if wrapped else _kinds(codec, key, mark, call.types)
    admits = partial(call.types.admits_argument, key) if call.types else None
    literal = LiteralConverter(call) if codec.python_literals and kinds & {"array", "object"} else None
    value = ValueText(kinds, admits, python_scalars=codec.python_scalars, literal=literal)
    ends, later_ends = _ends(codec, call.alphabet, call.tail, key, wrapped=wrapped)
    while True:
        text, found = call.scanner.take_until(ends)
        if text:
            ends = later_ends
            call.emit(value.add(text))
        if found:
            break
        yield
    if found[0] == STOP:
        return False
    call.emit(value.close())
    call.scanner.skip(len(found[0]))
    return True


def _kinds(codec: "Keyed", key: str, mark: str | None, types: ArgumentTypes | None) -> frozenset[Kind]:
    if codec.type_marks:
        return frozenset(kind for kind, spelled in codec.type_marks if spelled == mark)
    return types.argument_kinds(key) if types else frozenset(KINDS)


@lru_cache(maxsize=1024)
def _ends(
    codec: "Keyed", alphabet: Alphabet, call_tail: str, key: str, *, wrapped: bool
) -> tuple[Patterns[None], Patterns[None]]:
    """All that ends the value of `key`: before any of it has been read, and after."""
    tail = alphabet.pattern(CDATA.close + codec.tail if wrapped else codec.tail)
    if inline := codec.inline_tail(alphabet.syntax):
        tail += f"(?={'|'.join(map(alphabet.pattern, inline.followers))})"
    ends = [tail, *map(alphabet.pattern, codec.other_tails)]
    if not codec.loose_tail:
        return (patterns := _any_of(*ends)), patterns
    tag = re.escape(codec.tail.strip("\n"))
    named = re.escape(codec.loose_tail.named.replace("{key}", key))
    misspelt = rf"\n?(?:{codec.loose_tail.pattern}|{named})\n\n?"
    on_last_line = rf"\n?{tag}"
    following = f"{codec.head_pattern}|{alphabet.pattern(call_tail)}"
    first, later = (
        f"(?:{misspelt}|{on_last_line}|{missing})(?={following})" for missing in (r"\n|\A", r"\n")
    )
    return _any_of(*ends, first), _any_of(*ends, later)


def _any_of(*ends: str) -> Patterns[None]:
    return Patterns((end, None) for end in [*ends, STOP])


class ValueText:
    """Turns one raw value into JSON. Each method returns the JSON text that has become certain.

    Where a value may be a string or something else, `2 pm` is a string and `2` is a number. So text that
    begins like another kind is held back to its end.
    """

    def __init__(
        self,
        kinds: frozenset[Kind],
        admits: Callable[[Any], bool] | None,
        *,
        python_scalars: bool = False,
        literal: LiteralConverter | None = None,
    ) -> None:
        """`admits` says whether the schema takes a value, and `literal` converts an array or an object."""
        self._schema_admits = admits
        self._python_scalars = python_scalars
        self._literal = literal
        self._may_be_string = not kinds or "string" in kinds
        self._beginnings = [text for kind in kinds if kind != "string" for text in _BEGINNINGS[kind]]
        may_be_python = literal or (python_scalars and kinds & {"boolean", "null"})
        self._verbatim = not (self._may_be_string or may_be_python)
        self._quoted = False
        self._beginning = ""
        self._undecided: list[str] = []

    def add(self, text: str) -> str:
        if self._verbatim:
            return text
        if self._quoted:
            return escaped(text)
        seen = self._beginning = (self._beginning + text)[:_LONGEST_BEGINNING]
        if self._literal and seen.startswith(_BRACKETS) and not self._may_be_string:
            return self._literal.add(text)
        self._undecided.append(text)
        if any(seen.startswith(start) or start.startswith(seen) for start in self._beginnings):
            return ""
        self._quoted = True
        return '"' + escaped("".join(self._undecided))

    def close(self) -> str:
        if self._verbatim:
            return ""
        if self._quoted:
            return '"'
        raw = "".join(self._undecided)
        typed = PYTHON_WORDS.get(raw, raw) if self._python_scalars else raw
        if self._literal and raw.startswith(_BRACKETS):
            converted = self._literal.add(raw)
            typed = converted if self._literal.well_formed else raw
        return f'"{escaped(raw)}"' if self._may_be_string and not self._admits(typed) else typed

    def _admits(self, text: str) -> bool:
        if text != text.rstrip():
            return False
        try:
            value = json.loads(text)
            # What cannot be written back (an infinity, a lone surrogate) was meant as text.
            json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
        except (ValueError, RecursionError):
            return False
        return self._schema_admits is None or self._schema_admits(value)
