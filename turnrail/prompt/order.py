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
from turnrail.prompt.conversation import Conversation, last_question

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
    asked = last_question(messages) >= 0
    return opening._replace(then="a question" if asked else "no question") if roles else opening


def lacks_question(conversation: Conversation, failing: frozenset[Opening]) -> bool:
    """`failing` has the openings that the template cannot take."""
    if (opening := opening_of(conversation)) is None:
        return False
    later = {message.role for message in dropwhile(_is_system, conversation.messages)}
    # An aside or a late system message asks nothing, but may reach the template as a user's turn.
    may_seem_asked = not later.isdisjoint(("user", "system"))
    return opening in failing or (may_seem_asked and opening._replace(then="a question") in failing)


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
