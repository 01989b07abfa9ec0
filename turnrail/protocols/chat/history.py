"""A chat body's messages."""

import json

from turnrail.chat import Call, Image, Message
from turnrail.protocols.chat import models
from turnrail.protocols.chat.tools import read_tools
from turnrail.protocols.images import read_image_url
from turnrail.protocols.reader import BodyReader
from turnrail.protocols.tools import text_arguments
from turnrail.protocols.validation import invalid, needed, unsupported


def read_conversation(messages: list[models.PastMessage], reader: BodyReader) -> tuple[Message, ...]:
    return tuple([_message(message, f"messages.{at}", reader) for at, message in enumerate(messages)])


def _message(message: models.PastMessage, param: str, reader: BodyReader) -> Message:
    role = message.role
    if role == "developer":
        role = "system"
    if message.tools and role != "system":
        raise invalid(f"{param}.tools", "only a system message may declare tools")
    if role == "assistant":
        return _assistant(message, param, reader)
    if message.tool_calls:
        raise invalid(f"{param}.tool_calls", "only an assistant message may hold tool calls")
    content = _content(message.content, param, reader)
    if role == "tool":
        call_id = needed(message.tool_call_id, f"{param}.tool_call_id")
        return Message(role, content, message.name, call_id=call_id)
    if role == "user":
        needed(message.content, f"{param}.content")
        return Message(role, content, message.name, beside_results=bool(message.beside_results))
    if message.tools and any(content):
        raise invalid(f"{param}.tools", "a system message that declares tools must have no content")
    return Message(role, content, message.name, tools=read_tools(message.tools, f"{param}.tools", reader))


def _assistant(message: models.PastMessage, param: str, reader: BodyReader) -> Message:
    if message.function_call:
        raise unsupported(f"{param}.function_call", "not supported; send `tool_calls` instead")
    if message.audio:
        raise unsupported(f"{param}.audio", "this server reads no audio")
    content = _content(message.content, param, reader, skipping="thinking")
    if message.refusal:
        content += (message.refusal,)
    reasoning = message.reasoning_content
    if not reasoning and message.reasoning is not None:
        reasoning = message.reasoning
    if isinstance(message.content, list):
        thoughts = [_thought(part, f"{param}.content.{at}") for at, part in enumerate(message.content)]
        if any(thoughts):
            # A client may send the same reasoning in both places.
            reasoning = "\n\n".join(dict.fromkeys(filter(None, [reasoning, *thoughts])))
    calls = [_call(call, f"{param}.tool_calls.{at}") for at, call in enumerate(message.tool_calls or ())]
    return Message("assistant", content, message.name, reasoning, tuple(calls))


def _content(
    content: str | list[models.Part] | None, param: str, reader: BodyReader, skipping: str | None = None
) -> tuple[str | Image, ...]:
    if isinstance(content, str):
        return (content,)
    parts = [(at, part) for at, part in enumerate(content or ()) if part.type != skipping]
    return tuple([_part(part, f"{param}.content.{at}", reader) for at, part in parts])


def _thought(part: models.Part, param: str) -> str:
    if part.type != "thinking":
        return ""
    thinking = needed(part.text if part.thinking is None else part.thinking, f"{param}.thinking")
    return thinking if isinstance(thinking, str) else "".join(piece.text for piece in thinking)


def _part(part: models.Part, param: str, reader: BodyReader) -> str | Image:
    if part.image_url is not None and part.type != "image_url":
        reader.warn(f"{param}.image_url: ignored, since the part's type is not 'image_url'")
    match part.type:
        case "text":
            return needed(part.text, f"{param}.text")
        case "refusal":
            return needed(part.refusal, f"{param}.refusal")
        case "image_url":
            return read_image_url(part.image_url, param, reader)
    raise unsupported(f"{param}.type", f"content of type {part.type[:64]!r} is not supported")


def _call(call: models.PastCall, param: str) -> Call:
    if call.type == "custom":
        custom = needed(call.custom, f"{param}.custom")
        return Call(call.id, custom.name, text_arguments(custom.input))
    function = needed(call.function, f"{param}.function")
    arguments = function.arguments
    if isinstance(arguments, dict):
        arguments = json.dumps(arguments, ensure_ascii=False)
    return Call(call.id, function.name, arguments or "")
