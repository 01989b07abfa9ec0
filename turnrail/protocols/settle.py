"""The last step of decoding, which looks at a request as a whole and is alike for every protocol."""

import re
from dataclasses import replace

from turnrail.chat import Answer, ChatRequest, TextAnswer
from turnrail.protocols.deferred import with_deferred_placed
from turnrail.protocols.tools import MAX_TOOLS
from turnrail.protocols.type_names import with_standard_types
from turnrail.protocols.validation import invalid


def settled(request: ChatRequest) -> ChatRequest:
    _check_tools(request)
    if request.answer:
        request = replace(request, answer=settled_answer(request.answer))
    return with_deferred_placed(request)


def settled_answer(answer: Answer | TextAnswer | None) -> Answer | TextAnswer | None:
    return (
        replace(answer, schema=with_standard_types(answer.schema)) if isinstance(answer, Answer) else answer
    )


def _check_tools(request: ChatRequest) -> None:
    """Refuse too many tools, two of one name, and a choice that no declared tool can meet."""
    tools, choice = request.all_tools, request.tool_choice
    if len(tools) > MAX_TOOLS:
        raise invalid("tools", f"at most {MAX_TOOLS} tools are allowed, got {len(tools)}")
    declared: set[str] = set()
    for tool in tools:
        if tool.name in declared:
            raise invalid(_entry(tool.path), f"duplicate tool name '{tool.name}'")
        declared.add(tool.name)
    for name in choice.names or ():
        if name not in declared:
            raise invalid("tool_choice", f"no tool named {name[:256]!r} is declared")
    if choice.kind == "required" and (not declared or choice.names == ()):
        raise invalid("tool_choice", "a tool call is required, but there is no tool to call")


def _entry(param: str) -> str:
    """The path up to its last index: `tools.3` for `tools.3.function`."""
    found = re.match(r".*\.\d+\b", param)
    return found[0] if found else param
