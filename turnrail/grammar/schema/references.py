"""Finding what a `$ref` names. Only the schema itself is searched: nothing is ever fetched."""

from functools import cached_property
from typing import Any
from urllib.parse import unquote, urldefrag, urljoin

from turnrail.grammar.schema.limits import BadSchema

_DATA = frozenset({"const", "default", "enum", "example", "examples"})
_MAPS = frozenset(
    {"$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"}
)

Located = tuple[Any, str]
"""A piece of the caller's JSON, and its path."""


class References:
    def __init__(self, document: Any, id_keyword: str) -> None:
        self._document = document
        self._id_keyword = id_keyword
        self._named: dict[tuple[str, str], Located] = {}

    def target(self, holder: dict[str, Any], keyword: str, path: str) -> Located:
        reference = holder[keyword]
        if not isinstance(reference, str):
            raise BadSchema(path, "must be a string")
        uri, fragment = _split(self._bases.get(id(holder), ""), reference, path)
        root = self._bases[id(self._document)]
        if (uri, "") not in self._named:
            raise BadSchema(
                path, f"{reference!r} is not within this schema, and references are never fetched"
            )
        # A dynamic reference means the outermost schema that has its anchor.
        if keyword == "$dynamicRef" and self._anchors_dynamically(root, fragment):
            uri = root
        if keyword == "$recursiveRef" and self._document.get("$recursiveAnchor"):
            uri = root
        # Bundlers often leave an id on a subschema whose pointers still start from the top.
        found = self._find(uri, fragment) or (self._find(root, fragment) if reference[:1] == "#" else None)
        if found is None:
            raise BadSchema(path, f"{reference!r} names nothing in this schema")
        return found

    def _anchors_dynamically(self, uri: str, anchor: str) -> bool:
        found = self._named.get((uri, anchor))
        return found is not None and "$dynamicAnchor" in found[0]

    def _find(self, uri: str, fragment: str) -> Located | None:
        if not fragment.startswith("/"):
            return self._named.get((uri, fragment))
        value, path = self._named[uri, ""]
        for step in fragment.split("/")[1:]:
            key = step.replace("~1", "/").replace("~0", "~")
            if isinstance(value, dict) and key in value:
                value = value[key]
            elif isinstance(value, list) and key.isdecimal() and len(key) < 9 and int(key) < len(value):
                value = value[int(key)]
            else:
                return None
        return value, path + fragment

    @cached_property
    def _bases(self) -> dict[int, str]:
        """The base URI of every subschema. The same pass finds what the ids and anchors name."""
        bases: dict[int, str] = {}
        pending: list[tuple[Any, str, str]] = [(self._document, "#", "")]
        for value, path, base in pending:
            if isinstance(value, list):
                pending += [(item, f"{path}/{index}", base) for index, item in enumerate(value)]
            elif isinstance(value, dict):
                bases[id(value)] = base = self._register(value, path, base)
                for keyword, child in value.items():
                    if keyword in _MAPS and isinstance(child, dict):
                        pending += [(item, f"{path}/{keyword}/{name}", base) for name, item in child.items()]
                    elif isinstance(child, dict | list) and keyword not in _DATA:
                        pending.append((child, f"{path}/{keyword}", base))
        return bases

    def _register(self, schema: dict[str, Any], path: str, base: str) -> str:
        anchors = [schema.get("$anchor"), schema.get("$dynamicAnchor")]
        if isinstance(own := schema.get(self._id_keyword), str):
            base, fragment = _split(base, own, path)
            anchors.append(fragment)
        for anchor in ["", *anchors]:
            if isinstance(anchor, str):
                self._named.setdefault((base, anchor), (schema, path))
        return base


def _split(base: str, reference: str, path: str) -> tuple[str, str]:
    if reference.startswith("#"):
        return base, unquote(reference[1:])
    try:
        uri, fragment = urldefrag(urljoin(base, reference))
    except ValueError:
        raise BadSchema(path, f"{reference!r} is not a URI") from None
    return uri, unquote(fragment)
