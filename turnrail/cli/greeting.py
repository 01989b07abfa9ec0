"""What the server prints once it is ready."""

import json
import shlex
from typing import Any

from turnrail.cli.options import ServeOptions
from turnrail.runtime.service import Service

_CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
_CALL: dict[str, Any] = {
    "messages": [{"role": "user", "content": "What is the weather in Lisbon?"}],
    "tools": [{"type": "function", "function": {"name": "get_weather", "parameters": _CITY}}],
    "tool_choice": "required",
    "max_tokens": 512,
}
_ANSWER: dict[str, Any] = {
    "messages": [{"role": "user", "content": "Name the capital of Portugal, in JSON."}],
    "response_format": {"type": "json_schema", "json_schema": {"name": "capital", "schema": _CITY}},
    "max_tokens": 512,
}
_TEXT: dict[str, Any] = {"prompt": "The capital of Portugal is", "max_tokens": 16}


def greeting(service: Service, options: ServeOptions, url: str) -> str:
    chat, context, asked = service.model.chat, service.context_length, options.model.context_length
    facts = [f"format {chat.name if chat else 'none'}", f"{service.engine.name} engine", f"{context} tokens"]
    lines = [f"Ready on {url} with {service.name} ({', '.join(facts)})"]
    if asked and asked > context:
        lines.append(f"--context-length {asked} is more than the engine can hold, so it is {context}.")
    if chat is None:
        lines.append(f"Only /v1/completions works. There is no usable chat format: {service.model.problem}.")
        route, body = "completions", _TEXT
    else:
        route, body = "chat/completions", _CALL if chat.syntax.format.calls else _ANSWER
    has_key = bool(options.settings.api_key)
    request = _curl(f"{url}/v1/{route}", {"model": service.name, **body}, has_key=has_key)
    return "\n".join(["", *lines, f"The inspector is at {url}/. Or paste this:", "", request, ""])


def _curl(url: str, body: dict[str, Any], *, has_key: bool) -> str:
    fields = ",\n".join(f"  {json.dumps(name)}: {json.dumps(value)}" for name, value in body.items())
    data = shlex.quote("{\n" + fields + "\n}")
    # The key itself stays out of the log.
    key = ' -H "Authorization: Bearer $TURNRAIL_API_KEY"' if has_key else ""
    return f"curl {shlex.quote(url)} -H 'Content-Type: application/json'{key} -d {data}"
