"""Grammars for strings and numbers, and the checks that go with them."""

from turnrail.grammar.scalars.conditions import StringLimits
from turnrail.grammar.scalars.expression import BadPattern
from turnrail.grammar.scalars.matching import format_matches, grammar_matches, pattern_matches
from turnrail.grammar.scalars.numbers import NumberLimits, number_fragment
from turnrail.grammar.scalars.strings import string_fragment

__all__ = [
    "BadPattern",
    "NumberLimits",
    "StringLimits",
    "format_matches",
    "grammar_matches",
    "number_fragment",
    "pattern_matches",
    "string_fragment",
]
