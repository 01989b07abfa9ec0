"""A chat body to the request that every protocol shares."""

from typing import Any

from turnrail.chat import Answer, ChatRequest, Thinking
from turnrail.server.body import Json
from turnrail.server.chat import shapes
from turnrail.server.chat.history import read_message
from turnrail.server.chat.toolset import read_choice, read_tools
from turnrail.server.thinking import thinking_of
from turnrail.server.tools import check_tools
from turnrail.server.wire import invalid, needed, stop_strings, unsupported, validate

_HARMLESS = frozenset(
    {
        "metadata",
        "prediction",
        "prompt_cache_key",
        "prompt_cache_options",
        "prompt_cache_retention",
        "safety_identifier",
        "service_tier",
        "user",
    }
)
"""Labels, and hints about speed. No reply depends on them."""

_CONSTRAINT = "state the constraint as `response_format`, or as a custom tool's grammar"
REFUSED = {
    "audio": "this server writes text only",
    "functions": "send `tools` instead",
    "function_call": "send `tool_choice` instead",
    "grammar": _CONSTRAINT,
    "guided_choice": _CONSTRAINT,
    "guided_grammar": _CONSTRAINT,
    "guided_json": _CONSTRAINT,
    "guided_regex": _CONSTRAINT,
    "structured_outputs": _CONSTRAINT,
}
"""Fields without which a reply would look right and be wrong, each with its mend."""


def decode_chat(body: Json) -> ChatRequest:
    """Raises `Refusal`, naming the field."""
    return read_request(validate(shapes.ChatBody, body))


def read_request(body: shapes.ChatBody) -> ChatRequest:
    for name, mend in REFUSED.items():
        if (body.model_extra or {}).get(name):
            raise unsupported(name, f"not supported; {mend}")
    warnings = list(body.ignored(_HARMLESS))
    request = ChatRequest(
        messages=tuple(read_message(message, f"messages.{at}") for at, message in enumerate(body.messages)),
        tools=read_tools(body.tools, "tools"),
        tool_choice=read_choice(body.tool_choice, parallel=body.parallel_tool_calls is not False),
        answer=_answer(body.response_format),
        thinking=_thinking(body, warnings),
        continuation=_continuation(body),
        template_options=_template_options(body),
        max_tokens=body.max_completion_tokens or body.max_tokens,
        stop=stop_strings(body.stop, "stop"),
        sampling=body.sampling(_logprobs(body)),
        close_at_limit=bool(body.close_at_limit),
        trace=bool(body.trace),
        warnings=tuple(warnings),
    )
    check_tools(request)
    return request


def _answer(stated: shapes.ResponseFormat | None) -> Answer | None:
    if stated is None or stated.type == "text":
        return None
    if stated.type == "json_object":
        return Answer(stated.json_schema_body, description=stated.description)
    named = needed(stated.json_schema, "response_format.json_schema")
    schema = needed(named.json_schema_body, "response_format.json_schema.schema")
    return Answer(schema, named.name, named.description)


def _thinking(body: shapes.ChatBody, warnings: list[str]) -> Thinking:
    """Where switches disagree, `thinking` beats `reasoning_effort`, which beats `chat_template_kwargs`."""
    switch = body.thinking or shapes.ThinkingSwitch()
    template = validate(shapes.TemplateSwitches, body.chat_template_kwargs or {}, "chat_template_kwargs")
    template_effort = template.reasoning_effort or template.thinking_effort
    switches = (
        thinking_of(
            "thinking",
            enabled=None if switch.type is None else switch.type != "disabled",
            effort=switch.effort,
            budget=switch.budget_tokens,
            optional=switch.type == "adaptive",
        ),
        thinking_of("reasoning_effort", effort=body.reasoning_effort),
        thinking_of(
            "chat_template_kwargs",
            enabled=template.enable_thinking if template.thinking is None else template.thinking,
            effort=template_effort,
        ),
    )
    stated = [each for each in switches if each.enabled is not None]
    if not stated:
        return Thinking()
    first = stated[0]
    effort = next((each.effort for each in stated if each.effort), None) if first.enabled else None
    warnings += [
        f"Ignored {each.param}, which disagrees with {first.param}"
        for each in stated[1:]
        if each.enabled != first.enabled or each.effort not in (None, effort)
    ]
    return Thinking(first.enabled, effort, first.budget, first.param, first.optional)


def _template_options(body: shapes.ChatBody) -> dict[str, Any]:
    stated = body.chat_template_kwargs or {}
    options = {name: stated[name] for name in stated if name not in shapes.TemplateSwitches.model_fields}
    if body.thinking and body.thinking.keep:
        options.setdefault("preserve_thinking", True)
    return options


def _continuation(body: shapes.ChatBody) -> bool | None:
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


def _logprobs(body: shapes.ChatBody) -> int | None:
    if body.top_logprobs and not body.logprobs:
        raise invalid("top_logprobs", "needs `logprobs: true`")
    return (body.top_logprobs or 0) if body.logprobs else None
