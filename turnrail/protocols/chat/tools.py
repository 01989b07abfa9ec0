"""A chat body's tools and tool choice."""

from turnrail.chat import TextGrammar, Tool, ToolChoice
from turnrail.protocols.body import Json
from turnrail.protocols.chat import models
from turnrail.protocols.deferred import SHOWN_AT_ONCE
from turnrail.protocols.reader import BodyReader
from turnrail.protocols.tools import ToolModel, function_tool, text_tool
from turnrail.protocols.validation import needed, refuse_beside


def read_tools(declared: list[models.Declared] | None, param: str, reader: BodyReader) -> tuple[Tool, ...]:
    tools = [_tool(tool, f"{param}.{at}", reader) for at, tool in enumerate(declared or ())]
    return tuple(filter(None, tools))


def read_choice(choice: models.PlainChoice | models.Choice | None, *, parallel: bool) -> ToolChoice:
    if not isinstance(choice, models.Choice):
        return ToolChoice(choice or "auto", None, parallel)
    refuse_beside(choice, choice.type, ("function", "custom", "allowed_tools"), "tool_choice")
    if choice.type != "allowed_tools":
        return ToolChoice("named", (_name(choice, "tool_choice"),), parallel)
    param = "tool_choice.allowed_tools"
    allowed = needed(choice.allowed_tools, param)
    names = [_name(tool, f"{param}.tools.{at}") for at, tool in enumerate(allowed.tools)]
    return ToolChoice(allowed.mode, tuple(dict.fromkeys(names)), parallel)


def custom_tool_names(body: models.ChatBody) -> frozenset[str]:
    declared = [*(body.tools or ()), *(tool for message in body.messages for tool in message.tools or ())]
    return frozenset(tool.custom.name for tool in declared if tool.custom and tool.type == "custom")


def _tool(tool: models.Declared, path: str, reader: BodyReader) -> Tool | None:
    function, custom, param = tool.function, tool.custom, f"{path}.{tool.type}"
    if function is not None and custom is not None:
        refuse_beside(tool, tool.type, ("function", "custom"), path)
    if tool.type == "function":
        return _function(needed(function, param), param, reader)
    return _custom(needed(custom, param), param, reader)


def _function(function: Json, param: str, reader: BodyReader) -> Tool | None:
    stated = reader.read(models.Function, function, param)
    if not _is_offered(stated, param, reader):
        return None
    if stated.defer_loading:
        # GLM's templates would hide the tool, which the grammar still offers.
        function = {key: value for key, value in function.items() if key != "defer_loading"}
    return function_tool(function, param)


def _custom(custom: models.Custom, param: str, reader: BodyReader) -> Tool | None:
    if not _is_offered(custom, param, reader):
        return None
    grammar = None
    if custom.format:
        refuse_beside(custom.format, custom.format.type, ("grammar",), f"{param}.format")
        if custom.format.type == "grammar":
            stated = needed(custom.format.grammar, f"{param}.format.grammar")
            grammar = TextGrammar(stated.syntax, stated.definition)
    return text_tool(custom.name, custom.description, grammar, param, "format.grammar")


def _is_offered(tool: ToolModel, param: str, reader: BodyReader) -> bool:
    if tool.defer_loading:
        # Chat has no way for a result to load a tool.
        reader.warn(SHOWN_AT_ONCE)
    return tool.is_offered(param, reader)


def _name(reference: models.Choice | models.Reference, param: str) -> str:
    named = reference.function if reference.type == "function" else reference.custom
    return needed(named, f"{param}.{reference.type}").name
