"""Turning a call's arguments, as they arrive, into the text of one JSON object."""

import json
import re
from typing import Any, Protocol

from turnrail.parsers.alphabet import CONTROL, has_control
from turnrail.parsers.description import KINDS, Keyed, Kind

_STRUCTURE = re.compile(f'["{{}}\\[\\]{CONTROL}]')
_STRING_END = re.compile(f'["\\\\{CONTROL}]')
_PYTHON_SCALARS = {"True": "true", "False": "false", "None": "null"}
_BEGINNINGS: dict[Kind, tuple[str, ...]] = {
    "number": tuple("-0123456789"),
    "boolean": ("true", "false", "True", "False"),
    "null": ("null", "None"),
    "object": ("{",),
    "array": ("[",),
}
_LONGEST_BEGINNING = 5


class ArgumentTypes(Protocol):
    """What a tool's schema says of its arguments, for formats that do not mark a value's type."""

    def argument_kinds(self, key: str) -> frozenset[Kind]: ...

    def admits_argument(self, key: str, value: Any) -> bool: ...


class JsonScanner:
    """Finds where a JSON object ends, without parsing it."""

    def __init__(self) -> None:
        self._depth = 0
        self._in_string = False
        self._escaped = False

    def end_in(self, text: str) -> int | None:
        """The length of the object's last piece, or None if all of `text` belongs to it and more may."""
        position = int(self._escaped and not has_control(text[0]))
        self._escaped = False
        while found := (_STRING_END if self._in_string else _STRUCTURE).search(text, position):
            position = found.end()
            match found[0]:
                case "\\":
                    self._escaped = position == len(text)
                    position += not has_control(text[position : position + 1])
                case '"':
                    self._in_string = not self._in_string
                case "{" | "[":
                    self._depth += 1
                case "}" | "]":
                    self._depth -= 1
                    if self._depth <= 0:
                        return position
                case _:
                    return found.start()
        return None


class KeyedValue:
    """One keyed argument. Each method returns the JSON text that has become certain."""

    def __init__(self, codec: Keyed, key: str, mark: str | None, types: ArgumentTypes | None) -> None:
        self._key = key
        self._types = types
        self._python_scalars = codec.python_scalars
        if codec.type_marks:
            kinds = frozenset(kind for kind, spelled in codec.type_marks if spelled == mark)
        else:
            kinds = types.argument_kinds(key) if types else frozenset(KINDS)
        self._may_be_string = not kinds or "string" in kinds
        self._beginnings = [text for kind in kinds if kind != "string" for text in _BEGINNINGS[kind]]
        self._verbatim = not self._may_be_string and not (
            codec.python_scalars and kinds & {"boolean", "null"}
        )
        self._quoted = False
        self._beginning = ""
        self._undecided: list[str] = []

    def add(self, text: str) -> str:
        if self._verbatim:
            return text
        if self._quoted:
            return _escaped(text)
        self._undecided.append(text)
        seen = self._beginning = (self._beginning + text)[:_LONGEST_BEGINNING]
        if any(seen.startswith(start) or start.startswith(seen) for start in self._beginnings):
            return ""
        self._quoted = True
        return '"' + _escaped("".join(self._undecided))

    def close(self) -> str:
        if self._verbatim:
            return ""
        if self._quoted:
            return '"'
        raw = "".join(self._undecided)
        typed = _PYTHON_SCALARS.get(raw, raw) if self._python_scalars else raw
        return f'"{_escaped(raw)}"' if self._may_be_string and not self._admits(typed) else typed

    def _admits(self, text: str) -> bool:
        if text != text.rstrip():
            return False
        try:
            value = json.loads(text)
            # What cannot be written back (an infinity, a lone surrogate) was meant as text.
            json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
        except (ValueError, RecursionError):
            return False
        return self._types is None or self._types.admits_argument(self._key, value)


def member_start(key: str, *, first: bool) -> str:
    return f'{"{" if first else ", "}"{_escaped(key)}": '


def _escaped(text: str) -> str:
    return json.encoder.encode_basestring(text)[1:-1]
