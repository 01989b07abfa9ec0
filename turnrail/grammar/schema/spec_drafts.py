"""The drafts of the JSON Schema specification, and which one a subschema declares."""

import re
from enum import IntEnum
from typing import Any

REFERENCE_KEYWORDS = ("$ref", "$dynamicRef", "$recursiveRef")
DATA_KEYWORDS = {"const", "default", "enum", "example", "examples"}
"""These hold values, so an `$id` or an anchor within them means nothing."""
MAP_KEYWORDS = {"$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"}
"""These hold subschemas by name, so a key within them is no keyword."""


class Draft(IntEnum):
    V4 = 4
    V6 = 6
    V7 = 7
    V2019 = 2019
    V2020 = 2020
    UNDECLARED = 9999
    """Draft 2020-12, together with the keywords that only older drafts have."""

    @property
    def id_keyword(self) -> str:
        return "id" if self is Draft.V4 else "$id"

    @property
    def ignores_siblings_of_ref(self) -> bool:
        return self <= Draft.V7


_NAME = re.compile(r"draft-0([3-7])/|draft/(2019)-09/|draft/(2020)-12/")


def draft_of(schema: dict[str, Any], enclosing: Draft) -> Draft:
    """A schema that is pasted into another keeps its own draft. Drafts 3 and 5 are read as draft 4."""
    declared = schema.get("$schema")
    if not isinstance(declared, str) or not (found := _NAME.search(declared)):
        return enclosing
    number = int(found[1] or found[2] or found[3])
    return Draft.V4 if number < Draft.V6 else Draft(number)
