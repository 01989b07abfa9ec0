"""The tree of a pattern or of a Lark grammar."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from turnrail.grammar.scalars.characters import Chars


class BadPattern(ValueError):
    """A pattern or text grammar that is invalid, or too costly to check."""


class TooSlow(BadPattern):
    """The clock ran out. That depends on the machine, so it may refuse a grammar but never loosen one."""


@dataclass(frozen=True, slots=True)
class Class:
    """One character, as ECMA-262 reads the pattern and as Python does."""

    ecma: Chars
    python: Chars


@dataclass(frozen=True, slots=True)
class Sequence:
    items: tuple["Node", ...]


@dataclass(frozen=True, slots=True)
class Choice:
    items: tuple["Node", ...]


@dataclass(frozen=True, slots=True)
class Repeat:
    item: "Node"
    least: int
    most: int | None
    lazy: bool = False


@dataclass(frozen=True, slots=True)
class Capture:
    item: "Node"


@dataclass(frozen=True, slots=True)
class Anchor:
    side: Literal["start", "end"]


@dataclass(frozen=True, slots=True)
class Look:
    item: "Node"
    behind: bool
    negated: bool


@dataclass(frozen=True, slots=True)
class Boundary:
    """The edge of a word or of a line, in the syntax of the `regex` module."""

    source: str


@dataclass(frozen=True, slots=True)
class Backreference:
    group: int


@dataclass(frozen=True, slots=True)
class Rule:
    name: str


Node = Class | Sequence | Choice | Repeat | Capture | Anchor | Look | Boundary | Backreference | Rule

START, END = Anchor("start"), Anchor("end")
QUANTIFIERS = {"*": (0, None), "+": (1, None), "?": (0, 1)}


def one_of(chars: Chars) -> Class:
    return Class(chars, chars)


def in_order(items: list[Node]) -> Node:
    return items[0] if len(items) == 1 else Sequence(tuple(items))


def any_of(items: list[Node]) -> Node:
    return items[0] if len(items) == 1 else Choice(tuple(items))


def children(node: Node) -> tuple[Node, ...]:
    if isinstance(node, Sequence | Choice):
        return node.items
    return (node.item,) if isinstance(node, Repeat | Capture | Look) else ()


def descendants(node: Node) -> Iterator[Node]:
    pending = [node]
    while pending:
        yield (node := pending.pop())
        pending += children(node)
