"""What a model writes in a turn, as far as its template shows.

A template only writes past turns. So a turn is rendered after a question, and the *cue*, which is what the
prompt holds after that question, is taken off its front:

    cue     <|im_end|>\\n<|im_start|>assistant\\n
    past    <|im_end|>\\n<|im_start|>assistant\\nIt is high tide.<|im_end|>\\n
    written                                     It is high tide.<|im_end|>\\n
"""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from turnrail.chat import Call, Message, Refusal, Tool
from turnrail.derive.markup import Markup, as_tokenized
from turnrail.parsers.description import Channel
from turnrail.prompt.conversation import Conversation
from turnrail.prompt.escaping import unescape
from turnrail.prompt.history import numbered_id
from turnrail.prompt.sandbox import TemplateFailed
from turnrail.prompt.template import TemplateWriter
from turnrail.vocabulary import Vocabulary, shared_start, spelling_pattern

QUESTION = Message("user", ("When is high water at the ferry slip",))
THOUGHT = "I need the gauge first."
ANSWER = "It is a little after six."
RESULT = "High water at 06:10"

Calling = tuple[str, Mapping[str, Any]]
"""A tool's name and its arguments."""

_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array", dict: "object"}


class Underivable(ValueError):
    """The template's turns have no shape that a description can hold. The message says which part."""


def assistant(*calls: Calling, text: str = "", thought: str = "") -> Message:
    """Its calls have numbered ids, so they reach any template unchanged."""
    made = (
        Call(numbered_id(n), name, json.dumps(values, ensure_ascii=False))
        for n, (name, values) in enumerate(calls)
    )
    return Message("assistant", (text,) if text else (), reasoning=thought or None, calls=tuple(made))


def loop(call: Calling) -> tuple[Message, ...]:
    """The question, a call and its result."""
    return QUESTION, assistant(call), Message("tool", (RESULT,), call_id=numbered_id(0))


def tool_for(call: Calling) -> Tool:
    """A tool that takes just such arguments."""
    name, schema = call[0], _schema_for(dict(call[1]))
    function = {"name": name, "description": "Looks it up.", "parameters": schema}
    return Tool(name, schema, {"type": "function", "function": function})


def _schema_for(value: Any) -> dict[str, Any]:
    schema: dict[str, Any] = {"type": _TYPES[type(value)], "description": "A value."}
    if isinstance(value, list):
        schema["items"] = _schema_for(value[0])
    if isinstance(value, dict):
        fields = {key: _schema_for(member) for key, member in value.items()}
        schema |= {"properties": fields, "required": list(value), "additionalProperties": False}
    return schema


@dataclass(frozen=True)
class Turns:
    """Each method gives markup, with each control token as its spelling, or nothing if the template fails."""

    writer: TemplateWriter
    vocabulary: Vocabulary
    markup: Markup
    tools: tuple[Tool, ...] = ()
    thinking: bool = False
    before: tuple[Message, ...] = (QUESTION,)
    options: Mapping[str, Any] = field(default_factory=dict)

    def prompt(self) -> str:
        return self._rendered(self.writer.markup)

    def cue(self) -> str:
        return self._past_last_message(self.prompt())

    def past(self, *messages: Message) -> str:
        return self._past_last_message(self._rendered(self.writer.transcript, *messages))

    def written(self, message: Message) -> str:
        """A past turn may lack the end of the cue, such as an opened reasoning block."""
        unmatched, turn = self.markup.past_shared_start(self.cue(), self.past(message))
        return turn.lstrip() if unmatched.strip() else turn.removeprefix(shared_start([unmatched, turn]))

    def _past_last_message(self, rendered: str) -> str:
        _, found, rest = rendered.rpartition(self.before[-1].text)
        return rest if found else ""

    def _rendered(self, render: Callable[[Conversation], str], *messages: Message) -> str:
        conversation = Conversation(
            (*self.before, *messages), self.tools, thinking=self.thinking, options=self.options
        )
        try:
            rendered = unescape(render(conversation))
        except (TemplateFailed, Refusal):
            return ""
        return as_tokenized(self.vocabulary.split_markup(rendered), self.vocabulary)


def until_stop(written: str, stops: Iterable[str]) -> str:
    return spelling_pattern(stops).split(written, 1)[0]


def without_empty_reasoning(written: str, think: Channel | None, between: str = "") -> str:
    """Many templates give a past turn an empty reasoning block, or just its closer."""
    if think is None:
        return written
    rest = written.lstrip().removeprefix(think.open.strip()).lstrip()
    if not rest.startswith(closer := think.close.strip()):
        return written
    return rest.removeprefix(closer).lstrip("\n").removeprefix(between)
