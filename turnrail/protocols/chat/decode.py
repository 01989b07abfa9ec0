"""A chat body, read into the request that all protocols share."""

import json
from collections.abc import Mapping
from functools import partial
from typing import Any

from turnrail.chat import Answer, ChatRequest, Refusal
from turnrail.protocols.body import Json, parse_body
from turnrail.protocols.chat import models
from turnrail.protocols.chat.encode import ChatEncoder
from turnrail.protocols.chat.history import read_conversation
from turnrail.protocols.chat.tools import custom_tool_names, read_choice, read_tools
from turnrail.protocols.protocol import DecodedRequest
from turnrail.protocols.reader import BodyReader
from turnrail.protocols.settle import settled
from turnrail.protocols.thinking import read_thinking
from turnrail.protocols.validation import invalid, needed, refuse_beside, stop_strings
from turnrail.vocabulary import Vocabulary


def decode(
    raw: Json, vocabulary: Vocabulary, reader: BodyReader | None = None
) -> DecodedRequest[ChatRequest]:
    """Pass the `reader` of an outer body that holds this one, and its warnings are kept."""
    reader = reader or BodyReader()
    body = reader.read(models.ChatBody, raw)
    request, choices = _request(body, reader), body.n or 1
    encoder = partial(
        ChatEncoder,
        request=request,
        vocabulary=vocabulary,
        custom_tools=custom_tool_names(body),
        choices=choices,
        include_usage=body.include_usage,
    )
    return DecodedRequest(request, encoder, body.model, bool(body.stream), choices)


def decode_chat(raw: Json) -> ChatRequest:
    """The request alone, for a caller that encodes no reply."""
    reader = BodyReader()
    return _request(reader.read(models.ChatBody, raw), reader)


def decode_mapping(body: Mapping[str, Any]) -> ChatRequest:
    """`decode_chat` for a body that did not pass through `parse_body`, and may hold any Python value."""
    try:
        raw = json.dumps(dict(body)).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise Refusal(f"The request is not a JSON object: {error}", code="invalid_json") from None
    return decode_chat(parse_body(raw))


def _request(body: models.ChatBody, reader: BodyReader) -> ChatRequest:
    request = ChatRequest(
        messages=read_conversation(body.messages, reader),
        tools=read_tools(body.tools, "tools", reader),
        tool_choice=read_choice(body.tool_choice, parallel=body.parallel_tool_calls is not False),
        answer=body.answer(read_response_format(body.response_format)),
        thinking=read_thinking(body, reader),
        include_reasoning=body.wants_reasoning,
        continuation=_continuation(body),
        template_options=body.template_options(),
        max_tokens=body.max_completion_tokens or body.max_tokens,
        stop=stop_strings(body.stop, "stop"),
        sampling=body.sampling(_logprobs(body)),
        close_at_limit=bool(body.close_at_limit),
        trace=bool(body.trace),
        confidence=bool(body.confidence),
        cache_salt=body.cache_salt,
        warnings=reader.warnings,
    )
    return settled(request)


def read_response_format(stated: models.ResponseFormat | None) -> Answer | None:
    if stated is None:
        return None
    if stated.type == "text":
        refuse_beside(stated, "text", ("json_schema", "json_schema_body"), "response_format")
        return None
    if stated.type == "json_object" and stated.json_schema is None:
        return Answer(stated.json_schema_body, description=stated.description)
    named = needed(stated.json_schema, "response_format.json_schema")
    schema = needed(named.json_schema_body, "response_format.json_schema.schema")
    if stated.json_schema_body not in (None, schema):
        raise invalid("response_format.schema", "differs from the schema in `json_schema`; state only one")
    return Answer(schema, named.name, named.description or stated.description)


def _continuation(body: models.ChatBody) -> bool | None:
    last = body.messages[-1]
    add_prompt = body.add_generation_prompt
    switches = {
        "continue_final_message": body.continue_final_message,
        f"messages.{len(body.messages) - 1}.partial": last.partial,
        "add_generation_prompt": None if add_prompt is None else not add_prompt,
    }
    stated = {param: value for param, value in switches.items() if value is not None}
    if not stated:
        return None
    (first, continues), *others = stated.items()
    for param, value in others:
        if value != continues:
            raise invalid(param, f"disagrees with {first} on whether the last message is continued")
    if continues and last.role != "assistant":
        raise invalid(first, "only a final assistant message can be continued")
    return continues


def _logprobs(body: models.ChatBody) -> int | None:
    if body.top_logprobs and not body.logprobs:
        raise invalid("top_logprobs", "needs `logprobs: true`")
    return (body.top_logprobs or 0) if body.logprobs else None
