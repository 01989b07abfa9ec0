"""Taking the nodes that must not hold (`not`, the other branches of `oneOf`, a failed `if`) out of a shape.

    {"type": "integer", "not": {"minimum": 3, "maximum": 5}}   ->   integers below 3, integers above 5

A value lies outside a shape if it breaks one of that shape's limits, so a difference is a union with one
piece for each limit. Leaving a piece out is safe: it only takes a choice from the model. Where no piece can
be stated, as for `"not": {"multipleOf": 3}`, the shape stays whole and is marked loose.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import repeat

from turnrail.grammar.scalars.conditions import StringLimits
from turnrail.grammar.scalars.numbers import NumberLimits
from turnrail.grammar.schema import limits
from turnrail.grammar.schema.algebra import Algebra
from turnrail.grammar.schema.nodes import NOTHING, Node, Term, both, term_of
from turnrail.grammar.schema.operations import holds, loosened, verdict
from turnrail.grammar.schema.shapes import Array, Constants, Contains, Number, Object, Shape, Text, Union

_MAX_NESTING = 12  # Subtractions within subtractions. A recursive schema could nest them for ever.


class Difference:
    """With `close_objects`, an object that lists properties and says nothing of others gets no others."""

    def __init__(self, algebra: Algebra, *, close_objects: bool) -> None:
        self._close_objects = close_objects
        self._algebra = algebra
        self._work = algebra.work
        self._shapes: dict[Term, Union] = {}
        self._negations: dict[Term, Node] = {}
        self._nesting = 0

    def shapes(self, term: Term) -> Union:
        """The shapes of a term, none of which has a `without`."""
        if term not in self._shapes:
            union = self._algebra.union(term)
            self._shapes[term] = [piece for shape in union for piece in self._apply_without(shape)]
        return self._shapes[term]

    def negation(self, term: Term) -> Node:
        """The same node each time, since nodes are compared by identity."""
        if term not in self._negations:
            self._negations[term] = Node({"not": term[0] if len(term) == 1 else Node(allOf=list(term))})
        return self._negations[term]

    def _apply_without(self, shape: Shape) -> Union:
        if isinstance(shape, Object) and not self._close_objects:
            shape = replace(shape, listed=False)
        if not shape.without:
            return [shape]
        pieces: Union = [replace(shape, without=())]
        if self._nesting == _MAX_NESTING:
            return [loosened(pieces[0])]
        self._nesting += 1
        for node in shape.without:
            if self._work.exhausted:
                pieces = [loosened(piece) for piece in pieces]
                break
            for other in self._algebra.union(term_of(node)):
                smaller = [rest for piece in pieces for rest in self._subtract(piece, other)]
                fits = len(smaller) <= limits.ALTERNATIVES_BUDGET
                pieces = smaller if fits else [loosened(piece) for piece in pieces]
        self._nesting -= 1
        return pieces

    def _subtract(self, shape: Shape, other: Shape) -> Union:
        """The pieces of `shape` that `other` does not hold."""
        if self._work.exhausted:
            return [loosened(shape)]
        common = self._algebra.intersection(shape, other)
        if common is None:
            return [shape]
        if other.loose:
            return [loosened(shape)]
        if isinstance(shape, Object) and isinstance(other, Object) and not shape.takes_other_keys:
            keys = set(shape.keys)
            for key in other.required:
                if key not in keys:  # This shape never writes the key, so forbidding it loses nothing.
                    return [replace(shape, properties={**shape.properties, key: (NOTHING,)})]
        pieces = list(self._outside(shape, other))
        for node in other.without:  # What is excluded from `other` is outside it too.
            for excluded in self._algebra.union(term_of(node)):
                if part := self._algebra.intersection(shape, excluded):
                    pieces += self._apply_without(part)
        return pieces

    def _outside(self, shape: Shape, other: Shape) -> Union:
        """The pieces of `shape` that break a limit of `other`. The two are known to overlap."""
        if isinstance(shape, Constants):
            values = {key: value for key, value in shape.values.items() if verdict(other, value) is False}
            return [replace(shape, values=values)] if values else []
        if isinstance(shape, Object) and isinstance(other, Object):
            return self._outside_object(shape, other)
        if isinstance(shape, Array) and isinstance(other, Array):
            outside = self._arrays_outside(shape, other)
        elif isinstance(shape, Text):
            outside = _texts_outside(shape.limits, other)
        elif isinstance(shape, Number):
            outside = _numbers_outside(shape.limits, other)
        pieces = self._within(shape, outside)
        return [loosened(shape)] if not shape.loose and any(piece.loose for piece in pieces) else pieces

    def _within(self, shape: Shape, outside: Iterator[Shape]) -> list[Shape]:
        self._work.spend(1)
        return [piece for part in outside if (piece := self._algebra.intersection(shape, part))]

    def _can_fail(self, own: Term, demanded: Term) -> bool:
        """Whether some value that meets `own` fails `demanded`."""
        if set(demanded) <= set(own) or NOTHING in own:
            return False
        return bool(self.shapes(both(own, (self.negation(demanded),))))

    def _arrays_outside(self, shape: Array, other: Array) -> Iterator[Shape]:
        if other.least:
            yield Array(most=other.least - 1)
        if other.most is not None:
            yield Array(least=other.most + 1)
        width = max(len(shape.prefix), len(other.prefix))
        for index in range(width):
            if self._can_fail(shape.term_at(index), other.term_at(index)):
                failing = (self.negation(other.term_at(index)),)
                yield Array(prefix=(*repeat((), index), failing), least=index + 1)
        if other.rest and self._can_fail(shape.rest or (), other.rest):
            yield Array(least=width + 1, contains=(Contains(self.negation(other.rest)),), loose=width > 0)
        for contains in other.contains:
            if contains.least:
                yield Array(contains=(Contains(contains.node, 0, contains.least - 1),))
            if contains.most is not None:
                yield Array(contains=(Contains(contains.node, contains.most + 1),))
        if other.unique and not shape.unique:
            yield Array(least=2, loose=True)

    def _outside_object(self, shape: Object, other: Object) -> Union:
        pieces = self._within(shape, self._outside_by_keys(shape, other))
        pieces += self._within(shape, self._outside_by_values(shape, other, shape.keys))
        if shape.takes_other_keys or not pieces:
            # A key that the shape does not list is the last resort.
            undeclared = [key for key in other.properties if key not in shape.properties]
            pieces += self._within(shape, self._outside_by_values(shape, other, undeclared))
        # No piece can say that some made-up key breaks a rule on such keys. If `other` requires keys, the
        # pieces found so far will do. Otherwise too much would be lost, and the final check must decide.
        unstated = set(other.others) - set(shape.others) or set(other.names) - set(shape.names)
        if unstated and (shape.takes_other_keys or not pieces):
            return pieces if pieces and other.required else [loosened(shape)]
        return pieces

    def _outside_by_keys(self, shape: Object, other: Object) -> Iterator[Shape]:
        missing = [key for key in other.required if key not in shape.required]
        for index, key in enumerate(missing):  # One piece for each key that can be the first one absent.
            yield Object({key: (NOTHING,)}, tuple(missing[:index]))
        if other.least > len(shape.required):
            yield Object(most=other.least - 1)
        if other.most is not None:
            yield Object(least=other.most + 1)

    def _outside_by_values(self, shape: Object, other: Object, keys: list[str]) -> Iterator[Shape]:
        self._work.spend(len(keys))
        for key in keys:
            demanded = other.term_for(key)
            if self._can_fail(shape.term_for(key), demanded):
                yield Object({key: () if NOTHING in demanded else (self.negation(demanded),)}, (key,))


def _texts_outside(own: StringLimits, other: Shape) -> Iterator[Shape]:
    if isinstance(other, Constants):
        texts = tuple(value for value in other.values.values() if isinstance(value, str))
        yield Text(StringLimits(excluded=texts))
    elif isinstance(other, Text):
        if other.limits.min_length:
            yield Text(StringLimits(max_length=other.limits.min_length - 1))
        if other.limits.max_length is not None:
            yield Text(StringLimits(min_length=other.limits.max_length + 1))
        for pattern in other.limits.patterns:
            yield Text(StringLimits(unmatched=(pattern,)))
        if set(other.limits.formats) - set(own.formats):
            yield Text(loose=True)


def _numbers_outside(own: NumberLimits, other: Shape) -> Iterator[Shape]:
    if isinstance(other, Constants):
        numbers = [value for value in other.values.values() if isinstance(value, int | float)]
        points = sorted(number for number in numbers if holds(Number(own), number))
        if len(points) >= limits.ALTERNATIVES_BUDGET:
            yield Number(loose=True)
            return
        for low, high in zip([None, *points], [*points, None], strict=True):  # The gaps between them.
            yield Number(NumberLimits(False, low, high, low is not None, high is not None))
    elif isinstance(other, Number):
        theirs = other.limits
        if theirs.minimum is not None:
            yield Number(NumberLimits(maximum=theirs.minimum, exclusive_maximum=not theirs.exclusive_minimum))
        if theirs.maximum is not None:
            yield Number(NumberLimits(minimum=theirs.maximum, exclusive_minimum=not theirs.exclusive_maximum))
        if (theirs.integer and not own.integer) or set(theirs.multiples) - set(own.multiples):
            yield Number(loose=True)
