"""A syntax for a call's arguments. `codecs/` holds the implementations."""

from abc import abstractmethod

from turnrail.grammar.schema.json_rules import JsonRules
from turnrail.grammar.values import Schema
from turnrail.parsers.arguments import ArgumentSyntax


class Codec(ArgumentSyntax):
    """A codec is a frozen dataclass. Its reader must give valid arguments for all that its rules admit."""

    @abstractmethod
    def rules(self, json: JsonRules, schema: Schema) -> list[str]:
        """The ways to write the arguments, as EBNF. If one admits too much, clear `json.exact`."""
