"""The items of a Responses conversation: fetched from the store where need be, then read into messages."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from turnrail.chat import Call, Image, Message, Refusal
from turnrail.protocols.body import Json
from turnrail.protocols.opaque_reasoning import unpack_reasoning
from turnrail.protocols.reader import BodyReader
from turnrail.protocols.responses import models
from turnrail.protocols.responses.store import ResponseStore
from turnrail.protocols.responses.tools import DeclaredTools, flat_name
from turnrail.protocols.tools import text_arguments
from turnrail.protocols.transcript import Transcript
from turnrail.protocols.validation import invalid, type_of, unsupported, validate

_HOSTED_ITEM = re.compile(r"\w+_call(_output)?|mcp_\w+")
# How pydantic-ai replays reasoning that it cannot send as an item.
_TAGGED_REASONING = re.compile(r"<think>\n(.*)\n</think>", re.DOTALL)
_ADVICE = "This server keeps recent responses only, in the memory of one process. Send the whole conversation"


@dataclass(frozen=True, slots=True)
class Item:
    kind: str
    fields: Json
    path: str


def gather_items(body: models.ResponsesBody, store: ResponseStore, max_bytes: int) -> list[Item]:
    """The previous response's conversation, then the input with its references resolved."""
    items = []
    if body.previous_response_id is not None:
        earlier = store.conversation(body.previous_response_id)
        if earlier is None:
            message = f"Previous response with id '{body.previous_response_id[:128]}' not found. {_ADVICE}"
            raise Refusal(message, "previous_response_id", code="previous_response_not_found")
        items += [_item(json.loads(data), f"previous_response_id.{at}") for at, data in enumerate(earlier)]
    stated = [{"role": "user", "content": body.input}] if isinstance(body.input, str) else body.input or []
    for index, fields in enumerate(stated):
        item = _item(fields, f"input.{index}")
        if item.kind == "item_reference":
            data = _referenced(item, store)
            # A few bytes of references could otherwise stand for gigabytes.
            max_bytes -= len(data)
            if max_bytes < 0:
                raise invalid(item.path, "the referenced items are larger than a request may be")
            item = _item(json.loads(data), item.path)
        items.append(item)
    if not items:
        raise invalid("input", "at least one item is required", code="missing_required_parameter")
    return items


def read_conversation(
    instructions: str | None, items: Sequence[Item], declared: DeclaredTools, reader: BodyReader
) -> tuple[Message, ...]:
    history = _History(declared, reader, items)
    if instructions:
        history.transcript.add(Message("system", (instructions,)))
    for item in items:
        history.read(item)
    messages = history.transcript.finish()
    if not messages:
        raise invalid("input", "no item holds anything that the model can read")
    return messages


def _item(fields: Json, path: str) -> Item:
    implied = "item_reference" if "id" in fields and "role" not in fields else "message"
    return Item(type_of(fields, path, default=implied), fields, path)


def _referenced(item: Item, store: ResponseStore) -> bytes:
    item_id = validate(models.ItemReference, item.fields, item.path).id
    data = store.item(item_id)
    if data is None:
        message = f"Item with id '{item_id[:128]}' not found. {_ADVICE}"
        raise Refusal(message, f"{item.path}.id", code="item_not_found", status=404)
    return data


class _History:
    def __init__(self, declared: DeclaredTools, reader: BodyReader, items: Sequence[Item]) -> None:
        self.transcript = Transcript()
        self._tools = declared
        self._read, self._warn = reader.read, reader.warn
        self._answered = {
            validate(models.ResultItem, item.fields, item.path).call_id
            for item in items
            if item.kind in ("function_call_output", "custom_tool_call_output")
        }

    def read(self, item: Item) -> None:
        fields, path = item.fields, item.path
        match item.kind:
            case "message":
                self._message(self._read(models.MessageItem, fields, path), path)
            case "reasoning":
                self._reasoning(self._read(models.ReasoningItem, fields, path))
            case "function_call":
                function = self._read(models.FunctionCallItem, fields, path)
                self._call(function, function.arguments, fields)
            case "custom_tool_call":
                custom = self._read(models.CustomCallItem, fields, path)
                self._call(custom, text_arguments(custom.input), fields)
            case "function_call_output" | "custom_tool_call_output":
                result = self._read(models.ResultItem, fields, path)
                parts = self._parts(result.output, f"{path}.output")
                self.transcript.add(Message("tool", parts or ("",), call_id=result.call_id))
            case "additional_tools" | "tool_search_output":
                entries = self._read(models.ToolsItem, fields, path).tools
                if tools := self._tools.declare(entries, f"{path}.tools"):
                    self.transcript.add(Message("system", tools=tools))
            case kind if _HOSTED_ITEM.fullmatch(kind):
                self._warn(f"Left out the {kind[:64]} items in the history")
            case kind:
                raise unsupported(f"{path}.type", f"an item of type {kind[:64]!r} is not supported")

    def _message(self, message: models.MessageItem, path: str) -> None:
        parts = self._parts(message.content, f"{path}.content")
        if message.role != "assistant":
            self.transcript.add(Message("user" if message.role == "user" else "system", parts or ("",)))
        elif isinstance(message.content, str) and (tagged := _TAGGED_REASONING.fullmatch(message.content)):
            self.transcript.assistant(reasoning=tagged[1])
        else:
            self.transcript.assistant(parts=parts)

    def _reasoning(self, item: models.ReasoningItem) -> None:
        whole = "".join(part.text for part in item.content or ())
        summary = "\n\n".join(part.text for part in item.summary or ())
        packed = unpack_reasoning(item.encrypted_content or "")
        if item.encrypted_content and packed is None and not whole:
            self._warn("Left out reasoning that another server encrypted")
        if reasoning := whole or packed or summary:
            self.transcript.assistant(reasoning=reasoning)

    def _call(self, call: models.CallItem, arguments: str, fields: Json) -> None:
        if fields.get("status") == "incomplete" and call.call_id not in self._answered:
            self._warn("Left out a call that was cut short and has no output")
        else:
            name = flat_name(call.name, call.namespace)
            self.transcript.assistant(calls=[Call(call.call_id, name, arguments)])

    def _parts(self, content: models.Content | None, path: str) -> tuple[str | Image, ...]:
        if not isinstance(content, list):
            return (content,) if content else ()
        parts = [self._part(part, f"{path}.{index}") for index, part in enumerate(content)]
        return tuple(filter(None, parts))

    def _part(self, part: Json, path: str) -> str | Image:
        match type_of(part, path):
            case "input_text" | "output_text" | "text":
                return self._read(models.TextPart, part, path).text
            case "refusal":
                return self._read(models.RefusalPart, part, path).refusal
            case "input_image":
                return Image(path)
            case kind:
                raise unsupported(f"{path}.type", f"content of type {kind[:64]!r} is not supported")
