"""What a writer is given, and the adaptations that several writers share."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, zip_longest
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from turnrail.chat import Answer, Call, Image, Message, TextAnswer, TextGrammar, Tool, ToolChoice
from turnrail.prompt.encoder import Piece
from turnrail.vocabulary import Vocabulary

if TYPE_CHECKING:
    from turnrail.prompt.images import Layout

_Other = TypeVar("_Other", int, Image)

_LONGEST_TEXT_NOTE = 4096
"""In characters. Thousands of labels are enforced without being shown, or they would fill the context."""
_LATE_TOOLS = (
    "You now also have access to the following tools. Call them in the same way as the others.\n"
    "<tools>\n{}\n</tools>"
)


class Unwritable(ValueError):
    """No prompt of this format can be written for this model. The message says why."""


CallWriter = Callable[[Sequence[tuple[str, Mapping[str, Any]]], bool], str]
"""Writes a turn's calls, each a name and its arguments, as the model would, after text or not."""


@dataclass(frozen=True)
class ThinkMarkers:
    open: str
    close: str
    to_text: str
    """What stands between `close` and the response's text."""


@dataclass(frozen=True)
class Source:
    """What a model's files give a writer."""

    vocabulary: Vocabulary
    template: str = ""
    named_tokens: Mapping[str, str] = field(default_factory=dict)
    write_calls: CallWriter | None = None
    think: ThinkMarkers | None = None
    """None if the format does not reason, or is still being derived."""

    def control(self, spelling: str) -> int:
        if spelling not in self.vocabulary.controls:
            raise Unwritable(f"the vocabulary has no control token {spelling}")
        return self.vocabulary.controls[spelling]


@dataclass(frozen=True)
class Conversation:
    messages: tuple[Message, ...]
    tools: tuple[Tool, ...] = ()
    tool_choice: ToolChoice = field(default_factory=ToolChoice)
    answer: Answer | None = None
    open: bool = False
    """Whether the last message is left open: in its text, or in its reasoning if it has no text."""
    thinking: bool | None = None
    """None leaves the format's default."""
    effort: str | None = None
    """An effort that the format has, or None for its default."""
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def closed(self) -> tuple[Message, ...]:
        return self.messages[:-1] if self.open else self.messages

    @property
    def last_turn(self) -> Message:
        """What the assistant's turn holds before the model writes."""
        return self.messages[-1] if self.open else Message("assistant")


@dataclass(frozen=True)
class Traits:
    """What a writer can carry. The renderer refuses the rest, or warns of it."""

    calls: bool = True
    text_beside_calls: bool = True
    names: bool = False
    images: bool = False
    own_layout: "Callable[[Source, Mapping[str, Any]], Layout] | None" = None
    """For a format whose images transformers cannot lay out. It is given the processor's settings."""
    any_first_character: bool = True
    """Whether a tool's name may start with a digit or a dash."""
    options: frozenset[str] = frozenset()
    uncounted: int = 0
    """How many of the tokens that open the assistant's turn the maker's usage count leaves out."""


class Writer(Protocol):
    @property
    def traits(self) -> Traits: ...

    def write(self, conversation: Conversation) -> Sequence[Piece]: ...


def paired(messages: Sequence[Message]) -> Iterator[tuple[Message, Call | None]]:
    """Each message, and for a result the call that it answers. A run of results comes in call order.

    Most formats show a result with no id, so order is all that ties it to its call. A run in which
    some id is unknown keeps its order and is paired by position.
    """
    waiting: dict[int, Call] = {}
    for is_result, run in groupby(messages, key=lambda message: message.role == "tool"):
        if not is_result:
            for message in run:
                if message.role == "assistant":
                    waiting = dict(enumerate(message.calls))
                yield message, None
            continue
        results = list(run)
        if len(results) == len(waiting) == 1:
            yield results[0], waiting.popitem()[1]
            continue
        position_of: dict[str | None, int] = {call.id: position for position, call in waiting.items()}
        positions = [position_of.get(result.call_id) for result in results]
        by_position = {p: result for p, result in zip(positions, results, strict=True) if p is not None}
        if len(by_position) == len(results):
            yield from ((by_position[position], waiting.pop(position)) for position in sorted(by_position))
        else:
            calls = [waiting.pop(position) for position in list(waiting)[: len(results)]]
            yield from zip_longest(results, calls)


def merged(run: Sequence[Message]) -> Message:
    """One message for neighbours of one role."""
    if len(run) == 1:
        return run[0]
    return replace(
        run[0],
        content=in_paragraphs(run),
        reasoning="\n\n".join(message.reasoning for message in run if message.reasoning),
        calls=tuple(call for message in run for call in message.calls),
        beside_results=all(message.beside_results for message in run),
    )


