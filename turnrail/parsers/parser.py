"""The streaming parser: token ids in, events out. It takes any ids without raising."""

import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal

import regex

from turnrail.chat import ArgumentsDelta, CallEnd, CallStart, Event, Mode, ReasoningDelta, TextDelta
from turnrail.parsers.alphabet import STOP, has_control, without_controls
from turnrail.parsers.arguments import ArgumentTypes, JsonScanner, KeyedValue, member_start
from turnrail.parsers.bare import BareCalls
from turnrail.parsers.markers import MarkerSet, Sign, markers_of
from turnrail.parsers.syntax import Syntax

Place = Literal["think", "response", "calls", "markup"]


class ReplyParser:
    """Starts where the prompt leaves the assistant's turn, which `mode` tells.

    Text that may be the start of a marker is held back until the next token decides. If the ids stop short of
    a stop token, it is never emitted.
    """

    def __init__(
        self,
        syntax: Syntax,
        prompt_ids: Sequence[int],
        *,
        tools: Mapping[str, ArgumentTypes] | None = None,
        json_answer: bool = False,
    ) -> None:
        self.strays = 0
        """Control tokens that were part of no marker, and were left out. The grammar allows none."""
        self._format = syntax.format
        self._tools = tools or {}
        self._json_answer = json_answer
        self._events: list[Event] = []
        self._state: Callable[[], bool] = self._between
        self._buffer = ""
        self._padding = 0
        self._thought = False
        self._reasoning: list[str] = []
        self._bare: BareCalls | None = None
        self._in_calls = False
        self._calls = 0
        self._members = 0
        self._closing = ""
        self._types: ArgumentTypes | None = None
        self._scanner = JsonScanner()
        self._value: KeyedValue
        self._value_ends: MarkerSet
        self._later_ends: MarkerSet
        self._last_token = 0
        self._past_value_start = ""

        self._markers = markers_of(syntax, False)
        self.mode = self._read_prompt(syntax, prompt_ids)
        self._markers = markers_of(syntax, bool(self._tools))
        calls = self._format.calls
        if calls and calls.bare and self._tools and not json_answer:
            self._bare = BareCalls(calls, self._tools)
        self._decoder = self._markers.alphabet.decoder()

    def feed(self, token_ids: Iterable[int]) -> list[Event]:
        for token in token_ids:
            self._last_token = token
            self._read(self._decoder.decode(token))
        events, self._events = self._events, []
        return events

    @property
    def place(self) -> Place:
        """The channel that the last token ended in."""
        if self._state == self._think:
            return "markup" if has_control(self._buffer) else "think"
        if self._state == self._response:
            return "markup" if has_control(self._buffer) else "response"
        return "calls" if self._in_calls else "markup"

    @property
    def overshoot(self) -> int:
        """If the last token began a call's arguments or the response, how many of its bytes lie in them."""
        return self._decoder.byte_length(self._past_value_start, self._last_token)

    def _read_prompt(self, syntax: Syntax, prompt_ids: Sequence[int]) -> Mode:
        self._read(self._last_turn(syntax, prompt_ids))
        self._events, self._buffer, self._padding, self.strays = [], "", 0, 0
        self._reasoning.clear()
        if self._state == self._think:
            return "think"
        undecided = self._format.response.open or (self._format.think and not self._thought)
        return "none" if self._state == self._between and undecided else "response"

    def _last_turn(self, syntax: Syntax, prompt_ids: Sequence[int]) -> str:
        if not self._format.turn:
            return ""
        alphabet = self._markers.alphabet
        opener, first = alphabet.spell(self._format.turn), syntax.pieces(self._format.turn)[0]
        for start in reversed(range(len(prompt_ids))):
            # Every token gives at least a character, so this slice covers the opener.
            if prompt_ids[start] == first and (
                alphabet.decoder().decode_all(prompt_ids[start : start + len(opener)]).startswith(opener)
            ):
                return alphabet.decoder().decode_all(prompt_ids[start:]).removeprefix(opener)
        return ""

    def _read(self, text: str) -> None:
        self._buffer += text
        while self._buffer:
            if self._padding and self._buffer[0] == "\n":
                self._buffer = self._buffer[1:]
                self._padding -= 1
                continue
            self._padding = 0
            if not self._state():
                return

    # Each state reads the buffer, and says whether to go on or to wait for another token.

    def _between(self) -> bool:
        markers = self._markers.among_calls if self._in_calls else self._markers.between
        found = markers.match(self._buffer)
        if found and found.partial:
            return False
        if found:
            self._follow(markers, found)
        elif has_control(self._buffer[0]):
            self.strays += 1
            self._buffer = self._buffer[1:]
        elif self._format.response.open:
            self._emit(TextDelta, self._buffer[0])
            self._buffer = self._buffer[1:]
        else:
            self._enter(self._response)
        return True

    def _think(self) -> bool:
        markers = self._markers.in_think
        text, found = self._take_until(markers)
        self._emit(ReasoningDelta, text)
        self._reasoning.append(text)
        if found:
            self._follow(markers, found)
        return found is not None

    def _response(self) -> bool:
        self._past_value_start = self._buffer
        # A JSON answer may quote a call's opener, and no call can follow it anyway.
        markers = self._markers.in_answer if self._json_answer else self._markers.in_response
        if self._bare and (head := self._bare.find(self._buffer)):
            marker = markers.search(self._buffer)
            if marker is None or marker.start() >= head.start:
                self._pass_text(self._take(head.start))
                if head.name:
                    self._buffer = self._buffer[head.end - head.start :]
                    self._start_call(head.name)
                return head.name is not None
        text, found = self._take_until(markers)
        self._pass_text(text)
        if found:
            self._follow(markers, found)
        return found is not None

    def _json_arguments(self) -> bool:
        end = self._scanner.end_in(self._buffer)
        self._emit_arguments(self._buffer[:end])
        self._buffer = "" if end is None else self._buffer[end:]
        if end is not None:
            self._state = self._in_call
            if not (self._format.calls and self._format.calls.tail):
                self._end_call()
        return True

    def _in_call(self) -> bool:
        markers = self._markers.in_call
        found = markers.match(self._buffer)
        if found is None:
            self._state = self._between  # The call is broken, and gets no end.
        elif found.partial:
            return False
        else:
            self._buffer = self._buffer[found.end() :]
            match markers.meaning(found)[0]:
                case Sign.MEMBER:
                    self._start_member(found)
                case Sign.WHOLE:
                    self._start_json()
                case Sign.TAIL:
                    self._end_call()
        return True

    def _keyed_value(self) -> bool:
        text, found = self._take_until(self._value_ends)
        if text:
            self._value_ends = self._later_ends
            self._emit_arguments(self._value.add(text))
        if found and found[0] == STOP:
            self._state = self._between
        elif found:
            self._emit_arguments(self._value.close())
            self._buffer = self._buffer[len(found[0]) :]
            self._state = self._in_call
        return found is not None

    # Changes of state.

    def _follow(self, markers: MarkerSet, found: regex.Match[str]) -> None:
        """Pass the marker that the buffer starts with."""
        sign, self._padding = markers.meaning(found)
        self._buffer = self._buffer[len(found[0]) :]
        self._state = self._between
        match sign:
            case Sign.THINK:
                self._enter(self._think)
            case Sign.THOUGHT:
                self._thought = True
            case Sign.RESPONSE:
                self._enter(self._response)
            case Sign.ANSWERED:
                # What passed for reasoning was the response. A stream cannot take it back, so it is repeated.
                self._emit(TextDelta, "".join(self._reasoning))
            case Sign.CALLS:
                self._in_calls = True
            case Sign.CALLED:
                # A model that declined to call may go on to answer.
                self._in_calls = self._calls > 0
            case Sign.HEAD:
                self._start_call(found["name"])

    def _enter(self, channel: Callable[[], bool]) -> None:
        self._state, self._in_calls = channel, False
        if self._bare:
            self._bare.restart()

    def _start_call(self, name: str) -> None:
        self._events.append(CallStart(self._calls, f"call_{secrets.token_hex(12)}", name))
        self._calls += 1
        self._in_calls = True
        self._types = self._tools.get(name)
        self._past_value_start = self._buffer
        if self._format.calls and self._format.calls.keyed:
            self._members, self._closing, self._state = 0, "{}", self._in_call
        else:
            self._start_json()

    def _start_json(self) -> None:
        self._scanner, self._closing, self._state = JsonScanner(), "", self._json_arguments

    def _start_member(self, head: regex.Match[str]) -> None:
        codec = self._format.calls and self._format.calls.keyed
        assert codec, "only a keyed format has member heads"
        key = codec.unescape(head["key"])
        self._value_ends = self._markers.in_value(key, at_start=True)
        self._later_ends = self._markers.in_value(key, at_start=False)
        self._emit_arguments(member_start(key, first=not self._members))
        self._value = KeyedValue(codec, key, head.groupdict().get("type"), self._types)
        self._members, self._closing, self._state = self._members + 1, "}", self._keyed_value

    def _end_call(self) -> None:
        self._emit_arguments(self._closing)
        self._events.append(CallEnd(self._calls - 1))
        self._state = self._between

    def _take_until(self, markers: MarkerSet) -> tuple[str, regex.Match[str] | None]:
        """Take the text ahead of anything that may be a marker, and give the marker if it is whole."""
        found = markers.search(self._buffer)
        text = self._take(found.start() if found else len(self._buffer))
        return text, None if found is None or found.partial else found

    def _take(self, length: int) -> str:
        text, self._buffer = self._buffer[:length], self._buffer[length:]
        plain = without_controls(text)
        self.strays += len(text) - len(plain)
        return plain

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
