"""Supplying the turns without which a strict template would raise, or lose a message.

Clients send orders that a maker did not foresee: a greeting ahead of any question, or a question straight
after a tool's result. The turn in brackets is added, and only for a template that needs it:

    system  [user]  assistant  user
    user  call  result  [assistant]  user
    user  assistant  [user]
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import dropwhile
from typing import Literal, NamedTuple

from turnrail.chat import Message
from turnrail.prompt.conversation import Conversation

_NO_QUESTION = Message("user", ("",))
_ACKNOWLEDGEMENT = Message("assistant", ("Understood.",))
"""An empty one would teach the model to say nothing after a result."""


class Opening(NamedTuple):
    """A way for a conversation to begin with no question. A template may take some and not others."""

    system: bool
    tools: bool
    then: Literal["nothing", "no question", "a question"]


def opening_of(conversation: Conversation) -> Opening | None:
    messages = conversation.messages
    roles = [message.role for message in dropwhile(_is_system, messages)]
    if roles[:1] not in ([], ["assistant"]):
        return None
    opening = Opening(any(map(_is_system, messages[:1])), bool(conversation.tools), "nothing")
    return opening._replace(then="a question" if "user" in roles else "no question") if roles else opening


def with_question(conversation: Conversation) -> Conversation:
    """An empty one, after the system messages."""
    messages = conversation.messages
    rest = tuple(dropwhile(_is_system, messages))
    systems = messages[: len(messages) - len(rest)]
    return replace(conversation, messages=(*systems, _NO_QUESTION, *rest))


def with_floor_returned(conversation: Conversation) -> Conversation:
    """An empty question follows a last answer that is not to be continued."""
    if conversation.open or conversation.messages[-1].role != "assistant":
        return conversation
    return replace(conversation, messages=(*conversation.messages, _NO_QUESTION))


def acknowledged(messages: Sequence[Message]) -> Iterator[Message]:
    """An answer ends each tool loop that the user breaks into. The user's text must not pass for a tool's."""
    in_loop = False
    for message in messages:
        if in_loop and message.role == "user":
            yield _ACKNOWLEDGEMENT
        in_loop = bool(message.calls) or message.role == "tool"
        yield message


def _is_system(message: Message) -> bool:
    return message.role == "system"
