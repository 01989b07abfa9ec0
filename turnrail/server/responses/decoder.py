"""A Responses request, read into the request that all protocols share."""

from collections.abc import Mapping
from dataclasses import dataclass

from turnrail.chat import Answer, ChatRequest
from turnrail.server.body import Json
from turnrail.server.responses.conversation import Item, gather_items, read_conversation
from turnrail.server.responses.models import (
    ReasoningConfig,
    ResponsesBody,
    SchemaFormat,
    TextConfig,
    TextFormat,
)
from turnrail.server.responses.store import ResponseStore
from turnrail.server.responses.toolbox import Origin, Toolbox
from turnrail.server.thinking import thinking_of
from turnrail.server.tools import check_tools
from turnrail.server.wire import unsupported, validate

# Billing, routing and caching hints, and a limit on hosted tools. None can change a reply.
_HARMLESS = frozenset(
    {
        "client_metadata",
        "max_tool_calls",
        "prompt_cache_key",
        "prompt_cache_options",
        "prompt_cache_retention",
        "safety_identifier",
        "service_tier",
        "storage_routing",
        "stream_options",
        "user",
    }
)
# Ignoring one of these would answer another question than the one asked.
_REFUSED = {
    "background": "responses are not run in the background; use `stream`",
    "conversation": "this server keeps no conversations; use `previous_response_id`",
    "prompt": "this server keeps no prompt templates; use `instructions`",
}


@dataclass(frozen=True, slots=True)
class Decoded:
    body: ResponsesBody
    request: ChatRequest
    items: list[Item]
    origins: Mapping[str, Origin]


def decode(raw: Json, store: ResponseStore, max_referenced_bytes: int) -> Decoded:
    body = validate(ResponsesBody, raw)
    for name, problem in _REFUSED.items():
        if raw.get(name):
            raise unsupported(name, problem)
    text, reasoning = body.text or TextConfig(), body.reasoning or ReasoningConfig()
    warnings = [*body.ignored(_HARMLESS), *text.ignored(), *reasoning.ignored()]
    if body.truncation == "auto":
        warnings.append("truncation: nothing is cut; an input that is too long is refused")
    if reasoning.wants_summary:
        warnings.append("reasoning.summary: a summary holds the whole reasoning")
    items = gather_items(body, store, max_referenced_bytes)
    toolbox = Toolbox(warnings)
    tools = toolbox.declare(body.tools or [], "tools")
    messages = read_conversation(body.instructions, items, toolbox, warnings)
    choice = "auto" if body.tool_choice is None else body.tool_choice
    request = ChatRequest(
        messages=messages,
        tools=tools,
        tool_choice=toolbox.choice(choice, parallel=body.parallel_tool_calls is not False),
        answer=_answer(text.format),
        thinking=thinking_of("reasoning.effort", effort=reasoning.effort),
        continuation=None if _is_unfinished(items[-1]) else False,
        max_tokens=body.max_output_tokens,
        sampling=body.sampling(_logprobs(body)),
        close_at_limit=bool(body.close_at_limit),
        warnings=tuple(dict.fromkeys(warnings)),
    )
    check_tools(request)
    return Decoded(body, request, items, toolbox.origins)


def _answer(stated: Json | None) -> Answer | None:
    kind = "text" if stated is None else validate(TextFormat, stated, "text.format").type
    if kind != "json_schema":
        return Answer(param="text.format") if kind == "json_object" else None
    wanted = validate(SchemaFormat, stated, "text.format")
    return Answer(wanted.json_schema, wanted.name, wanted.description, "text.format.schema")


def _is_unfinished(item: Item) -> bool:
    return item.kind == "message" and item.fields.get("status") in ("incomplete", "in_progress")


def _logprobs(body: ResponsesBody) -> int | None:
    if body.top_logprobs:
        return body.top_logprobs
    return 0 if "message.output_text.logprobs" in (body.include or ()) else None
