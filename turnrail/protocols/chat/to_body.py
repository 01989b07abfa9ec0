"""A request back to a chat body, which is how a recording of any route stores it."""

from collections.abc import Mapping
from typing import Any

from turnrail.chat import (
    Answer,
    ChatRequest,
    Image,
    Message,
    TextAnswer,
    TextGrammar,
    Thinking,
    Tool,
    ToolChoice,
)
from turnrail.protocols.body import Json
from turnrail.protocols.tools import text_description


def chat_body(request: ChatRequest) -> Json:
    """A body that `decode_chat` reads as `request`, but for its warnings and the `param` of each part.

    The cache salt is left out too. It is a secret, recordings get shared, and no replay depends on it.
    """
    answer = request.answer
    return _stated(
        messages=[_message(message) for message in request.messages],
        tools=[_tool(tool) for tool in request.tools] or None,
        tool_choice=_choice(request.tool_choice),
        parallel_tool_calls=None if request.tool_choice.parallel else False,
        response_format=_response_format(answer) if isinstance(answer, Answer) else None,
        structured_outputs=_structured_outputs(answer) if isinstance(answer, TextAnswer) else None,
        thinking=_thinking(request.thinking),
        include_reasoning=None if request.include_reasoning else False,
        continue_final_message=request.continuation,
        chat_template_kwargs=dict(request.template_options) or None,
        max_completion_tokens=request.max_tokens,
        stop=list(request.stop) or None,
        close_at_limit=request.close_at_limit or None,
        trace=request.trace or None,
        confidence=request.confidence or None,
        **_sampling(request.sampling),
    )


def _stated(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _message(message: Message) -> Json:
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in message.calls
    ]
    return _stated(
        role=message.role,
        name=message.name,
        reasoning_content=message.reasoning,
        content=_content(message),
        tool_calls=calls or None,
        tool_call_id=message.call_id,
        beside_results=message.beside_results or None,
        tools=[_tool(tool) for tool in message.tools] or None,
    )


def _content(message: Message) -> str | list[Json] | None:
    match message.content:
        case (str(text),):
            return text
        case () if message.role != "user":
            return None
    return list(map(_part, message.content))


def _part(part: str | Image) -> Json:
    if isinstance(part, Image):
        return {"type": "image_url", "image_url": {"url": part.url}}
    return {"type": "text", "text": part}


def _tool(tool: Tool) -> Json:
    if tool.input_grammar is None:
        return dict(tool.declaration)
    grammar = {"syntax": tool.input_grammar.syntax, "definition": tool.input_grammar.definition}
    form = {"type": "grammar", "grammar": grammar}
    return {
        "type": "custom",
        "custom": _stated(name=tool.name, description=text_description(tool), format=form),
    }


def _choice(choice: ToolChoice) -> str | Json | None:
    if choice.names is None or choice.kind == "none":
        return None if choice.kind == "auto" else choice.kind
    tools = [{"type": "function", "function": {"name": name}} for name in choice.names]
    if choice.kind == "named":
        return tools[0]
    return {"type": "allowed_tools", "allowed_tools": {"mode": choice.kind, "tools": tools}}


def _structured_outputs(answer: TextAnswer) -> Json:
    allowed = answer.allowed
    if isinstance(allowed, TextGrammar):
        return {"regex" if allowed.syntax == "regex" else "grammar": allowed.definition}
    return {"choice": list(allowed)}


def _response_format(answer: Answer) -> Json:
    described = _stated(description=answer.description, schema=answer.schema)
    if answer.name is None or answer.schema is None:
        return {"type": "json_object", **described}
    return {"type": "json_schema", "json_schema": {"name": answer.name, **described}}


def _thinking(thinking: Thinking) -> Json | None:
    if thinking.enabled is None:
        return None
    kind = "disabled"
    if thinking.enabled:
        kind = "adaptive" if thinking.optional else "enabled"
    return _stated(type=kind, effort=thinking.effort, budget_tokens=thinking.budget)


def _sampling(sampling: Mapping[str, Any]) -> Json:
    fields = dict(sampling)
    if fields.get("logit_bias"):
        fields["logit_bias"] = {str(token): bias for token, bias in fields["logit_bias"].items()}
    if fields.get("logprobs") is not None:
        fields |= {"logprobs": True, "top_logprobs": fields["logprobs"]}
    return fields
