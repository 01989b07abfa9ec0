"""Receiving a request's body, within bounds on its size and on the time it takes."""

import asyncio

from starlette.requests import Request

from turnrail.chat import Refusal
from turnrail.protocols.body import too_large
from turnrail.server.settings import Settings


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


def _check_size(size: int, settings: Settings) -> None:
    if size > settings.max_body_bytes:
        raise too_large(f"is larger than {settings.max_body_bytes} bytes")
