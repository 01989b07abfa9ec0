"""A response that is bare text under a constraint: one of some strings, a regex or a Lark grammar.

A regex or a grammar gets the rules and the check of a free-text tool's input, without the quotes.
"""

import re
from hashlib import blake2b

from turnrail.chat import Refusal, TextAnswer, TextGrammar
from turnrail.grammar.ebnf import Fragment, Rules
from turnrail.grammar.scalars.conditions import StringLimits, strings_within
from turnrail.grammar.scalars.expression import BadPattern
from turnrail.grammar.scalars.matching import grammar_matches
from turnrail.grammar.scalars.strings import MAX_BREADTH, string_fragment
from turnrail.grammar.schema import limits
from turnrail.grammar.schema.validator import Violation, check_text
from turnrail.grammar.target import GrammarTarget
from turnrail.parsers.description import WHITESPACE
from turnrail.parsers.markers import answer_start_markers

_CHOICES_SHOWN = 8


class AllowedText:
    """What a `TextAnswer` allows, once that has been found sound. It stands where a `Schema` would."""

    def __init__(self, answer: TextAnswer) -> None:
        self._allowed, self._param = answer.allowed, answer.param
        source = repr(answer.allowed).encode()
        self.digest = blake2b(source, digest_size=12).hexdigest()
        if isinstance(answer.allowed, TextGrammar):
            self._grammar_fragment(answer.allowed, forbidden=())
        elif len(answer.allowed) > limits.MAX_ENUM_VALUES or len(source) > limits.MAX_BYTES:
            most = f"{limits.MAX_ENUM_VALUES} strings, of {limits.MAX_BYTES} bytes in all"
            raise self._refusal(f"a choice may have at most {most}")

    def summary(self) -> str:
        if isinstance(self._allowed, TextGrammar):
            return f"text that follows a {self._allowed.syntax} grammar"
        more = " | ..." if len(self._allowed) > _CHOICES_SHOWN else ""
        return " | ".join(map(repr, self._allowed[:_CHOICES_SHOWN])) + more

    def violation(self, text: str) -> Violation | None:
        if isinstance(self._allowed, TextGrammar):
            return check_text(text, self._allowed, "$")
        return None if text in self._allowed else Violation("choice", "$", "it is none of the strings")

    def may_match(self, pattern: str) -> bool:
        """Whether the pattern is found in any allowed text. It errs toward yes."""
        if isinstance(self._allowed, TextGrammar):
            both = StringLimits(patterns=(pattern,), grammar=self._allowed)
            return bool(strings_within(both, MAX_BREADTH).automaton)
        return any(map(re.compile(pattern).search, self._allowed))

    def fragment(self, target: GrammarTarget, *, tools: bool) -> Fragment:
        """The rules of the text. It never starts with a marker, which the parser would take for markup."""
        markers = [
            marker
            for marker in answer_start_markers(target.syntax, tools=tools)
            if self.may_match(f"^[{WHITESPACE}]*{marker.text_pattern()}")
        ]
        allowed = self._allowed
        for marker in markers:
            # A grammar can be narrowed to avoid a fixed word. Doing so to a choice would drop a label.
            if marker.has_holes or not isinstance(allowed, TextGrammar):
                problem = f"it allows a text that this model's format would read as {marker.text!r}"
                raise self._refusal(problem, code="unsupported_field")
        if isinstance(allowed, TextGrammar):
            words = tuple(marker.text for marker in markers)
            return self._grammar_fragment(allowed, target.forbidden + target.forbidden_stops + words)
        rules = Rules()
        return Fragment(rules.add("choice", " | ".join(map(target.verbatim, allowed))), rules, exact=True)

    def _grammar_fragment(self, grammar: TextGrammar, forbidden: tuple[str, ...]) -> Fragment:
        try:
            fragment = string_fragment(StringLimits(grammar=grammar), quoted=False, forbidden=forbidden)
            grammar_matches(grammar, "")  # The final check has limits of its own, which must refuse now too.
        except BadPattern as error:
            raise self._refusal(f"invalid {grammar.syntax} grammar: {error}") from None
        if fragment is None:
            unless = " without spelling a marker or a control token of this model" if forbidden else ""
            raise self._refusal(f"no text can match it{unless}")
        return fragment

    def _refusal(self, problem: str, code: str = "invalid_value") -> Refusal:
        return Refusal(f"{self._param}: {problem}", self._param, code=code)
