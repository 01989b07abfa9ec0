"""Finding what a `$ref` names, for the grammar. Only the schema itself is searched: nothing is fetched."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote, urldefrag, urljoin

from turnrail.grammar.schema.limits import BadSchema
from turnrail.grammar.schema.spec_drafts import DATA_KEYWORDS, MAP_KEYWORDS, Draft, draft_of
from turnrail.lazy import cached_property

Located = tuple[Any, str]
"""A piece of the caller's JSON, and its path."""

Scope = frozenset[tuple[str, str]]
"""For each dynamic anchor, the URI of the outermost resource that has it on the way to a subschema."""


@dataclass
class _Index:
    homes: dict[int, tuple[str, Draft]] = field(default_factory=dict)
    """The base URI and the draft of each subschema."""
    named: dict[tuple[str, str], Located] = field(default_factory=dict)
    """Subschemas by URI and anchor. The empty anchor names the resource itself."""
    dynamic: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """The dynamic anchors of each resource. A `$recursiveAnchor` has the empty name."""


class References:
    def __init__(self, document: Any) -> None:
        self._document = document

    def target(self, holder: dict[str, Any], keyword: str, path: str, scope: Scope = frozenset()) -> Located:
        reference = holder[keyword]
        if not isinstance(reference, str):
            raise BadSchema(path, "must be a string")
        uri, fragment = _split(self._home(holder)[0], reference, path)
        root, _ = self._home(self._document)
        if (uri, "") not in self._index.named:
            raise BadSchema(
                path, f"{reference!r} is not within this schema, and references are never fetched"
            )
        if keyword != "$ref" and fragment in self._index.dynamic[uri]:
            uri = root if fragment in self._index.dynamic[root] else dict(scope).get(fragment, uri)
        # Bundlers often leave an id on a subschema whose pointers still start from the top.
        found = self._find(uri, fragment) or (self._find(root, fragment) if reference[:1] == "#" else None)
        if found is None:
            raise BadSchema(path, f"{reference!r} names nothing in this schema")
        return found

    def draft(self, schema: Any) -> Draft:
        return self._home(schema)[1]

    def entering(self, schema: Any, scope: Scope) -> Scope:
        """The scope inside a subschema. It leaves out the anchors that always mean the same thing."""
        uri, _ = self._home(schema)
        names = (self._index.dynamic[uri] & self._contested) - {name for name, _ in scope}
        return scope | {(name, uri) for name in names} if names else scope

    @cached_property
    def _contested(self) -> set[str]:
        """The dynamic anchors that several resources have. The root's are left out, as they always win."""
        counts = Counter(name for names in self._index.dynamic.values() for name in names)
        root, _ = self._home(self._document)
        return {name for name, count in counts.items() if count > 1} - self._index.dynamic[root]

    def _home(self, schema: Any) -> tuple[str, Draft]:
        # A pointer may lead into data, such as an example, which the index leaves out.
        homes = self._index.homes
        return homes.get(id(schema)) or homes[id(self._document)]

    def _find(self, uri: str, fragment: str) -> Located | None:
        if not fragment.startswith("/"):
            return self._index.named.get((uri, fragment))
        value, path = self._index.named[uri, ""]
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
    def _index(self) -> _Index:
        index = _Index()
        pending: list[tuple[Any, str, str, Draft]] = [(self._document, "#", "", Draft.UNDECLARED)]
        for value, path, base, draft in pending:
            if isinstance(value, list):
                pending += [(item, f"{path}/{at}", base, draft) for at, item in enumerate(value)]
            elif isinstance(value, dict):
                draft = draft_of(value, draft)
                base = _register(index, value, path, base, draft)
                index.homes[id(value)] = base, draft
                for keyword, child in value.items():
                    if keyword in MAP_KEYWORDS and isinstance(child, dict):
                        pending += [(v, f"{path}/{keyword}/{k}", base, draft) for k, v in child.items()]
                    elif isinstance(child, dict | list) and keyword not in DATA_KEYWORDS:
                        pending.append((child, f"{path}/{keyword}", base, draft))
        return index


def _register(index: _Index, schema: dict[str, Any], path: str, base: str, draft: Draft) -> str:
    """Note what a subschema's id and anchors name, and return its base URI."""
    anchors = [schema.get("$anchor"), schema.get("$dynamicAnchor")]
    if isinstance(own := schema.get(draft.id_keyword), str):
        uri, fragment = _split(base, own, path)
        anchors.append(fragment)
        # Like any sibling of `$ref`, an id is ignored by the older drafts. The root's still names the whole.
        if path == "#" or not (draft.ignores_siblings_of_ref and schema.get("$ref") is not None):
            base = uri
    for anchor in ["", *anchors]:
        if isinstance(anchor, str):
            index.named.setdefault((base, anchor), (schema, path))
    if isinstance(name := schema.get("$dynamicAnchor"), str):
        index.dynamic[base].add(name)
    if schema.get("$recursiveAnchor") is True and index.named[base, ""][0] is schema:
        index.dynamic[base].add("")
    return base


def _split(base: str, reference: str, path: str) -> tuple[str, str]:
    if reference.startswith("#"):
        return base, unquote(reference[1:])
    try:
        uri, fragment = urldefrag(urljoin(base, reference))
    except ValueError:
        raise BadSchema(path, f"{reference!r} is not a URI") from None
    return uri, unquote(fragment)
