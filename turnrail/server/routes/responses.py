"""The routes of OpenAI's Responses protocol."""

from functools import partial

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from turnrail.chat import ChatRequest, Refusal
from turnrail.protocols.body import Json
from turnrail.protocols.protocol import DecodedRequest
from turnrail.protocols.responses.decode import decode
from turnrail.protocols.responses.encode import envelope
from turnrail.protocols.validation import unsupported
from turnrail.server.gateway import Gateway

_NOT_SERVED = (
    ("POST", "/v1/responses/compact", "Ask the model for a summary in an ordinary request"),
    ("POST", "/v1/responses/{id}/cancel", "No response runs in the background; to cancel one, hang up"),
    (
        "GET",
        "/v1/responses/{id}/input_items",
        "To go on from a response, send its id as previous_response_id",
    ),
)


def decode_body(gateway: Gateway, raw: Json) -> DecodedRequest[ChatRequest]:
    service = gateway.service
    return decode(raw, service.model.vocabulary, gateway.store, gateway.max_body_bytes, sees=service.sees)


def routes(gateway: Gateway) -> list[Route]:
    service, store = gateway.service, gateway.store

    def count(raw: Json) -> Json:
        request = decode_body(gateway, raw).request
        tokens = service.count_tokens(request)
        return {"object": "response.input_tokens", "input_tokens": tokens, "warnings": request.warnings}

    async def retrieve(request: Request) -> Response:
        if request.query_params.get("stream") == "true":
            raise unsupported("stream", "a stored response is returned whole")
        body = await run_in_threadpool(store.response, request.path_params["id"])
        if body is None:
            raise _unknown(request)
        return Response(body, media_type="application/json")

    async def delete(request: Request) -> Json:
        if not await run_in_threadpool(store.delete, request.path_params["id"]):
            raise _unknown(request)
        return {"id": request.path_params["id"], "object": "response", "deleted": True}

    return [
        gateway.generating("/v1/responses", partial(decode_body, gateway), envelope),
        gateway.computing("/v1/responses/input_tokens", count, envelope),
        gateway.answering("/v1/responses/{id}", retrieve, envelope, method="GET"),
        gateway.answering("/v1/responses/{id}", delete, envelope, method="DELETE"),
        *(_refusing(gateway, *route) for route in _NOT_SERVED),
    ]


def _refusing(gateway: Gateway, method: str, path: str, advice: str) -> Route:
    async def refuse(request: Request) -> Json:
        raise Refusal(f"This server does not serve {method} {path}. {advice}", code="not_found", status=404)

    return gateway.answering(path, refuse, envelope, method=method)


def _unknown(request: Request) -> Refusal:
    message = f"Response with id '{request.path_params['id'][:128]}' not found"
    return Refusal(message, "response_id", code="response_not_found", status=404)
