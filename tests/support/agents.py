"""What the tests of the agent protocols share: K3 scripts, and strict readers of both event streams.

The readers validate each event against the SDK's own type and rebuild the reply from the deltas alone.
"""

import asyncio
import json
import re

import anthropic.types
import openai.types.responses
from pydantic import TypeAdapter

from tests.support.scripted import ScriptedEngine
from turnrail.chat import EngineFault

TIDE = {
    "type": "object",
    "properties": {"harbour": {"type": "string"}},
    "required": ["harbour"],
    "additionalProperties": False,
}
VERDICT = {
    "type": "object",
    "properties": {"safe": {"type": "boolean"}, "depth_m": {"type": "integer"}},
    "required": ["safe", "depth_m"],
    "additionalProperties": False,
}

_MESSAGE_EVENT = TypeAdapter(anthropic.types.RawMessageStreamEvent)
_RESPONSE_EVENT = TypeAdapter(openai.types.responses.ResponseStreamEvent)


def k3_turn(think="Let me see.", text="", calls=()):
    """What K3 writes after a prompt that opened `think`. Each call is a name and its arguments."""
    script = f"{think}<|close|>think<|sep|><|open|>response<|sep|>{text}<|close|>response<|sep|>"
    if calls:
        written = "".join(_k3_call(index, *call) for index, call in enumerate(calls, 1))
        script += f"<|open|>tools<|sep|>{written}<|close|>tools<|sep|>"
    return script + "<|close|>message<|sep|><|end_of_msg|>"


def _k3_call(index, name, arguments):
    kinds = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}
    script = f'<|open|>call tool="{name}" index="{index}"<|sep|>'
    for key, value in arguments.items():
        text = value if isinstance(value, str) else json.dumps(value)
        script += (
            f'<|open|>argument key="{key}" type="{kinds[type(value)]}"<|sep|>{text}<|close|>argument<|sep|>'
        )
    return script + "<|close|>call<|sep|>"


class Rig:
    """One app for many tests, each of which gives the engine its own scripts."""

    def __init__(self, service, http):
        self.service, self.http = service, http

    def play(self, *scripts, engine=ScriptedEngine):
        self.service.engine = engine(self.service.model.vocabulary, *scripts)
        self.http.portal.call(self.service.engine.start)

    @property
    def prompt(self):
        """The last prompt that reached the engine."""
        return prompt_text(self.service)


def waiting_for_keep_alives(monkeypatch, encoder_class, count):
    """An engine class that writes nothing until an encoder has been asked for `count` keep-alives."""
    asked, keep_alive = asyncio.Semaphore(0), encoder_class.keep_alive

    def counted(encoder):
        asked.release()
        return keep_alive(encoder)

    class Waiting(ScriptedEngine):
        async def generate(self, job):
            for _ in range(count):
                await asyncio.wait_for(asked.acquire(), 120)
            async for step in super().generate(job):
                yield step

    monkeypatch.setattr(encoder_class, "keep_alive", counted)
    return Waiting


class Failing(ScriptedEngine):
    """Fails after its first few tokens."""

    async def generate(self, job):
        steps = super().generate(job)
        yield await anext(steps)
        await steps.aclose()
        raise EngineFault("The engine went away")


def prompt_text(service, job=-1):
    tokens = service.model.vocabulary.tokens
    return b"".join(tokens[token] for token in service.engine.jobs[job].prompt_ids).decode()


def named_events(stream_text):
    """The events of a stream, each of whose `event:` line must name its type."""
    frames = [frame for frame in stream_text.split("\n\n") if frame and not frame.startswith(":")]
    events = []
    for frame in frames:
        name, data = re.fullmatch(r"event: (\S+)\ndata: (.*)", frame).groups()
        events.append(json.loads(data))
        assert events[-1]["type"] == name
    return events


def read_message(reply):
    """The message in a buffered or streamed reply."""
    assert reply.status_code == 200, reply.text
    streamed = reply.headers["content-type"].startswith("text/event-stream")
    message = _fold_message(named_events(reply.text)) if streamed else reply.json()
    anthropic.types.Message.model_validate(message)
    anthropic.types.beta.BetaMessage.model_validate(message)
    return message


def _fold_message(events):
    events = [event for event in events if event["type"] != "ping"]
    for event in events:
        _MESSAGE_EVENT.validate_python(event)
    start, *middle, last, stop = events
    assert [start["type"], last["type"], stop["type"]] == ["message_start", "message_delta", "message_stop"]
    message, block, written = start["message"], None, ""
    for event in middle:
        assert event["index"] == len(message["content"])
        assert (block is None) == (event["type"] == "content_block_start")
        if event["type"] == "content_block_start":
            block, written = event["content_block"], ""
        elif event["type"] == "content_block_delta":
            delta = dict(event["delta"])
            written += delta.pop("partial_json", "")
            block |= {key: block[key] + text for key, text in delta.items() if key != "type"}
        elif event.get("incomplete"):
            cut = {"tool_use_id": block["id"], "name": block["name"], "partial_json": written}
            message["incomplete_content"], block = [{"type": "incomplete_tool_use", **cut}], None
        else:
            message["content"].append(block | {"input": json.loads(written)} if "input" in block else block)
            block = None
    assert block is None
    return message | last["delta"] | {"usage": last["usage"], "warnings": last["warnings"]}


def read_response(reply):
    """The response in a buffered or streamed reply."""
    assert reply.status_code == 200, reply.text
    streamed = reply.headers["content-type"].startswith("text/event-stream")
    response = _fold_response(named_events(reply.text)) if streamed else reply.json()
    openai.types.responses.Response.model_validate(response)
    return response


def _fold_response(events):
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    for event in events:
        _RESPONSE_EVENT.validate_python(event)
    response = events[-1]["response"]
    assert (events[0]["type"], events[-1]["type"]) == ("response.created", f"response.{response['status']}")
    indexes = [event["output_index"] for event in events if "output_index" in event]
    assert indexes == sorted(indexes)
    assert set(indexes) == set(range(len(response["output"])))
    for index, item in enumerate(response["output"]):
        _check_item(item, [event for event in events if event.get("output_index") == index])
    return response


def _check_item(item, events):
    assert events[0]["type"] == "response.output_item.added"
    assert {event.get("item_id") or event["item"]["id"] for event in events} == {item["id"]}
    texts = {
        "output_text": "".join(part["text"] for part in item.get("content", ()) if "annotations" in part),
        "reasoning_text": "".join(part["text"] for part in item.get("content", ()) if "summary" in item),
        "reasoning_summary_text": "".join(part["text"] for part in item.get("summary", ())),
        "function_call_arguments": item["arguments"] if item["type"] == "function_call" else "",
        "custom_tool_call_input": item.get("input", ""),
    }
    for kind, text in texts.items():
        assert (
            "".join(event["delta"] for event in events if event["type"] == f"response.{kind}.delta") == text
        )
    if "call_id" in item and item["status"] != "completed":
        assert not any(event["type"].endswith(".done") for event in events)
    else:
        assert (events[-1]["type"], events[-1]["item"]) == ("response.output_item.done", item)


def without_ids(value):
    """A reply less what differs from one run to the next."""
    if isinstance(value, list):
        return [without_ids(item) for item in value]
    if not isinstance(value, dict):
        return value
    fresh = ("id", "call_id", "tool_use_id", "created_at", "completed_at")
    return {key: without_ids(item) for key, item in value.items() if key not in fresh}
