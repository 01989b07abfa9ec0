"""Tracing the text of an answer, or of a call's arguments, back to the tokens that wrote it.

A codec rewrites what the model wrote, and may hold some of it back, so the two texts do not line up:

    source     <parameter=days>\\n12\\n</parameter>
    emitted    {"days": 12

But a piece is emitted just as its source has been passed, and a value has much the same length in both. So
each piece is laid over the source that ends where the parser then stands.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from turnrail.chat import ReasoningDelta, TextDelta
from turnrail.lazy import cached_property
from turnrail.parsers.parser import ReplyParser


@dataclass(frozen=True, slots=True)
class Piece:
    call: int | None
    """The call's index, or None for the response."""
    text: str
    source_start: int
    """Where the piece before it ended. Markup may stand between there and this piece's own source."""
    source_end: int


class LocatingParser(ReplyParser):
    """Call `pieces` once, with the whole reply. Positions in the source count its decoded characters."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._source: list[str] = []
        self._token_starts: list[int] = []
        self._token_ends: list[int] = []
        self._length = 0
        self._pieces: list[Piece] = []
        super().__init__(*arguments, **options)

    def pieces(self, token_ids: Iterable[int]) -> list[Piece]:
        self.feed(token_ids)
        return self._pieces

    def tokens(self, start: int, end: int) -> range:
        """The positions of the tokens that hold any of this stretch of the source."""
        return range(bisect_right(self._token_ends, start), bisect_left(self._token_starts, end))

    def value_start(self, start: int) -> int:
        """Where the model began a value whose text begins at `start`.

        A model chooses between a number and null with the space ahead of them, or with a type in the head.
        """
        if self._type_mark and self.source.endswith(self._type_mark[1], 0, start):
            before, after = self._type_mark
            return self.source.rfind(before, 0, start - len(after)) + len(before)
        return start - 1 if self.source.endswith(" ", 0, start) else start

    @cached_property
    def source(self) -> str:
        return "".join(self._source)

    @cached_property
    def _type_mark(self) -> tuple[str, str] | None:
        """What stands on either side of the type in an argument's head, if that has one."""
        layout = self._format.calls.arguments.layout if self._format.calls else ()
        before, has_type, after = (layout[0] if layout else "").partition("{type}")
        spell = self._alphabet.spell
        return (spell(before.partition("{key}")[2]), spell(after)) if has_type else None

    def _read(self, text: str) -> None:
        if not self._in_prompt:
            self._source.append(text)
            self._token_starts.append(self._length)
            # A token that holds only the first bytes of a character belongs to that character.
            self._token_ends.append(self._length + (len(text) or 1))
            self._length += len(text)
        super()._read(text)

    def _emit(self, delta: type[ReasoningDelta | TextDelta], text: str) -> None:
        if delta is TextDelta:
            self._add(None, text)

    def _emit_arguments(self, text: str) -> None:
        self._add(self._calls - 1, text)

    def _add(self, call: int | None, text: str) -> None:
        if text and not self._in_prompt:
            start = self._pieces[-1].source_end if self._pieces else 0
            self._pieces.append(Piece(call, text, start, self._length - len(self._scanner.unread)))
