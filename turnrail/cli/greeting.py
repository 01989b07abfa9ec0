"""What the server prints once it is ready."""

import json
import shlex
from typing import Any

from turnrail.cli.launch.agents import AGENTS
from turnrail.cli.options import ServeOptions
from turnrail.model.binding import BoundFormat
from turnrail.model.loading import Model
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
    facts = [f"format {_format(service.model)}", f"{service.engine.name} engine", f"{context} tokens"]
    lines = [f"Ready on {url} with {service.name} ({', '.join(facts)})"]
    if asked and asked > context:
        lines.append(f"--context-length {asked} is more than the engine can hold, so it is {context}.")
    if chat is None:
        lines.append(f"Only /v1/completions works. There is no usable chat format: {service.model.problem}.")
        route, body = "completions", _TEXT
    else:
        lines += _format_notes(chat)
        route, body = "chat/completions", _CALL if chat.syntax.format.calls else _ANSWER
        lines += _launch_hint(service.context_length, url) if chat.syntax.format.calls else []
    has_key = bool(options.settings.api_key)
    request = _curl(f"{url}/v1/{route}", {"model": service.name, **body}, has_key=has_key)
    return "\n".join(["", *lines, f"The inspector is at {url}/. Or paste this:", "", request, ""])


def _format(model: Model) -> str:
    if model.chat is None:
        return "none"
    return f"{model.chat.name} from {model.format_file}" if model.format_file else model.chat.name


def _format_notes(chat: BoundFormat) -> list[str]:
    notes = []
    if chat.origin == "derived":
        notes.append("The format is derived from the chat template.")
    if chat.no_tools:
        notes.append(f"Warning: requests with tools are refused: {chat.no_tools.removesuffix('.')}.")
    if chat.proof and chat.proof.failure:
        notes.append(f"Warning: format {chat.name} may spoil right replies, since {chat.proof.failure}.")
    if chat.origin == "file" and not chat.proof:
        notes.append("Warning: the description is not proved, since no chat template writes its turns.")
    if notes:
        notes.append("`turnrail check`, with the same model and format, shows the markers and each probe.")
    return notes


def _launch_hint(context: int, url: str) -> list[str]:
    names = ", ".join(name for name, agent in AGENTS.items() if context >= agent.least_context)
    command = f"turnrail launch --url {shlex.quote(url)} AGENT"
    return [f"`{command}` starts a coding agent on it: {names}."] if names else []


def _curl(url: str, body: dict[str, Any], *, has_key: bool) -> str:
    fields = ",\n".join(f"  {json.dumps(name)}: {json.dumps(value)}" for name, value in body.items())
    data = shlex.quote("{\n" + fields + "\n}")
    # The key itself stays out of the log.
    key = ' -H "Authorization: Bearer $TURNRAIL_API_KEY"' if has_key else ""
    return f"curl {shlex.quote(url)} -H 'Content-Type: application/json'{key} -d {data}"
