"""Short ways to write requests, and to run them without a server."""

import asyncio
import json
from functools import cache

from tests.support import folders
from turnrail.chat import fold
from turnrail.protocols.chat.decode import decode_chat
from turnrail.runtime.engines.noise import NoiseEngine
from turnrail.runtime.service import Service

SYNTAXES = (
    "kimi_k3",
    "kimi_k2",
    "kimi_k2_5",
    "qwen3",
    "qwen3_5",
    "qwen4",
    "glm5_2",
    "deepseek_v4",
    "inkling",
    "gpt_oss",
    "smollm2",
)
"""One format for each way of writing a reply with calls."""


def record(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def function(name, parameters):
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


def answering(schema):
    return {"type": "json_schema", "json_schema": {"name": "result", "schema": schema}}


def named(name):
    return {"type": "function", "function": {"name": name}}


TIDE = function("tide", record(port={"type": "string"}))
PING = function("ping", record())
VERDICT = answering(record(safe={"type": "boolean"}))


def chat(**fields):
    return decode_chat({"model": "m", "messages": [{"role": "user", "content": "Ahoy"}], **fields})


def service_for(name, engine=None, **options):
    model = folders.model(name)
    return Service(model, engine or NoiseEngine(model.vocabulary), **options)


def shared_service(name):
    """One service for each model, so that tests share its compiled grammars."""
    return _service_of(folders.model(name))


@cache
def _service_of(model):
    return Service(model, NoiseEngine(model.vocabulary))


def run_events(service, request, into=None):
    """The events of one run. `into` keeps those that came before an error."""
    events = [] if into is None else into

    async def collect():
        run = await service.admit(request)
        async for event in run.events():
            events.append(event)

    asyncio.run(collect())
    return events


def run(service, request):
    return fold(run_events(service, request))


def calls_of(completion):
    return [(call.name, json.loads(call.arguments)) for call in completion.calls]
