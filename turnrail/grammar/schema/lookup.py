"""Following a plan down from a value. Within a union, one place can stand for several values."""

from collections.abc import Iterable
from typing import Any

from turnrail.grammar.schema.document import Document
from turnrail.grammar.schema.forms import Items, Members, Value, kinds
from turnrail.grammar.schema.operations import holds
from turnrail.grammar.schema.shapes import Text
from turnrail.grammar.schema.validator import check_value
from turnrail.parsers.description import Kind


def object_forms(values: Iterable[Value]) -> list[Members]:
    return [form for value in values for form in value.forms if isinstance(form, Members)]


def member_values(values: Iterable[Value], key: str) -> list[Value]:
    found: list[Value] = []
    for form in object_forms(values):
        if key in form.declared:
            found.append(form.declared[key])
        else:
            found += [value for allowed, value in form.free if holds(Text(allowed), key)]
    return list(dict.fromkeys(found))


def item_values(values: Iterable[Value], index: int) -> list[Value]:
    arrays = (form for value in values for form in value.forms if isinstance(form, Items))
    items = (form.prefix[index] if index < len(form.prefix) else form.rest for form in arrays)
    return list(dict.fromkeys(item for item in items if item))


def kinds_of(values: Iterable[Value]) -> frozenset[Kind]:
    return frozenset(kind for value in values for form in value.forms for kind in kinds(form))


def admits(values: Iterable[Value], candidate: Any) -> bool:
    """It guides a parser, and is not the final check."""
    return any(all(check_value(Document(node), candidate) is None for node in value.term) for value in values)
