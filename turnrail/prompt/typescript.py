"""Tool declarations as the TypeScript namespace that Kimi K2.5 reads.

    // Tide height at a harbour.
    type get_tide = (_: {
      harbour: string,
      unit?: "m" | "ft"
    }) => any;

The text is that of Moonshot's converter. Where that one raises (`oneOf`, `const`, a reference outside
`$defs`), this one writes the nearest type.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from turnrail.prompt.conversation import spaced_json

_STEP = "  "
_NAMES = {"integer": "number", "object": "{}", "array": "Array<any>"}
_LIMITS = {
    "string": ("maxLength", "minLength", "pattern"),
    "number": ("maximum", "minimum"),
    "integer": ("maximum", "minimum"),
    "array": ("maxItems", "minItems"),
}


def namespace(declarations: Sequence[Mapping[str, Any]]) -> str:
    functions = "\n".join(_Function(declaration["function"]).text() for declaration in declarations)
    return f"# Tools\n\n## functions\nnamespace functions {{\n{functions}\n}}\n"


class _Function:
    def __init__(self, function: Mapping[str, Any]) -> None:
        self._function = function
        self._definitions: dict[str, Any] = {}
        self._recursive = False

    def text(self) -> str:
        parameters = _members(self._function.get("parameters"))
        argument = self._object(parameters, "")
        lines = []
        if self._recursive:
            fields = self._fields(parameters, sorted(_properties(parameters)), _STEP)
            lines.append(f"interface parameters {_braced(fields, '')}")
            argument = "parameters"
        for name, schema in list(self._definitions.items()):
            lines.append(f"{_description(_members(schema), '')}interface {name} {self._type(schema, '')}")
        signature = f"type {self._function['name']} = (_: {argument}) => any;"
        return "\n".join([*lines, _description(self._function, "") + signature])

    def _type(self, schema: Any, indent: str) -> str:
        match schema:
            case False:
                return "null"
            case {"$ref": "#"}:
                self._recursive = True
                return "parameters"
            case {"$ref": str(reference)}:
                return reference.rpartition("/")[2]
            case {"anyOf": [*choices]}:
                return " | ".join(self._type(choice, indent) for choice in choices)
            case {"enum": [*values]}:
                return " | ".join(map(_literal, values))
            case {"type": [*kinds]}:
                return " | ".join(_NAMES.get(kind, kind) for kind in map(str, kinds))
            case {"type": "object"}:
                return self._object(schema, indent)
            case {"type": "array"}:
                return self._array(schema.get("items") or {}, indent)
            case {"type": str(kind)}:
                return _NAMES.get(kind, kind)
            case {"const": value}:
                return _literal(value)
            case {"oneOf": [*choices]}:
                return self._type({"anyOf": choices}, indent)
            case {"allOf": [*parts]}:
                return " & ".join(self._type(part, indent) for part in parts)
            case {"properties": _}:
                return self._object(schema, indent)
        return "any"

    def _object(self, schema: Mapping[str, Any], indent: str) -> str:
        for home in ("$defs", "definitions"):
            self._definitions |= sorted(_members(schema.get(home)).items())
        inner, required = indent + _STEP, _required(schema)
        keys = sorted(_properties(schema), key=lambda key: (key not in required, key))
        fields = self._fields(schema, keys, inner)
        if (others := schema.get("additionalProperties")) is not None:
            fields.append(f"{inner}[k: string]: {'never' if others is False else self._type(others, inner)}")
        return _braced(fields, indent)

    def _fields(self, parent: Mapping[str, Any], keys: Sequence[str], indent: str) -> list[str]:
        fields, required = [], _required(parent)
        for key in keys:
            schema = parent["properties"][key]
            comments = _comments(schema, indent)
            if (default := _members(schema).get("default")) is not None:
                comments += (
                    f"{indent}// Default: {default if isinstance(default, bool) else spaced_json(default)}\n"
                )
            fields.append(
                f"{comments}{indent}{key}{'' if key in required else '?'}: {self._type(schema, indent)}"
            )
        return fields

    def _array(self, items: Any, indent: str) -> str:
        inner = indent + _STEP
        if comments := _comments(items, inner):
            return f"Array<\n{comments}{inner}{self._type(items, inner)}\n{indent}>"
        return f"Array<{self._type(items, indent)}>"


def _comments(schema: Any, indent: str) -> str:
    schema = _members(schema)
    plain = schema.keys().isdisjoint(("$ref", "anyOf", "enum"))
    keywords = _LIMITS.get(str(schema.get("type")), ()) if plain else ()
    limits = ", ".join(f"{keyword}: {schema[keyword]}" for keyword in keywords if keyword in schema)
    return _description(schema, indent) + (f"{indent}// {limits}\n" if limits else "")


def _description(holder: Mapping[str, Any], indent: str) -> str:
    lines = str(holder["description"]).split("\n") if holder.get("description") else []
    return "".join(f"{indent}// {line}\n" if line else "\n" for line in lines)


def _braced(fields: Sequence[str], indent: str) -> str:
    return "{\n" + ",\n".join(fields) + f"\n{indent}}}" if fields else "{}"


def _literal(value: Any) -> str:
    return f'"{value}"' if isinstance(value, str) else str(value)


def _members(value: Any) -> Mapping[str, Any]:
    """Schemas are checked after the prompt is written, so anything may stand where an object belongs."""
    return value if isinstance(value, Mapping) else {}


def _properties(schema: Mapping[str, Any]) -> Mapping[str, Any]:
    return _members(schema.get("properties"))


def _required(schema: Mapping[str, Any]) -> set[str]:
    required = schema.get("required")
    return set(map(str, required)) if isinstance(required, list) else set()
