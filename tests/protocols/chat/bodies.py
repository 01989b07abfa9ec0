"""Pieces of chat requests."""

CHAT = "/v1/chat/completions"
HELLO = [{"role": "user", "content": "Tide at Oban?"}]

PORT = {
    "type": "object",
    "properties": {"port": {"enum": ["Oban", "Brest"]}},
    "required": ["port"],
    "additionalProperties": False,
}


def function(name, parameters=PORT):
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


def named(name):
    return {"type": "function", "function": {"name": name}}


def allowed(mode, *names):
    return {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": [named(n) for n in names]}}


def custom(name, regex=None):
    form = {"type": "grammar", "grammar": {"syntax": "regex", "definition": regex}} if regex else None
    return {"type": "custom", "custom": {"name": name, "description": "Free text.", "format": form}}


def schema_format(schema=PORT, **fields):
    return {"type": "json_schema", "json_schema": {"name": "result", "schema": schema, **fields}}


TIDE = function("tide")

EVERYTHING = {
    "model": "any",
    "messages": [
        {
            "role": "developer",
            "content": [{"type": "text", "text": "Be "}, {"type": "text", "text": "brief."}],
        },
        {"role": "system", "tools": [function("wind")]},
        {"role": "user", "name": "ann", "content": "Tide at Oban? 潮"},
        {
            "role": "assistant",
            "content": None,
            "reasoning": "Ask.",
            "tool_calls": [
                {"id": "a", "type": "function", "function": {"name": "tide", "arguments": '{"port":"Oban"}'}},
                {"id": "b", "type": "custom", "custom": {"name": "code", "input": "AB"}},
            ],
        },
        {"role": "tool", "tool_call_id": "a", "content": "2 m"},
        {"role": "tool", "tool_call_id": "b", "content": [{"type": "text", "text": "ok"}]},
    ],
    "tools": [TIDE, custom("code", "[A-Z]{2}"), custom("note")],
    "tool_choice": allowed("auto", "tide", "wind"),
    "parallel_tool_calls": False,
    "response_format": schema_format(description="The port.", strict=True),
    "thinking": {"type": "enabled", "effort": "high", "budget_tokens": 8, "keep": "all"},
    "chat_template_kwargs": {"enable_thinking": True, "season": "winter"},
    "add_generation_prompt": True,
    "max_completion_tokens": 96,
    "stop": ["END"],
    "n": 2,
    "temperature": 0.5,
    "top_p": 0.9,
    "top_k": 40,
    "min_p": 0.05,
    "presence_penalty": 0.1,
    "frequency_penalty": 0.2,
    "repetition_penalty": 1.1,
    "seed": 7,
    "logit_bias": {"11": -5},
    "logprobs": True,
    "top_logprobs": 2,
    "close_at_limit": True,
    "trace": True,
    "stream": True,
    "stream_options": {"include_usage": True},
}
