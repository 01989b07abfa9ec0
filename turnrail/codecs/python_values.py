"""An array or an object of a keyed argument as a Python literal: `['Oban', True]` is `["Oban", true]`.

The argument's tail is found first, as for any other value, and the text before it is then converted.
"""

from dataclasses import dataclass, replace

from turnrail.codecs.python_literals import PythonNotation, PythonReader
from turnrail.grammar.scalars.conditions import StringLimits
from turnrail.grammar.schema.json_rules import JsonRules
from turnrail.grammar.target import GrammarTarget
from turnrail.parsers.arguments import OpenCall, Waiting
from turnrail.parsers.scanner import Scanner


@dataclass(frozen=True)
class _OneLineStrings(PythonNotation):
    """As in JSON and in `repr`, no string holds a raw newline. So none can spell a tail that has one."""

    def string(self, writer: JsonRules, limits: StringLimits) -> str:
        return self.quoted_keys(writer, limits)

    def spellings(self, target: GrammarTarget, text: str) -> list[str]:
        return [spelled for spelled in super().spellings(target, text) if "\n" not in spelled]


PYTHON_VALUES = _OneLineStrings()


class LiteralConverter(PythonReader):
    """Takes one literal in pieces. Text that is no part of a literal passes unchanged."""

    def __init__(self, call: OpenCall) -> None:
        self._converted: list[str] = []
        super().__init__(replace(call, scanner=Scanner(), emit=self._converted.append))
        self._reader: Waiting[bool] | None = self.value()
        self._whole = False
        self._lacks_comma = False

    def add(self, text: str) -> str:
        """The JSON text that has become certain."""
        self._scanner.unread += text
        if self._reader:
            try:
                next(self._reader)
            except StopIteration as finished:
                self._reader, self._whole = None, finished.value
        if not self._reader:
            self._converted.append(self._scanner.take(len(self._scanner.unread)))
        converted = "".join(self._converted)
        self._converted.clear()
        return converted

    @property
    def well_formed(self) -> bool:
        return self._whole and not self._lacks_comma

    def _another(self, closer: str, *, first: bool) -> Waiting[bool]:
        # `[1 2]` may have been meant as a string.
        self._lacks_comma |= not first and (yield from self._next_visible()) not in (",", closer)
        return (yield from super()._another(closer, first=first))
