"""The routes of Anthropic's Messages protocol."""

from starlette.routing import Route

from turnrail.protocols.body import Json
from turnrail.protocols.messages.decode import decode, decode_prompt
from turnrail.protocols.messages.encode import envelope
from turnrail.server.gateway import Gateway


def routes(gateway: Gateway) -> list[Route]:
    def count(raw: Json) -> Json:
        request = decode_prompt(raw)
        return {"input_tokens": gateway.service.count_tokens(request), "warnings": request.warnings}

    return [
        gateway.generating("/v1/messages", decode, envelope),
        gateway.computing("/v1/messages/count_tokens", count, envelope),
    ]
