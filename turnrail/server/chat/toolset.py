"""A chat body's tools and tool choice."""

from turnrail.chat import TextGrammar, Tool, ToolChoice
from turnrail.server.chat import shapes
from turnrail.server.tools import function_tool, text_tool
from turnrail.server.wire import needed, validate


def read_tools(declared: list[shapes.Declared] | None, param: str) -> tuple[Tool, ...]:
    return tuple(_tool(tool, f"{param}.{at}.{tool.type}") for at, tool in enumerate(declared or ()))


def read_choice(choice: shapes.PlainChoice | shapes.Choice | None, *, parallel: bool) -> ToolChoice:
    if not isinstance(choice, shapes.Choice):
        return ToolChoice(choice or "auto", None, parallel)
    if choice.type != "allowed_tools":
        return ToolChoice("named", (_name(choice, "tool_choice"),), parallel)
    param = "tool_choice.allowed_tools"
    allowed = needed(choice.allowed_tools, param)
    names = [_name(tool, f"{param}.tools.{at}") for at, tool in enumerate(allowed.tools)]
    return ToolChoice(allowed.mode, tuple(dict.fromkeys(names)), parallel)


def _tool(tool: shapes.Declared, param: str) -> Tool:
    if tool.type == "function":
        function = needed(tool.function, param)
        validate(shapes.Function, function, param)
        return function_tool(function, name_param=f"{param}.name", schema_param=f"{param}.parameters")
    custom = needed(tool.custom, param)
    grammar_param = f"{param}.format.grammar"
    grammar = None
    if custom.format and custom.format.type == "grammar":
        stated = needed(custom.format.grammar, grammar_param)
        grammar = TextGrammar(stated.syntax, stated.definition)
    return text_tool(
        custom.name, custom.description, grammar, name_param=f"{param}.name", grammar_param=grammar_param
    )


def _name(reference: shapes.Choice | shapes.Reference, param: str) -> str:
    named = reference.function if reference.type == "function" else reference.custom
    return needed(named, f"{param}.{reference.type}").name
