"""OpenAI's chat and text completions, and the routes that render a chat request and replay its reply."""

import os
import time
from collections.abc import Sequence
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
from starlette.requests import Request
from starlette.routing import Route

from turnrail.protocols.body import Json
from turnrail.protocols.chat.decode import decode, decode_chat
from turnrail.protocols.chat.models import ChatBody
from turnrail.protocols.completions.decode import decode as decode_text
from turnrail.protocols.protocol import ReplyInfo, openai_envelope
from turnrail.protocols.reader import BodyReader
from turnrail.protocols.validation import BodyModel, TokenId, invalid, unknown_token
from turnrail.replay.recording import Recording, format_fields
from turnrail.replay.tokens import replay_blocking
from turnrail.runtime.service import Service
from turnrail.server.gateway import Gateway
from turnrail.vocabulary import Vocabulary

_PATH = "/v1/chat/completions"


def routes(gateway: Gateway) -> list[Route]:
    vocabulary = gateway.service.model.vocabulary
    return [
        gateway.generating("/v1/completions", partial(decode_text, vocabulary=vocabulary), openai_envelope),
        gateway.generating(_PATH, partial(decode, vocabulary=vocabulary), openai_envelope),
        gateway.answering(f"{_PATH}/render", partial(_render, gateway), openai_envelope),
        gateway.computing(f"{_PATH}/replay", partial(_replayed, gateway.service), openai_envelope),
    ]


async def _render(gateway: Gateway, request: Request) -> Json:
    explain = request.query_params.get("explain", "false").lower()
    if explain not in ("true", "false", "1", "0"):
        raise invalid("explain", "Input should be 'true' or 'false'")
    return await gateway.read(request, partial(_rendered, gateway.service, explain=explain in ("true", "1")))


def _rendered(service: Service, body: Json, *, explain: bool) -> Json:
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
    return rendered | {
        "prompt": "".join(text for text, _ in pieces),
        "prompt_pieces": pieces,
        "outline": prepared.blueprint.outline(),
        "recording": format_fields(service.model),
    }


def _pieces(ids: Sequence[int], vocabulary: Vocabulary) -> list[tuple[str, bool]]:
    """The prompt as runs of text and single control tokens, each with whether it is a control token."""
    pieces = []
    for is_control, run in groupby(ids, vocabulary.control_ids.__contains__):
        if is_control:
            pieces += [(vocabulary.decode([token]), True) for token in run]
        else:
            pieces.append((vocabulary.decode(run), False))
    return pieces


class _ReplayBody(BodyModel):
    HARMLESS = frozenset(Recording.model_fields)
    INSTEAD = dict.fromkeys(ChatBody.INSTEAD, "state it inside `request`")

    request: dict[str, Any]
    token_ids: list[TokenId]


def _differences(recording: Json, service: Service) -> list[str]:
    """A client's description or template is never loaded, so the client is told where they would matter."""
    if service.model.chat is None:
        return []
    served = format_fields(service.model)
    stated = (field for field in ("format", "format_description", "chat_template") if recording.get(field))
    return [field for field in stated if recording[field] != served.get(field)]


def _replayed(service: Service, raw: Json) -> Json:
    reader, vocabulary = BodyReader(), service.model.vocabulary
    body = reader.read(_ReplayBody, raw)
    if len(body.token_ids) > service.context_length:
        raise invalid("token_ids", f"no reply is longer than the context of {service.context_length} tokens")
    for at, token in enumerate(body.token_ids):
        if token >= len(vocabulary):
            raise unknown_token(f"token_ids.{at}", token, len(vocabulary))
    for field in _differences(raw, service):
        reader.warn(f"{field}: the ids were replayed under this server's, which is not the recorded one")
    decoded = decode(body.request, vocabulary, reader)
    outcome = replay_blocking(service, decoded.request, body.token_ids)
    info = ReplyInfo(os.urandom(12).hex(), int(time.time()), service.name, outcome.prepared.warnings)
    return {
        "accepted": outcome.accepted,
        "terminated": outcome.terminated,
        "rejected_at": outcome.rejected_at,
        "problem": outcome.problem,
        "completion": decoded.encoder(info).buffered([outcome.events]),
    }
