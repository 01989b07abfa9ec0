"""The caller's own schema, as the final check sees it.

The grammar's reader has no part in this, so that one mistake cannot pass both. `jsonschema` says which
keywords a draft has, and `referencing` follows references in a registry that holds nothing but the schema.
Under draft 4, which has no `const`, the `Subschema` of

    {"title": "Depth", "minimum": 0, "exclusiveMinimum": true, "const": 2}

has `written = {"const": 2, "exclusiveMinimum": 0}` and `declared = {"exclusiveMinimum": 0}`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, unquote, urldefrag, urljoin

import jsonschema
from referencing import Anchor, Registry, Resource, Specification
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from turnrail.grammar.schema.spec_drafts import (
    DATA_KEYWORDS,
    MAP_KEYWORDS,
    REFERENCE_KEYWORDS,
    Draft,
    draft_of,
)
from turnrail.lazy import cached_property

STOCK: dict[Draft, Any] = {
    Draft.V4: jsonschema.Draft4Validator,
    Draft.V6: jsonschema.Draft6Validator,
    Draft.V7: jsonschema.Draft7Validator,
    Draft.V2019: jsonschema.Draft201909Validator,
    Draft.V2020: jsonschema.Draft202012Validator,
    Draft.UNDECLARED: jsonschema.Draft202012Validator,
}

# jsonschema lists only keywords that have a function. These are read by the function of another.
_COMPANIONS = {"if": ("then", "else"), "dependentSchemas": ("minContains", "maxContains")}
# The drafts write these differently, but a subschema itself shows which way it means.
_IN_EVERY_DRAFT = ("additionalItems", "exclusiveMaximum", "exclusiveMinimum")


def _keywords_of(draft: Draft) -> frozenset[str]:
    names = STOCK[draft].VALIDATORS
    companions = [companion for name in names for companion in _COMPANIONS.get(name, ())]
    return frozenset([*names, *_IN_EVERY_DRAFT, *companions])


_EVERY_KEYWORD = frozenset().union(*map(_keywords_of, Draft))
_KEYWORDS_OF_DRAFT = {draft: _keywords_of(draft) for draft in Draft} | {Draft.UNDECLARED: _EVERY_KEYWORD}

Keywords = dict[str, Any]

DynamicScope = tuple[tuple[str, str], ...]
"""Dynamic anchors by name, each with the first resource that had it on the way to a subschema."""


@dataclass(frozen=True, slots=True)
class Reference:
    keyword: str
    holder: Keywords
    """The subschema that holds the reference, and so gives its base URI."""


@dataclass(frozen=True, slots=True)
class Subschema:
    written: Keywords
    """The keywords that limit a value, of whichever draft."""
    declared: Keywords
    """Those that the subschema's own draft has. If it has them all, this is the same dict as `written`."""
    draft: Draft
    takes_null: bool
    """Whether OpenAPI's `nullable` lets null past the keywords."""
    has_id: bool


class Document:
    """Threads share a document without a lock, which is safe since its caches only gain entries."""

    def __init__(self, root: Any) -> None:
        self.root = root
        self._subschemas: dict[int, Subschema] = {}
        self._targets: dict[tuple[str, str], Any] = {}

    def subschema(self, schema: Keywords, enclosing: Draft) -> Subschema:
        if id(schema) not in self._subschemas:
            self._subschemas[id(schema)] = _subschema(schema, draft_of(schema, enclosing))
        return self._subschemas[id(schema)]

    def follow(self, reference: Reference, scope: DynamicScope) -> tuple[Any, Draft, DynamicScope]:
        """The target of a reference, its draft, and the dynamic anchors in force there."""
        address = reference.holder[reference.keyword]
        if not isinstance(address, str):  # One of the grammar's nodes, which hold their targets.
            return address, Draft.UNDECLARED, scope
        catalogue = self._catalogue
        base, _ = catalogue.home(reference.holder)
        uri, fragment = (base, address[1:]) if address[:1] == "#" else urldefrag(urljoin(base, address))
        if reference.keyword != "$ref" and (name := unquote(fragment)) in catalogue.dynamic.get(uri, ()):
            uri = dict(self.entered(reference.holder, scope)).get(name, uri)
        try:
            target = self._lookup(uri, fragment)
        except (Unresolvable, ValueError, TypeError):
            # Bundlers often leave an id on a subschema whose pointers still start from the top.
            target = self._lookup(catalogue.home(self.root)[0], fragment)
        return target, catalogue.home(target)[1], self.entered(target, scope)

    def entered(self, schema: Any, scope: DynamicScope) -> DynamicScope:
        """The dynamic anchors in force, once the resource that holds a subschema has been entered."""
        catalogue = self._catalogue
        if not catalogue.contested:
            return scope
        found: dict[str, str] = {}
        for uri in catalogue.home(schema)[0], catalogue.home(self.root)[0]:
            found |= dict.fromkeys(catalogue.dynamic.get(uri, set()) & catalogue.contested, uri)
        return tuple(sorted((found | dict(scope)).items()))

    def _lookup(self, uri: str, fragment: str) -> Any:
        if (uri, fragment) not in self._targets:
            # `referencing` decodes a pointer itself, and takes an anchor as it is.
            decoded = unquote(fragment)
            name = quote(decoded) if decoded.startswith("/") else decoded
            self._targets[uri, fragment] = self._catalogue.registry.resolver(uri).lookup(f"#{name}").contents
        return self._targets[uri, fragment]

    @cached_property
    def _catalogue(self) -> "_Catalogue":
        return _Catalogue(self.root)


