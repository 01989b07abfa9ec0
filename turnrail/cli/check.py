"""`turnrail check`: a model's chat format, how it was found and proved, and what can be served with it."""

import json
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from turnrail.chat import Answer, ChatRequest, Message, Refusal, Thinking, Tool, ToolChoice
from turnrail.cli.options import ModelOptions
from turnrail.cli.services import open_preparer
from turnrail.cli.terminal import CommandError, say, styled
from turnrail.formats import description_file
from turnrail.formats.stored import store, within
from turnrail.model.binding import BoundFormat
from turnrail.model.folder import DESCRIPTION_FILE
from turnrail.model.loading import Model
from turnrail.parsers.writing import WrittenCall, write_calls
from turnrail.runtime.prepare import Preparer

Rows = Iterator[tuple[str, str]]

_QUESTION = Message("user", ("Hello",))
_CHAT = ChatRequest((_QUESTION,))
_SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
_TOOL = Tool("look", _SCHEMA, {"type": "function", "function": {"name": "look", "parameters": _SCHEMA}})
_TRIALS = {
    "chat": _CHAT,
    "JSON answers": replace(_CHAT, answer=Answer(_SCHEMA, "place")),
    "tool calls": replace(_CHAT, tools=(_TOOL,), tool_choice=ToolChoice("required")),
    "reasoning": replace(_CHAT, thinking=Thinking(enabled=True)),
    "continuation": ChatRequest((_QUESTION, Message("assistant", ("Hi",))), continuation=True),
}
_ORIGINS = {
    "known": "known to turnrail",
    "derived": "derived from the chat template",
    "plain": "plain chat, with no tools",
}


def run(options: ModelOptions, description_path: Path | None = None) -> int:
    preparer = open_preparer(options)
    model, chat = preparer.model, preparer.model.chat
    _table(_facts(preparer), indent="")
    if chat:
        _show_format(chat)
    abilities = dict(_abilities(preparer, chat)) if chat else {"chat": "no"}
    _section("Serves", {"text completions": "yes", **abilities}.items())
    if description_path:
        _write_description(model, description_path)
    return 0 if abilities["chat"] == "yes" else 1


def _facts(preparer: Preparer) -> Rows:
    model, chat = preparer.model, preparer.model.chat
    yield "model", model.name
    yield "format", chat.name if chat else f"none: {model.problem}"
    if chat:
        yield "origin", f"the file {model.format_file}" if model.format_file else _ORIGINS[chat.origin]
    if model.given_template:
        yield "template", model.given_template.source
    yield "vocabulary", f"{len(model.vocabulary)} tokens"
    yield "context", f"{preparer.context_length} tokens"


def _show_format(chat: BoundFormat) -> None:
    _section("Tried first", [(rejected.name, rejected.why) for rejected in chat.rejected])
    _section("Markers", _markers(store(chat.syntax.format)))
    _section("Control tokens", _control_tokens(chat))
    if sample := _sample_call(chat):
        say(styled("\nSample call", bold=True))
        say(styled(textwrap.indent(sample.strip("\n"), "  ")))
    _section("Probes", _probes(chat))


def _sample_call(chat: BoundFormat) -> str:
    """As the template writes it, or else as the format does."""
    if chat.proof:
        return chat.proof.sample_call
    calls = chat.syntax.format.calls
    return write_calls(calls, [WrittenCall(_TOOL.name, {"city": "Lisbon"})]) if calls else ""


def _probes(chat: BoundFormat) -> Rows:
    if chat.proof:
        for probe in chat.proof.probes:
            yield probe.name, f"{probe.outcome}: {probe.detail}" if probe.detail else probe.outcome
    elif chat.description:
        yield "none", "the model has no chat template that writes these turns"


def _markers(stored: dict[str, Any], at: str = "") -> Rows:
    """Named and quoted as in a description file, so that whitespace shows."""
    for name, value in stored.items():
        if isinstance(value, dict):
            yield from _markers(value, within(at, name))
        elif name != "controls":
            yield within(at, name), json.dumps(value, ensure_ascii=False)


def _control_tokens(chat: BoundFormat) -> Rows:
    syntax = chat.syntax
    for spelling, token in syntax.controls.items():
        if token not in syntax.stop_ids:
            yield spelling, str(token)
    for token in syntax.stop_ids:
        yield syntax.vocabulary.decode([token]), f"{token} (stop)"


def _abilities(preparer: Preparer, chat: BoundFormat) -> Rows:
    """Each ability is tried through the model's own template and the compiler."""
    calls, reasoning = chat.syntax.format.calls, chat.renderer.reasoning
    details = {"tool calls": ["one a turn"] if calls and calls.separator is None else [], "reasoning": []}
    if reasoning and not reasoning.optional:
        details["reasoning"].append("always on")
    if reasoning and reasoning.efforts:
        details["reasoning"].append(f"efforts {', '.join(reasoning.efforts)}")
    for ability, request in _TRIALS.items():
        try:
            preparer.compile(preparer.prepare(request))
        except Refusal as refusal:
            if request.tools and chat.no_tools:
                yield ability, f"no: {chat.no_tools}"
            else:
                yield ability, "no" if refusal.code == "unsupported_field" else f"no: {refusal.message}"
        else:
            yield ability, "; ".join(["yes", *details.get(ability, [])])
    # Finding the model's layout has already put an image through its template.
    problem = preparer.model.vision.problem
    yield "images", "yes" if preparer.sees else f"no: {problem}" if problem else "no"


def _write_description(model: Model, path: Path) -> None:
    if not (model.chat and model.chat.description):
        raise CommandError(
            f"{path} was not written, since no format with tools or reasoning was found; "
            "start from the example in docs/description-files.md."
        )
    text = description_file.to_text(model.chat.description)
    try:
        with path.open("x", encoding="utf-8", newline="\n") as file:
            file.write(text)
    except FileExistsError:
        raise CommandError(
            f"{path} exists, and is left as it is; remove it, or choose another name."
        ) from None
    except OSError as error:
        raise CommandError(f"{path} cannot be written: {error.strerror}.") from None
    say(
        styled(f"\nWrote {path}. Give it to --format, or put it in the model's folder as {DESCRIPTION_FILE}.")
    )


def _section(title: str, rows: Iterable[tuple[str, str]]) -> None:
    if rows := list(rows):
        say(styled(f"\n{title}", bold=True))
        _table(rows)


def _table(rows: Iterable[tuple[str, str]], indent: str = "  ") -> None:
    """Each row keeps to one line, so that a template's text cannot pass for another row."""
    rows = list(rows)
    width = max(len(name) for name, _ in rows)
    for name, value in rows:
        say(styled(f"{indent}{name:{width}}  {value}".replace("\n", "\\n")))
