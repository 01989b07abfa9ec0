"""Multiplying out `$ref`, `allOf`, `anyOf`, `oneOf`, `if` and dependencies into a union of shapes.

    {"type": ["integer", "string"], "anyOf": [{"minimum": 5, "maxLength": 2}, {"const": 0}]}

Each keyword gives a union, and their shapes are intersected in pairs. Three pairs have values in common, so
the result is: the integers from 5 up, the constant 0, and the strings of at most 2 characters.

Nothing is lost here: the union holds every valid value, and holds others only where a shape is loose or has
a `without`, which `difference` takes out. So if the union is empty, no value is valid.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product

from turnrail.grammar.schema import limits
from turnrail.grammar.schema.keywords import enum_shapes, typed_shapes
from turnrail.grammar.schema.nodes import ANYTHING, NOTHING, Node, Term, both, term_of
from turnrail.grammar.schema.operations import covering, intersect, loosened, size
from turnrail.grammar.schema.shapes import EVERYTHING, Array, Constants, Object, OtherKeys, Shape, Union

_COMBINING = {"$ref", "allOf", "anyOf", "oneOf", "not", "if", "dependentSchemas", "enum", "const"}
_LOOKAHEAD = 3  # How many levels of required children are searched for a contradiction.
_PARTS_PER_STEP = 8  # Copying this many properties or constants is charged as one step of work.


class Algebra:
    def __init__(self, work: limits.Work) -> None:
        self.certain = True
        """False once `unevaluatedProperties` or `unevaluatedItems` could be applied only roughly."""
        self._unions: dict[Term, Union] = {(): EVERYTHING}
        self._expanding: set[Term] = set()
        self._met_constant_container = False
        self.work = work

    def union(self, term: Term) -> Union:
        if term not in self._unions:
            self._expanding.add(term)
            if len(term) == 1:
                self._unions[term] = self._expand(term[0])
            else:
                self._unions[term] = self._product(self.union((node,)) for node in term)
            self._expanding.discard(term)
        return self._unions[term]

    def intersection(self, first: Shape, second: Shape) -> Shape | None:
        """The values in both, or None if the shapes or their required children contradict each other."""
        common = intersect(first, second)
        self.work.spend(1 + (size(first) + size(second)) // _PARTS_PER_STEP)
        return common if common and self._may_have_values(common) else None

    def _may_have_values(self, shape: Shape) -> bool:
        if isinstance(shape, Object):
            return all(self._may_be_met(shape.term_for(key)) for key in shape.required)
        if isinstance(shape, Array):
            required = range(min(shape.least, len(shape.prefix) + 1))
            return all(self._may_be_met(shape.term_at(index)) for index in required)
        return True

    def _may_be_met(self, term: Term) -> bool:
        if NOTHING in term:
            return False
        if len(term) < 2:  # Only contradictions between nodes are looked for here. The plan finds the rest.
            return True
        # A recursive schema would lead on for ever, so past some depth a child is assumed to be possible.
        if term not in self._unions and (self.work.exhausted or not self._can_look_into(term)):
            return True
        return bool(self.union(term))

    def _can_look_into(self, term: Term) -> bool:
        if term in self._expanding or len(self._expanding) >= limits.MAX_DEPTH // 2:
            return False
        return len([outer for outer in self._expanding if len(outer) > 1]) < _LOOKAHEAD

    def _expand(self, node: Node) -> Union:
        if node.keys().isdisjoint(_COMBINING):
            union: Union = typed_shapes(node)
        elif len(node) == 2 and node.get("type") == ["string"] and "enum" in node:  # A quick path.
            union = enum_shapes([value for value in node["enum"] if isinstance(value, str)])
        else:
            union = self._product(self._factors(node))
        if "unevaluatedProperties" in node or "unevaluatedItems" in node:
            # The keyword is applied to each shape alone, though a value in two shapes is evaluated by both.
            counts = Counter(map(type, union))
            self.certain &= counts[Object] < 2 and counts[Array] < 2
            # A constant array or object has become a shape, whose members wrongly count as evaluated.
            self.certain &= not self._met_constant_container
            return [self._apply_unevaluated(shape, node) for shape in union]
        return union

    def _factors(self, node: Node) -> Iterator[Union]:
        """The unions that must all hold, in the order in which they declare their properties."""
        keywords = list(node)
        place = keywords.index("properties") if "properties" in node else 0
        earlier = [keyword for keyword in keywords[:place] if keyword in ("$ref", "allOf", "anyOf", "oneOf")]
        for keyword in earlier:
            yield from self._factors_of(node, keyword)
        yield typed_shapes(node)
        for keyword in keywords:
            if keyword not in earlier:
                yield from self._factors_of(node, keyword)

    def _factors_of(self, node: Node, keyword: str) -> Iterator[Union]:
        value = node[keyword]
        match keyword:
            case "$ref":
                yield self._of(value)
            case "allOf":
                yield from map(self._of, value)
            case "anyOf":
                yield self._merged(shape for union in self._branches(value) for shape in union)
            case "oneOf":
                yield self._exactly_one(value)
            case "not":
                yield _excluding(EVERYTHING, (value,))
            case "if":
                then = self._product([self._of(value), self._of(node.get("then", ANYTHING))])
                yield [*then, *_excluding(self._of(node.get("else", ANYTHING)), (value,))]
            case "dependentSchemas":
                yield from (self._dependency(key, dependent) for key, dependent in value.items())
            case "enum" | "const":
                shapes = enum_shapes(value if keyword == "enum" else [value])
                self._met_constant_container |= not all(isinstance(shape, Constants) for shape in shapes)
                yield shapes

    def _of(self, node: Node) -> Union:
        return self.union(term_of(node))

    def _branches(self, nodes: list[Node]) -> list[Union]:
        unions = [self._of(node) for node in nodes]
        self.work.spend(sum(map(len, unions)))
        return unions

    def _dependency(self, key: str, dependent: Node) -> Union:
        """Either the key is present and `dependent` holds, or the key is absent."""
        present = self._product([[Object(required=(key,))], self._of(dependent)])
        absent = Object({key: (NOTHING,)})
        return [*present, *(absent if isinstance(shape, Object) else shape for shape in EVERYTHING)]

    def _exactly_one(self, branches: list[Node]) -> Union:
        """Each branch without all the others."""
        unions = self._branches(branches)
        shapes = [shape for union in unions for shape in union]
        if all(_is_plain_constants(shape) for shape in shapes):
            # An enum with a title for each value can be long, and needs no negation.
            merged = [shape for union in unions for shape in self._merged(union)]
            pairs = [pair for each in merged if isinstance(each, Constants) for pair in each.values.items()]
            counts = Counter(key for key, _ in pairs)
            return enum_shapes([value for key, value in pairs if counts[key] == 1])
        negations = len(shapes) * len(branches) // _PARTS_PER_STEP
        if not self.work.affords(negations):
            return [loosened(shape) for shape in self._merged(shapes)]
        self.work.spend(negations)
        return self._merged(
            shape
            for index, union in enumerate(unions)
            for shape in _excluding(union, (*branches[:index], *branches[index + 1 :]))
        )

    def _merged(self, shapes: Iterable[Shape]) -> Union:
        """A union without repeats, and with its constants in one shape."""
        distinct = list(dict.fromkeys(shapes))
        if self.work.exhausted and len(distinct) > limits.ALTERNATIVES_BUDGET:
            return covering(distinct)
        plain = [shape for shape in distinct if isinstance(shape, Constants) and _is_plain_constants(shape)]
        if len(plain) < 2:
            return distinct
        self.work.spend(sum(map(size, plain)) // _PARTS_PER_STEP)
        return [Constants.merged(plain), *(shape for shape in distinct if not _is_plain_constants(shape))]

    def _product(self, factors: Iterable[Union]) -> Union:
        """The intersection of several unions."""
        union: Union = EVERYTHING
        for factor in factors:
            if union is EVERYTHING:
                union = factor
            elif factor is not EVERYTHING:
                pairs = self._pairs(union, factor)
                union = self._loose_pairs(union, factor) if pairs is None else pairs
        return union

    def _loose_pairs(self, left: Union, right: Union) -> Union:
        """For when there are too many pairs: the shorter union is first widened to a few loose shapes."""
        self.work.spend(sum(1 + size(shape) // _PARTS_PER_STEP for shape in (*left, *right)))
        if self.work.exhausted:
            pairs = (intersect(first, second) for first, second in product(covering(left), covering(right)))
            return list(filter(None, pairs))
        sides = (covering(left), right) if len(right) > len(left) else (left, covering(right))
        found = self._pairs(*sides)
        return [loosened(shape) for shape in left] if found is None else found

    def _pairs(self, left: Union, right: Union) -> Union | None:
        """The intersection of each pair of shapes, or None if there are too many."""
        room = max(limits.ALTERNATIVES_BUDGET, len(left) + len(right))
        found: list[Shape] = []
        for first, second in product(left, right):
            if self.work.exhausted or len(found) > room:
                return None
            if common := self.intersection(first, second):
                found.append(common)
        return found

    def _apply_unevaluated(self, shape: Shape, node: Node) -> Shape:
        """What the shape names by this point has been evaluated, so the keyword governs all the rest."""
        if isinstance(shape, Array) and "unevaluatedItems" in node and shape.rest is None:
            matched = [contains.node for contains in shape.contains]
            rest = Node(anyOf=[node["unevaluatedItems"], *matched]) if matched else node["unevaluatedItems"]
            return replace(shape, rest=term_of(rest))
        if not isinstance(shape, Object) or "unevaluatedProperties" not in node:
            return shape
        if any(others.additional is not None for others in shape.others):
            return shape
        patterns = {pattern: ANYTHING for others in shape.others for pattern in others.patterns}
        unevaluated = OtherKeys(frozenset(shape.properties), patterns, node["unevaluatedProperties"])
        return replace(shape, others=(*shape.others, unevaluated))


def _excluding(union: Union, nodes: Term) -> Union:
    return [replace(shape, without=both(shape.without, nodes)) for shape in union]


def _is_plain_constants(shape: Shape) -> bool:
    return isinstance(shape, Constants) and not shape.loose and not shape.without
