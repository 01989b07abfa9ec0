"""What a chat template wants as input, found by trying it.

Templates disagree on nearly everything that they are given, and a wrong guess seldom raises. QwQ's, handed a
call's arguments as text, encodes them again and shows the model `"{\\"port\\": \\"Oban\\"}"`. So short
conversations of numbered words are written in each way, and the first way that shows every word is kept.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal, get_args

from turnrail.chat import Call, Message, Role, Tool
from turnrail.prompt.conversation import Conversation, Unwritable

Ids = Literal["as sent", "numbered", "named"]
ResultRole = Literal["tool", "environment", "observation", "user"]

_GARBLED = re.compile(r"""\\"probe_key|'probe_key'""")
"""Arguments that were encoded twice, or printed as a Python dict."""
_PARAMETERS = {"type": "object", "properties": {"probe_key": {"type": "string", "description": "A key."}}}
_TOOL = Tool(
    "probe_tool",
    _PARAMETERS,
    {"type": "function", "function": {"name": "probe_tool", "description": "A.", "parameters": _PARAMETERS}},
)
# Clients send ids of any length, and some templates insist on one.
_CALLS = (
    Call("a", "probe_first", '{"probe_key": "probe_value"}'),
    Call("call_0123456789abcdef", "probe_second", '{"probe_key": "probe_other"}'),
)


@dataclass(frozen=True)
class Wants:
    """The defaults hand a conversation over as it is."""

    no_tools: Literal["null", "empty"] = "null"
    empty_reasoning: bool = False
    """Whether an assistant's message needs the fields for reasoning even when it has none."""
    takes_system: bool = True
    keeps_system: bool = True
    """Whether it shows the system message when the last message is not the user's, as in a tool loop."""
    takes_late_system: bool = True
    takes_repeats: bool = True
    """Whether two messages of one role may follow each other."""
    text_arguments: bool = False
    null_content: bool = False
    """Whether calls without text need null for their content, rather than an empty string."""
    ids: Ids = "as sent"
    """Numbered ids have the nine characters that Mistral demands. Named ones are Kimi's."""
    result_role: ResultRole = "tool"
    one_call_a_turn: bool = False
    takes_user_after_result: bool = True
    text_beside_calls: Literal["shown", "apart", "lost"] = "shown"
    """Text that the template would drop is given a turn apart, if the template takes that."""


Render = Callable[[Conversation, Wants], str]
"""Gives the prompt, or nothing if the template fails."""


def chat_wants(render: Render) -> Wants:
    def shows(wants: Wants, *roles: Role) -> bool:
        messages = tuple(Message(role, (f"probe{n}",)) for n, role in enumerate(roles))
        prompt = render(Conversation(messages), wants)
        places = [prompt.find(message.text) for message in messages]
        return -1 not in places and places == sorted(places)

    ways = [Wants(), Wants(no_tools="empty")]
    ways += [replace(way, empty_reasoning=True) for way in ways]
    wants = next((way for way in ways if shows(way, "user", "assistant", "user")), None)
    if wants is None:
        raise Unwritable("the chat template fails on a plain conversation, or drops part of it")
    return replace(
        wants,
        takes_system=shows(wants, "system", "user"),
        keeps_system=shows(wants, "system", "user", "assistant"),
        takes_late_system=shows(wants, "system", "system", "user", "assistant", "system", "user"),
        takes_repeats=shows(wants, "user", "user", "assistant", "assistant", "user"),
    )


def call_wants(render: Render, chat: Wants, *, prefer_text: bool) -> Wants:
    """`prefer_text` decides for a template that takes arguments both as text and as an object."""

    def shows(wants: Wants, *calls: Call, text: str = "") -> bool:
        return _shows_loop(render(_loop(calls, text), wants), calls, text)

    for role, ids in product(get_args(ResultRole), get_args(Ids)):
        ways = [
            replace(chat, result_role=role, ids=ids, text_arguments=as_text, null_content=null)
            for as_text, null in product((prefer_text, not prefer_text), (False, True))
        ]
        if fitting := [way for way in ways if all(shows(way, call) for call in _CALLS)]:
            break
    else:
        raise Unwritable("the chat template does not show a call and its result")
    # Given the wrong kind of empty content, some templates add an empty turn or print `None`.
    alike = [way for way in fitting if way.text_arguments == fitting[0].text_arguments]
    wants = min(alike, key=lambda way: len(render(_loop(_CALLS[:1], ""), way)))
    wants = replace(wants, one_call_a_turn=not shows(wants, *_CALLS))
    loop = _loop(_CALLS[:1], "")
    interrupted = replace(loop, messages=(*loop.messages[:-2], loop.messages[-1]))
    wants = replace(wants, takes_user_after_result=loop.messages[-1].text in render(interrupted, wants))
    with_text = (wants, replace(wants, text_beside_calls="apart"))
    shown = (way for way in with_text if shows(way, _CALLS[0], text="probe_text"))
    return next(shown, replace(wants, text_beside_calls="lost"))


def _loop(calls: tuple[Call, ...], text: str) -> Conversation:
    """A tool loop that has ended, since some templates treat a finished one differently."""
    messages = (
        Message("user", ("Go.",)),
        Message("assistant", (text,) if text else (), calls=calls),
        *(Message("tool", (f"{call.name}_result",), call_id=call.id) for call in calls),
        Message("assistant", ("Done.",)),
        Message("user", ("More.",)),
    )
    return Conversation(messages, (_TOOL,))


def _shows_loop(prompt: str, calls: tuple[Call, ...], text: str) -> bool:
    words = set(re.findall(r"probe_[a-z_]+", prompt))
    wanted = {word for call in calls for word in re.findall(r"probe_[a-z_]+", f"{call} {call.name}_result")}
    # Gemma 4's template puts the text after the results and ends the turn there, so the model has no cue.
    in_place = text in prompt.partition(f"{calls[0].name}_result")[0]
    return wanted <= words and in_place and not _GARBLED.search(prompt.partition("Go.")[2])
