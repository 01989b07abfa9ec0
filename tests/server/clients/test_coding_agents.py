"""Requests in the shapes that Claude Code and Codex send: on every format with tools, and mangled."""

import copy
import random

import pytest

from tests.support import folders
from tests.support.agents import read_message, read_response
from tests.support.serving import client, noise_service
from turnrail.chat import Refusal
from turnrail.protocols.messages import decode as messages
from turnrail.protocols.responses import decode as responses
from turnrail.protocols.responses.store import ResponseStore

COMMAND = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "properties": {"command": {"type": "string"}, "timeout": {"type": "number"}},
    "required": ["command"],
    "additionalProperties": False,
}
CACHED = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
WORDS = ("RULES", "REMINDER", "TASK", "FIRST-RESULT", "SECOND-RESULT", "LATE-NOTE", "mcp__port__tide")


def text(words, kind="text"):
    return {"type": kind, "text": words}


CLAUDE_CODE = {
    "model": "claude-sonnet",
    "max_tokens": 2000,
    "stream": True,
    "metadata": {"user_id": "u"},
    "thinking": {"type": "adaptive"},
    "output_config": {"effort": "high"},
    "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
    "system": [text("x-anthropic-billing-header: cch=1;"), text("RULES") | CACHED],
    "tools": [
        {"name": "Bash", "description": "Run a command.", "input_schema": COMMAND},
        {"name": "mcp__port__tide", "input_schema": {"type": "object", "properties": {}}} | CACHED,
        {"type": "web_search_20250305", "name": "web_search"},
    ],
    "messages": [
        {"role": "user", "content": [text("<system-reminder>REMINDER</system-reminder>\n"), text("TASK")]},
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Look first.", "signature": "EqQB"},
                text(""),
                {"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {"command": "ls"}},
                {"type": "tool_use", "id": "toolu_2", "name": "mcp__port__tide", "input": {}},
            ],
        },
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": "toolu_2", "content": [text("SECOND-RESULT")]},
                {
                    "type": "tool_result",
                    "tool_use_id": "toolu_1",
                    "content": "FIRST-RESULT",
                    "is_error": True,
                },
                text("Go on.") | CACHED,
            ],
        },
        {"role": "system", "content": [text("LATE-NOTE")]},
    ],
}
CODEX = {
    "model": "gpt-codex",
    "stream": True,
    "store": False,
    "include": ["reasoning.encrypted_content"],
    "prompt_cache_key": "k",
    "reasoning": {"summary": "auto"},
    "tool_choice": "auto",
    "parallel_tool_calls": False,
    "instructions": "RULES",
    "tools": [
        {"type": "function", "name": "shell", "description": "Run.", "strict": False, "parameters": COMMAND},
        {
            "type": "custom",
            "name": "apply_patch",
            "format": {
                "type": "grammar",
                "syntax": "lark",
                "definition": 'start: "+" /.+/ LF\n%import common.LF',
            },
        },
        {
            "type": "namespace",
            "name": "mcp__port__",
            "description": "",
            "tools": [{"type": "function", "name": "tide"}],
        },
        {"type": "web_search", "external_web_access": False},
    ],
    "input": [
        {"type": "message", "role": "developer", "content": [text("REMINDER", "input_text")]},
        {"type": "message", "role": "user", "content": [text("<cwd>.</cwd>", "input_text")]},
        {"type": "message", "role": "user", "content": [text("TASK", "input_text")]},
        {
            "type": "reasoning",
            "summary": [text("Look.", "summary_text")],
            "content": None,
            "encrypted_content": None,
        },
        {
            "type": "function_call",
            "call_id": "c1",
            "name": "tide",
            "namespace": "mcp__port__",
            "arguments": "{}",
        },
        {"type": "function_call_output", "call_id": "c1", "output": [text("FIRST-RESULT", "input_text")]},
        {"type": "message", "role": "assistant", "content": [text("Patching.", "output_text")]},
        {
            "type": "custom_tool_call",
            "call_id": "c2",
            "name": "apply_patch",
            "input": "+a\n",
            "status": "completed",
        },
        {"type": "custom_tool_call_output", "call_id": "c2", "output": "SECOND-RESULT"},
        {"type": "message", "role": "developer", "content": [text("LATE-NOTE", "input_text")]},
        {"type": "message", "role": "user", "content": [text("Go on.", "input_text")]},
    ],
}


def decode_messages(body):
    return messages.decode(body).request


def decode_responses(body):
    return responses.decode(body, None, ResponseStore(0), 0).request


both_agents = pytest.mark.parametrize(
    ("decode", "body"),
    [(decode_messages, CLAUDE_CODE), (decode_responses, CODEX)],
    ids=["claude-code", "codex"],
)


@both_agents
@pytest.mark.parametrize(
    "name", [name for name in folders.FORMATS if name not in ("olmoe", "template", "chat_json")]
)
def test_nothing_that_was_said_is_missing_from_the_prompt(name, decode, body):
    service = noise_service(name)
    prompt = b"".join(
        service.model.vocabulary.tokens[token] for token in service.prepare(decode(body)).prompt_ids
    )
    assert [word for word in WORDS if word.encode() not in prompt] == []
    assert prompt.index(b"FIRST-RESULT") < prompt.index(b"SECOND-RESULT")


def test_both_get_valid_streams_and_so_does_a_probe_of_one_token():
    with client(noise_service()) as http:
        for seed in range(4):
            message = read_message(http.post("/v1/messages?beta=true", json=CLAUDE_CODE | {"seed": seed}))
            assert message["stop_reason"] in ("end_turn", "tool_use")
            stated = {"seed": seed, "tool_choice": "required", "max_output_tokens": 1000}
            response = http.post("/v1/responses", json=CODEX | stated)
            assert read_response(response)["status"] == "completed"
        probe = read_message(http.post("/v1/messages", json=CLAUDE_CODE | {"max_tokens": 1}))
    assert (probe["stop_reason"], probe["usage"]["output_tokens"]) == ("max_tokens", 1)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@both_agents
def test_a_mangled_body_is_read_or_refused_by_a_field(decode, body):
    rng, service, refused = random.Random(0), noise_service(), 0
    strays = [None, True, -1, 0.5, "", [], {}, [[]], [{}], *(holder[key] for holder, key in places(body))]
    for _ in range(1000):
        mangled = copy.deepcopy(body)
        holder, key = rng.choice(list(places(mangled)))
        if rng.random() < 0.2:
            del holder[key]
        else:
            holder[key] = copy.deepcopy(rng.choice(strays[: rng.choice((9, None))]))
        try:
            service.prepare(decode(mangled))
        except Refusal as refusal:
            refused += 1
            assert refusal.param.split(".")[0] in {*body, "messages"}
    assert 100 < refused < 900
