r"""Values as Python or JSON literals, in any mix: `{'on': True, "tags": ['a\tb', null]}`.

Templates print some values with `repr` and others with `tojson`, and models learn both. Where the two
languages differ, a string means what its writer most likely meant:

    "\/" and a surrogate pair          as in JSON, a slash and one character
    '\/', '\d', r'\b', '''it's'''      as in Python
    a line end between quotes          itself, though neither language allows it
    'C:\Users', '\ud800'               the text as it stands, since no character has such an escape

The rules count characters and follow patterns one escape at a time. So a string with limits takes the escapes
that stand for one character, and only a string without limits takes the rest.
"""

import json
import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from turnrail.codecs.literals import LiteralReader
from turnrail.grammar.ebnf import Fragment, Rules, either, literal, optional, sequence
from turnrail.grammar.scalars.automaton import TooLarge, avoiding, explore
from turnrail.grammar.scalars.characters import ANY, Chars
from turnrail.grammar.scalars.conditions import StringLimits
from turnrail.grammar.scalars.emit import as_regex, as_rules, regex_rule
from turnrail.grammar.scalars.spelling import Quotes, escape_proof_part
from turnrail.grammar.schema.json_rules import JsonRules
from turnrail.grammar.schema.notation import Notation
from turnrail.grammar.target import GrammarTarget
from turnrail.parsers.alphabet import CONTROLS
from turnrail.parsers.arguments import Waiting

MARKS = "'", '"'
SINGLE = Quotes("'", python=True)
_DOUBLE = Quotes('"', python=True)
_MULTILINE = [Quotes(mark, python=True, multiline=True) for mark in MARKS]
_ANY_BUT_NUL = ANY - Chars.of("\0")
_AFTER_BACKSLASH = -1

_HEX = "[0-9a-fA-F]"
_HIGH, _LOW = f"u[dD][89abAB]{_HEX}{{2}}", f"u[dD][c-fC-F]{_HEX}{{2}}"
_NAME = "[A-Za-z0-9 -]{0,99}"
_ESCAPE = re.compile(
    rf"\\({_HIGH}\\{_LOW}|x{_HEX}{{2}}|u{_HEX}{{4}}|U{_HEX}{{8}}|[0-7]{{1,3}}|N\{{{_NAME}\}}|[^{CONTROLS}]|)"
)
_UNFINISHED_ESCAPE = re.compile(
    rf"\\(|x{_HEX}?|u{_HEX}{{0,3}}|U{_HEX}{{0,7}}|[0-7]{{1,2}}|N(\{{{_NAME})?|{_HIGH}(\\(u{_HEX}{{0,3}})?)?)"
)
_LETTERS = {letter: plain for plain, letter in SINGLE.short_escapes.items()} | {"\n": ""}
_OPENER = re.compile("r?('''|\"\"\"|'|\")")
_UNFINISHED_OPENER = re.compile("r?('{0,2}|\"{0,2})")
_PLAIN_RUNS = {mark: re.compile(rf"[^{mark}\\{CONTROLS}]*") for mark in MARKS}


@dataclass(frozen=True)
class PythonNotation(Notation):
    trailing_comma = True

    def word(self, value: bool | None) -> str:
        return either([literal(repr(value)), super().word(value)])

    def string(self, writer: JsonRules, limits: StringLimits) -> str:
        forbidden = writer.target.forbidden
        if limits == StringLimits():
            return writer.adopt(_any_string(forbidden))
        return writer.named(writer.text(limits, quoted=quotes, forbidden=forbidden) for quotes in _MULTILINE)

    def free_key(self, writer: JsonRules, limits: StringLimits) -> str:
        return sequence(self.quoted_keys(writer, limits), '":"', writer.space)

    def quoted_keys(self, writer: JsonRules, limits: StringLimits) -> str:
        """A key stays on one line, which is how the search for a reply's end tells it from a value."""
        forbidden = writer.target.forbidden
        return writer.named(
            writer.text(limits, quoted=each, forbidden=forbidden) for each in (SINGLE, _DOUBLE)
        )

    def spellings(self, target: GrammarTarget, text: str) -> list[str]:
        python = [f"'{SINGLE.escape(text)}'"]
        if not text.isprintable():
            python.append(repr(text))
            if "\0" not in text:
                python += [mark + re.sub(rf"[\\{mark}]", r"\\\g<0>", text) + mark for mark in MARKS]
        return [
            *(spelled for spelled in python if not target.forbids(spelled)),
            *super().spellings(target, text),
        ]


