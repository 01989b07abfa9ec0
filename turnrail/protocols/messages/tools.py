"""A Messages body's tools and tool choice."""

import re
from dataclasses import replace

from turnrail.chat import Tool, ToolChoice
from turnrail.protocols.body import Json, dumps
from turnrail.protocols.deferred import SHOWN_AT_ONCE, undeferred
from turnrail.protocols.messages.models import Choice, ClientTool
from turnrail.protocols.reader import BodyReader
from turnrail.protocols.tools import cannot_run, function_tool
from turnrail.protocols.validation import needed, refuse_beside, type_of, unsupported

# Tools that Anthropic runs, or whose schemas its models alone know, such as `web_search_20250305`.
_VERSIONED = re.compile(r"_\d{8}$|^mcp_toolset$|^tool_search_tool_")


def read_tools(entries: list[Json], choice: Choice, reader: BodyReader) -> tuple[Tool, ...]:
    tools, lacks_search = [], False
    for index, entry in enumerate(entries):
        path = f"tools.{index}"
        kind = type_of(entry, path, default="custom")
        if not _VERSIONED.search(kind):
            tool = reader.read(ClientTool, entry, path)
            if tool.is_offered(path, reader):
                tools.append(_client_tool(tool, path))
        elif choice.type == "tool" and choice.name == entry.get("name"):
            raise unsupported("tool_choice", cannot_run(kind))
        else:
            reader.warn(f"{path}: left out, since {cannot_run(kind)}")
            lacks_search = lacks_search or kind.startswith("tool_search_tool_")
    if lacks_search and any(tool.deferred for tool in tools):
        reader.warn(SHOWN_AT_ONCE)
        return undeferred(tools)
    return tuple(tools)


def _client_tool(tool: ClientTool, path: str) -> Tool:
    examples = [f"Example input: {dumps(example).decode()}" for example in tool.input_examples or ()]
    description = "\n".join(filter(None, [tool.description, *examples]))
    described = {"description": description} if description else {}
    function = {"name": tool.name, **described, "parameters": tool.input_schema}
    return replace(function_tool(function, path, "input_schema"), deferred=bool(tool.defer_loading))


def read_choice(choice: Choice) -> ToolChoice:
    parallel = not choice.disable_parallel_tool_use
    if choice.type != "tool":
        refuse_beside(choice, choice.type, ("name",), "tool_choice")
        return ToolChoice("required" if choice.type == "any" else choice.type, parallel=parallel)
    return ToolChoice("named", (needed(choice.name, "tool_choice.name"),), parallel)
