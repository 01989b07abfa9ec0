"""A format as a JSON file that people can read, edit and ship with a model.

    {
      "version": 1,
      "name": "mine",
      "reply": {
        "stops": ["<|im_end|>"],
        "calls": {"open": "<call>", "heads": ["{name}:"], "arguments": {"kind": "json"}, "tail": "</call>"}
      },
      "writer": {"raw_arguments": true}
    }

The file is a `FormatDescription` without the signs that detect it. Its `writer` is the template's dialect,
or the name of a known format where that writes its prompts in code.

Every release must open every earlier version, with the same meaning. So a field may be added with a default
that changes nothing. Any other change, even of a default, takes a new version and a reader for the old one.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from turnrail.formats import catalog, file_limits
from turnrail.formats.description import FormatDescription, Signs
from turnrail.formats.stored import BadField, is_data, restore, store
from turnrail.prompt.conversation import Source, Writer
from turnrail.prompt.template import Jinja

VERSION = 1

_UNNAMED = "custom"
_NO_DETECTION: Mapping[str, Any] = {"signs": Signs(), "by_vocabulary": False}
_WIDTH = 100


def to_object(description: FormatDescription) -> dict[str, Any]:
    stored = {"version": VERSION, **store(replace(description, writer=Jinja(), **_NO_DETECTION))}
    del stored["signs"], stored["writer"]
    if writer := store(description.writer) if is_data(description.writer) else _family(description):
        stored["writer"] = writer
    return stored


def to_text(description: FormatDescription) -> str:
    return _laid_out(to_object(description)) + "\n"


def from_object(stored: Mapping[str, Any]) -> FormatDescription:
    """Raises `BadField`. Whether the format fits a model is not yet known."""
    parts = {"name": _UNNAMED, **stored}
    _check_version(parts.pop("version", None))
    file_limits.check_sizes(parts)
    writer = _writer(parts.pop("writer", {}))
    description = restore(FormatDescription, parts, writer=writer, **_NO_DETECTION)
    file_limits.check_values(description)
    return description


def _check_version(version: Any) -> None:
    if type(version) is not int or version < 1:
        raise BadField("version", f'a description file starts with "version": {VERSION}')
    if version > VERSION:
        raise BadField(
            "version", f"it is {version}, and this turnrail reads up to {VERSION}; upgrade turnrail"
        )


def _family(description: FormatDescription) -> str:
    names = [name for name, family in catalog.WITH_TOOLS.items() if family.writer == description.writer]
    return description.name if description.name in names else names[0]


def _writer(stored: Any) -> Callable[[Source], Writer]:
    if isinstance(stored, dict):
        return restore(Jinja, stored, "writer")
    if not isinstance(stored, str) or stored not in catalog.WITH_TOOLS:
        raise BadField("writer", f"it must be an object, or one of {', '.join(sorted(catalog.WITH_TOOLS))}")
    return catalog.WITH_TOOLS[stored].writer


def _laid_out(value: Any, indent: str = "") -> str:
    """JSON in which whatever fits a line stays on one."""
    line, inner = json.dumps(value, ensure_ascii=False), indent + "  "
    if not isinstance(value, dict | list) or (indent and len(indent + line) <= _WIDTH):
        return line
    if isinstance(value, dict):
        items = [f'"{name}": {_laid_out(item, inner)}' for name, item in value.items()]
    else:
        items = [_laid_out(item, inner) for item in value]
    return f"{line[0]}\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}{line[-1]}"
