"""What a line asks for. It is an entry of OpenAI's or Anthropic's batch format, or a bare body.

{"custom_id": "a", "method": "POST", "url": "/v1/chat/completions", "body": {"messages": [...]}}
{"custom_id": "b", "params": {"messages": [...], "max_tokens": 100}}
{"messages": [...]}
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Literal

import orjson

from turnrail.batch.lines import Line
from turnrail.chat import Refusal
from turnrail.protocols.body import Json
from turnrail.protocols.chat.decode import decode as decode_chat
from turnrail.protocols.completions.decode import decode as decode_text
from turnrail.protocols.constraints import Advice, Kind
from turnrail.protocols.messages.decode import decode as decode_messages
from turnrail.protocols.messages.encode import envelope as messages_envelope
from turnrail.protocols.protocol import AnyDecoded, Decoder, Envelope, openai_envelope
from turnrail.protocols.reader import BodyReader
from turnrail.protocols.responses.decode import decode as decode_responses
from turnrail.protocols.responses.encode import envelope as responses_envelope
from turnrail.protocols.responses.store import ResponseStore
from turnrail.protocols.validation import BodyModel, invalid, needed
from turnrail.runtime.service import Service

CHAT, TEXT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/messages"

CustomId = str | int | None

_ONLY_IN_MESSAGES = frozenset({"system", "stop_sequences", "output_config", "output_format"})


@dataclass(frozen=True, slots=True)
class Route:
    decode: Decoder
    envelope: Envelope


@dataclass(frozen=True, slots=True)
class Entry:
    route: Route
    body: Json
    warnings: tuple[str, ...] = ()

    def decoded(self) -> AnyDecoded:
        decoded = self.route.decode(self.body)
        request = replace(decoded.request, warnings=self.warnings + decoded.request.warnings)
        return replace(decoded, request=request)


class _Wrapper(BodyModel):
    HARMLESS = frozenset({"custom_id"})
    INSTEAD: ClassVar[Advice] = dict.fromkeys(Kind, "state it inside `body`")

    method: Literal["POST", "post"] | None = None
    url: str | None = None
    body: Json | None = None
    params: Json | None = None


def routes_of(service: Service) -> Mapping[str, Route]:
    """Every route that generates. The service must have started."""
    vocabulary, empty_store = service.model.vocabulary, ResponseStore(0)

    def decode_unstored(body: Json) -> AnyDecoded:
        return decode_responses(body | {"store": False}, vocabulary, empty_store, 0, sees=service.sees)

    return {
        CHAT: Route(partial(decode_chat, vocabulary=vocabulary), openai_envelope),
        TEXT: Route(partial(decode_text, vocabulary=vocabulary), openai_envelope),
        RESPONSES: Route(decode_unstored, responses_envelope),
        MESSAGES: Route(decode_messages, messages_envelope),
    }


def custom_id_of(line: Line, position: int) -> CustomId:
    """None if the line is too broken to tell. One that states no id gets its `position` among the entries."""
    try:
        value = orjson.loads(line.text)
    except orjson.JSONDecodeError:
        return None
    if not isinstance(value, dict):
        return None
    stated = value.get("custom_id")
    return f"entry-{position}" if stated is None else stated if _is_id(stated) else None


def read_entry(value: Json, routes: Mapping[str, Route]) -> Entry:
    if value.get("custom_id") is not None and not _is_id(value["custom_id"]):
        raise invalid("custom_id", "Input should be a string or an integer")
    if value.keys().isdisjoint({"url", "body", "params"}):
        body = {name: field for name, field in value.items() if name != "custom_id"}
        return Entry(routes[_guessed_url(body)], body)
    reader = BodyReader()
    wrapper = reader.read(_Wrapper, value)
    if wrapper.params is None:
        body = needed(wrapper.body, "body")
        url = wrapper.url or _guessed_url(body)
    elif wrapper.body is None:
        body, url = wrapper.params, wrapper.url or MESSAGES
    else:
        raise invalid("params", "state either this or `body`")
    if url not in routes:
        problem = f"{url[:128]!r} is not a route that generates; those are {', '.join(routes)}"
        raise Refusal(f"url: {problem}", "url", code="invalid_url", status=404)
    return Entry(routes[url], body, reader.warnings)


def _is_id(value: Any) -> bool:
    return type(value) is str or (type(value) is int and abs(value) < 2**63)


def _guessed_url(body: Json) -> str:
    if "messages" in body:
        tools = body["tools"] if isinstance(body.get("tools"), list) else []
        has_anthropic_tool = any(isinstance(tool, dict) and "input_schema" in tool for tool in tools)
        return MESSAGES if has_anthropic_tool or body.keys() & _ONLY_IN_MESSAGES else CHAT
    if "input" in body:
        return RESPONSES
    if "prompt" in body:
        return TEXT
    problem = "A request needs `messages`, `input` or `prompt`, on its line or inside `body`"
    raise Refusal(problem, code="missing_required_parameter")
