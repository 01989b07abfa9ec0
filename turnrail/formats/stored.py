"""A description's dataclasses as JSON values, and back. The fields come from the classes themselves.

    Calls(open="<call>", heads=("{name}:",), arguments=JsonObject(), tail="</call>", separator=None)
    {"open": "<call>", "heads": ["{name}:"], "arguments": {"kind": "json"}, "tail": "</call>",
     "separator": null}

A field that has its default is left out. A field that holds a function can be neither stored nor read.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import MISSING, Field, fields, is_dataclass
from difflib import get_close_matches
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from turnrail.codecs.fenced import Fenced
from turnrail.codecs.json_object import JsonObject
from turnrail.codecs.keyed import Keyed
from turnrail.codecs.nested_xml import NestedXml
from turnrail.codecs.pythonic import Pythonic
from turnrail.parsers.arguments import ArgumentSyntax

T = TypeVar("T")

CODECS: Mapping[str, type[ArgumentSyntax]] = {
    "json": JsonObject,
    "keyed": Keyed,
    "pythonic": Pythonic,
    "fenced": Fenced,
    "nested_xml": NestedXml,
}
"""Each codec by its `kind`. Users' files hold these names, so none may change."""

_KINDS = {codec: kind for kind, codec in CODECS.items()}
_STRICT = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)


class BadField(ValueError):
    def __init__(self, field: str, why: str) -> None:
        super().__init__(f"{field}: {why}")


def store(value: Any) -> Any:
    if not is_dataclass(value):
        return to_jsonable_python(value)
    stored: dict[str, Any] = {"kind": _KINDS[type(value)]} if isinstance(value, ArgumentSyntax) else {}
    return stored | {field.name: store(getattr(value, field.name)) for field in _changed(value)}


def is_data(instance: Any) -> bool:
    """Whether `store` can take it: a dataclass with no function of its own."""
    if isinstance(instance, type) or not is_dataclass(instance):
        return False
    return all(field.name in stored_fields(type(instance)) for field in _changed(instance))


def restore(shape: type[T], stored: Any, at: str = "", **given: Any) -> T:
    """An instance of a dataclass. `at` names it in errors, and `stored` may not have the `given` fields."""
    if not isinstance(stored, dict):
        raise BadField(at, "it must be an object")
    hints = {name: hint for name, hint in stored_fields(shape).items() if name not in given}
    for name in stored:
        if name not in hints:
            raise BadField(within(at, name), _unknown(name, list(hints)))
    for field in _fields(shape):
        if field.name in hints and field.name not in stored and _default(field) is MISSING:
            raise BadField(within(at, field.name), "it is missing")
    return shape(
        **given, **{name: _value(hints[name], item, within(at, name)) for name, item in stored.items()}
    )


def stored_fields(shape: type) -> dict[str, Any]:
    """The type of each field that is data."""
    hints = get_type_hints(shape, localns={"ArgumentSyntax": ArgumentSyntax})
    return {
        field.name: hints[field.name]
        for field in _fields(shape)
        if not any(get_origin(option) is Callable for option in _options(hints[field.name]))
    }


def _options(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def within(at: str, *steps: str | int) -> str:
    return ".".join(map(str, [at, *steps] if at else steps))


def _value(hint: Any, stored: Any, at: str) -> Any:
    options = _options(hint)
    if stored is None and NoneType in options:
        return None
    if ArgumentSyntax in options:
        return _codec(stored, at)
    if shape := next(
        (option for option in options if isinstance(option, type) and is_dataclass(option)), None
    ):
        return restore(shape, stored, at)
    try:
        # Only when it reads JSON does pydantic's strict mode take a list for a tuple.
        return TypeAdapter(hint, config=_STRICT).validate_json(json.dumps(stored))
    except ValidationError as error:
        first = error.errors()[0]
        raise BadField(within(at, *first["loc"]), first["msg"]) from None


def _codec(stored: Any, at: str) -> ArgumentSyntax:
    kind = stored.get("kind") if isinstance(stored, dict) else None
    if not isinstance(kind, str) or kind not in CODECS:
        raise BadField(within(at, "kind"), f"it must be one of {', '.join(CODECS)}")
    return restore(CODECS[kind], {name: item for name, item in stored.items() if name != "kind"}, at)


def _unknown(name: str, known: list[str]) -> str:
    if close := get_close_matches(name, known, n=1):
        return f"there is no such field; the nearest is {close[0]}"
    return "there is no such field; remove it, or upgrade turnrail if a later release wrote it"


def _fields(shape: Any) -> list[Field[Any]]:
    return [field for field in fields(shape) if field.init]


def _changed(instance: Any) -> list[Field[Any]]:
    return [field for field in _fields(instance) if getattr(instance, field.name) != _default(field)]


def _default(field: Field[Any]) -> Any:
    return field.default if field.default_factory is MISSING else field.default_factory()
