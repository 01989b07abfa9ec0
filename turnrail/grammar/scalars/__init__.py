"""Grammars for strings and numbers, and the checks that go with them.

`patterns` and `lark` read a source into an `expression` tree, which `determinize` turns into an `automaton`.
For `strings`, `conditions` intersects the automata of all limits, `spelling` adds JSON's escapes, and `emit`
or `counting` writes the rules. `numbers` builds on `numerals` and `multiples`. `matching` checks final text.
"""

from turnrail.grammar.scalars.conditions import StringLimits
from turnrail.grammar.scalars.expression import BadPattern
from turnrail.grammar.scalars.matching import (
    Verdict,
    format_verdict,
    grammar_matches,
    pattern_matches,
    pattern_verdict,
)
from turnrail.grammar.scalars.multiples import as_written, is_multiple
from turnrail.grammar.scalars.numbers import NumberLimits, number_fragment
from turnrail.grammar.scalars.strings import string_fragment

__all__ = [
    "BadPattern",
    "NumberLimits",
    "StringLimits",
    "Verdict",
    "as_written",
    "format_verdict",
    "grammar_matches",
    "is_multiple",
    "number_fragment",
    "pattern_matches",
    "pattern_verdict",
    "string_fragment",
]
