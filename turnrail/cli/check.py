"""`turnrail check`: a model's chat format, and what can be served with it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from turnrail.chat import Answer, ChatRequest, Image, Message, Refusal, Thinking, Tool, ToolChoice
from turnrail.cli.options import ModelOptions
from turnrail.cli.services import open_preparer
from turnrail.cli.terminal import say, styled
from turnrail.model.binding import BoundFormat
from turnrail.runtime.prepare import Preparer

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
    "images": ChatRequest((Message("user", (Image("messages.0.content.0"),)),)),
}


def run(options: ModelOptions) -> int:
    preparer = open_preparer(options)
    model, chat = preparer.model, preparer.model.chat
    facts = {
        "model": model.name,
        "format": chat.name if chat else f"none: {model.problem}",
        "vocabulary": f"{len(model.vocabulary)} tokens",
        "context": f"{preparer.context_length} tokens",
    }
    _table(facts.items(), indent="")
    if chat:
        say(styled("\nMarkers", bold=True))
        _table(_markers(chat))
    say(styled("\nServes", bold=True))
    abilities = dict(_abilities(preparer, chat)) if chat else {"chat": "no"}
    _table({"text completions": "yes", **abilities}.items())
    return 0 if abilities["chat"] == "yes" else 1


def _markers(chat: BoundFormat) -> Iterator[tuple[str, str]]:
    syntax = chat.syntax
    for spelling, token in syntax.controls.items():
        if token not in syntax.stop_ids:
            yield spelling, str(token)
    for token in syntax.stop_ids:
        yield syntax.vocabulary.decode([token]), f"{token} (stop)"


def _abilities(preparer: Preparer, chat: BoundFormat) -> Iterator[tuple[str, str]]:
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
            yield ability, "no" if refusal.code == "unsupported_field" else f"no: {refusal.message}"
        else:
            yield ability, "; ".join(["yes", *details.get(ability, [])])


def _table(rows: Iterable[tuple[str, str]], indent: str = "  ") -> None:
    rows = list(rows)
    width = max(len(name) for name, _ in rows)
    for name, value in rows:
        say(styled(f"{indent}{name:{width}}  {value}"))
