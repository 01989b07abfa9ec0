"""Reading a regular expression: ECMA-262 over code points, and what Python and Rust clients add to it."""

import re
from functools import lru_cache

from turnrail.grammar.scalars.characters import (
    ANY,
    ASCII,
    LIMIT,
    Chars,
    any_case,
    shorthand,
    unicode_property,
)
from turnrail.grammar.scalars.expression import (
    END,
    QUANTIFIERS,
    START,
    Backreference,
    BadPattern,
    Boundary,
    Capture,
    Class,
    Look,
    Node,
    Repeat,
    any_of,
    in_order,
    one_of,
)

MAX_LENGTH = 16_384
MAX_NESTING = 48
_MAX_WORK = 50_000  # In ranges of characters. One `\p{L}` has about 700.
_PROPERTY_WORK = 2_000  # Looking up a property scans all of Unicode.

_QUANTIFIER = re.compile(r"(?:([*+?])|\{([0-9]+)\}|\{(?!,\})([0-9]*),([0-9]*)\})(\??)")
_GROUP = re.compile(r"\?(?:(<?)([=!])|P?<([\w$]+)>|([imsxu]*)(?:-([imsx]+))?([:)]))")
_HEX = re.compile(
    r"u([dD][89abAB][0-9a-fA-F]{2})\\u([dD][c-fC-F][0-9a-fA-F]{2})"
    r"|(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|[ux]\{([0-9a-fA-F]{1,8})\})"
)
_OCTAL = re.compile(r"[0-3][0-7]{0,2}|[4-7][0-7]?")
_CONTROL = re.compile(r"c([A-Za-z])")
_PROPERTY = re.compile(r"([pP])(?:\{([\w =-]{1,64})\}|([A-Z]))")
_POSIX = re.compile(r"\[:(alnum|alpha|blank|cntrl|digit|graph|lower|print|punct|space|upper|word|xdigit):\]")
_REFERENCE = re.compile(r"\\([1-9][0-9]?)|\\k<([\w$]+)>|\(\?P=(\w+)\)")
_ASSERTION = re.compile(r"\\([AZzbB])")
_COMMENT = re.compile(r"(?:\s|#.*)+")
# ECMA-262 reads `[^]]` as any character and a bracket. Nobody means that.
_LEADING_BRACKET = re.compile(r"\](?=(?:[^\[\\]|\\.)*\])")

_ESCAPES = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_ASSERTIONS: dict[str, Node] = {"A": START, "Z": END, "z": END, "b": Boundary(r"\b"), "B": Boundary(r"\B")}
_DOT = Class(ANY - Chars.of("\n\r\u2028\u2029"), ANY - Chars.of("\n"))


@lru_cache(maxsize=256)
def parse_pattern(source: str, flags: str = "", *, posix: bool = False) -> Node:
    """With `posix`, `[[:alpha:]]` is a named class, as in Rust."""
    if len(source) > MAX_LENGTH:
        raise BadPattern(f"the pattern is longer than {MAX_LENGTH} characters")
    return _PatternReader(source, flags, posix).read()


