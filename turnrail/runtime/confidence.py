"""The model's probability for each value of a reply.

It is the product of the probabilities of the tokens in which the model chose that value:

    {"  total  ":  _  12  .  5  ,  _"  city  ":  _"  New  _York  "}
                   ^^^^^^^^^^^                   ^^^^^^^^^^^^^^^^^^

A string includes the token that closes it, since "New York" and "New York City" differ in that choice alone.
A number does not: the comma or brace after it mostly says whether another key follows. Keys, other markup and
forced tokens do not count either. docs/confidence.md compares this with other formulas.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby
from operator import attrgetter

from turnrail.chat import Confidence
from turnrail.parsers.json_leaves import Leaf, leaves
from turnrail.parsers.locating import LocatingParser, Piece
from turnrail.runtime.prepare import Prepared
from turnrail.runtime.repeats import RepeatedKeys

_DIGITS = 6
"""Significant digits. Engines' probabilities differ from run to run in later ones."""


@dataclass(frozen=True, slots=True)
class WrittenValue:
    call: int | None
    leaf: Leaf
    tokens: range
    """Their positions in the reply."""


def confidences(
    prepared: Prepared, ids: Sequence[int], logprobs: Sequence[float], call_ids: Mapping[int, str]
) -> tuple[Confidence, ...]:
    """`logprobs` ends where the model stopped. A value that the server finished for it gets zero."""
    found = []
    for value in written_values(prepared, ids):
        start, stop = value.tokens.start, value.tokens.stop
        probability = min(math.exp(sum(logprobs[start:stop])), 1.0) if stop <= len(logprobs) else 0.0
        call_id = None if value.call is None else call_ids[value.call]
        found.append(Confidence(call_id, value.leaf.pointer, float(f"{probability:.{_DIGITS}g}")))
    return tuple(found)


def written_values(prepared: Prepared, ids: Sequence[int]) -> Iterator[WrittenValue]:
    """Each value that the reply has whole. A text answer is one value."""
    parser, demand = prepared.parser_of(LocatingParser), prepared.demand
    pieces = parser.pieces(ids)
    stopped = bool(ids) and ids[-1] in prepared.stop_ids
    for call, group in groupby(pieces, attrgetter("call")):
        if call is not None or demand.json_answer:
            text = _Text(_as_sent(prepared, list(group)))
            for leaf in leaves(text.joined, whole=stopped):
                if leaf.end > len(prepared.written):
                    start, end = text.source_of(leaf)
                    yield WrittenValue(call, leaf, parser.tokens(parser.value_start(start), end))
        elif demand.answer and stopped:
            text = _Text(list(group))
            leaf = Leaf((), 0, len(text.joined))
            yield WrittenValue(None, leaf, parser.tokens(text.start_of(0), text.end_of(leaf.end) + 1))


def _as_sent(prepared: Prepared, pieces: list[Piece]) -> list[Piece]:
    """The JSON as its reader has it: with its start from the prompt, and without keys that were left out."""
    repeats = RepeatedKeys(prepared.blueprint.repeatable, prepared.written)
    kept = [replace(piece, text=repeats.feed(piece.text)) for piece in pieces]
    return [Piece(None, prepared.written, 0, 0), *kept]


class _Text:
    """Pieces as one text, whose positions can be found in the source."""

    def __init__(self, pieces: list[Piece]) -> None:
        self._pieces = pieces
        self._ends = list(accumulate(len(piece.text) for piece in pieces))
        self.joined = "".join(piece.text for piece in pieces)

    def source_of(self, leaf: Leaf) -> tuple[int, int]:
        """A string ends one character after its text, be that a quotation mark or the start of a tail."""
        is_string = self.joined[leaf.start] == '"'
        return self.start_of(leaf.start), self.end_of(leaf.end - is_string) + is_string

    def start_of(self, position: int) -> int:
        return self._in_piece(bisect_right(self._ends, position), position)

    def end_of(self, position: int) -> int:
        return self._in_piece(bisect_left(self._ends, position), position)

    def _in_piece(self, index: int, position: int) -> int:
        piece = self._pieces[index]
        return max(piece.source_start, piece.source_end - (self._ends[index] - position))
