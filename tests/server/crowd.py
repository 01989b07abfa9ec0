"""Many clients on all three protocols at once. A fifth send nonsense and a fifth hang up."""

import asyncio
import json
import random
from collections import Counter

import aiohttp
import jsonschema

from tests.protocols.chat.bodies import CHAT
from tests.support import serving

CLIENTS = 64
MAX_TOKENS = 96
NONSENSE = [b"{", b"[]", b'{"messages": 3, "input": 3}', b'{"a": "\xff"}', b'"\\ud800"', b"[" * 5000]


def schema(depth):
    properties = {
        "port": {"enum": ["Oban", "Brest"]},
        "depth": {"type": "integer", "minimum": 0, "maximum": depth},
        "note": {"type": "string", "maxLength": 12},
    }
    return {"type": "object", "properties": properties, "required": ["port", "depth"]}


def chat(text, shape, calls):
    tools = {"tools": [{"type": "function", "function": {"name": "log", "parameters": shape}}]}
    answer = {"response_format": {"type": "json_schema", "json_schema": {"name": "log", "schema": shape}}}
    body = {"messages": [{"role": "user", "content": text}], "max_tokens": MAX_TOKENS}
    return body | (tools | {"tool_choice": "required", "parallel_tool_calls": False} if calls else answer)


def messages(text, shape, calls):
    tools = {
        "tools": [{"name": "log", "input_schema": shape}],
        "tool_choice": {"type": "tool", "name": "log"},
    }
    answer = {"output_config": {"format": {"type": "json_schema", "schema": shape}}}
    body = {"messages": [{"role": "user", "content": text}], "max_tokens": MAX_TOKENS}
    return body | (tools if calls else answer)


def responses(text, shape, calls):
    tools = {"tools": [{"type": "function", "name": "log", "parameters": shape}]}
    answer = {"text": {"format": {"type": "json_schema", "name": "log", "schema": shape}}}
    body = {"input": text, "max_output_tokens": MAX_TOKENS}
    return body | (tools | {"tool_choice": {"type": "function", "name": "log"}} if calls else answer)


# Each reader takes a reply's body, or its events, and gives the JSON text of a finished reply or else None.
def read_chat(parts, calls):
    choices = [part["choices"][0] for part in parts]
    said = [choice.get("message") or choice["delta"] for choice in choices]
    arguments = [call["function"]["arguments"] for each in said for call in each.get("tool_calls", ())]
    text = arguments if calls else [each.get("content", "") for each in said]
    return None if choices[-1]["finish_reason"] == "length" else "".join(text)


def read_messages(parts, calls):
    if len(parts) == 1:
        if parts[0]["stop_reason"] == "max_tokens":
            return None
        block = parts[0]["content"][-1]
        return json.dumps(block["input"]) if calls else block["text"]
    deltas = [part["delta"] for part in parts if "delta" in part]
    text = [delta.get("partial_json" if calls else "text", "") for delta in deltas]
    return None if deltas[-1]["stop_reason"] == "max_tokens" else "".join(text)


def read_responses(parts, calls):
    response = parts[-1].get("response", parts[-1])
    if response["status"] == "incomplete":
        return None
    item = response["output"][-1]
    return item["arguments"] if calls else item["content"][0]["text"]


PROTOCOLS = [
    (CHAT, chat, read_chat),
    ("/v1/messages", messages, read_messages),
    ("/v1/responses", responses, read_responses),
]


async def visit(session, seed):
    rng = random.Random(seed)
    route, write, read = rng.choice(PROTOCOLS)
    if seed % 5 == 0:
        async with session.post(route, data=rng.choice(NONSENSE)) as reply:
            assert (reply.status, "error" in await reply.json()) == (400, True)
        return "refused"
    hangs_up = seed % 5 == 1
    shape, calls, stream = schema(rng.randrange(1, 9)), rng.random() < 0.5, hangs_up or rng.random() < 0.5
    # Prompts and schemas recur, so that caches fill early. Only the grammars' masks go on filling in.
    body = write(f"Log visit {seed % 23} to Oban.", shape, calls) | {"model": "any", "stream": stream}
    async with session.post(route, json=body) as reply:
        assert reply.status == 200, await reply.text()
        if hangs_up:
            await reply.content.readline()
            reply.close()
            return "hung up"
        text = read(serving.events(await reply.text()) if stream else [await reply.json()], calls)
    if text is None:
        return "cut"
    jsonschema.Draft202012Validator(shape).validate(json.loads(text))
    return "valid"


async def crowd(url, seeds):
    outcomes, waiting = Counter(), iter(seeds)

    async def client(session):
        for seed in waiting:
            outcome = await visit(session, seed)
            outcomes[outcome] += 1

    async with aiohttp.ClientSession(url, timeout=aiohttp.ClientTimeout()) as session:
        await asyncio.gather(*(client(session) for _ in range(CLIENTS)))
    return outcomes
