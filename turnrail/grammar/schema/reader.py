"""Reading a caller's schema, of any draft from 4 to 2020-12 or of OpenAPI, into nodes.

Only what the root can reach is read. Notes and unknown keywords are left out, and so is a keyword whose
value is null, which is how some serialisers write an unset field.
"""

from collections.abc import Callable
from typing import Any

from turnrail.grammar.scalars.expression import BadPattern
from turnrail.grammar.scalars.matching import pattern_matches
from turnrail.grammar.schema import limits
from turnrail.grammar.schema.limits import BadSchema
from turnrail.grammar.schema.modernise import EXCUSING, FOREIGN, modernise
from turnrail.grammar.schema.nodes import ANYTHING, NOTHING, Node, Term, both, term_of
from turnrail.grammar.schema.references import References, Scope
from turnrail.grammar.schema.spec_drafts import REFERENCE_KEYWORDS, Draft, draft_of

TYPES = ("string", "number", "integer", "boolean", "null", "object", "array")
OF_TYPE = {name: Node(type=[name]) for name in TYPES}
"""Most subschemas give only a type, so all schemas share these nodes and the rules made from them."""

_COMBINATORS = ("allOf", "anyOf", "oneOf")


def read(document: Any) -> tuple[Term, list[str]]:
    """The term that a value must meet and, if the schema was read twice, the keywords that caused that.

    A keyword that the declared draft lacks, such as `const` in draft 4, was still meant, and is enforced.
    But a client's validator ignores it. Where it could excuse a value, as under `not`, the schema is read
    once with it and once without, and both readings must hold.
    """
    references = References(document)
    reader = _Reader(references, declared_only=False)
    term = term_of(reader.read(document))
    if not reader.foreign or not reader.can_excuse:
        return term, []
    declared = term_of(_Reader(references, declared_only=True).read(document))
    return both(term, declared), sorted(reader.foreign)


