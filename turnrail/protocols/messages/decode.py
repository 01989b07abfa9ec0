"""A Messages request, read into the request that all protocols share."""

import re

from turnrail.chat import Answer, ChatRequest, Tool, ToolChoice
from turnrail.protocols.body import Json, dumps
from turnrail.protocols.messages.history import read_conversation
from turnrail.protocols.messages.models import Choice, ClientTool, OutputConfig, PromptBody, ToolHead
from turnrail.protocols.reader import BodyReader
from turnrail.protocols.thinking import read_thinking
from turnrail.protocols.tools import check_tools, function_tool
from turnrail.protocols.validation import invalid, needed, refuse_beside, stop_strings, unsupported, validate

# Tools that Anthropic runs, or whose schemas its models alone know, such as `web_search_20250305`.
_VERSIONED = re.compile(r"_\d{8}$|^mcp_toolset$|^tool_search_tool_")


def read_request(body: PromptBody, max_tokens: int | None, reader: BodyReader) -> ChatRequest:
    config = body.output_config or OutputConfig()
    choice = body.tool_choice or Choice(type="auto")
    request = ChatRequest(
        messages=read_conversation(body.system, body.messages, reader),
        tools=_tools(body.tools or [], choice, reader),
        tool_choice=_tool_choice(choice),
        answer=_answer(body, config),
        thinking=read_thinking(body, reader),
        template_options=body.template_options(),
        max_tokens=max_tokens,
        stop=stop_strings(body.stop_sequences, "stop_sequences"),
        sampling=body.sampling(),
        close_at_limit=bool(body.close_at_limit),
        cache_salt=body.cache_salt,
        warnings=reader.warnings,
    )
    check_tools(request)
    return request


def _tools(entries: list[Json], choice: Choice, reader: BodyReader) -> tuple[Tool, ...]:
    tools = []
    for index, entry in enumerate(entries):
        path = f"tools.{index}"
        kind = validate(ToolHead, entry, path).type or "custom"
        if not _VERSIONED.search(kind):
            tool = reader.read(ClientTool, entry, path)
            if tool.is_offered(path, reader):
                tools.append(_client_tool(tool, path))
        elif choice.type == "tool" and choice.name == entry.get("name"):
            raise unsupported("tool_choice", f"this server cannot run a tool of type {kind[:64]!r}")
        else:
            reader.warn(f"{path}: left out, since this server cannot run a tool of type {kind[:64]!r}")
    return tuple(tools)


def _client_tool(tool: ClientTool, path: str) -> Tool:
    examples = [f"Example input: {dumps(example).decode()}" for example in tool.input_examples or ()]
    description = "\n".join(filter(None, [tool.description, *examples]))
    described = {"description": description} if description else {}
    function = {"name": tool.name, **described, "parameters": tool.input_schema}
    return function_tool(function, name_param=f"{path}.name", schema_param=f"{path}.input_schema")


def _tool_choice(choice: Choice) -> ToolChoice:
    parallel = not choice.disable_parallel_tool_use
    if choice.type != "tool":
        refuse_beside(choice, choice.type, ("name",), "tool_choice")
        return ToolChoice("required" if choice.type == "any" else choice.type, parallel=parallel)
    return ToolChoice("named", (needed(choice.name, "tool_choice.name"),), parallel)


def _answer(body: PromptBody, config: OutputConfig) -> Answer | None:
    if config.format and body.output_format:
        raise invalid("output_format", "state either this or output_config.format")
    if config.format:
        return Answer(config.format.json_schema, param="output_config.format.schema")
    if body.output_format:
        return Answer(body.output_format.json_schema, param="output_format.schema")
    return None
