"""How scalars and keys are spelled. `JsonRules` writes all that a schema says of structure around them.

    {"on": true, "at": "Oban"}      {'on': True, 'at': 'Oban'}      {on:true,at:<|"|>Oban<|"|>}

These are one value in three notations. This module has JSON's, and a codec may subclass it for its own.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from turnrail.grammar.ebnf import either, literal
from turnrail.grammar.scalars.conditions import StringLimits
from turnrail.grammar.schema.shapes import Scalar
from turnrail.grammar.target import GrammarTarget

if TYPE_CHECKING:
    from turnrail.grammar.schema.json_rules import JsonRules

_quote = json.encoder.encode_basestring


@dataclass(frozen=True)
class Notation:
    """A notation is a cache key, so it holds no state. Its methods give EBNF, and add rules to `writer`."""

    trailing_comma: ClassVar[bool] = False
    """Whether a comma may follow the last item or member."""

    def space(self, writer: "JsonRules") -> str:
        """What may stand inside brackets, and after a comma or a colon."""
        return writer.rules.add("ws", f'Regex("[ \\t\\n]{{0,{writer.target.caps.whitespace}}}")')

    def word(self, value: bool | None) -> str:
        return literal(json.dumps(value))

    def string(self, writer: "JsonRules", limits: StringLimits) -> str:
        return writer.text(limits, quoted=True, forbidden=writer.target.forbidden)

    def fixed_string(self, writer: "JsonRules", text: str) -> str:
        return either(map(literal, self.spellings(writer.target, text)))

    def constants(self, writer: "JsonRules", values: Iterable[Scalar]) -> Iterable[str]:
        """The alternatives of an enum."""
        return map(writer.constant, values)

    def key(self, writer: "JsonRules", name: str) -> str:
        """A declared key, and all that stands between it and its value."""
        spellings = [literal(spelled + ":") for spelled in self.spellings(writer.target, name)]
        return f"{either(spellings)} {writer.space}"

    def free_key(self, writer: "JsonRules", limits: StringLimits) -> str:
        """The same for a key that the model makes up."""
        return f'{self.string(writer, limits)} ":" {writer.space}'

    def sort(self, keys: list[str]) -> list[str]:
        """The order of a prompt that shows schemas with their keys sorted."""
        return sorted(keys)

    def spellings(self, target: GrammarTarget, text: str) -> list[str]:
        """A text in quotes, in each way that a model is likely to write it. These are not yet EBNF."""
        spellings = [_quote(text)] if text.isascii() else [_quote(text), json.dumps(text)]
        if any(map(target.forbids, spellings)):  # It spells a control token, unless it is escaped.
            firsts = {banned[0] for banned in target.forbidden}
            return ['"' + "".join(_escaped(c) if c in firsts else _quote(c)[1:-1] for c in text) + '"']
        return spellings


JSON = Notation()


def _escaped(letter: str) -> str:
    return f"\\u{ord(letter):04x}" if letter.isascii() else json.dumps(letter)[1:-1]
