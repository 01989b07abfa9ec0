"""What a chat template wants as input, found by trying it.

Templates disagree on nearly everything that they are given, and a wrong guess seldom raises. QwQ's, handed a
call's arguments as text, encodes them again and shows the model `"{\\"port\\": \\"Oban\\"}"`. So short
conversations of numbered words are written in each way, and the first way that shows every word is kept.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal, get_args

from turnrail.chat import Call, Image, Message, Role, Tool
from turnrail.prompt.conversation import Conversation, Unwritable
from turnrail.prompt.order import Opening, opening_of, with_question

Ids = Literal["as sent", "numbered", "named"]
ResultRole = Literal["tool", "environment", "observation", "user"]

_GARBLED = re.compile(r"""\\"probe_key|'probe_key'""")
"""Arguments that were encoded twice, or printed as a Python dict."""
_PRINTED_IMAGE = re.compile(r"""["']type["']: ?["']image""")
_PARAMETERS = {"type": "object", "properties": {"probe_key": {"type": "string", "description": "A key."}}}
PROBE_TOOL = Tool(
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
    parts_only: bool = False
    """Whether content must be a list of parts even when it is one text, as for many models that see."""
    empty_reasoning: bool = False
    """Whether an assistant's message needs the fields for reasoning even when it has none."""
    takes_system: bool = True
    keeps_system: bool = True
    """Whether it shows the system message when the last message is not the user's, as in a tool loop."""
    takes_late_system: bool = True
    takes_repeats: bool = True
    """Whether two messages of one role may follow each other."""
    takes_empty_answer: bool = True
    takes_reasoning_alone: bool = True
    cues_after_answer: bool = True
    """Whether it starts a new turn after a last message that is the assistant's."""
    takes_user_in_loop: bool = True
    """Whether a user's message may follow calls or their results."""
    needs_question: frozenset[Opening] = frozenset()
    """The openings that it fails on, or loses a message, the tools or the cue of."""
    text_arguments: bool = False
    null_content: bool = False
    """Whether calls without text need null for their content, rather than an empty string."""
    ids: Ids = "as sent"
    """Numbered ids have the nine characters that Mistral demands. Named ones are Kimi's."""
    result_role: ResultRole = "tool"
    one_call_a_turn: bool = False
    text_beside_calls: Literal["shown", "apart", "lost"] = "shown"
    """Text that the template would drop is given a turn apart, if the template takes that."""
    stray_end: str = ""
    """What ends an assistant's message even when the next is one too, and gets no turn of its own."""
    images_in_results: bool = True
    """If not, a result's images are shown in a user's turn after the results."""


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
    ways += [replace(way, parts_only=True) for way in ways]
    wants = next((way for way in ways if shows(way, "user", "assistant", "user")), None)
    if wants is None:
        raise Unwritable("the chat template fails on a plain conversation, or drops part of it")
    wants = replace(
        wants,
        takes_system=shows(wants, "system", "user"),
        keeps_system=shows(wants, "system", "user", "assistant"),
        takes_late_system=shows(wants, "system", "system", "user", "assistant", "system", "user")
        and _cues_after(render, wants, "system"),
        takes_repeats=shows(wants, "user", "user", "assistant", "assistant", "user"),
    )
    return replace(
        wants,
        cues_after_answer=_cues_after(render, wants, "assistant"),
        takes_empty_answer=_takes(render, wants, _answer("")),
        takes_reasoning_alone=_takes(render, wants, replace(_answer(""), reasoning="Hm.")),
        needs_question=frozenset(_failing_openings(render, wants, (), (_answer("probe_answer"),))),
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
    with_text = (wants, replace(wants, text_beside_calls="apart"))
    shown = (way for way in with_text if shows(way, _CALLS[0], text="probe_text"))
    wants = next(shown, replace(wants, text_beside_calls="lost"))
    question, call, result, _, follow_up = _loop(_CALLS[:1], "").messages
    broken_into = Conversation((question, call, result, follow_up), (PROBE_TOOL,))
    return replace(
        wants,
        takes_user_in_loop=follow_up.text in render(broken_into, wants),
        needs_question=wants.needs_question.union(
            _failing_openings(render, wants, (PROBE_TOOL,), (call, result))
        ),
        stray_end=_stray_end(render, wants) if wants.text_beside_calls == "apart" else "",
    )


def shows_images_in_results(render: Render, wants: Wants) -> bool:
    """Each image must add to the prompt, and not by being printed as a dict."""
    question, call, result = _loop(_CALLS[:1], "").messages[:3]

    def prompt(images: int) -> str:
        shown = replace(result, content=(result.text, *[Image("probe")] * images))
        return render(Conversation((question, call, shown), (PROBE_TOOL,)), wants)

    one, two = prompt(1), prompt(2)
    return result.text in one and len(two) > len(one) and not _PRINTED_IMAGE.search(one)


def _takes(render: Render, wants: Wants, answer: Message) -> bool:
    return bool(render(Conversation((_user("Go."), answer, _user("More."))), wants))


def _cues_after(render: Render, wants: Wants, role: Role) -> bool:
    usual = render(Conversation((_user("More."),)), wants)
    prompt = render(Conversation((_user("Go."), Message(role, ("More.",)))), wants)
    return _last_word(prompt) == _last_word(usual)


def _failing_openings(
    render: Render, wants: Wants, tools: tuple[Tool, ...], turn: tuple[Message, ...]
) -> Iterator[Opening]:
    """Those of which the prompt holds more, or ends otherwise, once a question is added."""
    system = (Message("system", ("probe_system",)),)
    asked_later = (*turn, *[_answer("Done.")] * bool(tools), _user("More."))
    for messages in (system, turn, system + turn, asked_later, system + asked_later):
        conversation = Conversation(messages, tools)
        bare, asked = render(conversation, wants), render(with_question(conversation), wants)
        as_good = _probe_words(asked) <= _probe_words(bare) and _last_word(bare) == _last_word(asked)
        if asked and not as_good and (opening := opening_of(conversation)):
            yield opening


def _stray_end(render: Render, wants: Wants) -> str:
    messages = (_user("Go."), _answer("probe0"), _answer("probe1"), _user("probe2"))
    gaps = re.split(r"probe\d", render(Conversation(messages), wants))[1:3]
    return gaps[0] if len(gaps) == 2 and gaps[1].startswith(gaps[0]) else ""


def _user(text: str) -> Message:
    return Message("user", (text,))


def _answer(text: str) -> Message:
    return Message("assistant", (text,))


def _probe_words(prompt: str) -> set[str]:
    return set(re.findall(r"probe_[a-z_]+", prompt))


def _last_word(prompt: str) -> str:
    """It is the cue's, where there is one."""
    return "".join(re.findall(r"\w+", prompt[-100:])[-1:])


def _loop(calls: tuple[Call, ...], text: str) -> Conversation:
    """A tool loop that has ended, since some templates treat a finished one differently."""
    messages = (
        Message("user", ("Go.",)),
        Message("assistant", (text,) if text else (), calls=calls),
        *(Message("tool", (f"{call.name}_result",), call_id=call.id) for call in calls),
        Message("assistant", ("Done.",)),
        Message("user", ("More.",)),
    )
    return Conversation(messages, (PROBE_TOOL,))


def _shows_loop(prompt: str, calls: tuple[Call, ...], text: str) -> bool:
    wanted = {word for call in calls for word in _probe_words(f"{call} {call.name}_result")}
    # Gemma 4's template puts the text after the results and ends the turn there, so the model has no cue.
    in_place = text in prompt.partition(f"{calls[0].name}_result")[0]
    return wanted <= _probe_words(prompt) and in_place and not _GARBLED.search(prompt.partition("Go.")[2])