class _Reader:
    def __init__(self, references: References, *, declared_only: bool) -> None:
        self.foreign: set[str] = set()
        """The keywords that were found in a subschema whose draft does not have them."""
        self._references = references
        self._declared_only = declared_only
        self._draft = Draft.UNDECLARED
        self._scope: Scope = frozenset()
        self._nodes: dict[tuple[int, Scope], Node] = {}
        """A subschema is read once for each meaning that its dynamic references can have."""
        self._links: list[tuple[Node, dict[str, Any], str, str, Scope]] = []
        """The references still to follow: the node, its JSON, the keyword, its path and its scope."""
        self._paths: dict[Node, str] = {}
        self._patterns: set[str] = set()
        self._enum_values = 0
        self._depth = 0

    @property
    def can_excuse(self) -> bool:
        return any(node.keys() & EXCUSING for node in self._paths)

    def read(self, document: Any) -> Node:
        root = self.schema(document, "#")
        hops = 0
        while self._links:
            links, self._links = self._links, []
            hops += 1
            for node, holder, keyword, path, scope in links:
                if hops > limits.MAX_REFERENCE_CHAIN:
                    raise BadSchema(path, f"more than {limits.MAX_REFERENCE_CHAIN} references lead here")
                target, path = self._references.target(holder, keyword, path, scope)
                self._draft = self._references.draft(target)
                self._scope = self._references.entering(target, scope)
                node["$ref"] = self.schema(target, path)
        if hops:  # Only references can make a cycle, or a chain that is deeper than the nesting.
            heights: dict[Node, int] = {}
            for node in self._paths:
                self._height(node, heights, [])
        return root

    def schema(self, raw: Any, path: str) -> Node:
        if not isinstance(raw, dict):
            if isinstance(raw, bool):
                return ANYTHING if raw else NOTHING
            raise BadSchema(path, "a schema must be an object or a boolean")
        key = id(raw), self._scope
        if key not in self._nodes:
            if self._depth == limits.MAX_DEPTH:
                raise BadSchema(path, f"subschemas are nested more than {limits.MAX_DEPTH} deep")
            if len(self._nodes) + self._depth >= limits.MAX_SUBSCHEMAS:
                raise BadSchema(path, f"there are more than {limits.MAX_SUBSCHEMAS} subschemas")
            outside = self._draft, self._scope
            if "$schema" in raw:
                self._draft = draft_of(raw, self._draft)
            if path != "#" and ("$id" in raw or "id" in raw):
                self._scope = self._references.entering(raw, self._scope)
            self._depth += 1
            self._nodes[key] = self._node(raw, path)
            self._depth -= 1
            self._draft, self._scope = outside
        return self._nodes[key]

    def _node(self, raw: dict[str, Any], path: str) -> Node:
        node, foreign = Node(), FOREIGN[self._draft]
        only_ref = raw.get("$ref") is not None and self._draft.ignores_siblings_of_ref
        for keyword in ("$ref",) if only_ref else raw:
            if keyword in foreign:
                self.foreign.add(keyword)
                if self._declared_only:
                    continue
            value = raw[keyword]
            if (reading := _READINGS.get(keyword)) and (value is not None or keyword == "const"):
                node[keyword] = reading(self, value, f"{path}/{keyword}")
            elif keyword in REFERENCE_KEYWORDS and value is not None:
                self._link(node, raw, keyword, f"{path}/{keyword}")
        if len(node) > 1 or "type" not in node:
            modernise(node, raw, self._draft)
            self._paths[node] = path
        if raw.get("nullable") is True:
            return _or_null(node)
        return OF_TYPE[node["type"][0]] if len(node) == 1 and len(node.get("type", ())) == 1 else node

    def _link(self, node: Node, raw: dict[str, Any], keyword: str, path: str) -> None:
        if "$ref" in node:
            raise BadSchema(path, "a subschema may hold one reference")
        node["$ref"] = ANYTHING  # `read` puts the target here.
        self._links.append((node, raw, keyword, path, self._scope))

    def _height(self, node: Node, heights: dict[Node, int], trail: list[Node]) -> int:
        """How many subschemas apply, one through another, to the same value. A cycle would never end."""
        if node not in heights:
            if node in trail:
                raise BadSchema(self._paths.get(node, "#"), "its references lead back to itself")
            trail.append(node)
            parts = _on_same_value(node) if len(trail) <= limits.MAX_DEPTH else []
            heights[node] = 1 + max((self._height(part, heights, trail) for part in parts), default=0)
            trail.pop()
            if heights[node] > limits.MAX_DEPTH:
                problem = f"references and combinators are chained more than {limits.MAX_DEPTH} deep"
                raise BadSchema(self._paths.get(node, "#"), problem)
        return heights[node]

    def schemas(self, raw: Any, path: str) -> list[Node]:
        items = _expect(raw, list, path, "an array of schemas")
        return [self.schema(item, f"{path}/{index}") for index, item in enumerate(items)]

    def items(self, raw: Any, path: str) -> Node | list[Node]:
        return self.schemas(raw, path) if isinstance(raw, list) else self.schema(raw, path)

    def named_schemas(self, raw: Any, path: str) -> dict[str, Node]:
        # PHP writes an empty map as [].
        named = {} if raw == [] else _expect(raw, dict, path, "an object of schemas")
        return {name: self.schema(item, f"{path}/{name}") for name, item in named.items()}

    def pattern_schemas(self, raw: Any, path: str) -> dict[str, Node]:
        return {self.pattern(key, path): node for key, node in self.named_schemas(raw, path).items()}

    def dependencies(self, raw: Any, path: str) -> dict[str, Node]:
        listed = _expect(raw, dict, path, "an object")
        return {
            name: Node(required=self.names(item, f"{path}/{name}"))
            if isinstance(item, list)
            else self.schema(item, f"{path}/{name}")
            for name, item in listed.items()
        }

    def types(self, raw: Any, path: str) -> list[str]:
        names = raw if isinstance(raw, list) else [raw]
        for name in names:
            if name not in TYPES:
                raise BadSchema(path, f"{name!r:.60} is not one of {', '.join(TYPES)}")
        return names

    def names(self, raw: Any, path: str) -> list[str]:
        if isinstance(raw, bool):  # Draft 3's `required: true`, which `modernise` moves to the parent.
            return []
        if not isinstance(raw, list) or not all(isinstance(name, str) for name in raw):
            raise BadSchema(path, "must be an array of strings")
        return list(dict.fromkeys(raw))

    def enum(self, raw: Any, path: str) -> list[Any]:
        return [self.constant(value, path) for value in _expect(raw, list, path, "an array")]

    def constant(self, raw: Any, path: str, depth: int = 0) -> Any:
        self._enum_values += 1
        if self._enum_values > limits.MAX_ENUM_VALUES:
            raise BadSchema(path, f"the schema's enums hold more than {limits.MAX_ENUM_VALUES} values")
        if isinstance(raw, list | dict):
            if depth == limits.MAX_DEPTH:
                raise BadSchema(path, f"a value is nested more than {limits.MAX_DEPTH} deep")
            for item in raw.values() if isinstance(raw, dict) else raw:
                self.constant(item, path, depth + 1)
        return raw

    def pattern(self, raw: Any, path: str) -> str:
        pattern = self.text(raw, path)
        if pattern not in self._patterns:
            if len(self._patterns) == limits.MAX_PATTERNS:
                raise BadSchema(path, f"there are more than {limits.MAX_PATTERNS} patterns")
            try:
                pattern_matches(pattern, "")
            except BadPattern as error:
                raise BadSchema(path, str(error)) from None
            self._patterns.add(pattern)
        return pattern

    def text(self, raw: Any, path: str) -> str:
        return str(_expect(raw, str, path, "a string"))

    def flag(self, raw: Any, path: str) -> bool:
        return bool(_expect(raw, bool, path, "true or false"))

    def number(self, raw: Any, path: str) -> float:
        if isinstance(raw, bool) or not isinstance(raw, int | float) or not abs(raw) < 2**1024:
            raise BadSchema(path, "must be a finite number")
        return raw

    def bound(self, raw: Any, path: str) -> float:
        return raw if isinstance(raw, bool) else self.number(raw, path)

    def step(self, raw: Any, path: str) -> float:
        if (step := self.number(raw, path)) <= 0:
            raise BadSchema(path, "must be above zero")
        return step

    def count(self, raw: Any, path: str) -> int:
        if self.number(raw, path) < 0 or raw != int(raw):
            raise BadSchema(path, "must be a whole number, zero or more")
        return int(raw)


