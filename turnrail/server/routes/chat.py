"""The three chat routes."""

import os
import time
from collections.abc import Sequence
from functools import partial
from itertools import groupby

import numpy as np
from starlette.requests import Request
from starlette.routing import Route

from turnrail.chat import ChatRequest
from turnrail.protocols.body import Json
from turnrail.protocols.chat import models
from turnrail.protocols.chat.decode import decode_chat, read_request
from turnrail.protocols.chat.encode import ChatEncoder
from turnrail.protocols.protocol import DecodedRequest, ReplyInfo, openai_envelope
from turnrail.protocols.reader import BodyReader
from turnrail.protocols.validation import invalid
from turnrail.replay.tokens import replay_blocking
from turnrail.runtime.service import Service
from turnrail.server.gateway import Gateway
from turnrail.vocabulary import Vocabulary

_PATH = "/v1/chat/completions"


def routes(gateway: Gateway) -> list[Route]:
    return [
        gateway.generating(_PATH, partial(_order, gateway.service.model.vocabulary), openai_envelope),
        gateway.answering(f"{_PATH}/render", partial(_render, gateway), openai_envelope),
        gateway.answering(f"{_PATH}/replay", partial(_replay, gateway), openai_envelope),
    ]


def _rendered(service: Service, body: Json, *, explain: bool = False) -> Json:
    """What an outside engine needs to run the request. Blocks."""
    prepared = service.prepare(decode_chat(body), portable=True)
    rendered = {
        "format": prepared.format,
        "mode": prepared.mode,
        "token_ids": np.asarray(prepared.packed_prompt),
        "structural_tag": prepared.blueprint.tag,
        "stop_token_ids": prepared.stop_ids,
        "warnings": prepared.warnings,
    }
    if not explain:
        return rendered
    pieces = _pieces(prepared.prompt_ids, service.model.vocabulary)
    prompt = "".join(text for text, _ in pieces)
    return rendered | {"prompt": prompt, "prompt_pieces": pieces, "outline": prepared.blueprint.outline()}


def _order(vocabulary: Vocabulary, raw: Json) -> DecodedRequest:
    body, request = read_request(raw, BodyReader())
    encoder = partial(
        ChatEncoder,
        request=request,
        vocabulary=vocabulary,
        custom_tools=_custom_tools(body),
        choices=body.n or 1,
        include_usage=body.include_usage,
    )
    return DecodedRequest(request, encoder, bool(body.stream), body.n or 1)


def _custom_tools(body: models.ChatBody) -> frozenset[str]:
    declared = [*(body.tools or ()), *(tool for message in body.messages for tool in message.tools or ())]
    return frozenset(tool.custom.name for tool in declared if tool.custom and tool.type == "custom")


async def _render(gateway: Gateway, request: Request) -> Json:
    explain = request.query_params.get("explain", "false").lower()
    if explain not in ("true", "false", "1", "0"):
        raise invalid("explain", "Input should be 'true' or 'false'")
    return await gateway.read(request, partial(_rendered, gateway.service, explain=explain in ("true", "1")))


def _pieces(ids: Sequence[int], vocabulary: Vocabulary) -> list[tuple[str, bool]]:
    """The prompt as runs of text and single control tokens, each with whether it is a control token."""
    pieces = []
    for is_control, run in groupby(ids, vocabulary.control_ids.__contains__):
        if is_control:
            pieces += [(vocabulary.decode([token]), True) for token in run]
        else:
            pieces.append((vocabulary.decode(run), False))
    return pieces


async def _replay(gateway: Gateway, request: Request) -> Json:
    return await gateway.read(request, partial(_replayed, gateway.service))


def _replayed(service: Service, raw: Json) -> Json:
    chat, custom_tools, token_ids = _read_replay(service, raw)
    outcome = replay_blocking(service, chat, token_ids)
    info = ReplyInfo(os.urandom(12).hex(), int(time.time()), service.name, outcome.prepared.warnings)
    encoder = ChatEncoder(info, chat, service.model.vocabulary, custom_tools=custom_tools)
    return {
        "accepted": outcome.accepted,
        "terminated": outcome.terminated,
        "rejected_at": outcome.rejected_at,
        "problem": outcome.problem,
        "completion": encoder.buffered([outcome.completion]),
    }


def _read_replay(service: Service, raw: Json) -> tuple[ChatRequest, frozenset[str], list[int]]:
    reader = BodyReader()
    stated = reader.read(models.ReplayBody, raw)
    vocabulary = service.model.vocabulary
    if len(stated.token_ids) > service.context_length:
        raise invalid("token_ids", f"no reply is longer than the context of {service.context_length} tokens")
    for at, token in enumerate(stated.token_ids):
        if token >= len(vocabulary):
            raise invalid(
                f"token_ids.{at}", f"the vocabulary has {len(vocabulary)} tokens, so {token} is none"
            )
    body, request = read_request(stated.request, reader)
    return request, _custom_tools(body), stated.token_ids
