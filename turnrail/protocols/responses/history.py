"""The items of a Responses conversation, read into messages."""

import json
import re
from collections.abc import Callable, Sequence

from turnrail.chat import Call, Image, Message
from turnrail.protocols.body import Json
from turnrail.protocols.images import InputImage, read_input_image
from turnrail.protocols.opaque_reasoning import unpack_reasoning
from turnrail.protocols.reader import BodyReader
from turnrail.protocols.responses import models
from turnrail.protocols.responses.gather import Item
from turnrail.protocols.responses.tools import SEARCH, DeclaredTools, flat_name
from turnrail.protocols.tools import text_arguments
from turnrail.protocols.transcript import Transcript
from turnrail.protocols.validation import invalid, type_of, unsupported, validate

_HOSTED_ITEM = re.compile(r"\w+_call(_output)?|mcp_\w+")
_UNREADABLE = {
    "input_image": "image",
    "input_file": "file",
    "input_audio": "audio",
    "encrypted_content": "encrypted content",
}


def read_conversation(
    instructions: str | None,
    items: Sequence[Item],
    declared: DeclaredTools,
    reader: BodyReader,
    *,
    sees: bool,
) -> tuple[Message, ...]:
    history = _History(declared, reader, items, sees)
    if instructions:
        history.transcript.add(Message("system", (instructions,)))
    for item in items:
        history.read(item)
    messages = history.transcript.finish()
    if not messages:
        raise invalid("input", "no item holds anything that the model can read")
    return messages


class _History:
    def __init__(
        self, declared: DeclaredTools, reader: BodyReader, items: Sequence[Item], sees: bool
    ) -> None:
        self.transcript = Transcript()
        self._tools = declared
        self._sees = sees
        self._reader, self._read, self._warn = reader, reader.read, reader.warn
        self._answered = {
            validate(models.ResultItem, item.fields, item.path).call_id
            for item in items
            if item.kind in ("function_call_output", "custom_tool_call_output")
        }
        self._searched = {
            validate(models.SearchItem, item.fields, item.path).client_call_id
            for item in items
            if item.kind == "tool_search_output"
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
                self._result(self._read(models.ResultItem, fields, path), path)
            case "agent_message":
                content = self._read(models.AgentMessageItem, fields, path).content
                parts = self._parts(content, f"{path}.content", self._readable_part)
                self.transcript.add(Message("user", parts or ("",)))
            case "tool_search_call":
                self._search_call(self._read(models.SearchCallItem, fields, path))
            case "additional_tools" | "tool_search_output":
                self._load(self._read(models.ToolsItem, fields, path), path)
            case kind if _HOSTED_ITEM.fullmatch(kind):
                self._warn(f"Left out the {kind[:64]} items in the history")
            case kind:
                raise unsupported(f"{path}.type", f"an item of type {kind[:64]!r} is not supported")

    def _message(self, message: models.MessageItem, path: str) -> None:
        parts = self._parts(message.content, f"{path}.content", self._part)
        if message.role != "assistant":
            self.transcript.add(Message("user" if message.role == "user" else "system", parts or ("",)))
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

    def _result(self, result: models.ResultItem, path: str) -> None:
        parts = self._parts(result.output, f"{path}.output", self._readable_part)
        # An output that no call asked for has its tool's name instead of an id.
        name = flat_name(result.name, result.namespace) if result.name and not result.call_id else None
        self.transcript.add(Message("tool", parts or ("",), name, call_id=result.call_id or ""))

    def _search_call(self, search: models.SearchCallItem) -> None:
        if search.client_call_id and search.client_call_id in self._searched:
            arguments = json.dumps(search.arguments or {}, ensure_ascii=False)
            self.transcript.assistant(calls=[Call(search.client_call_id, SEARCH, arguments)])
        else:
            self._warn("Left out the tool_search_call items that the client did not answer")

    def _load(self, item: models.ToolsItem, path: str) -> None:
        loading = self._tools.load(item.tools, f"{path}.tools")
        if item.client_call_id:
            found = f"Found: {', '.join(loading.references) or 'no tools'}"
            self.transcript.add(Message("tool", (found,), SEARCH, call_id=item.client_call_id))
        if loading.references:
            self.transcript.add(loading)

    def _parts(
        self, content: models.Content | None, path: str, read: Callable[[Json, str], str | Image]
    ) -> tuple[str | Image, ...]:
        if not isinstance(content, list):
            return (content,) if content else ()
        parts = [read(part, f"{path}.{index}") for index, part in enumerate(content)]
        return tuple(filter(None, parts))

    def _readable_part(self, part: Json, path: str) -> str | Image:
        """For what a tool or another agent sent. It stays in the history, so a refusal would be for good."""
        what = _UNREADABLE.get(type_of(part, path))
        if what is None or (what == "image" and self._sees):
            return self._part(part, path)
        why = f"this model reads {'text and images' if self._sees else 'text'} only"
        self._warn(f"{path}: {what} left out, since {why}")
        return f"[{what} left out: {why}]\n"

    def _part(self, part: Json, path: str) -> str | Image:
        match type_of(part, path):
            case "input_text" | "output_text" | "text":
                return self._read(models.TextPart, part, path).text
            case "refusal":
                return self._read(models.RefusalPart, part, path).refusal
            case "input_image":
                return read_input_image(self._read(InputImage, part, path), path, self._reader)
            case kind:
                raise unsupported(f"{path}.type", f"content of type {kind[:64]!r} is not supported")
