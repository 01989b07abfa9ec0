"""The routes that describe the server: the inspector page, health, models and metrics."""

import time
from importlib.resources import files

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from turnrail.protocols.body import Json
from turnrail.protocols.protocol import openai_envelope
from turnrail.runtime.service import Service
from turnrail.server.gateway import Gateway

_PAGE_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
}


def routes(gateway: Gateway) -> list[Route]:
    created = int(time.time())

    async def page(_: Request) -> Response:
        html = await run_in_threadpool((files("turnrail.server") / "inspector.html").read_bytes)
        return HTMLResponse(html, headers=_PAGE_HEADERS)

    async def health(_: Request) -> Json:
        gateway.check_ready()
        return {"status": "ok"}

    async def model(_: Request) -> Json:
        return _describe(gateway.service, created)

    async def models(_: Request) -> Json:
        return {"object": "list", "data": [_describe(gateway.service, created)]}

    async def metrics(_: Request) -> Response:
        return Response(await run_in_threadpool(gateway.metrics.exposition), media_type=CONTENT_TYPE_LATEST)

    return [
        gateway.answering("/", page, openai_envelope, method="GET", public=True),
        gateway.answering("/health", health, openai_envelope, method="GET", public=True),
        gateway.answering("/v1/models", models, openai_envelope, method="GET"),
        gateway.answering("/v1/models/{name:path}", model, openai_envelope, method="GET"),
        gateway.answering("/metrics", metrics, openai_envelope, method="GET"),
    ]


def _describe(service: Service, created: int) -> Json:
    chat = service.model.chat
    described = chat.syntax.format if chat else None
    calls = described.calls if described else None
    return {
        "id": service.name,
        "object": "model",
        "created": created,
        "owned_by": "turnrail",
        "context_length": service.context_length,
        "format": chat.name if chat else None,
        "engine": service.engine.name,
        "capabilities": {
            "chat": chat is not None,
            "completions": True,
            "tools": calls is not None,
            "parallel_tool_calls": calls is not None and calls.separator is not None,
            "structured_output": chat is not None,
            "reasoning": described is not None and described.think is not None,
            "images": False,
        },
    }
