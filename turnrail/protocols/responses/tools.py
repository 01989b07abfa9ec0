"""The tools of a Responses request, and the way back from a name that the model wrote."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from turnrail.chat import Message, TextGrammar, Tool, ToolChoice
from turnrail.protocols.body import Json
from turnrail.protocols.deferred import SHOWN_AT_ONCE, undeferred
from turnrail.protocols.reader import BodyReader
from turnrail.protocols.responses import models
from turnrail.protocols.tools import MAX_TOOLS, cannot_run, function_tool, text_tool
from turnrail.protocols.validation import invalid, needed, refuse_beside, type_of, unsupported

# Tools that OpenAI runs, or whose calls have a shape that its models alone know. A suffix names a version.
_HOSTED = re.compile(
    r"(apply_patch|code_interpreter|computer|file_search|image_generation|local_shell|mcp|"
    r"programmatic_tool_calling|shell|tool_search|web_search)(_\w+)?"
)

SEARCH = "tool_search"
"""A search for deferred tools that the client runs. The model sees a function of this name."""


@dataclass(frozen=True, slots=True)
class OriginalTool:
    """A tool as the client knows it."""

    name: str
    namespace: str | None
    free_text: bool
    is_search: bool = False


def flat_name(name: str, namespace: str | None) -> str:
    """No chat format has namespaces, so the model sees `namespace__name`."""
    return f"{namespace.removesuffix('__')}__{name}" if namespace else name


class DeclaredTools:
    """Reads tools wherever they are declared, and keeps each one's original under its flat name."""

    def __init__(self, reader: BodyReader) -> None:
        self.originals: dict[str, OriginalTool] = {}
        self._definitions: dict[str, Json] = {}
        self._loaded_again: set[str] = set()
        """The paths at which a tool is declared just as it was before."""
        self._reader = reader

    def declare(self, entries: list[Json], path: str) -> tuple[Tool, ...]:
        """The request's own tools."""
        tools = self._read(entries, path)
        if SEARCH in self.originals or not any(tool.deferred for tool in tools):
            return tools
        if any(entry["type"] == SEARCH for entry in entries):
            self._reader.warn(SHOWN_AT_ONCE)
            return undeferred(tools)
        if not all(tool.deferred for tool in tools):
            self._reader.warn(
                "defer_loading: such tools are hidden, and no tool_search is declared to find them"
            )
        return tools

    def load(self, entries: list[Json], path: str) -> Message:
        """The tools of an item in the history. It refers to all of them, and declares those that are new."""
        tools = self._read(entries, path)
        new = undeferred(tool for tool in tools if tool.path not in self._loaded_again)
        return Message("system", tools=new, references=tuple(tool.name for tool in tools))

    def _read(self, entries: list[Json], path: str) -> tuple[Tool, ...]:
        tools: list[Tool | None] = []
        for index, entry in enumerate(entries):
            where = f"{path}.{index}"
            kind = type_of(entry, where)
            if kind == "namespace":
                tools += self._namespace(self._reader.read(models.Namespace, entry, where), where)
            elif kind == SEARCH and entry.get("execution") == "client":
                tools.append(self._search(entry, where))
            elif _HOSTED.fullmatch(kind):
                self._reader.warn(f"{where}: left out, since {cannot_run(kind)}")
            else:
                tools.append(self._tool(entry, where))
        return tuple(filter(None, tools))

    def choice(self, choice: Literal["auto", "none", "required"] | Json | None, parallel: bool) -> ToolChoice:
        """Call this once every tool is declared, those in the history included."""
        if not isinstance(choice, dict):
            return ToolChoice(choice or "auto", parallel=parallel)
        if choice.get("type") != "allowed_tools":
            return ToolChoice("named", (self._chosen(choice, "tool_choice"),), parallel)
        allowed = self._reader.read(models.AllowedTools, choice, "tool_choice")
        names = []
        for index, entry in enumerate(allowed.tools):
            names += self._allowed(entry, f"tool_choice.tools.{index}")
        return ToolChoice(allowed.mode, tuple(dict.fromkeys(names)), parallel)

    def _namespace(self, namespace: models.Namespace, path: str) -> list[Tool | None]:
        # An MCP server's instructions can be long, so only its first tool carries them.
        about = None
        if namespace.description:
            about = f"About the {flat_name('*', namespace.name)} tools: {namespace.description}"
        return [
            self._tool(entry, f"{path}.tools.{index}", namespace.name, about if index == 0 else None)
            for index, entry in enumerate(namespace.tools)
        ]

    def _search(self, entry: Json, path: str) -> Tool | None:
        function = {key: value for key, value in entry.items() if key != "execution"}
        tool = self._tool(function | {"type": "function", "name": SEARCH}, path)
        self.originals[SEARCH] = OriginalTool(SEARCH, None, free_text=False, is_search=True)
        return tool

    def _tool(
        self, entry: Json, path: str, namespace: str | None = None, note: str | None = None
    ) -> Tool | None:
        kind = type_of(entry, path)
        if kind not in ("function", "custom"):
            raise invalid(f"{path}.type", f"{kind[:64]!r} is not a type of tool that can stand here")
        model: type[models.FunctionTool | models.CustomTool]
        model = models.FunctionTool if kind == "function" else models.CustomTool
        stated = self._reader.read(model, entry, path)
        if not stated.is_offered(path, self._reader):
            return None
        name = flat_name(stated.name, namespace)
        description = "\n\n".join(filter(None, (stated.description, note))) or None
        self.originals[name] = OriginalTool(stated.name, namespace, free_text=kind == "custom")
        if len(self.originals) > MAX_TOOLS:
            raise invalid("tools", f"at most {MAX_TOOLS} tools are allowed")
        definition = stated.model_dump(include={"description", "parameters", "format"})
        if self._definitions.get(name) == definition:
            self._loaded_again.add(path)
        self._definitions[name] = definition
        if isinstance(stated, models.CustomTool):
            tool = text_tool(name, description, _grammar(stated.format, f"{path}.format"), path, "format")
        else:
            function = {"name": name, "description": description, "parameters": stated.parameters}
            tool = function_tool({key: value for key, value in function.items() if value is not None}, path)
        return replace(tool, deferred=True) if stated.defer_loading else tool

    def _allowed(self, entry: Json, path: str) -> list[str]:
        if entry.get("type") != "namespace":
            return [self._chosen(entry, path)]
        namespace = self._reader.read(models.ChosenTool, entry, path).name
        names = [name for name, original in self.originals.items() if original.namespace == namespace]
        if not names:
            raise invalid(path, f"no namespace named {namespace[:256]!r} is declared")
        return names

    def _chosen(self, entry: Json, path: str) -> str:
        kind = type_of(entry, path)
        if kind == SEARCH and SEARCH in self.originals:
            return SEARCH
        if _HOSTED.fullmatch(kind):
            raise unsupported(path, cannot_run(kind))
        if kind not in ("function", "custom"):
            raise invalid(f"{path}.type", f"{kind[:64]!r} is not a type of tool")
        chosen = self._reader.read(models.ChosenTool, entry, path)
        name = flat_name(chosen.name, chosen.namespace)
        if chosen.namespace or name in self.originals:
            return name
        matches = [flat for flat, original in self.originals.items() if original.name == name]
        if len(matches) > 1:
            raise invalid(path, f"several namespaces have a tool named {name!r}; add `namespace`")
        return matches[0] if matches else name


def _grammar(stated: models.InputFormat | None, path: str) -> TextGrammar | None:
    if stated is None:
        return None
    if stated.type == "text":
        refuse_beside(stated, "text", ("definition",), path)
        return None
    syntax = needed(stated.syntax, f"{path}.syntax")
    return TextGrammar(syntax, needed(stated.definition, f"{path}.definition"))
