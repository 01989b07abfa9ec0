"""Sets of JSON values of one kind, and their intersections. Children are terms, and are not looked into."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from turnrail.grammar.scalars import (
    NumberLimits,
    StringLimits,
    Verdict,
    format_verdict,
    grammar_matches,
    is_multiple,
    pattern_matches,
    pattern_verdict,
)
from turnrail.grammar.schema.nodes import Node, Term, both, identity, term_of

Scalar = str | int | float | bool | None
_Item = TypeVar("_Item")


@dataclass(frozen=True, eq=False, kw_only=True)
class _Shape:
    loose: bool = False
    """Whether it holds values that the schema does not."""
    without: Term = ()
    """Nodes that must not hold. They are taken out last, once every declared property is known."""


@dataclass(frozen=True, eq=False)
class Constants(_Shape):
    values: Mapping[Hashable, Scalar]
    """By their `identity`."""

    @staticmethod
    def of(values: Iterable[Scalar]) -> "Constants":
        return Constants({identity(value): value for value in values})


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
class Others:
    """What one subschema says of the keys that it does not name."""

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
    others: tuple[Others, ...] = ()
    names: Term = ()
    least: int = 0
    most: int | None = None
    listed: bool = False
    """Whether the schema lists properties, by name or by pattern."""

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys([*self.properties, *self.required]))

    @property
    def takes_others(self) -> bool:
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


def loosened(shape: Shape) -> Shape:
    return replace(shape, loose=True)


def size(shape: Shape) -> int:
    """The work of looking at each part of a shape."""
    if isinstance(shape, Object):
        patterns = sum(len(others.patterns) for others in shape.others)
        return (len(shape.properties) + 4 * len(shape.required)) * (1 + patterns)
    if isinstance(shape, Constants):
        return len(shape.values)
    return len(shape.prefix) if isinstance(shape, Array) else 0


def covering(union: Union) -> Union:
    """A loose shape for each kind, that holds all the union's values of that kind."""
    kinds: dict[type, list[Shape]] = {}
    for shape in union:
        kinds.setdefault(type(shape), []).append(shape)
    return [shapes[0] if len(shapes) == 1 else loosened(_cover(shapes)) for shapes in kinds.values()]


def _cover(shapes: list[Shape]) -> Shape:
    if constants := [shape for shape in shapes if isinstance(shape, Constants)]:
        return Constants({key: value for shape in constants for key, value in shape.values.items()})
    if objects := [shape for shape in shapes if isinstance(shape, Object)]:
        counts = Counter(key for shape in objects for key in shape.required)
        required = tuple(key for key, count in counts.items() if count == len(objects))
        keys = {key: () for shape in objects for key in shape.keys}
        return Object(keys, required, listed=any(not shape.takes_others for shape in objects))
    return next(shape for shape in EVERYTHING if type(shape) is type(shapes[0]))


def intersect(first: Shape, second: Shape) -> Shape | None:
    """The values in both, or None if it is plain that there are none."""
    common: Shape | None = None
    if isinstance(first, Constants):
        common = _constants(first, second)
    elif isinstance(second, Constants):
        common = _constants(second, first)
    elif isinstance(first, Text) and isinstance(second, Text):
        common = _text(first.limits, second.limits)
    elif isinstance(first, Number) and isinstance(second, Number):
        common = _number(first.limits, second.limits)
    elif isinstance(first, Array) and isinstance(second, Array):
        common = _array(first, second)
    elif isinstance(first, Object) and isinstance(second, Object):
        common = _object(first, second)
    if common and (first.loose or second.loose or first.without or second.without):
        loose = common.loose or first.loose or second.loose
        return replace(common, loose=loose, without=both(first.without, second.without))
    return common


def holds(shape: Shape, value: Any) -> bool:
    """Whether a scalar is surely in the shape, leaving `without` aside."""
    return verdict(shape, value) is True


def verdict(shape: Shape, value: Any) -> Verdict:
    """Whether a scalar is in the shape, or None if validators disagree on that."""
    if isinstance(shape, Constants):
        return identity(value) in shape.values
    if isinstance(shape, Text):
        return isinstance(value, str) and _text_verdict(shape.limits, value)
    return isinstance(shape, Number) and type(value) in (int, float) and _number_holds(shape.limits, value)


