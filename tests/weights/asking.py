"""Tools that a real model can make sense of, and greedy requests to it."""

import json

from tests.support.requests import function, record


def described(name, description, parameters):
    tool = function(name, parameters)
    tool["function"]["description"] = description
    return tool


WEATHER = described("get_weather", "Get the current weather in a city.", record(city={"type": "string"}))
BOOKING = described(
    "book_table",
    "Book a table at a restaurant.",
    record(guests={"type": "integer"}, outdoors={"type": "boolean"}),
)
TOOLS = [WEATHER, BOOKING]


def settings(thinking=False, max_tokens=120, **extra):
    switch = {} if thinking is None else {"chat_template_kwargs": {"enable_thinking": thinking}}
    return {"model": "real", "temperature": 0, "max_tokens": max_tokens, "extra_body": switch | extra}


def ask(client, *messages, **fields):
    """The one choice of the reply. Thinking is off unless `thinking` says otherwise."""
    return client.chat.completions.create(messages=messages, **settings(**fields)).choices[0]


def calls_of(choice):
    calls = choice.message.tool_calls or []
    return [(call.function.name, json.loads(call.function.arguments)) for call in calls]
