"""The routes that render a request of any protocol, and that replay a reply. Neither kind generates."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
from starlette.requests import Request
from starlette.routing import Route

from turnrail.chat import Caps, ChatRequest
from turnrail.prompt.images import PromptImages
from turnrail.protocols.body import Json
from turnrail.protocols.chat.decode import decode, decode_chat
from turnrail.protocols.chat.models import ChatBody
from turnrail.protocols.chat.to_body import chat_body
from turnrail.protocols.messages.decode import decode as decode_messages
from turnrail.protocols.messages.encode import envelope as messages_envelope
from turnrail.protocols.protocol import Envelope, ReplyInfo, openai_envelope
from turnrail.protocols.reader import BodyReader
from turnrail.protocols.responses.encode import envelope as responses_envelope
from turnrail.protocols.validation import BodyModel, TokenId, check_token_ids, invalid
from turnrail.replay.recording import Recording, settings_fields
from turnrail.replay.tokens import replay_blocking
from turnrail.runtime.service import Service
from turnrail.server.gateway import Gateway
from turnrail.server.routes.responses import decode_body as decode_responses
from turnrail.vocabulary import Vocabulary

_SERVERS_OWN = (
    "format",
    "format_description",
    "chat_template",
    "context_length",
    "caps",
    "continue_assistant",
)
"""What a recording may state, but a client cannot make the server load or change."""


def routes(gateway: Gateway) -> list[Route]:
    service = gateway.service

    def rendering(path: str, read: Callable[[Json], ChatRequest], envelope: Envelope) -> Route:
        async def render(request: Request) -> Json:
            explain = _wants_explanation(request)
            return await gateway.read(request, lambda body: _rendered(service, read(body), explain=explain))

        return gateway.answering(f"{path}/render", render, envelope)

    return [
        rendering("/v1/chat/completions", decode_chat, openai_envelope),
        rendering("/v1/messages", lambda body: decode_messages(body).request, messages_envelope),
        rendering("/v1/responses", lambda body: decode_responses(gateway, body).request, responses_envelope),
        gateway.computing("/v1/chat/completions/replay", partial(_replayed, service), openai_envelope),
    ]


def _wants_explanation(request: Request) -> bool:
    explain = request.query_params.get("explain", "false").lower()
    if explain not in ("true", "false", "1", "0"):
        raise invalid("explain", "Input should be 'true' or 'false'")
    return explain in ("true", "1")


def _rendered(service: Service, request: ChatRequest, *, explain: bool) -> Json:
    """What an outside engine needs to run the request. Blocks."""
    prepared = service.prepare(request, portable=True)
    rendered = {
        "format": prepared.format,
        "mode": prepared.mode,
        "token_ids": np.asarray(prepared.written_ids),
        "structural_tag": prepared.blueprint.tag,
        "stop_token_ids": prepared.stop_ids,
        "warnings": prepared.warnings,
    }
    if prepared.images:
        expanded = np.asarray(prepared.packed_prompt)
        rendered |= {"images": _images(prepared.images), "expanded_token_ids": expanded}
    if not explain:
        return rendered
    pieces = _pieces(prepared.written_ids, service.model.vocabulary)
    return rendered | {
        "prompt": "".join(text for text, _ in pieces),
        "prompt_pieces": pieces,
        "outline": prepared.blueprint.outline(),
        "max_tokens": prepared.max_tokens,
        "chat_request": chat_body(prepared.request),
        "recording": settings_fields(service),
    }


def _images(images: PromptImages) -> list[Json]:
    return [
        {
            "url": image.picture.url,
            "width": image.picture.width,
            "height": image.picture.height,
            "placeholder": {"offset": placeholder.start, "length": len(placeholder)},
            "expanded": {"offset": image.span.start, "length": len(image.span)},
        }
        for image, placeholder in zip(images.placed, images.spelled_spans(), strict=True)
    ]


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
    caps: dict[str, int] | None = None
    portable: bool | None = None


def _differences(recording: Json, service: Service) -> list[str]:
    if service.model.chat is None:
        return []
    served = settings_fields(service)
    stated = {field: recording[field] for field in _SERVERS_OWN if recording.get(field) is not None}
    if "caps" in stated:
        stated["caps"] = asdict(Caps()) | stated["caps"]
    return [field for field, value in stated.items() if value != served.get(field)]


def _replayed(service: Service, raw: Json) -> Json:
    reader, vocabulary = BodyReader(), service.model.vocabulary
    body = reader.read(_ReplayBody, raw)
    if len(body.token_ids) > service.context_length:
        raise invalid("token_ids", f"no reply is longer than the context of {service.context_length} tokens")
    check_token_ids(body.token_ids, "token_ids", len(vocabulary))
    for field in _differences(raw, service):
        reader.warn(f"{field}: the ids were replayed under this server's, which is not the recorded one")
    decoded = decode(body.request, vocabulary, reader)
    outcome = replay_blocking(service, decoded.request, body.token_ids, portable=bool(body.portable))
    info = ReplyInfo(
        os.urandom(12).hex(), int(time.time()), decoded.model or service.name, outcome.prepared.warnings
    )
    return {
        "accepted": outcome.accepted,
        "terminated": outcome.terminated,
        "rejected_at": outcome.rejected_at,
        "problem": outcome.problem,
        "text": vocabulary.decode(body.token_ids),
        "completion": decoded.encoder(info).buffered([outcome.events]),
    }
