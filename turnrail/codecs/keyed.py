"""Arguments written one by one, each as a head, a value and a tail. Strings are raw and the rest is JSON.

    <arg_key>port</arg_key><arg_value>Oban</arg_value><arg_key>days</arg_key><arg_value>2</arg_value>

is read as `{"port": "Oban", "days": 2}`. `keyed_rules.py` has the rules, and `raw_values.py` reads one value.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import permutations
from json import dumps
from json.encoder import encode_basestring
from typing import Any

from turnrail.codecs.inline_tail import InlineTail, is_inline
from turnrail.codecs.json_object import copy_object
from turnrail.codecs.keyed_rules import keyed_rules
from turnrail.codecs.python_literals import SINGLE, python_literal
from turnrail.codecs.raw_values import CDATA, LooseTail, read_value
from turnrail.grammar.codec import Codec
from turnrail.grammar.schema.forms import scalar_kind
from turnrail.grammar.schema.json_rules import JsonRules
from turnrail.grammar.values import Schema
from turnrail.parsers.arguments import OpenCall, Waiting
from turnrail.parsers.description import HOLES, KINDS, MAX_HOLE, Channel, Kind
from turnrail.parsers.syntax import Syntax
from turnrail.vocabulary import Vocabulary

_NEEDS_CDATA = re.compile("[<&\n]")


@dataclass(frozen=True)
class Keyed(Codec):
    head: str
    tail: str
    type_marks: tuple[tuple[Kind, str], ...] = ()
    """What `{type}` holds for each kind. Without marks, the schema decides what a value is."""
    escapes: tuple[tuple[str, str], ...] = ()
    """Replacements made in a key, in this order."""
    python_scalars: bool = False
    """Whether a whole value may be `True`, `False` or `None`."""
    whole: Channel | None = None
    """A block that holds all the arguments as one JSON object."""
    blank: str = ""
    """What may stand in place of no arguments."""
    loose_tail: LooseTail | None = None
    other_tails: tuple[str, ...] = ()
    """Slips that end a raw value as `tail` does. Each holds a control token. The longest come first."""
    separator: str = ""
    """What stands between two arguments, and not after the last."""
    python_literals: bool = False
    """Whether an array or an object may be a Python literal, such as `['a', True]`."""
    cdata: bool = False
    """Whether a string may be wrapped in `<![CDATA[` and `]]>`."""

    @property
    def key_start(self) -> str:
        """The part of the head that comes before the key."""
        return self.head.partition("{key}")[0]

    @property
    def head_pattern(self) -> str:
        """A regular expression for a whole head, where that is ordinary text."""
        key = f"[^{re.escape(self.key_end)}]{{0,{MAX_HOLE}}}"
        return re.escape(self.key_start) + key + re.escape(self.key_end)

    @property
    def key_end(self) -> str:
        """The fixed part of the head that follows the key."""
        return self.head.partition("{key}")[2].partition("{type}")[0]

    def inline_tail(self, syntax: Syntax, *, wrapped: bool = False) -> InlineTail | None:
        """How a value ends, or one that is `wrapped` in CDATA. None if the tail is final wherever it is."""
        calls = syntax.format.calls
        if not (calls and is_inline(self.tail, syntax)):
            return None
        followers = (self.separator + self.key_start).rstrip(), calls.tail.rstrip()
        return InlineTail(syntax, self.tail, followers, CDATA.close if wrapped else "")

    def escape(self, key: str) -> str:
        for plain, escaped in self.escapes:
            key = key.replace(plain, escaped)
        return key

    def unescape(self, key: str) -> str:
        for plain, escaped in reversed(self.escapes):
            key = key.replace(escaped, plain)
        return key

    @property
    def openers(self) -> tuple[str, ...]:
        blank = [self.blank] if self.blank else []
        whole = [self.whole.open] if self.whole else []
        return self.key_start, *blank, *whole

    @property
    def layout(self) -> tuple[str, str]:
        return self.head, self.tail

    @property
    def closers(self) -> tuple[str, ...]:
        return self.tail, self.key_end, *(("}", "]", "'") if self.python_literals else ())

    def closers_in(self, syntax: Syntax) -> tuple[str, ...]:
        wrapped = CDATA.close + self.tail
        if inline := self.inline_tail(syntax):
            tails = [self.tail, wrapped] if self.cdata else [self.tail]
            return tuple(tail + follower for follower in reversed(inline.followers) for tail in tails)
        return (wrapped,) if self.cdata else ()

    def key_spellings(self, key: str, vocabulary: Vocabulary) -> list[tuple[int, ...]]:
        argument = *vocabulary.encode(self.escape(key)), *vocabulary.encode_markup(self.key_end)
        nested = [tuple(vocabulary.encode(SINGLE.escape(key) + "':"))] if self.python_literals else []
        return [argument, *nested]

    def problem(self, syntax: Syntax) -> str | None:
        parts = HOLES.split(self.head)
        if parts[1::2] != (["key", "type"] if self.type_marks else ["key"]) or "" in parts:
            return "head: it needs {key}, then {type} if there are `type_marks`, with markup around each"
        if self.type_marks and dict(self.type_marks).keys() != set(KINDS):
            return f"type_marks: each of {', '.join(KINDS)} needs a mark"
        if not (self.tail.strip() and syntax.format.calls and syntax.format.calls.tail):
            return "tail: both an argument and the call need one"
        for wrapped in {False, self.cdata}:
            if (inline := self.inline_tail(syntax, wrapped=wrapped)) and (problem := inline.problem()):
                return f"tail: {problem}"
        if self.loose_tail and (syntax.has_control(self.head + self.tail) or self.key_end[-1] != "\n"):
            return "loose_tail: the head and the tail must be ordinary text, and the head must end its line"
        if self.loose_tail and (self.separator or self.inline_tail(syntax)):
            return "loose_tail: the tail must be a tag on its own line, with no separator after it"
        if self.cdata and (self.other_tails or not self.tail.startswith("<")):
            return "cdata: the tail must start with '<', and there can be no other tails"
        if not all(map(syntax.has_control, self.other_tails)):
            return "other_tails: each must hold a control token"
        starts = *self.openers, syntax.format.calls.tail
        if any(one.startswith(other) for one, other in permutations(starts, 2)):
            return "head: none of it, `blank`, `whole.open` and the call's tail may be the start of another"
        later = self.separator + self.key_start, syntax.format.calls.tail
        if any(one.startswith(other) for one, other in permutations(later)):
            return "separator: with the head after it, it could be read as the call's tail"
        return None

    def rules(self, json: JsonRules, schema: Schema) -> list[str]:
        return keyed_rules(self, json, schema)

    def write(self, arguments: Mapping[str, Any]) -> str:
        return self.separator.join(self._argument(*pair) for pair in arguments.items()) or self.blank

    def _argument(self, key: str, value: Any) -> str:
        nested = isinstance(value, dict | list)
        kind = ("object" if isinstance(value, dict) else "array") if nested else scalar_kind(value)
        fillings = {"key": self.escape(key), "type": dict(self.type_marks).get(kind, "")}
        as_python = self.python_literals if nested else self.python_scalars
        if isinstance(value, str):
            text = CDATA.open + value + CDATA.close if self.cdata and _NEEDS_CDATA.search(value) else value
        elif as_python:
            text = python_literal(value)
        else:
            text = dumps(value, ensure_ascii=False)
        return HOLES.sub(lambda hole: fillings[hole[1]], self.head) + text + self.tail

    def read(self, call: OpenCall) -> Waiting[bool]:
        whole = self.whole or Channel()
        repeated_tail = self.tail.lstrip("\n") if self.loose_tail else ""
        others = whole.open, whole.close, self.blank, repeated_tail
        head, before_key, closing = self.head, "{", "{}"
        while found := (yield from call.expect(call.tail, head, *others)):
            marker, holes = found[0], found[1].groupdict()
            if marker == call.tail:
                call.emit(closing)
                return True
            if marker == head:
                key = self.unescape(holes["key"])
                call.emit(f"{before_key}{encode_basestring(key)}: ")
                head, before_key, closing = self.separator + self.head, ", ", "}"
                if not (yield from read_value(self, call, key, holes.get("type"))):
                    return False
            elif marker == whole.open:
                yield from copy_object(call)
                closing = ""
        return False
