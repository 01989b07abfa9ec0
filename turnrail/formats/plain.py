"""Formats with neither tools nor reasoning: a `chat.json`, or a template that we do not recognise."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from turnrail.chat import Message, Refusal
from turnrail.formats.description import Signs
from turnrail.prompt.conversation import Conversation, Source, Traits, Unwritable, joined, with_answer_note
from turnrail.prompt.sandbox import TemplateFailed
from turnrail.prompt.template import Jinja, TemplateWriter
from turnrail.vocabulary import Segment

CHAT_JSON = "chat_json"
TEMPLATES = {"olmoe": Signs("olmoe"), "template": Signs()}
"""The names under which `PlainTemplateWriter` serves a model. The last fits any."""

_ROLES = ("system", "user", "assistant")
_MARKER = re.compile(r"<\|[^<>]*?\|>")
_OPEN_REASONING = re.compile(r"[<\[][^<>\[\]/]*think[^<>\[\]/]*[>\]]\s*$", re.IGNORECASE)


class ChatJsonWriter:
    """`{"system": [prefix, suffix], "user": [...], "assistant": [...], "open": text}`."""

    traits = Traits(calls=False)

    def __init__(self, source: Source, description: Mapping[str, Any]) -> None:
        self._vocabulary = source.vocabulary
        if not isinstance(description.get("open"), str) or not description["open"]:
            raise Unwritable('chat.json needs "open": the text that starts the assistant\'s turn')
        self._turns = {
            role: self._turn(role, description.get(role))
            for role in _ROLES
            if role != "system" or description.get(role) is not None
        }
        self._open = self._markup("open", description["open"])
        stop = next((segment for segment in self._turns["assistant"][1] if isinstance(segment, int)), None)
        if stop is None:
            raise Unwritable(
                'the "assistant" suffix in chat.json has no control token, so no reply would end'
            )
        self.stops = (source.vocabulary.decode([stop]),)

    def write(self, conversation: Conversation) -> list[Segment]:
        if "system" not in self._turns and any(message.role == "system" for message in conversation.messages):
            raise Refusal("This model's chat.json has no system turn", "messages", code="unsupported_field")
        out: list[Segment] = []
        for message in with_answer_note(conversation).closed:
            prefix, suffix = self._turns.get(message.role) or self._turns["user"]
            out += [*prefix, message.text, *suffix]
        return joined([*out, *self._open, conversation.last_turn.text])

    def _turn(self, role: str, pair: Any) -> tuple[list[Segment], list[Segment]]:
        match pair:
            case [str(prefix), str(suffix)]:
                return self._markup(role, prefix), self._markup(role, suffix)
        raise Unwritable(f'chat.json needs "{role}" as a list of two strings: [prefix, suffix]')

    def _markup(self, key: str, text: str) -> list[Segment]:
        for marker in _MARKER.findall(text):
            if marker not in self._vocabulary.controls:
                raise Unwritable(
                    f'chat.json has {marker} in "{key}", which is not one token of this model\'s vocabulary'
                )
        return self._vocabulary.split_markup(text)


class PlainTemplateWriter:
    """A template used for plain chat only, once trying it has shown where a reply starts and ends."""

    def __init__(self, source: Source) -> None:
        self._writer = TemplateWriter(source, Jinja(calls=False))
        self.traits = self._writer.traits
        question = Conversation((Message("user", ("probe0",)),), thinking=False)
        exchange = (*question.messages, Message("assistant", ("probe1",)))
        followed_up = (*exchange, Message("user", ("probe2",)))
        try:
            cue = self._writer.markup(question)
            opened = self._writer.markup(replace(question, messages=exchange, open=True))
            closed = self._writer.markup(replace(question, messages=followed_up))
        except TemplateFailed as failure:
            raise Unwritable(f"the chat template fails on a plain conversation: {failure}") from None
        if _OPEN_REASONING.search(cue):
            raise Unwritable(
                "the chat template always opens a reasoning block, in a format that is not known"
            )
        # Where a finished reply has more of a header than the cue gives, the model could not write the rest.
        header = opened.removesuffix("probe1")
        rest = source.vocabulary.split_markup(header[len(cue) :]) if header.startswith(cue) else []
        self._rest_of_header = rest if any(isinstance(segment, int) for segment in rest) else []
        between = source.vocabulary.split_markup(closed.partition("probe1")[2].partition("probe2")[0])
        ends = [source.vocabulary.decode([segment]) for segment in between if isinstance(segment, int)]
        self.stops = tuple(ends[:1])

    def write(self, conversation: Conversation) -> list[Segment]:
        segments = self._writer.write(conversation)
        return segments if conversation.open else joined(segments + self._rest_of_header)
