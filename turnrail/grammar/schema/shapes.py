"""Shapes: sets of JSON values of one type. Their children are terms, and are not looked into here."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from turnrail.grammar.scalars.conditions import StringLimits
from turnrail.grammar.scalars.matching import pattern_matches
from turnrail.grammar.scalars.numbers import NumberLimits
from turnrail.grammar.schema.nodes import Node, Term, both, identity, term_of

Scalar = str | int | float | bool | None


@dataclass(frozen=True, eq=False, kw_only=True)
class _Shape:
    loose: bool = False
    """Whether the shape may hold values that the schema forbids."""
    without: Term = ()
    """Nodes that must not hold. They are taken out last, once every declared property is known."""


@dataclass(frozen=True, eq=False)
class Constants(_Shape):
    values: Mapping[Hashable, Scalar]
    """The scalars, each under its `identity`. They may be of several types."""

    @staticmethod
    def of(values: Iterable[Scalar]) -> "Constants":
        return Constants({identity(value): value for value in values})

    @staticmethod
    def merged(shapes: Iterable["Constants"], *, loose: bool = False) -> "Constants":
        return Constants({key: value for shape in shapes for key, value in shape.values.items()}, loose=loose)


@dataclass(frozen=True, eq=False)
class Text(_Shape):
    limits: StringLimits = field(default_factory=StringLimits)


@dataclass(frozen=True, eq=False)
class Number(_Shape):
    limits: NumberLimits = field(default_factory=NumberLimits)


@dataclass(frozen=True)
class Contains:
    node: Node
    least: int = 1
    most: int | None = None


@dataclass(frozen=True, eq=False)
class Array(_Shape):
    prefix: tuple[Term, ...] = ()
    rest: Term | None = None
    """None where nothing is said of the items after the prefix."""
    least: int = 0
    most: int | None = None
    unique: bool = False
    contains: tuple[Contains, ...] = ()

    def term_at(self, index: int) -> Term:
        return self.prefix[index] if index < len(self.prefix) else self.rest or ()


@dataclass(frozen=True, eq=False)
class OtherKeys:
    """One subschema's `patternProperties` and `additionalProperties`, with the keys that it names."""

    named: frozenset[str]
    patterns: Mapping[str, Node]
    additional: Node | None

    def term_for(self, matched: Iterable[str], *, named: bool = False) -> Term:
        nodes = [self.patterns[pattern] for pattern in matched if pattern in self.patterns]
        if not nodes and not named and self.additional is not None:
            nodes = [self.additional]
        return tuple(part for node in nodes for part in term_of(node))


@dataclass(frozen=True, eq=False)
class Object(_Shape):
    properties: Mapping[str, Term] = field(default_factory=dict)
    required: tuple[str, ...] = ()
    others: tuple[OtherKeys, ...] = ()
    names: Term = ()
    """What `propertyNames` demands of each key."""
    least: int = 0
    most: int | None = None
    listed: bool = False
    """Whether the schema lists properties, by name or by pattern."""

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys([*self.properties, *self.required]))

    @property
    def takes_other_keys(self) -> bool:
        """An object that lists properties and says nothing of others gets no others."""
        return not self.listed or any(others.additional is not None for others in self.others)

    def term_for(self, key: str) -> Term:
        term = self.properties.get(key, ())
        for others in self.others:
            matched = [pattern for pattern in others.patterns if pattern_matches(pattern, key)]
            term = both(term, others.term_for(matched, named=key in others.named))
        return term


Shape = Constants | Text | Number | Array | Object
Union = Sequence[Shape]

EVERYTHING: tuple[Shape, ...] = (Text(), Number(), Constants.of([True, False, None]), Object(), Array())


def lower_of(a: int | None, b: int | None) -> int | None:
    """The tighter of two upper bounds, where None is no bound."""
    if a is None:
        return b
    return a if b is None else min(a, b)