class _PatternReader:
    def __init__(self, source: str, flags: str, posix: bool) -> None:
        self._source = source
        self._flags = set(flags)
        self._posix = posix
        self._at = 0
        self._groups: list[str | None] = []
        self._highest_reference = 0
        self._work = 0
        self._properties: set[str] = set()

    def read(self) -> Node:
        node = self._choice(0)
        if self._at < len(self._source):
            raise self._error("unmatched ')'")
        if self._highest_reference > len(self._groups):
            raise BadPattern(f"there is no group {self._highest_reference} to refer to")
        return node

    def _error(self, problem: str) -> BadPattern:
        return BadPattern(f"{problem} at position {self._at}")

    def _take(self, text: str) -> bool:
        found = self._source.startswith(text, self._at)
        if found:
            self._at += len(text)
        return found

    def _match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self._source, self._at):
            self._at = found.end()
        return found

    def _next(self) -> str:
        if self._at == len(self._source):
            raise self._error("unexpected end")
        self._at += 1
        return self._source[self._at - 1]

    def _choice(self, depth: int) -> Node:
        if depth > MAX_NESTING:
            raise self._error(f"groups nested more than {MAX_NESTING} deep")
        items = [self._sequence(depth)]
        while self._take("|"):
            items.append(self._sequence(depth))
        return any_of(items)

    def _sequence(self, depth: int) -> Node:
        items: list[Node] = []
        repeatable = False
        while self._at < len(self._source) and self._source[self._at] not in "|)":
            if "x" in self._flags and self._match(_COMMENT):
                continue
            if quantifier := self._match(_QUANTIFIER):
                if not repeatable:
                    raise self._error("nothing to repeat")
                items[-1], repeatable = self._repeat(items[-1], quantifier), False
            elif atom := self._atom(depth):
                items.append(atom)
                repeatable = True
        return in_order(items)

    def _repeat(self, item: Node, quantifier: re.Match[str]) -> Repeat:
        symbol, count, low, high, lazy = quantifier.groups("")
        if max(len(count), len(low), len(high)) > 10:
            raise self._error("too large a count")
        most = int(count or high) if count or high else None
        least, most = QUANTIFIERS[symbol] if symbol else (int(count or low or 0), most)
        if most is not None and most < least:
            raise self._error("counts out of order")
        return Repeat(item, least, most, bool(lazy))

    def _atom(self, depth: int) -> Node | None:
        """None for a group that only sets flags."""
        if found := self._match(_REFERENCE):
            return self._reference(found[1], found[2] or found[3])
        if found := self._match(_ASSERTION):
            return _ASSERTIONS[found[1]]
        match character := self._next():
            case "(":
                return self._group(depth + 1)
            case "[":
                return self._class()
            case ".":
                return one_of(ANY) if "s" in self._flags else _DOT
            case "^":
                return Boundary("(?m:^)") if "m" in self._flags else START
            case "$":
                return Boundary("(?m:$)") if "m" in self._flags else END
        return self._class_of([self._escape() if character == "\\" else ord(character)])

    def _reference(self, number: str | None, name: str) -> Backreference:
        if not number and name not in self._groups:
            raise self._error(f"no earlier group is named '{name}'")
        group = int(number) if number else self._groups.index(name) + 1
        self._highest_reference = max(self._highest_reference, group)
        return Backreference(group)

    def _group(self, depth: int) -> Node | None:
        head = self._match(_GROUP)
        if not head and self._take("?"):
            raise self._error("unknown kind of group")
        behind, look, name, added, removed, flags_end = head.groups("") if head else [""] * 6
        outer_flags = self._flags
        self._flags = (outer_flags | set(added)) - set(removed)
        if flags_end == ")":  # `(?i)` sets flags for the rest of the enclosing group.
            return None
        if not look and not flags_end:
            self._groups.append(name or None)
        item = self._choice(depth)
        self._flags = outer_flags
        if not self._take(")"):
            raise self._error("missing ')'")
        if look:
            return Look(item, behind=bool(behind), negated=look == "!")
        return item if flags_end else Capture(item)

    def _class(self) -> Class:
        negated = self._take("^")
        members: list[int | Class] = [ord("]")] if self._match(_LEADING_BRACKET) else []
        while not self._take("]"):
            first = self._member()
            if self._source.startswith("-]", self._at) or not self._take("-"):
                members.append(first)
                continue
            last = self._member()
            if isinstance(first, Class) or isinstance(last, Class):
                members += first, ord("-"), last
            elif first > last:
                raise self._error("range out of order")
            else:
                members.append(one_of(Chars.between(first, last)))
        found = self._class_of(members)
        return Class(ANY - found.ecma, ANY - found.python) if negated else found

    def _member(self) -> int | Class:
        if self._posix and (named := self._match(_POSIX)):
            return one_of(ASCII & self._property(named[1]))
        character = self._next()
        return self._escape() if character == "\\" else ord(character)

    def _class_of(self, members: list[int | Class]) -> Class:
        classes = [one_of(Chars.between(one, one)) if isinstance(one, int) else one for one in members]
        ecma = self._union([member.ecma for member in classes])
        python = self._union([member.python for member in classes])
        if "i" in self._flags:
            self._spend(min(python.size(), 1000))
            ecma, python = any_case(ecma, python=False), any_case(python, python=True)
        return Class(ecma & ANY, python & ANY)

    def _union(self, sets: list[Chars]) -> Chars:
        if len(sets) == 1:
            return sets[0]
        self._spend(sum(map(len, sets)) // 2)
        return Chars.covering(span for chars in sets for span in chars.ranges())

    def _spend(self, work: int) -> None:
        self._work += work
        if self._work > _MAX_WORK:
            raise self._error("too many large character classes")

    def _escape(self) -> int | Class:
        if found := self._match(_HEX):
            if found[1]:  # A surrogate pair.
                return 0x10000 + (int(found[1], 16) - 0xD800) * 1024 + (int(found[2], 16) - 0xDC00)
            point = int(found[found.lastindex or 0], 16)
            if point >= LIMIT:
                raise self._error("no such code point")
            return point
        if found := self._match(_OCTAL):
            return int(found[0], 8)
        if found := self._match(_CONTROL):
            return ord(found[1]) % 32
        if found := self._match(_PROPERTY):
            chars = self._property(found[2] or found[3])
            return one_of(chars if found[1] == "p" else ANY - chars)
        letter = self._next()
        return Class(*shorthand(letter)) if letter in "dDwWsS" else ord(_ESCAPES.get(letter, letter))

    def _property(self, name: str) -> Chars:
        if name not in self._properties:
            self._spend(_PROPERTY_WORK)
            self._properties.add(name)
        chars = unicode_property(name)
        if chars is None:
            raise self._error(f"unknown Unicode property '{name}'")
        return chars
