"""The shapes that a node's own keywords describe, leaving its combinators aside."""

from collections.abc import Callable
from typing import Any

from turnrail.grammar.scalars.conditions import StringLimits
from turnrail.grammar.scalars.numbers import NumberLimits
from turnrail.grammar.schema.nodes import NOTHING, Node, term_of
from turnrail.grammar.schema.shapes import Array, Constants, Contains, Number, Object, OtherKeys, Shape, Text

TEXT_GRAMMAR = "textGrammar"
"""Our own keyword, for the input of a free-text tool. The reader never takes it from a caller."""

_NULL, _BOOLEAN = Constants.of([None]), Constants.of([True, False])


def typed_shapes(node: Node) -> list[Shape]:
    types = dict.fromkeys(node.get("type", _SHAPE_OF_TYPE))
    if "number" in types:
        types.pop("integer", None)
    return [_SHAPE_OF_TYPE[name](node) for name in types]


def enum_shapes(values: list[Any]) -> list[Shape]:
    """An array or object becomes a shape with constant children, so that it may be spaced like any other."""
    scalars = [value for value in values if not isinstance(value, list | dict)]
    shapes: list[Shape] = [Constants.of(scalars)] if scalars else []
    for value in values:
        if isinstance(value, list):
            shapes.append(Array(tuple((Node(const=item),) for item in value), None, len(value), len(value)))
        elif isinstance(value, dict):
            properties = {key: (Node(const=item),) for key, item in value.items()}
            closed = OtherKeys(frozenset(value), {}, NOTHING)
            shapes.append(Object(properties, tuple(value), (closed,), listed=True))
    return shapes


def _text(node: Node) -> Text:
    return Text(
        StringLimits(
            min_length=node.get("minLength", 0),
            max_length=node.get("maxLength"),
            patterns=_if_present(node, "pattern"),
            formats=_if_present(node, "format"),
            grammar=node.get(TEXT_GRAMMAR),
        )
    )


def _number(node: Node, *, integer: bool = False) -> Number:
    low, above = node.get("minimum"), node.get("exclusiveMinimum")
    high, below = node.get("maximum"), node.get("exclusiveMaximum")
    open_low = above is not None and (low is None or above >= low)
    open_high = below is not None and (high is None or below <= high)
    low, high = above if open_low else low, below if open_high else high
    return Number(NumberLimits(integer, low, high, open_low, open_high, _if_present(node, "multipleOf")))


def _array(node: Node) -> Array:
    counts = node.get("minContains", 1), node.get("maxContains")
    return Array(
        prefix=tuple(map(term_of, node.get("prefixItems", ()))),
        rest=term_of(node["items"]) if "items" in node else None,
        least=node.get("minItems", 0),
        most=node.get("maxItems"),
        unique=node.get("uniqueItems", False),
        contains=(Contains(node["contains"], *counts),) if "contains" in node else (),
    )


def _object(node: Node) -> Object:
    properties = {key: term_of(child) for key, child in node.get("properties", {}).items()}
    patterns, additional = node.get("patternProperties", {}), node.get("additionalProperties")
    others = OtherKeys(frozenset(properties), patterns, additional)
    return Object(
        properties=properties,
        required=tuple(node.get("required", ())),
        others=(others,) if patterns or additional is not None else (),
        names=term_of(node["propertyNames"]) if "propertyNames" in node else (),
        least=node.get("minProperties", 0),
        most=node.get("maxProperties"),
        listed=bool(properties or patterns),
    )


def _if_present(node: Node, keyword: str) -> tuple[Any, ...]:
    return (node[keyword],) if keyword in node else ()


_SHAPE_OF_TYPE: dict[str, Callable[[Node], Shape]] = {
    "string": _text,
    "number": _number,
    "integer": lambda node: _number(node, integer=True),
    "boolean": lambda node: _BOOLEAN,
    "null": lambda node: _NULL,
    "object": _object,
    "array": _array,
}
