"""A chat body to the request that every protocol shares."""

from turnrail.chat import Answer, ChatRequest
from turnrail.protocols.body import Json
from turnrail.protocols.chat import models
from turnrail.protocols.chat.history import read_message
from turnrail.protocols.chat.tools import read_choice, read_tools
from turnrail.protocols.reader import BodyReader
from turnrail.protocols.thinking import read_thinking
from turnrail.protocols.tools import check_tools
from turnrail.protocols.validation import invalid, needed, refuse_beside, stop_strings


def decode_chat(body: Json) -> ChatRequest:
    """Raises `Refusal`, naming the field."""
    return read_request(body, BodyReader())[1]


def read_request(raw: Json, reader: BodyReader) -> tuple[models.ChatBody, ChatRequest]:
    body = reader.read(models.ChatBody, raw)
    request = ChatRequest(
        messages=tuple(
            [read_message(each, f"messages.{at}", reader) for at, each in enumerate(body.messages)]
        ),
        tools=read_tools(body.tools, "tools", reader),
        tool_choice=read_choice(body.tool_choice, parallel=body.parallel_tool_calls is not False),
        answer=_answer(body.response_format),
        thinking=read_thinking(body, reader),
        continuation=_continuation(body),
        template_options=body.template_options(),
        max_tokens=body.max_completion_tokens or body.max_tokens,
        stop=stop_strings(body.stop, "stop"),
        sampling=body.sampling(_logprobs(body)),
        close_at_limit=bool(body.close_at_limit),
        trace=bool(body.trace),
        cache_salt=body.cache_salt,
        warnings=reader.warnings,
    )
    check_tools(request)
    return body, request


def _answer(stated: models.ResponseFormat | None) -> Answer | None:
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
    cue = body.add_generation_prompt
    switches = {
        "continue_final_message": body.continue_final_message,
        f"messages.{len(body.messages) - 1}.partial": last.partial,
        "add_generation_prompt": None if cue is None else not cue,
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
