"""The streaming parser: token ids in, events out. It takes any ids without raising."""

import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal

import regex

from turnrail.chat import ArgumentsDelta, CallEnd, CallStart, Event, Mode, ReasoningDelta, TextDelta
from turnrail.parsers.alphabet import Decoder, alphabet_of, has_control
from turnrail.parsers.arguments import ArgumentTypes, OpenCall, Waiting
from turnrail.parsers.bare import BareCalls
from turnrail.parsers.cues import last_turn
from turnrail.parsers.description import WHITESPACE
from turnrail.parsers.markers import LiveMarker, Meaning, Place
from turnrail.parsers.patterns import patterns_of, starts_call_to_no_tool
from turnrail.parsers.scanner import Patterns, Scanner
from turnrail.parsers.syntax import Syntax


class ReplyParser:
    """Starts where the prompt leaves the assistant's turn, which `mode` tells.

    Text that may be the start of a marker is held back until the next token decides. If the ids stop short of
    a stop token, it is emitted only if `cut` finds that it starts none.
    """

    def __init__(
        self,
        syntax: Syntax,
        prompt_ids: Sequence[int],
        *,
        tools: Mapping[str, ArgumentTypes] | None = None,
        answer: bool = False,
    ) -> None:
        """With `answer`, the response is JSON or text under a constraint, and not free text."""
        self._format = syntax.format
        self._alphabet = alphabet_of(syntax)
        self._tools = tools or {}
        self._has_answer = answer
        self._events: list[Event] = []
        think = self._format.think
        self._state: Callable[[], bool] = self._think if think and not think.open else self._between
        self._scanner = Scanner()
        self._padding = ""
        self._lead = ""
        """The whitespace that may still come first. It is no part of the reply, unless a marker has it."""
        self._has_thought = False
        self._reasoning: list[str] = []
        self._bare: BareCalls | None = None
        self._in_prompt = True
        """Whitespace that a template puts around its markers begins no response."""
        self._in_calls = False
        self._calls = 0
        self._call_reader: Waiting[bool]
        self._last_token = 0
        self._past_value_start = ""

        # The prompt may end in the caller's own text, where the spelling of a call or a closer is neither.
        self._look_for(patterns_of(syntax, tools=False), Place.ANSWER)
        self.mode = self._read_prompt(prompt_ids)
        self._response_place = Place.ANSWER if answer else Place.RESPONSE
        self._look_for(patterns_of(syntax, tools=bool(self._tools)), self._response_place)
        calls = self._format.calls
        if calls and calls.bare and self._tools and not answer:
            self._bare = BareCalls(calls, self._tools)
        self._decoder = Decoder(self._alphabet)

    def feed(self, token_ids: Iterable[int]) -> list[Event]:
        for token in token_ids:
            self._last_token = token
            self._read(self._decoder.decode(token))
        events, self._events = self._events, []
        return events

    def cut(self) -> list[Event]:
        """The last events of a reply that has no stop token.

        Text such as `{"name": "Ann` is held back as the start of a head. With no such tool, it is the reply.
        """
        syntax = self._alphabet.syntax
        if self.place != "calls" and starts_call_to_no_tool(syntax, self._scanner.unread, self._tools):
            self._look_for(patterns_of(syntax, tools=False), self._response_place)
            self._read("")
        return self.feed(())

    @property
    def strays(self) -> int:
        return self._scanner.strays

    @property
    def place(self) -> Literal["think", "response", "calls", "markup"]:
        """The channel that the last token ended in."""
        if self._state == self._think:
            return "markup" if has_control(self._scanner.unread) else "think"
        if self._state in (self._response, self._before_answer):
            return "markup" if has_control(self._scanner.unread) else "response"
        return "calls" if self._in_calls else "markup"

    @property
    def undecided(self) -> bool:
        """Whether text is held back that may yet be the start of the response."""
        unread = self._scanner.unread
        if not unread or self._in_calls or has_control(unread):
            return False
        return self._state == (self._before_answer if self._format.response.open else self._between)

    @property
    def overshoot(self) -> int:
        """If the last token showed that a call's arguments or the response began, how many bytes ago."""
        return self._decoder.byte_length(self._past_value_start, self._last_token)

    def _look_for(self, patterns: dict[Place, Patterns[LiveMarker]], response: Place) -> None:
        self._between_channels = patterns[Place.BETWEEN_CHANNELS]
        self._between_calls = patterns[Place.BETWEEN_CALLS]
        self._in_think = patterns[Place.THINK]
        self._ahead_of_answer = patterns[Place.BEFORE_ANSWER]
        self._in_response = patterns[response]

    def _read_prompt(self, prompt_ids: Sequence[int]) -> Mode:
        """Follow the prompt's last turn, keep the state that it leads to, and drop its events."""
        turn, lead = last_turn(self._alphabet, prompt_ids), self._format.lead
        self._read(turn)
        self._in_prompt = False
        self._events, self._reasoning, self._padding = [], [], ""
        self._lead = lead if self._state == self._between else ""
        if self._state == self._think and not turn:
            self._padding = lead
        self._scanner.unread, self._scanner.strays = "", 0  # The reader of an open call holds this scanner.
        if self._state == self._think:
            return "think"
        may_vary = self._format.response.open or (self._format.think and not self._has_thought)
        return "none" if self._state == self._between and may_vary else "response"

    def _read(self, text: str) -> None:
        scanner = self._scanner
        scanner.unread += text
        while scanner.unread:
            if self._padding and scanner.unread[0] == self._padding[0]:
                scanner.skip(1)
                self._padding = self._padding[1:]
                continue
            self._padding = ""
            if not self._state():
                return

    # Each state reads some of the text, and says whether to go on or to wait for another token.

    def _between(self) -> bool:
        character = self._scanner.unread[0]
        is_blank = character in WHITESPACE
        if is_blank and self._in_calls:
            self._scanner.skip(1)
            return True
        markers = self._between_calls if self._in_calls else self._between_channels
        found = self._next_marker(markers)
        if found and found.partial:
            return False
        if found:
            self._follow(markers, found)
        elif (is_blank and self._in_prompt) or character in self._lead:
            self._scanner.skip(1)
            self._lead = self._lead.partition(character)[2]
        elif self._format.response.open or has_control(character):
            # No grammar admits this character here. Text is passed on, and a control token is counted.
            self._emit(TextDelta, self._scanner.take(1))
        else:
            self._enter(self._response)
        return True

    def _before_answer(self) -> bool:
        found = self._next_marker(self._ahead_of_answer)
        if found is None:
            self._state = self._response
        elif not found.partial:
            self._follow(self._ahead_of_answer, found)
        return not (found and found.partial)

    def _next_marker(self, markers: Patterns[LiveMarker]) -> regex.Match[str] | None:
        found = markers.match(self._scanner.unread)
        if found and not found.partial and self._has_answer and not self._in_calls:
            # An answer may look like a call to any tool but those that may be called.
            name = found.groupdict().get("name")
            if name and name not in self._tools and not has_control(found[0]):
                return None
        return found

    def _think(self) -> bool:
        text, found = self._scanner.take_until(self._in_think)
        self._emit(ReasoningDelta, text)
        self._reasoning.append(text)
        if found:
            self._follow(self._in_think, found)
        return found is not None

    def _response(self) -> bool:
        scanner, markers = self._scanner, self._in_response
        self._past_value_start = scanner.unread
        if self._bare and (head := self._bare.find(scanner.unread)):
            marker = markers.search(scanner.unread)
            if marker is None or marker.start() >= head.start:
                self._pass_text(scanner.take(head.start))
                if head.name:
                    scanner.skip(head.end - head.start)
                    self._start_call(head.name)
                return head.name is not None
        text, found = scanner.take_until(markers)
        self._pass_text(text)
        if found:
            self._follow(markers, found)
        return found is not None

    def _call(self) -> bool:
        try:
            next(self._call_reader)
        except StopIteration as finished:
            if finished.value:  # A call that broke off gets no end.
                self._events.append(CallEnd(self._calls - 1))
            self._state = self._between
            return True
        return False

    # Changes of state.

    def _follow(self, markers: Patterns[LiveMarker], found: regex.Match[str]) -> None:
        """Pass the marker that the unread text starts with."""
        marker = markers.meaning(found)
        self._scanner.skip(len(found[0]))
        self._padding, self._lead = marker.after, ""
        self._state = self._between
        match marker.meaning:
            case Meaning.OPEN_THINK:
                self._enter(self._think)
            case Meaning.CLOSE_THINK:
                self._has_thought = True
            case Meaning.OPEN_RESPONSE:
                self._enter(self._before_answer if self._has_answer else self._response)
            case Meaning.CLOSE_THINK_AS_RESPONSE:
                # What passed for reasoning was the response. A stream cannot take it back, so it is repeated.
                self._emit(TextDelta, "".join(self._reasoning))
            case Meaning.OPEN_CALLS:
                self._in_calls = True
            case Meaning.CLOSE_CALLS:
                # A model that declined to call may go on to answer.
                self._in_calls = self._calls > 0
            case Meaning.START_CALL:
                self._start_call(found["name"])

    def _enter(self, channel: Callable[[], bool]) -> None:
        self._state, self._in_calls, self._lead = channel, False, ""
        if self._bare:
            self._bare.restart()

    def _start_call(self, name: str) -> None:
        calls = self._format.calls
        assert calls, "only a format with calls has heads"
        self._events.append(CallStart(self._calls, f"call_{secrets.token_hex(12)}", name))
        self._calls += 1
        self._past_value_start = self._scanner.unread
        types = self._tools.get(name)
        call = OpenCall(self._scanner, self._alphabet, calls.tail, types, self._emit_arguments, calls.trailer)
        self._call_reader = calls.arguments.read(call)
        self._state, self._in_calls = self._call, True

    def _pass_text(self, text: str) -> None:
        self._emit(TextDelta, text)
        if self._bare:
            self._bare.passed(text)

    def _emit(self, delta: type[ReasoningDelta | TextDelta], text: str) -> None:
        if text:
            self._events.append(delta(text))

    def _emit_arguments(self, text: str) -> None:
        if text:
            self._events.append(ArgumentsDelta(self._calls - 1, text))