_KEYWORDS: dict[Callable[[_Reader, Any, str], Any], str] = {
    _Reader.schema: "additionalItems additionalProperties contains else if not propertyNames then "
    "unevaluatedItems unevaluatedProperties",
    _Reader.schemas: "allOf anyOf oneOf prefixItems",
    _Reader.items: "items",
    _Reader.named_schemas: "properties",
    _Reader.pattern_schemas: "patternProperties",
    _Reader.dependencies: "dependencies dependentRequired dependentSchemas",
    _Reader.types: "type",
    _Reader.names: "required",
    _Reader.enum: "enum",
    _Reader.constant: "const",
    _Reader.pattern: "pattern",
    _Reader.text: "format",
    _Reader.flag: "uniqueItems",
    _Reader.number: "maximum minimum",
    _Reader.bound: "exclusiveMaximum exclusiveMinimum",
    _Reader.step: "multipleOf",
    _Reader.count: "maxContains maxItems maxLength maxProperties "
    "minContains minItems minLength minProperties",
}
_READINGS = {keyword: reading for reading, keywords in _KEYWORDS.items() for keyword in keywords.split()}


def _on_same_value(node: Node) -> list[Node]:
    """The subschemas that apply to the same value as the node."""
    parts = [node[keyword] for keyword in ("$ref", "not", "if", "then", "else") if keyword in node]
    parts += [part for keyword in _COMBINATORS for part in node.get(keyword, ())]
    return [*parts, *node.get("dependentSchemas", {}).values()]


def _expect(raw: Any, kind: type, path: str, description: str) -> Any:
    if not isinstance(raw, kind):
        raise BadSchema(path, f"must be {description}")
    return raw


def _or_null(node: Node) -> Node:
    if "$ref" in node or any(keyword in node for keyword in _COMBINATORS):
        return Node(anyOf=[node, OF_TYPE["null"]])
    if "type" in node:
        node["type"] = [*node["type"], "null"]
    return node
