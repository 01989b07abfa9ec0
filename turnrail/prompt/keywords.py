"""What a schema tells the model, for formats that rewrite a schema instead of showing its JSON.

A writer starts from `stated`, takes out the keywords that its notation expresses, and writes the rest as a
note. So a keyword that no writer knows by name is still shown, and the model never picks a value blind.

Schemas are checked after the prompt is written, so anything may stand where an object belongs.
"""

from collections.abc import Mapping
from typing import Any

from turnrail.prompt.conversation import spaced_json

_MEANINGFUL_KEYWORDS = """
    type enum const nullable description default
    minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength pattern format
    items prefixItems additionalItems unevaluatedItems minItems maxItems uniqueItems
    contains minContains maxContains
    properties required additionalProperties unevaluatedProperties patternProperties propertyNames
    minProperties maxProperties dependencies dependentRequired dependentSchemas
    allOf anyOf oneOf not if then else $ref $dynamicRef $recursiveRef $defs definitions
"""
_MEANINGFUL = frozenset(_MEANINGFUL_KEYWORDS.split())

_SAFE_INTEGER = 2**53 - 1
_NO_OP_VALUES: Mapping[str, tuple[Any, ...]] = {
    # A model writes the keys that it is shown, whether or not others are allowed.
    "additionalProperties": (True, False, {}),
    "default": (None,),
    "description": ("", None),
    "items": (True, {}),
    "minItems": (0,),
    "minLength": (0,),
    "nullable": (False,),
    "properties": ({},),
    "required": ([],),
    "uniqueItems": (False,),
    # Zod puts these on every integer.
    "minimum": (-_SAFE_INTEGER,),
    "maximum": (_SAFE_INTEGER,),
}


def stated(schema: Any) -> dict[str, Any]:
    """The keywords of `schema` itself that limit a value or say what it means."""
    return {
        keyword: value
        for keyword, value in members(schema).items()
        if keyword in _MEANINGFUL and value not in _NO_OP_VALUES.get(keyword, ())
    }


def unlisted(schema: Any) -> dict[str, Any]:
    """What an object's schema states beyond a list of its fields, each marked as required or not."""
    rest = stated(schema)
    rest.pop("type", None)
    rest.pop("properties", None)
    if required(schema) <= properties(schema).keys():
        rest.pop("required", None)
    return rest


def listed(keywords: Mapping[str, Any]) -> str:
    """One line, such as `minimum: 1, format: "date"`."""
    return ", ".join(f"{keyword}: {spaced_json(value)}" for keyword, value in keywords.items())


def with_root_note(declaration: Mapping[str, Any], line_start: str = "") -> Mapping[str, Any]:
    """For a template that prints only a tool's fields: the rest of its schema goes into the description."""
    function = declaration["function"]
    description = function.get("description") or ""
    rest = unlisted(function.get("parameters"))
    if rest.get("description") == description:
        del rest["description"]
    if not rest:
        return declaration
    description += f"\n{line_start}Parameters also have {listed(rest)}"
    return {**declaration, "function": {**function, "description": description}}


def members(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}


def properties(schema: Any) -> Mapping[str, Any]:
    return members(members(schema).get("properties"))


def required(schema: Any) -> set[str]:
    names = members(schema).get("required")
    return set(map(str, names)) if isinstance(names, list) else set()
