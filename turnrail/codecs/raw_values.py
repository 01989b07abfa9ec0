"""One value of a keyed argument, from past its head to past its tail: its reader, then its rules.

A string is written raw, with no quotes or escapes, so the reader ends it at the first thing that reads as a
tail. The rules therefore keep all such things out of the value. They offer a slip in place of the tail only
where the text that the reader cuts off cannot make the value invalid.
"""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from turnrail.grammar import texts
from turnrail.grammar.ebnf import EMPTY, digest, either, literal, sequence
from turnrail.grammar.scalars.conditions import StringLimits
from turnrail.grammar.scalars.emit import regex_rule
from turnrail.grammar.schema.json_rules import JsonRules
from turnrail.grammar.schema.scalar_budget import ScalarBudget, Unaffordable
from turnrail.lazy import cached_property
from turnrail.parsers.alphabet import STOP, Alphabet
from turnrail.parsers.arguments import ArgumentTypes, OpenCall, Waiting
from turnrail.parsers.description import KINDS, Kind
from turnrail.parsers.scanner import Patterns

if TYPE_CHECKING:
    from turnrail.codecs.keyed import Keyed

_NEWLINE = literal("\n")
_PYTHON_SCALARS = {"True": "true", "False": "false", "None": "null"}
_BEGINNINGS: dict[Kind, tuple[str, ...]] = {
    "number": tuple("-0123456789"),
    "boolean": ("true", "false", "True", "False"),
    "null": ("null", "None"),
    "object": ("{",),
    "array": ("[",),
}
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
    value = _Value(codec, key, mark, call.types)
    ends = _ends(codec, call.alphabet, call.tail, key, at_start=True)
    later_ends = _ends(codec, call.alphabet, call.tail, key, at_start=False)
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


@lru_cache(maxsize=1024)
def _ends(codec: "Keyed", alphabet: Alphabet, call_tail: str, key: str, *, at_start: bool) -> Patterns[None]:
    """All that ends the value of `key`. `at_start` says that none of the value has been read."""
    ends = [alphabet.pattern(tail) for tail in (codec.tail, *codec.other_tails)]
    if codec.loose_tail:
        tag = re.escape(codec.tail.strip("\n"))
        named = re.escape(codec.loose_tail.named.replace("{key}", key))
        misspelt = rf"\n?(?:{codec.loose_tail.pattern}|{named})\n\n?"
        on_last_line = rf"\n?{tag}"
        missing = r"\n|\A" if at_start else r"\n"
        following = f"{codec.head_pattern}|{alphabet.pattern(call_tail)}"
        ends.append(f"(?:{misspelt}|{on_last_line}|{missing})(?={following})")
    return Patterns((end, None) for end in [*ends, STOP])


class _Value:
    """Turns one raw value into JSON. Each method returns the JSON text that has become certain.

    Where a value may be a string or something else, `2 pm` is a string and `2` is a number. So text that
    begins like another kind is held back to its end.
    """

    def __init__(self, codec: "Keyed", key: str, mark: str | None, types: ArgumentTypes | None) -> None:
        self._key = key
        self._types = types
        self._python_scalars = codec.python_scalars
        if codec.type_marks:
            kinds = frozenset(kind for kind, spelled in codec.type_marks if spelled == mark)
        else:
            kinds = types.argument_kinds(key) if types else frozenset(KINDS)
        self._may_be_string = not kinds or "string" in kinds
        self._beginnings = [text for kind in kinds if kind != "string" for text in _BEGINNINGS[kind]]
        may_be_python = codec.python_scalars and kinds & {"boolean", "null"}
        self._verbatim = not (self._may_be_string or may_be_python)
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


def _escaped(text: str) -> str:
    return json.encoder.encode_basestring(text)[1:-1]


class RawStrings:
    def __init__(self, json: JsonRules, codec: "Keyed") -> None:
        self._json = json
        self._rules = json.rules
        self._target = target = json.target
        self._codec = codec
        self._scalars = ScalarBudget()  # Its own, so that rules for slips use up no other value's budget.
        self._tag = codec.tail.strip("\n")
        self._tail = target.marker(codec.tail)
        self._closers = () if target.syntax.has_control(codec.tail) else (codec.tail.rstrip("\n"),)

    def can_hold(self, value: str) -> bool:
        """Whether the parser would read this constant whole."""
        if any(closer in value for closer in self._closers):
            return False
        head = rf"(^|\n|{re.escape(self._tag)}){self._codec.head_pattern}"
        return not (self._codec.loose_tail and re.search(head, value + "\n"))

    def with_tail(self, limits: StringLimits) -> list[str]:
        """The ways to write a string within the limits, and to end it."""
        codec, plain = self._codec, limits == StringLimits()
        if plain and codec.loose_tail:
            return [self._free_text, EMPTY]
        if plain and not self._target.shielded and isinstance(self._target.syntax.pieces(codec.tail)[0], int):
            return [sequence(self._target.any_tokens(self._rules), self._endings)]
        forbidden = self._target.forbidden + self._closers + ((codec.key_start,) if codec.loose_tail else ())
        text = self._json.text(limits, quoted=False, forbidden=forbidden)
        if not self._slips or limits == StringLimits(max_length=limits.max_length):
            return [sequence(text, self._endings)]
        return [sequence(text, self._tail), *self._slipping(limits, text)]

    def _slipping(self, limits: StringLimits, text: str) -> list[str]:
        """The values that may end in a slip: those whose limits are met before anything like markup."""
        with suppress(Unaffordable):
            line = self._scalars.string(limits, quoted=False, forbidden=(*self._target.forbidden, "\n", "<"))
            # If it is the same text, the limits already mask a slip at its first character.
            if line and line.exact and line.expression != text:
                onward = [self._endings]
                if self._codec.loose_tail and limits == StringLimits(limits.min_length):
                    onward.append(sequence(_NEWLINE, self._free_text))
                return [sequence(self._json.adopt(line), either(onward))]
        return []

    @cached_property
    def _endings(self) -> str:
        return either([self._tail, *self._slips])

    @cached_property
    def _slips(self) -> list[str]:
        if self._codec.loose_tail:
            # A misspelt tag passes as text here, and the parser cuts it off.
            return [literal(text) for text in ("\n", self._tag, self._tag + "\n")]
        return [self._target.marker(tail) for tail in self._codec.other_tails]

    @cached_property
    def _free_text(self) -> str:
        """Any text under a loose tail, with its ending.

        The body stops where a head may begin. If more follows that head on its line, it is a quotation, and
        the value goes on. On the line below a closing tag it is always the next argument.
        """
        rules, tag = self._rules, literal(self._tag)
        start, end = self._codec.key_start, self._codec.key_end.rstrip("\n")
        forbidden = (*self._target.forbidden, self._tag + start)
        name = f"raw_{digest(repr(forbidden))}"
        quoted = f"{name}_quoted"
        key = regex_rule(rules, "key", rf"[^<{end}\n]*")
        rest = texts.one_line(rules, (*texts.stems(self._target.forbidden), self._tag + start), matching=".+")
        onward = either([self._endings, sequence(_NEWLINE, name), sequence(tag, quoted)])
        rules.define(quoted, sequence(literal(start), key, literal(end), rest, onward))
        # The body cannot end in the tag, which is how a quotation is kept from the line below one.
        body = texts.lines(rules, forbidden, starts=(self._tag, start), unless_last=self._tag)
        endings = [self._tail, *self._slips]
        after = [*endings, *(sequence(tag, way) for way in [*endings, quoted]), sequence(_NEWLINE, quoted)]
        return rules.define(name, f"{body} {either(after)} | {quoted}")
