"""The shape of a turn, as a small tree that is read twice: for its EBNF and for its outline."""

from dataclasses import dataclass
from itertools import groupby


@dataclass(frozen=True, slots=True)
class Marker:
    text: str


@dataclass(frozen=True, slots=True)
class Leaf:
    """Something whose rules are written elsewhere: free text, a JSON answer, a call."""

    label: str
    expression: str


@dataclass(frozen=True, slots=True)
class Sequence:
    items: tuple["Node", ...]


@dataclass(frozen=True, slots=True)
class Choice:
    items: tuple["Node", ...]


@dataclass(frozen=True, slots=True)
class Repeat:
    """From none to `most` times, or to any number."""

    item: "Node"
    most: int | None = None


@dataclass(frozen=True, slots=True)
class Named:
    name: str
    item: "Node"


Node = Marker | Leaf | Sequence | Choice | Repeat | Named

NOTHING = Sequence(())


def then(*items: Node | str) -> Node:
    """The items in order. A string is a marker."""
    nodes = [Marker(item) if isinstance(item, str) else item for item in items if item != ""]
    flat = [part for node in nodes for part in (node.items if isinstance(node, Sequence) else (node,))]
    return flat[0] if len(flat) == 1 else Sequence(tuple(flat))


def one_of(items: list[Node]) -> Node:
    return items[0] if len(items) == 1 else Choice(tuple(items))


def up_to(most: int, *items: Node | str) -> Node:
    item = then(*items)
    return Repeat(item, most) if most > 0 and item != NOTHING else NOTHING


def maybe(*items: Node | str) -> Node:
    return up_to(1, *items)


def some_of(whitespace: str) -> Node:
    """The whitespace, or any start of it, or any other part that keeps its order."""
    return then(*(up_to(len(list(run)), letter) for letter, run in groupby(whitespace)))
