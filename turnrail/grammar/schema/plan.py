"""The finite graph of the values that a schema lets a model write.

    {"type": "object", "properties": {"id": {"type": ["string", "null"]}, "next": {"$ref": "#"}, "x": false}}

Each distinct term becomes one `Value`, and each of its shapes a form. The root here has one form, an object
whose `id` is a value with two forms and whose `next` is the root again. `x` cannot be written, and is pruned.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

from turnrail.chat import Caps
from turnrail.grammar.scalars.conditions import StringLimits
from turnrail.grammar.schema import limits
from turnrail.grammar.schema.algebra import Algebra
from turnrail.grammar.schema.difference import Difference
from turnrail.grammar.schema.forms import Counted, Form, Items, Members, Value, impossible_path, prune
from turnrail.grammar.schema.keywords import typed_shapes
from turnrail.grammar.schema.limits import BadSchema
from turnrail.grammar.schema.nodes import NOTHING, Node, Term, both, term_of
from turnrail.grammar.schema.operations import covering, holds, intersect, loosened, size
from turnrail.grammar.schema.reader import OF_TYPE
from turnrail.grammar.schema.scalar_budget import ScalarBudget, Unaffordable
from turnrail.grammar.schema.shapes import Array, Constants, Object, Shape, Text, Union

_OVERLAPPING_PATTERNS = 3  # Each subset takes a rule, so with more patterns a free key may match only one.


def _plain_value(node: Node) -> Value:
    forms = [shape for shape in typed_shapes(node) if not isinstance(shape, Array | Object)]
    return Value((node,), list(forms), possible=True, shared=True)


_SHARED = {value.term: value for value in map(_plain_value, OF_TYPE.values()) if value.forms}


@dataclass(frozen=True)
class Plan:
    root: Value
    values: list[Value]
    """Every value but the shared ones, the nearest to the root first."""
    certain: bool
    """If false, the grammar may admit an invalid value even though no form is loose."""
    steps: int


def make_plan(term: Term) -> Plan:
    work = limits.Work()
    plan = _Planner(work, close_objects=True).plan(term)
    if not plan.root.possible:
        # Forbidding the keys that an object does not list is our choice, so it must not cause a refusal.
        plan = _Planner(work, close_objects=False).plan(term)
    if not plan.root.possible:
        raise BadSchema(impossible_path(plan.root), "no value satisfies the schema")
    return plan


class _Planner:
    def __init__(self, work: limits.Work, *, close_objects: bool) -> None:
        self._work = work
        self._scalars = ScalarBudget()
        self._algebra = Algebra(work)
        self._difference = Difference(self._algebra, close_objects=close_objects)
        self._by_term = dict(_SHARED)
        self._values: list[Value] = []
        self._unconditional: dict[Node, frozenset[str]] = {}

    def plan(self, term: Term) -> Plan:
        root = self._value(term)
        for value in self._values:  # The list grows as the forms meet new terms.
            value.forms = [form for shape in self._shapes(value.term) if (form := self._form(shape))]
            self._mark_conditional(value)
        prune(self._values, root)
        return Plan(root, self._values, self._algebra.certain, self._work.steps)

    def _value(self, term: Term) -> Value:
        if term not in self._by_term:
            self._by_term[term] = Value(term)
            self._values.append(self._by_term[term])
        return self._by_term[term]

    def _shapes(self, term: Term) -> Union:
        self._work.spend(len(term) * 2)
        if self._work.exhausted and len(term) > 1:
            # Combinations of nodes may never run out, but single nodes do, so keep only the first.
            return [loosened(shape) for shape in self._shapes(term[:1])]
        union = self._difference.shapes(term)
        if len(union) > 1 and not self._work.affords(sum(map(size, union))):
            return covering(union)
        return union

    def _form(self, shape: Shape) -> Form | None:
        """The form of a shape, or None for a string or a number whose limits no value meets."""
        self._work.spend(size(shape))
        if isinstance(shape, Object):
            return self._members(shape)
        if isinstance(shape, Array):
            return self._items(shape)
        if isinstance(shape, Constants):
            return shape
        try:
            if isinstance(shape, Text):
                return shape if self._scalars.string(shape.limits, quoted=True, forbidden=()) else None
            return shape if self._scalars.number(shape.limits, Caps().digits) else None
        except Unaffordable:
            return shape

    def _mark_conditional(self, value: Value) -> None:
        objects = [form for form in value.forms if isinstance(form, Members)]
        if len(objects) > 1:
            unconditional = frozenset().union(*map(self._always_required, value.term))
            for form in objects:
                form.conditional = form.required - unconditional

    def _always_required(self, node: Node) -> frozenset[str]:
        """The keys that a node requires whatever else is written, or as one of the objects of a union."""
        if node not in self._unconditional:
            branches = [*node.get("anyOf", ()), *node.get("oneOf", ())]
            # A branch such as `{"required": ["email"]}` is no object of its own, but a condition.
            parts = [branch for branch in branches if "properties" in branch or "required" not in branch]
            parts += [*node.get("allOf", ()), *filter(None, [node.get("$ref")])]
            inherited = map(self._always_required, parts)
            self._unconditional[node] = frozenset(node.get("required", ())).union(*inherited)
        return self._unconditional[node]

    def _items(self, shape: Array) -> Items:
        prefix = [self._value(term) for term in shape.prefix[: shape.most]]
        ends_early = shape.most is not None and shape.most <= len(prefix)
        rest = None if ends_early else self._value(shape.rest or ())
        items = Items(prefix, rest, shape.least, shape.most, shape.unique, shape.loose)
        if clauses := [clause for clause in shape.contains if clause.least or clause.most is not None]:
            first = clauses[0]
            items.loose |= len(clauses) > 1 or bool(prefix) or not rest
            items.least = max(items.least, first.least)
            if rest and not prefix:
                wanted = term_of(first.node)
                # Without an upper bound an item need not be counted, even if it matches.
                unwanted = () if first.most is None else (self._difference.negation(wanted),)
                matching, other = (self._value(both(rest.term, side)) for side in (wanted, unwanted))
                items.counted = Counted(matching, other, first.least, first.most)
        return items

    def _members(self, shape: Object) -> Members:
        keys, loose = shape.keys, shape.loose
        texts = [StringLimits()]
        is_open = shape.takes_other_keys
        if shape.least and not is_open:  # Too few listed keys for `minProperties` open the object too.
            is_open = shape.least > len([key for key in keys if NOTHING not in shape.term_for(key)])
        if shape.names:
            names = self._difference.shapes(both((OF_TYPE["string"],), shape.names))
            loose |= any(name.loose for name in names)
            texts = [name.limits for name in names if isinstance(name, Text)]
            if is_open or shape.others:
                enums = [name.values.values() for name in names if isinstance(name, Constants)]
                keys = list(dict.fromkeys(keys + [str(key) for enum in enums for key in enum]))
            keys = [key for key in keys if any(holds(name, key) for name in names)]
        declared = {key: self._value(shape.term_for(key)) for key in keys}
        free = list(self._free_keys(shape, texts, tuple(keys), is_open=is_open))
        return Members(declared, frozenset(shape.required), free, shape.least, shape.most, loose)

    def _free_keys(
        self, shape: Object, texts: list[StringLimits], keys: tuple[str, ...], *, is_open: bool
    ) -> Iterator[tuple[StringLimits, Value]]:
        """The keys that a model may make up, split by the patterns that they match, each with its value."""
        patterns = list(dict.fromkeys(pattern for others in shape.others for pattern in others.patterns))
        overlap = len(patterns) if len(patterns) <= _OVERLAPPING_PATTERNS else 1
        for count in range(0 if is_open else 1, overlap + 1):
            for matched in combinations(patterns, count):
                term: Term = ()
                for others in shape.others:
                    term = both(term, others.term_for(matched))
                if NOTHING in term:
                    continue
                unmatched = tuple(pattern for pattern in patterns if pattern not in matched)
                region = Text(StringLimits(patterns=matched, unmatched=unmatched, excluded=keys))
                for text in texts:
                    key = intersect(Text(text), region)
                    if isinstance(key, Text) and self._form(key):
                        yield key.limits, self._value(term)
