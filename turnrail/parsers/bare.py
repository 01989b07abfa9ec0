"""Finding a call that a model began in the response, without the opener."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from turnrail.parsers.alphabet import STOP, has_control
from turnrail.parsers.description import SENTENCE_ENDS, Calls, padding

_PARAGRAPH = re.compile(f"(?<=[{re.escape(SENTENCE_ENDS)}\n]\n)(?=[^\n])")
_START = "\n\n"
"""What is taken to come before a response, so that its first line starts a paragraph."""


@dataclass(frozen=True, slots=True)
class BareHead:
    start: int
    """Includes the newlines that would have padded the opener."""
    end: int
    name: str | None
    """None while the text may yet turn out to be something else."""


class BareCalls:
    """A bare call counts only at the start of a paragraph, so `passed` must see all of the response."""

    def __init__(self, calls: Calls, names: Collection[str]) -> None:
        self._heads = calls.bare_heads
        self._names = names
        self._padding = padding(calls.open)[0]
        self._before = _START

    def restart(self) -> None:
        self._before = _START

    def passed(self, text: str) -> None:
        self._before = (self._before + text)[-len(_START) :]

    def find(self, text: str) -> BareHead | None:
        for paragraph in _PARAGRAPH.finditer(self._before + text):
            at = paragraph.start() - len(_START)
            if found := self._head(text[at:]):
                start = max(len(text[:at].rstrip("\n")), at - self._padding)
                length, name = found
                return BareHead(start, at + length, name)
        return None

    def _head(self, text: str) -> tuple[int, str | None] | None:
        """The length and the name of the head that `text` starts with."""
        undecided = False
        for lead, rest in self._heads:
            if not lead.startswith(text[: len(lead)]):
                continue
            for name in self._names:
                head = lead + name + rest
                # A head that ends with the name is whole only once a control token follows it.
                following = text[len(head) : len(head) + 1]
                if text.startswith(head) and (rest or (has_control(following) and following != STOP)):
                    return len(head), name
                undecided |= head.startswith(text)
        return (len(text), None) if undecided else None
