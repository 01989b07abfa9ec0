"""Type names as Gemini and Python spell them, restated in JSON Schema's own words.

    {"type": "OBJECT", "properties": {"days": {"type": ["int", "None"]}}}
    {"type": "object", "properties": {"days": {"type": ["integer", "null"]}}}

This is done as a request is read, so the model, the grammar and the final check all see one schema.
"""

import json
import re
from typing import Any

from turnrail.grammar.schema.spec_drafts import DATA_KEYWORDS, MAP_KEYWORDS
from turnrail.protocols.body import Json, dumps

_PYTHON_NAMES = {
    "string": ("str",),
    "integer": ("int",),
    "number": ("float",),
    "boolean": ("bool",),
    "null": ("none", "nonetype"),
    "object": ("dict",),
    "array": ("list", "tuple"),
}
_STANDARD = {name: standard for standard, names in _PYTHON_NAMES.items() for name in (standard, *names)}
_OTHER_NAME = re.compile(rf'"type":(?:\[(?:"\w+",)*?)?"(?!(?:{"|".join(_PYTHON_NAMES)})")'.encode())


def with_standard_types(schema: Any) -> Any:
    """Nearly every schema is returned as it is, after one search of its text."""
    text = dumps(schema)
    if not _OTHER_NAME.search(text):
        return schema
    copy = json.loads(text)
    pending = [copy]
    for value in pending:
        if isinstance(value, list):
            pending += value
        elif isinstance(value, dict):
            _restate(value)
            for keyword, child in value.items():
                if keyword in MAP_KEYWORDS and isinstance(child, dict):
                    pending += child.values()
                elif keyword not in DATA_KEYWORDS:
                    pending.append(child)
    return copy


def _restate(schema: Json) -> None:
    """A name that is not known stays, for the schema's reader to refuse with its path."""
    stated = schema.get("type")
    names = stated if isinstance(stated, list) else [stated]
    if not all(isinstance(name, str) for name in names):
        return
    standard = list(dict.fromkeys(_STANDARD.get(str(name).lower(), name) for name in names))
    if standard in (["any"], ["Any"], ["ANY"]):
        del schema["type"]
    else:
        schema["type"] = standard if isinstance(stated, list) else standard[0]
