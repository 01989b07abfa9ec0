"""Receiving a request's body, within bounds on its size and on the time it takes."""

import asyncio

from starlette.requests import Request

from turnrail.chat import Refusal
from turnrail.protocols.body import too_large


async def read_body(request: Request, max_bytes: int, stall_seconds: float) -> bytes:
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise Refusal("Compressed request bodies are not supported", code="unsupported_encoding", status=415)
    declared = request.headers.get("content-length", "")
    if declared.isdecimal():
        _check_size(int(declared), max_bytes)
    body = bytearray()
    try:
        async with asyncio.timeout(stall_seconds):
            async for chunk in request.stream():
                body += chunk
                _check_size(len(body), max_bytes)
    except TimeoutError:
        message = f"The request body did not arrive within {stall_seconds:g} seconds"
        raise Refusal(message, code="request_timeout", status=408) from None
    return bytes(body)


def _check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise too_large(f"is larger than {max_bytes} bytes")
