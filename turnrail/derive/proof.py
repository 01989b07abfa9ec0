"""Proving a format against a model's own template, whether it is hand-written, derived or from a file.

The template writes each probe's turn, which must pass the format's grammar and come out of its parser as it
went in. The turns are not those that derivation saw. Other probes check what that cannot: that a wrong call
is refused, that the prompt shows the tools and earlier calls, and that the thinking switch works.

A proof shows agreement with the template. It cannot show that the weights agree with their template.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from turnrail.chat import ChatError, ChatRequest, Message, ToolChoice
from turnrail.derive.channels import find_think
from turnrail.derive.rehearsal import NotAdmitted, Rehearsal
from turnrail.derive.turns import (
    ANSWER,
    QUESTION,
    RESULT,
    THOUGHT,
    Calling,
    Turns,
    assistant,
    loop,
    tool_for,
    until_stop,
    without_empty_reasoning,
)
from turnrail.parsers.syntax import Syntax
from turnrail.prompt.conversation import Conversation
from turnrail.prompt.renderer import Renderer

_PORT = "Oban, North Pier"
_ONE: Calling = ("tide_table", {"harbour": _PORT})
_AWKWARD: Calling = ("tide_table", {"harbour": 'The "Old" Quay\n  depth < 2 & falling'})
_TYPED: Calling = ("book_berth", {"berth": "007", "draught": 2.5, "nights": -3, "power": True})
_NESTED: Calling = (
    "plan_route",
    {"ports": ["Mull", "Île de Ré"], "rules": {"legs": [{"nm": 9}], "night": False}},
)
_BARE: Calling = ("list_ports", {})
_TOOLS = tuple(map(tool_for, (_ONE, _TYPED, _NESTED, _BARE)))

_AUTO = ToolChoice()
_ANSWER = assistant(text=ANSWER)
_TURNS = {
    "one call": assistant(_ONE),
    "two calls": assistant(_ONE, _TYPED),
    "typed values": assistant(_TYPED),
    "nested values": assistant(_NESTED),
    "awkward text": assistant(_AWKWARD),
    "no arguments": assistant(_BARE),
    "text before a call": assistant(_ONE, text=ANSWER),
}


@dataclass(frozen=True)
class Probe:
    name: str
    outcome: Literal["passed", "failed", "skipped"]
    detail: str = ""


@dataclass(frozen=True)
class Proof:
    probes: tuple[Probe, ...]
    sample_call: str = ""
    """One call, as the template writes it."""

    @property
    def failure(self) -> str | None:
        failed = (probe for probe in self.probes if probe.outcome == "failed")
        return next((f"the probe '{probe.name}' fails: {probe.detail}" for probe in failed), None)


class _Failed(Exception):
    pass


class _Skipped(Exception):
    pass


def prove(syntax: Syntax, renderer: Renderer, turns: Turns, template: str) -> Proof:
    """`turns` come from the template, while the prompts come from the writer that would be served."""
    prover = _Prover(syntax, renderer, turns, template)
    probes = []
    for name, check in prover.checks():
        try:
            check()
            probes.append(Probe(name, "passed"))
        except _Skipped as reason:
            probes.append(Probe(name, "skipped", str(reason)))
        except (_Failed, NotAdmitted, ChatError) as reason:
            probes.append(Probe(name, "failed", str(reason)))
    return Proof(tuple(probes), prover.sample_call())


class _Prover:
    def __init__(self, syntax: Syntax, renderer: Renderer, turns: Turns, template: str) -> None:
        self._format = syntax.format
        self._reasoning = renderer.reasoning
        self._rehearsal = Rehearsal(syntax, renderer.writer)
        self._turns = replace(turns, tools=_TOOLS if self._format.calls else ())
        self._think = find_think(self._turns, template)
        """The template's own markers, whatever the format says."""

    def checks(self) -> Iterator[tuple[str, Callable[[], None]]]:
        calls = self._format.calls is not None
        if calls:
            yield "the tools are shown", self._tools_are_shown
        yield "an answer", partial(self._round_trip, _ANSWER)
        if calls:
            yield from ((name, partial(self._round_trip, turn)) for name, turn in _TURNS.items())
            yield (
                "a required call",
                partial(self._round_trip, _TURNS["one call"], choice=ToolChoice("required")),
            )
            yield "a wrong key is refused", self._wrong_key_is_refused
            yield "the next prompt", self._next_prompt
        if self._reasoning and self._reasoning.optional:
            yield "thinking off", self._thinking_off

    def sample_call(self) -> str:
        return self._body(self._turns, _TURNS["one call"]).strip() if self._format.calls else ""

    def _tools_are_shown(self) -> None:
        prompt = self._prompt(self._turns)
        if missing := [word for word in (_NESTED[0], *_NESTED[1]) if word not in prompt]:
            raise _Failed(f"the prompt lacks {missing[0]!r}, which a tool declares")

    def _round_trip(self, message: Message, choice: ToolChoice = _AUTO) -> None:
        """With thinking off, and then on. It is skipped if the template can write the turn in neither way."""
        shown = False
        for turns in self._each_way():
            prompt = self._prompt(turns)
            written = self._written(turns, prompt, message)
            if not all(word in written for word in (message.text, *(call.name for call in message.calls))):
                continue
            if message.calls and written.find(message.text) > written.find(message.calls[0].name):
                continue  # The template moves the text after the calls, where no model writes it.
            shown = True
            try:
                self._compare(message, prompt, written, choice, thinking=turns.thinking)
            except (_Failed, NotAdmitted) as failure:
                raise _Failed(f"with thinking on, {failure}" if turns.thinking else str(failure)) from None
        if not shown:
            optional = len(message.calls) > 1 or (message.calls and message.text)
            raise (_Skipped if optional else _Failed)("the template does not write such a turn")

    def _compare(
        self, message: Message, prompt: str, written: str, choice: ToolChoice, *, thinking: bool
    ) -> None:
        request = ChatRequest((QUESTION,), self._turns.tools, choice)
        reply = self._rehearsal.play(request, prompt, written, thinking=thinking)
        texts = reply.reasoning.strip(), reply.text.strip()
        wanted = THOUGHT if THOUGHT in written else "", message.text
        # Some templates file the text ahead of a call as reasoning.
        if texts != wanted and not (message.calls and texts == (message.text, "")):
            raise _Failed(f"{written!r} is read as the reasoning {texts[0]!r} and the text {texts[1]!r}")
        calls = [(call.name, _canonical(call.arguments)) for call in reply.calls if call.complete]
        if calls != [(call.name, _canonical(call.arguments)) for call in message.calls]:
            raise _Failed(f"{written!r} is read as the calls {calls}")

    def _wrong_key_is_refused(self) -> None:
        """A grammar that took a call for free text would pass every round trip."""
        turns = self._each_way()[0]
        prompt = self._prompt(turns)
        written = self._written(turns, prompt, _TURNS["one call"]).replace("harbour", "harbor")
        try:
            self._rehearsal.play(
                ChatRequest((QUESTION,), turns.tools), prompt, written, thinking=turns.thinking
            )
        except NotAdmitted:
            return
        raise _Failed(f"the grammar admits {written!r}")

    def _next_prompt(self) -> None:
        for turns in self._each_way():
            prompt = self._prompt(replace(turns, before=loop(_ONE)))
            shown = prompt.rpartition(QUESTION.text)[2]
            if _PORT not in shown or RESULT not in shown or re.search(r"""\\"harbour|'harbour'""", shown):
                raise _Failed(f"a call and its result are shown as {shown!r}")
            self._check_mode(prompt)

    def _thinking_off(self) -> None:
        if self._rehearsal.mode(self._prompt(self._turns)) == "think":
            raise _Failed("the prompt opens reasoning all the same")

    def _check_mode(self, prompt: str) -> None:
        opens = self._think is not None and prompt.rstrip().endswith(self._think.open.strip())
        if opens and self._rehearsal.mode(prompt) != "think":
            raise _Failed(f"the prompt ends in {prompt[-40:]!r}, which is not read as reasoning")

    def _each_way(self) -> list[Turns]:
        if self._reasoning is None:
            return [self._turns]
        thinking = replace(self._turns, thinking=True)
        return [self._turns, thinking] if self._reasoning.optional else [thinking]

    def _prompt(self, turns: Turns) -> str:
        return self._rehearsal.prompt(Conversation(turns.before, turns.tools, thinking=turns.thinking))

    def _written(self, turns: Turns, prompt: str, message: Message) -> str:
        """What the model would write after `prompt`, short of its stop token."""
        self._check_mode(prompt)
        mode, think = self._rehearsal.mode(prompt), self._format.think
        if turns.thinking and mode != "response":
            reasoned = until_stop(turns.written(replace(message, reasoning=THOUGHT)), self._rehearsal.stops)
            if THOUGHT in reasoned:
                return reasoned
        body = self._body(turns, message)
        if mode == "think" and think:
            # The prompt opens reasoning that no past turn shows, so only the format can say how it closes.
            return THOUGHT + think.close + self._format.between + body
        return body

    def _body(self, turns: Turns, message: Message) -> str:
        written = until_stop(turns.written(message), self._rehearsal.stops)
        return without_empty_reasoning(written, self._format.think or self._think, self._format.between)


def _canonical(arguments: str) -> str:
    try:
        return json.dumps(json.loads(arguments), sort_keys=True, ensure_ascii=False)
    except ValueError:
        return arguments