def in_paragraphs(messages: Sequence[Message]) -> tuple[str | Image, ...]:
    """Their contents one after another, with an empty line between them."""
    if not any(message.has_images for message in messages):
        return ("\n\n".join(message.text for message in messages if message.text),)
    contents = [message.content for message in messages if any(message.content)]
    return tuple(part for content in contents for part in ("\n\n", *content))[1:]


def last_question(messages: Sequence[Message]) -> int:
    """The position of the user's message that began the running tool loop, or -1."""
    questions = (
        n for n, message in enumerate(messages) if message.role == "user" and not message.beside_results
    )
    return max(questions, default=-1)


def last_answer(messages: Sequence[Message]) -> int:
    """The position of the last assistant message without calls, or -1."""
    answers = (n for n, message in enumerate(messages) if message.role == "assistant" and not message.calls)
    return max(answers, default=-1)


def arguments_of(call: Call) -> dict[str, Any]:
    """A call's arguments as an object. Broken ones are kept whole, so the model can see its mistake."""
    try:
        arguments = json.loads(call.arguments.strip() or "{}", strict=False)
    except (ValueError, RecursionError):
        arguments = None
    return arguments if isinstance(arguments, dict) else {"arguments": call.arguments}


def with_late_tools_as_text(conversation: Conversation) -> Conversation:
    """Once the model has spoken, new tools are listed in a system turn, which leaves the prefix alone.

    With no tools at the start this is not done, since only there does a prompt explain how to call one.
    """
    messages = list(conversation.messages)
    has_tools, has_spoken = bool(conversation.tools), False
    for position, message in enumerate(messages):
        if message.tools and has_tools and has_spoken:
            listing = "\n".join(spaced_json(tool.declaration) for tool in message.tools)
            messages[position] = Message("system", (_LATE_TOOLS.format(listing),))
        has_tools = has_tools or bool(message.tools)
        has_spoken = has_spoken or message.role == "assistant"
    return replace(conversation, messages=tuple(messages))


def with_tools_first(conversation: Conversation) -> Conversation:
    """Declare up front the tools that system messages declare along the way."""
    late = tuple(tool for message in conversation.messages for tool in message.tools)
    if not late:
        return conversation
    messages = tuple(replace(m, tools=()) for m in conversation.messages if m.text or not m.tools)
    return replace(conversation, messages=messages, tools=conversation.tools + late)


def with_system_note(conversation: Conversation, note: str) -> Conversation:
    messages = conversation.messages
    if messages and messages[0].role == "system":
        text = "\n\n".join(filter(None, [messages[0].text, note]))
        return replace(conversation, messages=(replace(messages[0], content=(text,)), *messages[1:]))
    return replace(conversation, messages=(Message("system", (note,)), *messages))


def with_answer_note(conversation: Conversation) -> Conversation:
    """The grammar gives a JSON answer its shape, but only the prompt can tell the model what it means."""
    answer = conversation.answer
    if answer is None:
        return conversation
    note = "Unless you call a tool, answer" if conversation.tools else "Answer"
    if answer.schema is None:
        note += " with one JSON object and nothing else."
    else:
        note += f" with JSON that follows this schema, and nothing else:\n{spaced_json(answer.schema)}"
    if answer.description:
        note += f"\n{answer.description}"
    return with_system_note(replace(conversation, answer=None), note)


def with_text_note(conversation: Conversation, answer: TextAnswer) -> Conversation:
    """A model that does not know what is allowed starts some other reply, and the mask picks for it."""
    allowed = answer.allowed
    if isinstance(allowed, TextGrammar):
        what, shown = f"text that matches this {allowed.syntax} grammar", allowed.definition
    else:
        what, shown = "one of these, without quotes", "\n".join(map(spaced_json, allowed))
    if len(shown) > _LONGEST_TEXT_NOTE:
        return conversation
    start = "Unless you call a tool, answer" if conversation.tools else "Answer"
    return with_system_note(conversation, f"{start} with {what}, and nothing else:\n{shown}")


def joined(segments: Sequence[str | _Other]) -> list[str | _Other]:
    """Join neighbouring text, as encoding the prompt as one string would."""
    result: list[str | _Other] = []
    for is_text, run in groupby(segments, key=lambda segment: isinstance(segment, str)):
        if not is_text:
            result += run
        elif text := "".join(map(str, run)):
            result.append(text)
    return result


def spaced_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def sorted_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=True)
