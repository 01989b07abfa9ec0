"""Restating the keywords of older drafts in those of draft 2020-12, for the reader."""

from typing import Any

from turnrail.grammar.schema.nodes import Node
from turnrail.grammar.schema.spec_drafts import Draft

_FIRST_AND_LAST_DRAFT = {
    "const contains propertyNames": (Draft.V6, Draft.V2020),
    "if then else": (Draft.V7, Draft.V2020),
    "dependentRequired dependentSchemas maxContains minContains": (Draft.V2019, Draft.V2020),
    "unevaluatedItems unevaluatedProperties": (Draft.V2019, Draft.V2020),
    "$dynamicRef prefixItems": (Draft.V2020, Draft.V2020),
    "$recursiveRef": (Draft.V2019, Draft.V2019),
    "dependencies": (Draft.V4, Draft.V7),
}
FOREIGN = {
    draft: frozenset(
        keyword
        for keywords, (first, last) in _FIRST_AND_LAST_DRAFT.items()
        for keyword in keywords.split()
        if draft is not Draft.UNDECLARED and not first <= draft <= last
    )
    for draft in Draft
}
"""For each draft, the keywords that only other drafts have."""

EXCUSING = {"not", "oneOf", "if", "minContains", "maxContains", "unevaluatedItems", "unevaluatedProperties"}
"""Only in a schema that has one of these can an added keyword make an invalid value valid."""


def modernise(node: Node, raw: dict[str, Any], draft: Draft) -> None:
    for exclusive, inclusive in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(node.get(exclusive), bool) and node.pop(exclusive) and inclusive in node:
            node[exclusive] = node.pop(inclusive)
    additional = node.pop("additionalItems", None)
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node.pop("items")
        if additional is not None:
            node["items"] = additional
    elif "items" in node and draft < Draft.V2020:
        node.pop("prefixItems", None)  # In these drafts `items` speaks for every item.
    for keyword in ("dependencies", "dependentRequired"):
        for name, part in node.pop(keyword, {}).items():
            known = node.setdefault("dependentSchemas", {})
            known[name] = Node(allOf=[known[name], part]) if name in known else part
    for name in node.get("properties", ()):
        if isinstance(child := raw["properties"][name], dict) and child.get("required") is True:
            node["required"] = list(dict.fromkeys([*node.get("required", ()), name]))
