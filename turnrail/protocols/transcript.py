"""A conversation under construction, for protocols that split one assistant turn into several entries."""

from collections.abc import Iterable

from turnrail.chat import Call, Image, Message


class Transcript:
    """Whatever the assistant says between two other messages becomes one message."""

    def __init__(self) -> None:
        self._messages: list[Message] = []
        self._in_assistant_turn = False
        self._reasoning: list[str] = []
        self._parts: list[str | Image] = []
        self._calls: list[Call] = []

    def add(self, message: Message) -> None:
        self._end_turn()
        self._messages.append(message)

    def assistant(
        self, *, reasoning: str = "", parts: Iterable[str | Image] = (), calls: Iterable[Call] = ()
    ) -> None:
        self._in_assistant_turn = True
        self._reasoning.append(reasoning)
        self._parts += parts
        self._calls += calls

    def finish(self) -> tuple[Message, ...]:
        self._end_turn()
        return tuple(self._messages)

    def _end_turn(self) -> None:
        if self._in_assistant_turn:
            reasoning = "\n\n".join(filter(None, self._reasoning)) or None
            calls = tuple(self._calls)
            self._messages.append(Message("assistant", tuple(self._parts), reasoning=reasoning, calls=calls))
        self._in_assistant_turn = False
        self._reasoning, self._parts, self._calls = [], [], []
