"""A schema once it has been read."""

from collections.abc import Hashable
from typing import Any


class Node(dict[str, Any]):
    """A subschema in the keywords of draft 2020-12. Its subschemas, and its `$ref`, are nodes too.

    Nodes form cycles, so each is equal only to itself.
    """

    __slots__ = ()
    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__
    __ne__ = object.__ne__

    def __repr__(self) -> str:
        return "the subschema"


Term = tuple[Node, ...]
"""Nodes that must all hold. The empty term admits anything."""

ANYTHING = Node()
NOTHING = Node(enum=[])


def both(first: Term, second: Term) -> Term:
    return tuple(dict.fromkeys(first + second)) if first and second else first or second


def term_of(node: Node) -> Term:
    """A node as a term. Bare references are skipped, so that all paths to a subschema give the same term."""
    while len(node) == 1 and "$ref" in node:
        node = node["$ref"]
    return (node,) if node else ()


def identity(value: Any) -> Hashable:
    """A key that is equal where JSON Schema holds values equal: for 1 and 1.0, but not for 1 and true."""
    if isinstance(value, bool):
        return (bool, value)
    if isinstance(value, list):
        return (list, *map(identity, value))
    if isinstance(value, dict):
        return frozenset((key, identity(item)) for key, item in value.items())
    scalar: Hashable = value
    return scalar