PYTHON = PythonNotation()


@lru_cache(maxsize=64)
def _any_string(forbidden: tuple[str, ...]) -> Fragment:
    rules = Rules()
    words = tuple(escape_proof_part(word, SINGLE) for word in forbidden)
    literals = either(_between(rules, mark * count, words) for count in (1, 3) for mark in MARKS)
    return Fragment(rules.add("string", sequence(optional('"r"'), literals)), rules, exact=True)


def _between(rules: Rules, fence: str, words: tuple[str, ...]) -> str:
    """Any text between two of `fence`, in which a backslash takes the next character with it."""
    mark, backslash = Chars.of(fence[0]), Chars.of("\\")

    def step(marks: int) -> list[tuple[Chars, int]]:
        """A state is the number of quotation marks that the text ends in."""
        if marks == _AFTER_BACKSLASH:
            return [(_ANY_BUT_NUL, 0)]
        edges = [(_ANY_BUT_NUL - mark - backslash, 0), (backslash, _AFTER_BACKSLASH)]
        return [*edges, (mark, marks + 1)] if marks + 1 < len(fence) else edges

    inside = explore(0, step, lambda marks: marks == 0) & avoiding(words, ANY)
    try:
        return regex_rule(rules, "string", fence + as_regex(inside) + fence)
    except TooLarge:
        return sequence(literal(fence), as_rules(rules, inside, literal(fence)))


class PythonReader(LiteralReader):
    """`PythonReader(call).value()` reads one literal."""

    def _scalar(self) -> Waiting[bool]:
        return (yield from self._string()) if self._scanner.unread[0] in "r'\"" else (yield from self._word())

    def _key(self) -> Waiting[bool]:
        return (yield from self._string()) and (yield from self._delimiter(":"))

    def _string(self) -> Waiting[bool]:
        scanner = self._scanner
        while _UNFINISHED_OPENER.fullmatch(scanner.unread):
            yield
        if not (opener := self._ahead(_OPENER)):
            return False
        scanner.skip(len(opener))
        self._call.emit('"')
        fence = opener.removeprefix("r")
        while (following := (yield from self._copy(_PLAIN_RUNS[fence[0]]))) in (fence[0], "\\"):
            if following == "\\":
                yield from self._escape(opener)
            elif scanner.unread.startswith(fence):
                scanner.skip(len(fence))
                self._call.emit('"')
                return True
            elif fence.startswith(scanner.unread):
                yield
            else:
                self._emit_text(scanner.take(1))
        return False

    def _escape(self, opener: str) -> Waiting[None]:
        while _UNFINISHED_ESCAPE.fullmatch(self._scanner.unread):
            yield
        escape = self._scanner.take(len(self._ahead(_ESCAPE)))
        if opener == '"' and escape == r"\/":
            self._emit_text("/")
        else:
            self._emit_text(escape if opener[0] == "r" else _unescaped(escape))


def _unescaped(escape: str) -> str:
    """What an escape stands for. One that stands for no character is ordinary text."""
    letter, rest = escape[1:2], escape[2:]
    if "0" <= letter <= "7":
        return chr(int(escape[1:], 8))
    if not rest:
        return _LETTERS.get(letter, escape)
    if letter == "N":
        try:
            return unicodedata.lookup(rest[1:-1])
        except KeyError:
            return escape
    if "\\" in rest:
        return str(json.loads(f'"{escape}"'))
    point = int(rest, 16)
    return chr(point) if ANY.has(point) else escape


def python_literal(value: Any) -> str:
    """JSON data as Python, with double quotes."""
    if isinstance(value, dict):
        members = (f"{python_literal(key)}: {python_literal(member)}" for key, member in value.items())
        return "{" + ", ".join(members) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(python_literal, value)) + "]"
    return f'"{_DOUBLE.escape(value)}"' if isinstance(value, str) else repr(value)
