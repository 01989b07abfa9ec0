"""JSON in and out, within bounds."""

import json
from typing import Any

import orjson

from turnrail.chat import Refusal

Json = dict[str, Any]

MAX_DEPTH = 100
"""How many levels a body may nest, unless the operator says otherwise."""

_LARGEST_EXACT = 2.0**63

# Parsing and validating hold the interpreter even from a thread, for a time that grows with the count of
# values and hardly with their size. A million tokens of conversation stay well within both bounds.
_MAX_SEPARATORS = 2_000_000
_MAX_CONTAINERS = 200_000


def parse_body(raw: bytes, max_depth: int = MAX_DEPTH) -> Json:
    """A JSON object in valid UTF-8, with no lone surrogate and no infinite number."""
    if len(raw) > _MAX_SEPARATORS and sum(map(raw.count, b",[{")) > _MAX_SEPARATORS:
        raise too_large(f"holds more than {_MAX_SEPARATORS} commas and opening brackets")
    try:
        body = orjson.loads(raw)
    except orjson.JSONDecodeError as error:
        raise Refusal(f"The request body is not valid JSON: {error}", code="invalid_json") from None
    if not isinstance(body, dict):
        raise Refusal("The request body must be a JSON object", code="invalid_json")
    # orjson rounds integers beyond 64 bits, which would change a schema's `const` or bounds.
    exact: Json = json.loads(raw) if _check_shape(body, max_depth) else body
    return exact


def dumps(value: object) -> bytes:
    try:
        return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)
    except TypeError:
        # An integer beyond 64 bits, or a lone surrogate in an error's text.
        return json.dumps(value, separators=(",", ":"), default=lambda array: array.tolist()).encode()


def sse(data: object, event: str | None = None) -> bytes:
    """One server-sent event."""
    line = b"data: " + dumps(data) + b"\n\n"
    return line if event is None else b"event: " + event.encode() + b"\n" + line


def _check_shape(body: Json, max_depth: int) -> bool:
    """Refuse a body that is too deep or too wide. Say whether a number in it may have been rounded."""
    rounded, containers = False, 0
    for name, value in body.items():
        level, depth = [value], 1
        while level:
            if depth > max_depth:
                message = f"{name[:64]}: JSON may nest {max_depth} levels deep at most"
                raise Refusal(message, name[:64], code="json_too_deep")
            below: list[Any] = []
            for item in level:
                kind = type(item)
                if kind is dict or kind is list:
                    below += item.values() if kind is dict else item
                    containers += 1
                elif kind is float and abs(item) >= _LARGEST_EXACT:
                    rounded = True
            level, depth = below, depth + 1
    if containers > _MAX_CONTAINERS:
        raise too_large(f"holds more than {_MAX_CONTAINERS} objects and arrays")
    return rounded


def too_large(excess: str) -> Refusal:
    return Refusal(f"The request body {excess}", code="request_too_large", status=413)
