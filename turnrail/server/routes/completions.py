"""The route of text completions."""

from functools import partial

from starlette.routing import Route

from turnrail.protocols.completions.decode import decode
from turnrail.protocols.protocol import openai_envelope
from turnrail.server.gateway import Gateway


def routes(gateway: Gateway) -> list[Route]:
    decoder = partial(decode, vocabulary=gateway.service.model.vocabulary)
    return [gateway.generating("/v1/completions", decoder, openai_envelope)]
