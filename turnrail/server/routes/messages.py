"""Anthropic's Messages protocol."""

from functools import partial

from starlette.requests import Request
from starlette.routing import Route

from turnrail.protocols.body import Json
from turnrail.protocols.messages.decode import read_request
from turnrail.protocols.messages.encode import MessageEncoder
from turnrail.protocols.messages.errors import ThreadRefused, envelope
from turnrail.protocols.messages.models import MessagesBody, PromptBody
from turnrail.protocols.protocol import DecodedRequest
from turnrail.protocols.reader import BodyReader
from turnrail.server.gateway import Gateway


def routes(gateway: Gateway) -> list[Route]:
    def count(raw: Json) -> Json:
        reader = BodyReader()
        request = read_request(reader.read(PromptBody, _threadless(raw)), None, reader)
        return {"input_tokens": gateway.service.count_tokens(request), "warnings": request.warnings}

    async def count_tokens(request: Request) -> Json:
        return await gateway.read(request, count)

    return [
        gateway.generating("/v1/messages", decode, envelope),
        gateway.answering("/v1/messages/count_tokens", count_tokens, envelope),
    ]


def decode(raw: Json) -> DecodedRequest:
    reader = BodyReader()
    body = reader.read(MessagesBody, _threadless(raw))
    omit_thinking = body.thinking is not None and body.thinking.display == "omitted"
    encoder = partial(MessageEncoder, omit_thinking=omit_thinking)
    return DecodedRequest(read_request(body, body.max_tokens, reader), encoder, bool(body.stream))


def _threadless(raw: Json) -> Json:
    """Checked ahead of all else, since a body that continues a thread lacks most of its request."""
    if raw.get("thread") is not None:
        raise ThreadRefused
    return raw
