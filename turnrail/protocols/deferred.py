"""Deferred tools stay out of the prompt and the grammar until the conversation refers to them.

Each is then declared at that point, so that loading one leaves all that came before it unchanged:

    user  call:search  result(refers to tide)  [system: declares tide]  call:tide  result
"""

from collections.abc import Iterable
from dataclasses import replace

from turnrail.chat import ChatRequest, Message, Tool

SHOWN_AT_ONCE = "defer_loading is ignored: every tool is shown to the model from the start"
"""The warning where the model has no way to ask for a hidden tool."""


def with_deferred_placed(request: ChatRequest) -> ChatRequest:
    """Afterwards no tool is deferred, and no message has references."""
    defers = any(tool.deferred for tool in request.tools)
    if not defers and not any(message.references for message in request.messages):
        return request
    if defers and all(tool.deferred for tool in request.all_tools):
        request = replace(
            request, tools=undeferred(request.tools), warnings=(*request.warnings, SHOWN_AT_ONCE)
        )
    hidden = {tool.name: tool for tool in request.tools if tool.deferred}

    def declaration(names: Iterable[str]) -> list[Message]:
        tools = undeferred(hidden.pop(name) for name in names if name in hidden)
        return [Message("system", tools=tools)] if tools else []

    messages: list[Message] = []
    for message in request.messages:
        # A call refers to its tool too. Compacting a conversation may have removed the search before it.
        messages += declaration(call.name for call in message.calls)
        if message.role != "system" or message.content or message.tools or not message.references:
            messages.append(replace(message, references=()))
        messages += declaration(message.references)
    # A last message of the assistant's must stay last, since it may be continued.
    end = len(messages) - (request.messages[-1].role == "assistant")
    messages[end:end] = declaration(request.tool_choice.names or ())
    shown = tuple(tool for tool in request.tools if not tool.deferred)
    return replace(request, messages=tuple(messages), tools=shown)


def undeferred(tools: Iterable[Tool]) -> tuple[Tool, ...]:
    return tuple(replace(tool, deferred=False) for tool in tools)
