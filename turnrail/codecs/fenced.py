"""Arguments with bare keys, and with raw strings between two of a control token, at every depth.

    port:<|"|>Oban<|"|>,tides:[{high:true}]

is read as `{"port": "Oban", "tides": [{"high": true}]}`. The outer braces belong to the call's head and tail.

A bare key ends at the first colon that a value follows, so `dc:title` can be one. A key that could not be
read back so is fenced like a string, which is how the templates write keys outside calls.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import regex

from turnrail.codecs.literals import LiteralReader, bare_free_keys, tail_problem
from turnrail.grammar.codec import Codec
from turnrail.grammar.ebnf import EMPTY, either, sequence
from turnrail.grammar.scalars.conditions import StringLimits
from turnrail.grammar.schema.json_rules import JsonRules
from turnrail.grammar.schema.notation import Notation
from turnrail.grammar.schema.shapes import Scalar
from turnrail.grammar.values import Schema
from turnrail.parsers.alphabet import CONTROLS
from turnrail.parsers.arguments import OpenCall, Waiting
from turnrail.parsers.description import WHITESPACE
from turnrail.parsers.syntax import Syntax
from turnrail.vocabulary import Vocabulary

_KEY_END = regex.compile(rf": ?([\[{{{CONTROLS}]|(-?[0-9][0-9.eE+-]*|true|false|null|None) ?[,}}])")
"""A colon, and enough of a value to tell it from more of the key."""
_KEY_RUN = re.compile(f"[^:{CONTROLS}]*")
_TEXT_RUN = re.compile(f"[^{CONTROLS}]*")


@dataclass(frozen=True)
class Fenced(Codec):
    fence: str = '<|"|>'
    """The control token on each side of a string."""

    openers = ("",)  # A bare key may begin with almost anything.
    layout = "{key}:", ","

    @property
    def closers(self) -> tuple[str, ...]:
        # The fence opens a string too, so the brackets come first, or each empty list would gain an item.
        return "}", "]", self.fence

    def problem(self, syntax: Syntax) -> str | None:
        if self.fence not in syntax.controls:
            return "fence: it must be one of the format's control tokens, or a string could spell it"
        return tail_problem(syntax, "}")

    def key_spellings(self, key: str, vocabulary: Vocabulary) -> list[tuple[int, ...]]:
        fence = vocabulary.controls[self.fence]
        fenced = *vocabulary.encode(key), fence, *vocabulary.encode(":")
        return [tuple(vocabulary.encode(key + ":"))] if _may_be_bare(key) else [(fence, *fenced), fenced]

    def rules(self, json: JsonRules, schema: Schema) -> list[str]:
        json.use(notation := _FencedNotation(self.fence))
        key, free_key = partial(notation.key, json), partial(notation.free_key, json)
        ways = []
        for form in schema.signatures:
            filled, may_be_empty = json.members(form, "arguments", key, free_key, json.comma)
            ways += [*filled, EMPTY] if may_be_empty else filled
        return ways

    def read(self, call: OpenCall) -> Waiting[bool]:
        return _FencedReader(call, self.fence).arguments()

    def write(self, arguments: Mapping[str, Any]) -> str:
        return ",".join(
            f"{key if _may_be_bare(key) else self._literal(key)}:{self._literal(value)}"
            for key, value in arguments.items()
        )

    def _literal(self, value: Any) -> str:
        if isinstance(value, dict):
            return "{" + self.write(value) + "}"
        if isinstance(value, list):
            return "[" + ",".join(map(self._literal, value)) + "]"
        return self.fence + value + self.fence if isinstance(value, str) else json.dumps(value)


def _may_be_bare(key: str) -> bool:
    return bool(key) and key[0] not in f"{WHITESPACE},}}" and not _KEY_END.search(key)


@dataclass(frozen=True)
class _FencedNotation(Notation):
    fence: str

    def space(self, writer: JsonRules) -> str:
        return '" "?'

    def word(self, value: bool | None) -> str:
        # The first templates print null as Python does.
        return either([super().word(value), '"None"']) if value is None else super().word(value)

    def string(self, writer: JsonRules, limits: StringLimits) -> str:
        target = writer.target
        if limits == StringLimits() and not target.shielded:
            # Raw text has no escapes, so only its ids tell a quoted control token from a real one.
            return self._fenced(writer, target.any_tokens(writer.rules))
        return self._fenced(writer, writer.text(limits, quoted=False, forbidden=target.forbidden))

    def fixed_string(self, writer: JsonRules, text: str) -> str:
        return self._fenced(writer, writer.target.verbatim(text))

    def constants(self, writer: JsonRules, values: Iterable[Scalar]) -> Iterator[str]:
        """The strings share their fences: xgrammar merges no choices that start with a control token."""
        texts = []
        for value in values:
            if isinstance(value, str):
                texts.append(writer.target.verbatim(value))
            else:
                yield writer.constant(value)
        if texts:
            yield self._fenced(writer, writer.named(texts))

    def key(self, writer: JsonRules, name: str) -> str:
        if _may_be_bare(name):
            return sequence(writer.target.verbatim(name + ":"), writer.space)
        return sequence(self.fixed_string(writer, name), '":"', writer.space)

    def free_key(self, writer: JsonRules, limits: StringLimits) -> str:
        # If such a key could hold a colon, a value of the wrong type would pass for more of the key.
        # A quotation mark is kept out because it is far likelier to be a slip into JSON.
        keys = [*bare_free_keys(writer, limits, without=':}"'), self.string(writer, limits)]
        return sequence(either(keys), '":"', writer.space)

    def sort(self, keys: list[str]) -> list[str]:
        return sorted(keys, key=str.lower)  # As Jinja's `dictsort` does.

    def _fenced(self, writer: JsonRules, text: str) -> str:
        fence = writer.target.marker(self.fence)
        return writer.rules.add("fenced", sequence(fence, text, fence))


class _FencedReader(LiteralReader):
    def __init__(self, call: OpenCall, fence: str) -> None:
        super().__init__(call)
        self._fence = call.alphabet.spell(fence)

    def arguments(self) -> Waiting[bool]:
        return self._arguments(self._key)

    def _scalar(self) -> Waiting[bool]:
        return self._string() if self._scanner.unread[0] == self._fence else self._word()

    def _key(self) -> Waiting[bool]:
        key = self._string() if self._scanner.unread[0] == self._fence else self._bare_key()
        return (yield from key) and (yield from self._delimiter(":"))

    def _string(self) -> Waiting[bool]:
        self._scanner.skip(1)
        self._call.emit('"')
        if (yield from self._copy(_TEXT_RUN)) != self._fence:
            return False
        self._scanner.skip(1)
        self._call.emit('"')
        return True

    def _bare_key(self) -> Waiting[bool]:
        self._call.emit('"')
        while (yield from self._copy(_KEY_RUN)) == ":":
            while (end := _KEY_END.match(self._scanner.unread, partial=True)) and end.partial:
                yield
            if end:
                self._call.emit('"')
                return True
            self._emit_text(self._scanner.take(1))
        return False
