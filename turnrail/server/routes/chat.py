"""OpenAI's chat and text completions."""

from functools import partial

from starlette.routing import Route

from turnrail.protocols.chat.decode import decode
from turnrail.protocols.completions.decode import decode as decode_text
from turnrail.protocols.protocol import openai_envelope
from turnrail.server.gateway import Gateway


def routes(gateway: Gateway) -> list[Route]:
    vocabulary = gateway.service.model.vocabulary
    return [
        gateway.generating("/v1/completions", partial(decode_text, vocabulary=vocabulary), openai_envelope),
        gateway.generating("/v1/chat/completions", partial(decode, vocabulary=vocabulary), openai_envelope),
    ]
