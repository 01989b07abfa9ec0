"""The routes that describe the server: health, models and metrics."""

import time

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from turnrail.protocols.body import Json
from turnrail.protocols.protocol import openai_envelope
from turnrail.server.gateway import Gateway
from turnrail.server.model_card import model_card, model_list


def routes(gateway: Gateway) -> list[Route]:
    created = int(time.time())

    async def health(_: Request) -> Json:
        gateway.check_ready()
        return {"status": "ok"}

    async def model(_: Request) -> Json:
        return model_card(gateway.service, created)

    async def models(_: Request) -> Json:
        return model_list(gateway.service, created)

    async def metrics(_: Request) -> Response:
        return Response(await run_in_threadpool(gateway.metrics.exposition), media_type=CONTENT_TYPE_LATEST)

    return [
        gateway.answering("/health", health, openai_envelope, method="GET", public=True),
        gateway.answering("/v1/models", models, openai_envelope, method="GET"),
        gateway.answering("/v1/models/{name:path}", model, openai_envelope, method="GET"),
        gateway.answering("/metrics", metrics, openai_envelope, method="GET"),
    ]
