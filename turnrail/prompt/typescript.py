"""Tool declarations as a TypeScript namespace, in the notation of Moonshot's converter.

    // Tide height at a harbour.
    type get_tide = (_: {
      harbour: string,
      unit?: "m" | "ft"
    }) => any;

Where the converter raises (`oneOf`, `const`, a reference outside
`$defs`), this one writes the nearest type. What the converter leaves out, such as `multipleOf` or the fields
of an object that may be null, is added, since the grammar holds the model to it.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from turnrail.prompt.conversation import spaced_json
from turnrail.prompt.keywords import listed, members, properties, required, stated, unlisted

_INDENT = "  "
_DEFINITION_KEYWORDS = ("$defs", "definitions")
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
        self._references: set[str] = set()
        self._recursive = False

    def text(self) -> str:
        parameters = members(self._function.get("parameters"))
        argument = self._object(parameters, "")
        lines = []
        if self._recursive:
            fields = self._fields(parameters, sorted(properties(parameters)), _INDENT)
            lines.append(f"interface parameters {_braced(fields, '')}")
            argument = "parameters"
        definitions = dict(self._definitions)
        for name, schema in definitions.items():
            comments = _description(members(schema), "") + _note(_unshown(schema), "", "description")
            lines.append(f"{comments}interface {name} {self._type(schema, '')}")
        comments = _description(self._function, "")
        if all(_is_printed(reference, definitions) for reference in self._references):
            comments += _note(self._unshown_at_root(parameters), "")
        else:
            comments += f"// Parameters as JSON Schema: {spaced_json(parameters)}\n"
        signature = f"type {self._function['name']} = (_: {argument}) => any;"
        return "\n".join([*lines, comments + signature])

    def _unshown_at_root(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        rest = _unshown_in_object(unlisted(parameters))
        if rest.get("description") == self._function.get("description"):
            rest.pop("description", None)
        return rest

    def _type(self, schema: Any, indent: str) -> str:
        match schema:
            case False:
                return "null"
            case {"$ref": "#"}:
                self._recursive = True
                return "parameters"
            case {"$ref": str(reference)}:
                self._references.add(reference)
                return reference.rpartition("/")[2]
            case {"anyOf": [*choices]}:
                return " | ".join(self._type(choice, indent) for choice in choices)
            case {"enum": [*values]}:
                return " | ".join(map(_literal, values))
            case {"type": [*kinds]}:
                distinct = dict.fromkeys(map(str, kinds))
                return " | ".join(self._type({**schema, "type": kind}, indent) for kind in distinct)
            case {"type": "object"}:
                return self._object(schema, indent)
            case {"type": "array"}:
                return self._array(schema.get("items") or {}, indent)
            case {"type": str(kind)}:
                return "number" if kind == "integer" else kind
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
        for home in _DEFINITION_KEYWORDS:
            self._definitions |= sorted(members(schema.get(home)).items())
        inner, needed = indent + _INDENT, required(schema)
        keys = sorted(properties(schema), key=lambda key: (key not in needed, key))
        fields = self._fields(schema, keys, inner)
        if (others := schema.get("additionalProperties")) is not None:
            fields.append(f"{inner}[k: string]: {'never' if others is False else self._type(others, inner)}")
        return _braced(fields, indent)

    def _fields(self, parent: Mapping[str, Any], keys: Sequence[str], indent: str) -> list[str]:
        fields, needed = [], required(parent)
        for key in keys:
            schema = parent["properties"][key]
            comments = _comments(schema, indent, "default")
            if (default := members(schema).get("default")) is not None:
                comments += (
                    f"{indent}// Default: {default if isinstance(default, bool) else spaced_json(default)}\n"
                )
            fields.append(
                f"{comments}{indent}{key}{'' if key in needed else '?'}: {self._type(schema, indent)}"
            )
        return fields

    def _array(self, items: Any, indent: str) -> str:
        inner = indent + _INDENT
        if comments := _comments(items, inner):
            return f"Array<\n{comments}{inner}{self._type(items, inner)}\n{indent}>"
        return f"Array<{self._type(items, indent)}>"


def _comments(schema: Any, indent: str, *elsewhere: str) -> str:
    """Moonshot's comments, then one for the keywords that are shown neither by them nor `elsewhere`."""
    keywords = members(schema)
    plain = keywords.keys().isdisjoint(("$ref", "anyOf", "enum"))
    bounds = _LIMITS.get(str(keywords.get("type")), ()) if plain else ()
    limits = ", ".join(f"{bound}: {keywords[bound]}" for bound in bounds if bound in keywords)
    makers = _description(keywords, indent) + (f"{indent}// {limits}\n" if limits else "")
    return makers + _note(_unshown(schema), indent, "description", *bounds, *elsewhere)


def _note(keywords: Mapping[str, Any], indent: str, *shown: str) -> str:
    rest = {keyword: value for keyword, value in keywords.items() if keyword not in shown}
    return f"{indent}// {listed(rest)}\n" if rest else ""


def _unshown(schema: Any) -> dict[str, Any]:
    """The keywords that the text of `_Function._type` does not express. The cases are in its order."""
    rest = stated(schema)
    match rest:
        case {"$ref": str()}:
            del rest["$ref"]
        case {"anyOf": list()}:
            _reduce_choices(rest, "anyOf")
        case {"enum": list()}:
            del rest["enum"]
        case {"type": kinds}:
            kinds = kinds if isinstance(kinds, list) else [kinds]
            if "object" in kinds:
                rest = _unshown_in_object(unlisted(schema))
            if "array" in kinds and isinstance(rest.get("items"), Mapping):
                del rest["items"]
        case {"const": _}:
            del rest["const"]
        case {"oneOf": list()}:
            _reduce_choices(rest, "oneOf")
        case {"allOf": list()}:
            _reduce_choices(rest, "allOf")
        case {"properties": _}:
            rest = _unshown_in_object(unlisted(schema))
    rest.pop("type", None)
    return rest


def _unshown_in_object(keywords: dict[str, Any]) -> dict[str, Any]:
    """An object's text gives its definitions, and the type of its other keys."""
    rest = {keyword: value for keyword, value in keywords.items() if keyword not in _DEFINITION_KEYWORDS}
    if others := _unshown(rest.pop("additionalProperties", None)):
        rest["additionalProperties"] = others
    return rest


def _reduce_choices(keywords: dict[str, Any], combinator: str) -> None:
    """Keep of each choice what its type does not say, and drop the combinator if that is nothing."""
    choices = keywords.pop(combinator)
    rests = [_unshown(choice) for choice in choices]
    if any(rests):
        keywords[combinator] = [
            {key: choice[key] for key in ("type", "$ref", "const") if key in members(choice)} | rest
            for choice, rest in zip(choices, rests, strict=True)
        ]


def _is_printed(reference: str, definitions: Mapping[str, Any]) -> bool:
    home, _, name = reference.rpartition("/")
    return home.rpartition("/")[2] in _DEFINITION_KEYWORDS and name in definitions


def _description(holder: Mapping[str, Any], indent: str) -> str:
    lines = str(holder["description"]).split("\n") if holder.get("description") else []
    return "".join(f"{indent}// {line}\n" if line else "\n" for line in lines)


def _braced(fields: Sequence[str], indent: str) -> str:
    return "{\n" + ",\n".join(fields) + f"\n{indent}}}" if fields else "{}"


def _literal(value: Any) -> str:
    return f'"{value}"' if isinstance(value, str) else str(value)