def _subschema(schema: Keywords, draft: Draft) -> Subschema:
    # Some serialisers write an unset field as null.
    written = {k: v for k, v in schema.items() if k in _EVERY_KEYWORD and (v is not None or k == "const")}
    if "$ref" in written and draft.ignores_siblings_of_ref:
        written = {"$ref": written["$ref"]}
    written |= {keyword: Reference(keyword, schema) for keyword in REFERENCE_KEYWORDS if keyword in written}
    _normalise(written, draft)
    known = _KEYWORDS_OF_DRAFT[draft]
    declared = written if written.keys() <= known else {k: v for k, v in written.items() if k in known}
    nullable = schema.get("nullable") is True
    if nullable and "type" in written:
        types = written["type"]
        written["type"] = declared["type"] = [*(types if isinstance(types, list) else [types]), "null"]
    combines = not written.keys().isdisjoint((*REFERENCE_KEYWORDS, "allOf", "anyOf", "oneOf"))
    return Subschema(written, declared, draft, nullable and combines, draft.id_keyword in schema)


def _normalise(keywords: Keywords, draft: Draft) -> None:
    """Rewrite the variants that drafts and serialisers have, into what each keyword's function expects."""
    for name in ("properties", "patternProperties"):
        if keywords.get(name) == []:  # PHP writes an empty map so.
            del keywords[name]
    required = keywords.pop("required", None)
    members = keywords.get("properties", {}).items()
    flagged = [name for name, child in members if isinstance(child, dict) and child.get("required") is True]
    if names := [*(required if isinstance(required, list) else ()), *flagged]:
        keywords["required"] = names
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(keywords.get(flag), bool) and keywords.pop(flag) and bound in keywords:
            keywords[flag] = keywords.pop(bound)
    if isinstance(keywords.get("items"), list) or ("items" in keywords and draft < Draft.V2020):
        keywords.pop("prefixItems", None)
    if not isinstance(keywords.get("items"), list):
        keywords.pop("additionalItems", None)


class _Catalogue:
    """The resources and anchors of a schema.

    `referencing` could find them itself, but it fails on `"properties": []` and does not look under
    OpenAPI's `components`. So it is handed what this class finds.
    """

    def __init__(self, root: Any) -> None:
        self._root = root
        self._homes: dict[int, tuple[str, Draft]] = {}
        self._resources: dict[str, Any] = {}
        self._anchors: dict[str, dict[str, Any]] = defaultdict(dict)
        self.dynamic: dict[str, set[str]] = {}
        """The dynamic anchors of each resource. A `$recursiveAnchor` has the empty name."""
        pending = [(root, "", Draft.UNDECLARED)]
        for value, uri, draft in pending:
            if isinstance(value, dict):
                draft = draft_of(value, draft)
                uri = self._add(value, uri, draft)
            pending += [(child, uri, draft) for child in _children(value) if isinstance(child, dict | list)]
        counts = Counter(name for names in self.dynamic.values() for name in names)
        self.contested = {name for name, count in counts.items() if count > 1}
        """The dynamic anchors that more than one resource has."""
        self.registry = Registry[Any]().with_resources(map(self._resource, self._resources)).crawl()

    def home(self, schema: Any) -> tuple[str, Draft]:
        """A subschema's base URI and draft."""
        return self._homes.get(id(schema)) or self._homes[id(self._root)]

    def _add(self, schema: Keywords, uri: str, draft: Draft) -> str:
        """Note a subschema's id and anchors, and return its base URI."""
        names = [schema.get("$anchor"), schema.get("$dynamicAnchor")]
        if isinstance(own := schema.get(draft.id_keyword), str):
            address, _, fragment = own.partition("#")
            names.append(unquote(fragment))
            specification = specification_with(STOCK[draft].META_SCHEMA["$schema"])
            stated = {keyword: value for keyword, value in schema.items() if value is not None}
            if address and (schema is self._root or specification.id_of(stated)):
                uri = urljoin(uri, address)
        self._homes[id(schema)] = uri, draft
        is_resource = self._resources.setdefault(uri, schema) is schema
        for name in names:
            if name and isinstance(name, str):
                self._anchors[uri].setdefault(name, schema)
        if isinstance(name := schema.get("$dynamicAnchor"), str):
            self.dynamic.setdefault(uri, set()).add(name)
        if is_resource and schema.get("$recursiveAnchor") is True:
            self.dynamic.setdefault(uri, set()).add("")
        return uri

    def _resource(self, uri: str) -> tuple[str, Resource[Any]]:
        # mypy cannot see the constructors of these two classes.
        named = self._anchors[uri].items()
        anchors = [Anchor(name, Resource.opaque(schema)) for name, schema in named]  # type: ignore[call-arg]
        specification = Specification[Any](  # type: ignore[call-arg]
            name="catalogued",
            id_of=lambda contents: None,
            subresources_of=lambda contents: (),
            anchors_in=lambda specification, contents: anchors,
            maybe_in_subresource=lambda segments, resolver, subresource: resolver,
        )
        return uri, specification.create_resource(self._resources[uri])


def _children(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        yield from value
        return
    for keyword, child in value.items():
        if keyword in MAP_KEYWORDS and isinstance(child, dict):
            yield from child.values()
        elif keyword not in DATA_KEYWORDS:
            yield child
