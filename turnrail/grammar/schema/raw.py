"""A raw string argument and its tail, with the slips that may stand in for that tail.

The parser ends a value at the first thing that reads as its end. So the rules keep all of those out of the
value, and offer a slip only where what the parser cuts off cannot make the value invalid.
"""

import re
from contextlib import suppress

from turnrail.grammar import texts
from turnrail.grammar.ebnf import EMPTY, digest, either, literal, sequence
from turnrail.grammar.scalars import StringLimits
from turnrail.grammar.scalars.emit import regex_rule
from turnrail.grammar.schema.json_rules import JsonRules
from turnrail.grammar.schema.scalar_budget import ScalarBudget, Unaffordable
from turnrail.lazy import cached_property
from turnrail.parsers.description import Keyed

_NEWLINE = literal("\n")


class RawStrings:
    def __init__(self, json: JsonRules, codec: Keyed) -> None:
        self._json = json
        self._rules = json.rules
        self._target = target = json.target
        self._codec = codec
        self._scalars = ScalarBudget()  # Apart, so that rules for slips leave no other value loose.
        self._tag = codec.tail.strip("\n")
        self._tail = target.marker(codec.tail)
        self._closers = () if target.syntax.has_control(codec.tail) else (codec.tail.rstrip("\n"),)

    def can_hold(self, value: str) -> bool:
        """Whether the parser would read this constant whole."""
        if any(closer in value for closer in self._closers):
            return False
        head = rf"(^|\n|{re.escape(self._tag)}){self._codec.head_pattern}"
        return not (self._codec.loose_tail and re.search(head, value + "\n"))

    def with_tail(self, limits: StringLimits) -> list[str]:
        """The ways to write a string within the limits, and to end it."""
        codec, plain = self._codec, limits == StringLimits()
        if plain and codec.loose_tail:
            return [self._free_text, EMPTY]
        if plain and not self._target.shielded and isinstance(self._target.syntax.pieces(codec.tail)[0], int):
            return [sequence(self._target.any_tokens(self._rules), self._endings)]
        forbidden = self._target.forbidden + self._closers + ((codec.key_start,) if codec.loose_tail else ())
        text = self._json.text(limits, quoted=False, forbidden=forbidden)
        if not self._slips or limits == StringLimits(max_length=limits.max_length):
            return [sequence(text, self._endings)]
        return [sequence(text, self._tail), *self._slipping(limits, text)]

    def _slipping(self, limits: StringLimits, text: str) -> list[str]:
        """The values that may end in a slip: those whose limits are met before anything like markup."""
        with suppress(Unaffordable):
            line = self._scalars.string(limits, quoted=False, forbidden=(*self._target.forbidden, "\n", "<"))
            # If it is the same text, the limits already mask a slip at its first character.
            if line and line.exact and line.expression != text:
                onward = [self._endings]
                if self._codec.loose_tail and limits == StringLimits(limits.min_length):
                    onward.append(sequence(_NEWLINE, self._free_text))
                return [sequence(self._json.adopt(line), either(onward))]
        return []

    @cached_property
    def _endings(self) -> str:
        return either([self._tail, *self._slips])

    @cached_property
    def _slips(self) -> list[str]:
        if self._codec.loose_tail:
            # A misspelt tag passes as text here, and the parser cuts it off.
            return [literal(text) for text in ("\n", self._tag, self._tag + "\n")]
        return [self._target.marker(tail) for tail in self._codec.other_tails]

    @cached_property
    def _free_text(self) -> str:
        """Any text under a loose tail, with its ending.

        The body stops where a head may begin. If more follows that head on its line, it is a quotation, and
        the value goes on. On the line below a closing tag it is always the next argument.
        """
        rules, tag = self._rules, literal(self._tag)
        start, end = self._codec.key_start, self._codec.key_end.rstrip("\n")
        forbidden = (*self._target.forbidden, self._tag + start)
        name = f"raw_{digest(repr(forbidden))}"
        quoted = f"{name}_quoted"
        key = regex_rule(rules, "key", rf"[^<{end}\n]*")
        rest = texts.one_line(rules, (*texts.stems(self._target.forbidden), self._tag + start), matching=".+")
        onward = either([self._endings, sequence(_NEWLINE, name), sequence(tag, quoted)])
        rules.define(quoted, sequence(literal(start), key, literal(end), rest, onward))
        # The body cannot end in the tag, which is how a quotation is kept from the line below one.
        body = texts.lines(rules, forbidden, starts=(self._tag, start), unless_last=self._tag)
        endings = [self._tail, *self._slips]
        after = [*endings, *(sequence(tag, way) for way in [*endings, quoted]), sequence(_NEWLINE, quoted)]
        return rules.define(name, f"{body} {either(after)} | {quoted}")
