"""Showing tools whole through a template that would lose them, in part or altogether.

Most templates print a tool as JSON. Others rewrite it in a notation of their own, and drop what that lacks,
or raise on it. A model that is not shown `"minimum": 1` picks its value blind, so such a tool's description
gains a line:

    Look up the tide.
    Parameters as JSON Schema: {"type": "object", "properties": {"days": {"minimum": 1, ...
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from turnrail.chat import Tool
from turnrail.prompt.conversation import spaced_json
from turnrail.prompt.keywords import members, properties, required, stated, with_root_note

Declaration = Mapping[str, Any]

Show = Callable[[Declaration], str]
"""Gives a prompt that declares this one tool, or nothing if the template fails."""

_WORD = re.compile(r"\w+")
_ESCAPES = re.compile(r"\\(u[0-9a-f]{4}|[nrt])")
_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_SCHEMAS = ("items", "prefixItems", "additionalProperties", "allOf", "anyOf", "oneOf", "not")
_SIMPLE_TYPES = ("string", "integer", "number", "boolean", "array", "object")

_AWKWARD_SCHEMA = {
    "type": "object",
    "properties": {
        "probe_crew": {"$ref": "#/$defs/probe_sailor"},
        "probe_days": {"type": ["integer", "null"], "minimum": 7001},
        "probe_legs": {"type": "array", "items": {"anyOf": [{"const": 7002}, {"pattern": "probe_leg"}]}},
    },
    "$defs": {"probe_sailor": {"type": "string", "description": "probe_deep"}},
}
_AWKWARD_TOOLS = (
    {"type": "function", "function": {"name": "probe_a", "description": "A.", "parameters": _AWKWARD_SCHEMA}},
    {"type": "function", "function": {"name": "probe_bare"}},
)


def shows_tools(show: Show) -> bool:
    return "probe_bare" in show(_simplified(_AWKWARD_TOOLS[1]))


def shows_any_tool_whole(show: Show) -> bool:
    return all(_is_whole(tool, show(tool)) for tool in _AWKWARD_TOOLS)


def shown_whole(declaration: Declaration, show: Show) -> Declaration:
    """The least change to a declaration after which the template shows all of it."""
    for attempt in declaration, with_root_note(declaration):
        if _is_whole(declaration, show(attempt)):
            return attempt
    function = declaration["function"]
    if stated(schema := function.get("parameters")).keys() - {"type"}:
        description = f"{function.get('description') or ''}\nParameters as JSON Schema: {spaced_json(schema)}"
        declaration = {**declaration, "function": {**function, "description": description.lstrip()}}
    # Hermes's template recurses without end on a type that it does not know.
    attempts = declaration, _simplified(declaration)
    return next(filter(show, attempts), None) or _simplified(declaration, untyped="string")


def listing(tools: Sequence[Tool]) -> str:
    """For a template that never shows tools. The layout is DeepSeek V3.1's."""
    functions = (tool.declaration["function"] for tool in tools)
    return "\n\n".join(
        f"### {function['name']}\nDescription: {function.get('description') or ''}\n\n"
        f"Parameters: {spaced_json(function.get('parameters') or {})}"
        for function in functions
    )


def _is_whole(declaration: Declaration, prompt: str) -> bool:
    """Judged by words, since a template may quote, escape and arrange them as it likes."""
    function = declaration["function"]
    told = spaced_json([function["name"], *_facts(function.get("parameters"))])
    return _words(told) - {"true", "false", "null"} <= _words(prompt)


def _words(text: str) -> set[str]:
    return set(_WORD.findall(_ESCAPES.sub(" ", text).encode("ascii", "replace").decode().lower()))


def _facts(schema: Any) -> Iterator[Any]:
    """The names and values in a schema that the model must see. Types have too many spellings to check."""
    if isinstance(schema, list):
        yield from (fact for each in schema for fact in _facts(each))
    for keyword, value in stated(schema).items():
        if keyword in _NAMED_SCHEMAS:
            yield list(members(value))
            yield from _facts(list(members(value).values()))
        elif keyword in _SCHEMAS:
            yield from _facts(value)
        elif keyword != "type":
            yield value


def _simplified(declaration: Declaration, untyped: str = "any") -> Declaration:
    """Only what every template can print: each parameter with one type and a description."""
    function = declaration["function"]
    schema = function.get("parameters")
    fields = {key: _simple_field(members(field), untyped) for key, field in properties(schema).items()}
    needed = [key for key in fields if key in required(schema)]
    parameters = {"type": "object", "properties": fields, "required": needed}
    description = function.get("description") or ""
    return {**declaration, "function": {**function, "description": description, "parameters": parameters}}


def _simple_field(field: Mapping[str, Any], untyped: str) -> dict[str, Any]:
    kinds = field.get("type") if isinstance(field.get("type"), list) else [field.get("type")]
    kind = next((kind for kind in _SIMPLE_TYPES if kind in (kinds or ())), untyped)
    return {"type": kind, "description": str(field.get("description", ""))}
