"""The served model, as the clients of OpenAI, vLLM and Anthropic each read it from `/v1/models`."""

from datetime import UTC, datetime

from turnrail.model.binding import BoundFormat
from turnrail.protocols.body import Json
from turnrail.runtime.service import Service

_LACKING = ("async_tools", "batch", "citations", "code_execution", "context_management", "pdf_input")


def model_list(service: Service, created: int) -> Json:
    page = {"has_more": False, "first_id": service.name, "last_id": service.name}
    return {"object": "list", "data": [model_card(service, created)], **page}


def model_card(service: Service, created: int) -> Json:
    chat, context = service.model.chat, service.context_length
    return {
        "id": service.name,
        "object": "model",
        "created": created,
        "owned_by": "turnrail",
        "context_length": context,
        "format": chat.name if chat else None,
        "engine": service.engine.name,
        "capabilities": _own_capabilities(chat, service.sees) | _anthropic_capabilities(chat, service.sees),
        # vLLM's fields. Its benchmark loads the tokenizer from `root`, but a folder is no client's business.
        "root": service.model.hub_name or service.name,
        "parent": None,
        "max_model_len": context,
        # Anthropic's fields.
        "type": "model",
        "display_name": service.name,
        "created_at": f"{datetime.fromtimestamp(created, UTC):%Y-%m-%dT%H:%M:%SZ}",
        "lifecycle": "active",
        "max_input_tokens": context,
        "max_tokens": context,
    }


def _own_capabilities(chat: BoundFormat | None, sees: bool) -> Json:
    calls = chat.syntax.format.calls if chat else None
    return {
        "chat": chat is not None,
        "completions": True,
        "tools": calls is not None,
        "parallel_tool_calls": calls is not None and calls.separator is not None,
        "structured_output": chat is not None,
        "reasoning": chat is not None and chat.syntax.format.think is not None,
        "images": sees,
    }


def _anthropic_capabilities(chat: BoundFormat | None, sees: bool) -> Json:
    """Its SDKs take every key for granted. An option is supported if it is honoured just as asked."""
    reasoning = chat.renderer.reasoning if chat else None
    thinks, can_stop = reasoning is not None, reasoning is None or reasoning.optional
    efforts = reasoning.efforts if reasoning else ()
    levels = {level: level in efforts for level in ("low", "medium", "high", "xhigh", "max")}
    types = _each(enabled=thinks, adaptive=thinks, disabled=can_stop, between_tools=False)
    return {
        **_each(**dict.fromkeys(_LACKING, False), image_input=sees, structured_outputs=chat is not None),
        "server_tools": {"supported": False, **_each(code_execution=False, web_search=False)},
        "thinking": {"supported": thinks, "types": types},
        "effort": {"supported": any(levels.values()), **_each(**levels)},
    }


def _each(**supported: bool) -> Json:
    return {name: {"supported": value} for name, value in supported.items()}
