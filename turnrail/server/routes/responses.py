"""The routes of OpenAI's Responses protocol."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from turnrail.chat import ChatRequest, Refusal
from turnrail.protocols.body import Json
from turnrail.protocols.protocol import DecodedRequest
from turnrail.protocols.responses.decode import decode
from turnrail.protocols.responses.encode import envelope
from turnrail.protocols.responses.store import ResponseStore
from turnrail.protocols.validation import unsupported
from turnrail.server.gateway import Gateway


def routes(gateway: Gateway) -> list[Route]:
    service, settings = gateway.service, gateway.settings
    store = ResponseStore(settings.response_store_bytes)

    def decode_body(raw: Json) -> DecodedRequest[ChatRequest]:
        return decode(raw, service.model.vocabulary, store, settings.max_body_bytes)

    def count(raw: Json) -> Json:
        request = decode_body(raw).request
        tokens = service.count_tokens(request)
        return {"object": "response.input_tokens", "input_tokens": tokens, "warnings": request.warnings}

    async def retrieve(request: Request) -> Response:
        if request.query_params.get("stream") == "true":
            raise unsupported("stream", "a stored response is returned whole")
        body = store.response(request.path_params["id"])
        if body is None:
            raise _unknown(request)
        return Response(body, media_type="application/json")

    async def delete(request: Request) -> Json:
        if not store.delete(request.path_params["id"]):
            raise _unknown(request)
        return {"id": request.path_params["id"], "object": "response", "deleted": True}

    return [
        gateway.generating("/v1/responses", decode_body, envelope),
        gateway.computing("/v1/responses/input_tokens", count, envelope),
        gateway.answering("/v1/responses/{id}", retrieve, envelope, method="GET"),
        gateway.answering("/v1/responses/{id}", delete, envelope, method="DELETE"),
    ]


def _unknown(request: Request) -> Refusal:
    message = f"Response with id '{request.path_params['id'][:128]}' not found"
    return Refusal(message, "response_id", code="response_not_found", status=404)
