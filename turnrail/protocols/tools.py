"""Tools and tool choice, checked alike for every protocol."""

import re
from dataclasses import replace
from typing import Any

import orjson

from turnrail.chat import TextGrammar, Tool
from turnrail.protocols.constraints import Advice, Kind
from turnrail.protocols.reader import BodyReader
from turnrail.protocols.type_names import with_standard_types
from turnrail.protocols.validation import BodyModel, invalid

MAX_TOOLS = 2048

_NAME = re.compile(r"[A-Za-z0-9_-][A-Za-z0-9_.-]{0,255}")
_ONE_STRING = {
    "type": "object",
    "properties": {"input": {"type": "string"}},
    "required": ["input"],
    "additionalProperties": False,
}


def schema_advice(advice: str) -> Advice:
    """For an object in which any schema or grammar, or piece of one, can mean only one thing."""
    return {Kind.ANSWER: advice, Kind.INPUT: advice}


class ToolModel(BodyModel):
    """What a tool may state on every route, besides its name and its input."""

    HARMLESS = frozenset({"cache_control", "eager_input_streaming", "type"})
    # Names for the schema of a tool's result.
    LOOKALIKES = frozenset(
        {
            "output_schema",
            "outputSchema",
            "response",
            "response_json_schema",
            "result_schema",
            "return",
            "return_parameters",
            "returns",
        }
    )

    description: str | None = None
    strict: bool | None = None
    defer_loading: bool | None = None
    allowed_callers: list[str] | None = None

    def is_offered(self, path: str, reader: BodyReader) -> bool:
        """Whether the model may call it. Warns if not."""
        if self.allowed_callers is not None and "direct" not in self.allowed_callers:
            reader.warn(f"{path}: left out, since its allowed_callers do not let the model call it directly")
            return False
        return True


def function_tool(function: dict[str, Any], path: str, schema_field: str = "parameters") -> Tool:
    """From OpenAI's `{name, description, parameters, strict}`, which the model is shown in that form."""
    name = function.get("name")
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise invalid(
            f"{path}.name",
            "a tool's name has 1 to 256 letters, digits, underscores, dashes and dots, "
            "and does not start with a dot",
        )
    parameters = with_standard_types(function.get("parameters"))
    if parameters is not None:
        function = function | {"parameters": parameters}
    return Tool(name, parameters, {"type": "function", "function": function}, path, schema_field)


def text_tool(name: str, description: str | None, grammar: TextGrammar | None, path: str, field: str) -> Tool:
    """A free-text tool, which the model sees as a function of one string. `field` holds its grammar."""
    notes = [description] if description else []
    if grammar:
        notes.append(_grammar_note(grammar))
    described = {"description": "\n\n".join(notes)} if notes else {}
    function = {"name": name, **described, "parameters": _ONE_STRING}
    return replace(function_tool(function, path, field), input_grammar=grammar)


def text_description(tool: Tool) -> str | None:
    """The description that `text_tool` was given."""
    shown: str = tool.declaration["function"].get("description", "")
    if tool.input_grammar:
        shown = shown.removesuffix(_grammar_note(tool.input_grammar)).removesuffix("\n\n")
    return shown or None


def text_arguments(text: str) -> str:
    """The arguments of a call to a text tool."""
    return orjson.dumps({"input": text}).decode()


def cannot_run(kind: str) -> str:
    return f"this server cannot run a tool of type {kind[:64]!r}"


def _grammar_note(grammar: TextGrammar) -> str:
    return f"The input must match this {grammar.syntax} grammar:\n{grammar.definition}"