def _text_verdict(limits: StringLimits, text: str) -> Verdict:
    fits = _ordered(limits.min_length, len(text)) and _ordered(len(text), limits.max_length)
    if not fits or text in limits.excluded or (limits.grammar and not grammar_matches(limits.grammar, text)):
        return False
    wanted = [pattern_verdict(pattern, text) for pattern in limits.patterns]
    wanted += [format_verdict(name, text) for name in limits.formats]
    unwanted = [pattern_verdict(pattern, text) for pattern in limits.unmatched]
    if False in wanted or True in unwanted:
        return False
    return None if None in wanted or None in unwanted else True


def _number_holds(limits: NumberLimits, value: float) -> bool:
    return (
        (not limits.integer or value == int(value))
        and _ordered(limits.minimum, value, strictly=limits.exclusive_minimum)
        and _ordered(value, limits.maximum, strictly=limits.exclusive_maximum)
        and all(is_multiple(value, step) for step in limits.multiples)
    )


def _constants(constants: Constants, other: Shape) -> Constants | None:
    # A value in doubt must stay, since this shape may be one that is taken out of another.
    verdicts = [(value, verdict(other, value)) for value in constants.values.values()]
    values: list[Any] = [value for value, found in verdicts if found is not False]
    if isinstance(other, Number) and other.limits.integer:
        values = [int(value) for value in values]
    if not values:
        return None
    common = Constants.of(values)
    return replace(common, loose=True) if any(found is None for _, found in verdicts) else common


def _text(a: StringLimits, b: StringLimits) -> Text | None:
    limits = StringLimits(
        min_length=max(a.min_length, b.min_length),
        max_length=lower_of(a.max_length, b.max_length),
        patterns=_joined(a.patterns, b.patterns),
        formats=_joined(a.formats, b.formats),
        excluded=_joined(a.excluded, b.excluded),
        unmatched=_joined(a.unmatched, b.unmatched),
        grammar=a.grammar or b.grammar,
    )
    possible = _ordered(limits.min_length, limits.max_length) and not {*limits.patterns} & {*limits.unmatched}
    return Text(limits) if possible else None


def _number(a: NumberLimits, b: NumberLimits) -> Number | None:
    lows = [(side.minimum, side.exclusive_minimum) for side in (a, b) if side.minimum is not None]
    highs = [(side.maximum, not side.exclusive_maximum) for side in (a, b) if side.maximum is not None]
    low, above = max(lows) if lows else (None, False)
    high, up_to = min(highs) if highs else (None, True)
    if not _ordered(low, high, strictly=above or not up_to):
        return None
    multiples = _joined(a.multiples, b.multiples)
    return Number(NumberLimits(a.integer or b.integer, low, high, above, not up_to, multiples))


def _array(a: Array, b: Array) -> Array | None:
    least, most = max(a.least, b.least), lower_of(a.most, b.most)
    if not _ordered(least, most):
        return None
    width = max(len(a.prefix), len(b.prefix))
    prefix = tuple(both(a.term_at(index), b.term_at(index)) for index in range(width))
    rest = None if a.rest is None and b.rest is None else both(a.rest or (), b.rest or ())
    return Array(prefix, rest, least, most, a.unique or b.unique, _joined(a.contains, b.contains))


def _object(a: Object, b: Object) -> Object | None:
    required = _joined(a.required, b.required)
    least, most = max(a.least, b.least), lower_of(a.most, b.most)
    if not _ordered(max(least, len(required)), most):
        return None
    properties = dict(a.properties)
    for key, term in b.properties.items():
        properties[key] = both(properties.get(key, ()), term)
    others, names = _joined(a.others, b.others), both(a.names, b.names)
    return Object(properties, required, others, names, least, most, a.listed or b.listed)


def lower_of(a: int | None, b: int | None) -> int | None:
    """The tighter of two upper bounds, where None is no bound."""
    return b if a is None else a if b is None else min(a, b)


def _ordered(low: float | None, high: float | None, *, strictly: bool = False) -> bool:
    return low is None or high is None or (low < high if strictly else low <= high)


def _joined(first: tuple[_Item, ...], second: tuple[_Item, ...]) -> tuple[_Item, ...]:
    return tuple(dict.fromkeys(first + second))
