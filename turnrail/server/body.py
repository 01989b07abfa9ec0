"""JSON in and out, within bounds."""

import asyncio
import json
from typing import Any

import numpy as np
import orjson
from starlette.requests import Request

from turnrail.chat import Refusal
from turnrail.server.settings import Settings

Json = dict[str, Any]

_LARGEST_EXACT = 2.0**63

# Parsing and validating hold the interpreter even from a thread, for a time that grows with the count of
# values and hardly with their size. A million tokens of conversation stay well within both bounds.
_MAX_MARKS = 2_000_000
_MAX_CONTAINERS = 200_000


async def read_body(request: Request, settings: Settings) -> bytes:
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise Refusal("Compressed request bodies are not supported", code="unsupported_encoding", status=415)
    declared = request.headers.get("content-length", "")
    if declared.isdecimal():
        _check_size(int(declared), settings)
    body = bytearray()
    try:
        async with asyncio.timeout(settings.stall_seconds):
            async for chunk in request.stream():
                body += chunk
                _check_size(len(body), settings)
    except TimeoutError:
        message = f"The request body did not arrive within {settings.stall_seconds:g} seconds"
        raise Refusal(message, code="request_timeout", status=408) from None
    return bytes(body)


def parse_body(raw: bytes, max_depth: int) -> Json:
    """A JSON object in valid UTF-8, with no lone surrogate and no infinite number."""
    if len(raw) > _MAX_MARKS and sum(map(raw.count, b",[{")) > _MAX_MARKS:
        raise _too_large(f"holds more than {_MAX_MARKS} commas and opening brackets")
    try:
        body = orjson.loads(raw)
    except orjson.JSONDecodeError as error:
        raise Refusal(f"The request body is not valid JSON: {error}", code="invalid_json") from None
    if not isinstance(body, dict):
        raise Refusal("The request body must be a JSON object", code="invalid_json")
    # orjson rounds integers beyond 64 bits, which would change a schema's `const` or bounds.
    exact: Json = json.loads(raw) if _survey(body, max_depth) else body
    return exact


def dumps(value: object) -> bytes:
    try:
        return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)
    except TypeError:
        # An integer beyond 64 bits, or a lone surrogate in an error's text.
        return json.dumps(value, separators=(",", ":"), default=np.ndarray.tolist).encode()


def sse(data: object, event: str | None = None) -> bytes:
    """One server-sent event."""
    line = b"data: " + dumps(data) + b"\n\n"
    return line if event is None else b"event: " + event.encode() + b"\n" + line


def _check_size(size: int, settings: Settings) -> None:
    if size > settings.max_body_bytes:
        raise _too_large(f"is larger than {settings.max_body_bytes} bytes")


def _survey(body: Json, max_depth: int) -> bool:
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
        raise _too_large(f"holds more than {_MAX_CONTAINERS} objects and arrays")
    return rounded


def _too_large(excess: str) -> Refusal:
    return Refusal(f"The request body {excess}", code="request_too_large", status=413)
