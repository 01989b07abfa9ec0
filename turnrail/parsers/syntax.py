"""A format bound to a real vocabulary."""

import json
from collections.abc import Iterable
from functools import cached_property

from turnrail.parsers.description import HOLES, WHITESPACE, BadDescription, Channel, ReplyFormat, padding
from turnrail.parsers.json_text import could_begin_json
from turnrail.vocabulary import Vocabulary, shared_start, spelling_pattern


class Syntax:
    def __init__(self, format: ReplyFormat, vocabulary: Vocabulary, end_ids: Iterable[int] = ()) -> None:
        for spelling in format.controls + format.stops:
            if spelling not in vocabulary.controls:
                raise BadDescription(f"the vocabulary has no control token {spelling}")
        self.format = format
        self.vocabulary = vocabulary
        self.controls = {spelling: vocabulary.controls[spelling] for spelling in format.controls}
        stops = [vocabulary.controls[stop] for stop in format.stops]
        ends = [token for token in end_ids if token not in self.controls.values()]
        self.stop_ids = tuple(dict.fromkeys([*stops, *ends]))
        self._spellings = spelling_pattern(format.controls)

    def pieces(self, marker: str) -> list[str | int]:
        """A marker as runs of text and control ids."""
        pieces = enumerate(self._spellings.split(marker))
        return [self.controls[piece] if position % 2 else piece for position, piece in pieces if piece]

    def has_control(self, marker: str) -> bool:
        return self._spellings.search(marker) is not None

    def starts_with_control(self, marker: str) -> bool:
        return self._spellings.match(marker) is not None

    def key_spellings(self, key: str) -> list[tuple[int, ...]]:
        """The ids from a key's first letter to past its end: as an argument, and as a member of JSON."""
        calls = self.format.calls
        in_json = tuple(self.vocabulary.encode(json.dumps(key, ensure_ascii=False)[1:] + ":"))
        return [*(calls.arguments.key_spellings(key, self.vocabulary) if calls else ()), in_json]

    @cached_property
    def closers(self) -> tuple[tuple[int, ...], ...]:
        """The markers that bring a turn nearer its end, as ids, the outermost first."""
        format, calls = self.format, self.format.calls
        # The response's closer may end reasoning too, but only as a slip.
        outer = format.end, (format.think or Channel()).close, format.response.close
        markers = [padding(marker)[1] for marker in outer]
        if calls:
            markers += calls.arguments.closers_in(self)
            markers += [padding((calls.preamble or Channel()).close)[1], calls.close]
            # Whitespace that the closer shares with the way to another call is forced before the two part.
            shared = shared_start([calls.close, (calls.separator or "") + calls.heads[0]])
            forced = len(shared) - len(shared.lstrip(WHITESPACE))
            markers += [calls.close[forced:]] if forced else []
            markers.append(calls.tail)
            markers += calls.arguments.closers
            # A marker that is a piece of JSON would also fit inside a value, and lead deeper into it.
            opener = calls.open.lstrip(WHITESPACE)
            markers += [] if could_begin_json(opener) else [opener]
            after_ids = (HOLES.split(head.partition("{id}")[2])[0] for head in calls.heads)
            markers += filter(self.starts_with_control, after_ids)
        return tuple(tuple(self.vocabulary.encode_markup(marker)) for marker in markers if marker.strip())
