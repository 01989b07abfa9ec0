"""Keeping a JSON answer apart from a call that is bare JSON too.

Say the head is `{"name": "{name}", "parameters": `, and `tide` may be called. The parser takes a reply that
starts with that head, and that name, for a call. So the answer's schema is narrowed to leave out

    {"type": "object", "required": ["name", "parameters"], "properties": {"name": {"enum": ["tide"]}}}

and `{"name": "Ann", "parameters": 1}` is still an answer. Most schemas admit nothing of that shape anyway.
"""

import json
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from turnrail.chat import Refusal
from turnrail.grammar.schema.forms import Value
from turnrail.grammar.schema.limits import BadSchema
from turnrail.grammar.schema.lookup import item_values, object_forms
from turnrail.grammar.values import Schema
from turnrail.parsers.json_text import could_begin_json, json_pieces, numbered
from turnrail.parsers.markers import LiveMarker, Meaning, answer_start_markers
from turnrail.parsers.syntax import Syntax

_NAME = "{name}"
_CLOSERS = {"{": "}", "[": "]"}


def distinct_answer(syntax: Syntax, answer: Schema, names: Collection[str]) -> Schema:
    """The part of `answer` that starts with no marker. `names` are the tools that may be called."""
    markers = answer_start_markers(syntax, tools=bool(names))
    samples = [_sample(marker) for marker in markers if could_begin_json(marker.text)]
    shapes = [_shape(sample, names) for sample in samples if _may_resemble(answer.plan.root, sample)]
    if not shapes:
        return answer
    try:
        return answer.without(shapes)
    except BadSchema:
        problem = "every JSON answer that the schema admits would be read as a call to one of these tools"
        raise Refusal(
            f"tools: in this model's format, {problem}", "tools", code="unsupported_field"
        ) from None


def _sample(marker: LiveMarker) -> Any:
    """The smallest JSON value that starts with a head."""
    closers: list[str] = []
    for piece in json_pieces(marker.text):
        if piece in _CLOSERS:
            closers.append(_CLOSERS[piece])
        elif piece in _CLOSERS.values():
            closers.pop()
    is_head = marker.meaning is Meaning.START_CALL
    if is_head and closers:
        with suppress(ValueError):
            return json.loads(numbered(marker.text) + "null" + "".join(reversed(closers)))
    message = f"This format cannot tell a JSON answer from its marker {marker.text!r}"
    raise Refusal(message, "tools" if is_head else "response_format", code="unsupported_field")


def _may_resemble(value: Value, sample: Any) -> bool:
    """It errs toward yes."""
    if isinstance(sample, list):
        return any(_may_resemble(first, sample[0]) for first in item_values([value], 0))
    if isinstance(sample, dict):
        keys = {key for key in sample if _NAME not in key}
        return any(form.free or keys <= form.declared.keys() for form in object_forms([value]))
    return True


def _shape(sample: Any, names: Collection[str]) -> dict[str, Any]:
    """A schema for all values that could start as the sample does, with one of the names."""
    if isinstance(sample, list):
        return {
            "type": "array",
            "minItems": len(sample),
            "prefixItems": [_shape(item, names) for item in sample],
        }
    if isinstance(sample, dict):
        if named := next((key for key in sample if _NAME in key), None):
            return {"type": "object", "anyOf": [{"required": [named.replace(_NAME, name)]} for name in names]}
        members = {key: shape for key, member in sample.items() if (shape := _shape(member, names))}
        return {"type": "object", "required": list(sample), "properties": members}
    if isinstance(sample, str) and _NAME in sample:
        return {"enum": [sample.replace(_NAME, name) for name in names]}
    return {}
