"""The rules of a keyed argument's string, from past its head to past its tail.

They keep out of the value all that `raw_values.py` reads as its end. They offer a slip in place of the tail
only where the text that the reader cuts off cannot make the value invalid.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from turnrail.codecs.raw_values import CDATA
from turnrail.grammar import texts
from turnrail.grammar.ebnf import EMPTY, digest, either, literal, sequence
from turnrail.grammar.scalars.conditions import StringLimits
from turnrail.grammar.scalars.emit import regex_rule
from turnrail.grammar.schema.json_rules import JsonRules
from turnrail.grammar.schema.scalar_budget import ScalarBudget, Unaffordable
from turnrail.lazy import cached_property

if TYPE_CHECKING:
    from turnrail.codecs.inline_tail import InlineTail
    from turnrail.codecs.keyed import Keyed

_NEWLINE = literal("\n")


class RawStrings:
    def __init__(self, json: JsonRules, codec: "Keyed") -> None:
        self._json = json
        self._rules = json.rules
        self._target = target = json.target
        self._codec = codec
        self._scalars = ScalarBudget()  # Its own, so that rules for slips use up no other value's budget.
        self._tag = codec.tail.strip("\n")
        self._tail = target.marker(codec.tail)
        self._inline = codec.inline_tail(target.syntax)
        self._inline_wrapped = codec.inline_tail(target.syntax, wrapped=True)
        on_a_line = not (self._inline or target.syntax.has_control(codec.tail))
        self._closers = (codec.tail.rstrip("\n"),) if on_a_line else ()
        self._openers = (CDATA.open,) if codec.cdata else ()

    def wrappings(self, value: str) -> Iterator[tuple[str, str]]:
        """What may stand on either side of a constant, so that the parser reads it whole."""
        head = rf"(^|\n|{re.escape(self._tag)}){self._codec.head_pattern}"
        reads_as_head = self._codec.loose_tail and re.search(head, value + "\n")
        if not (reads_as_head or value.startswith(self._openers) or self._ends_early(value, self._inline)):
            yield EMPTY, EMPTY
        if self._codec.cdata and not self._ends_early(value, self._inline_wrapped):
            yield self._target.marker(CDATA.open), self._target.marker(CDATA.close)

    def _ends_early(self, value: str, inline: "InlineTail | None") -> bool:
        return any(word in value for word in (inline.unwritable if inline else self._closers))

    def with_tail(self, limits: StringLimits) -> list[str]:
        """The ways to write a string within the limits, and to end it."""
        ways = self._bare(limits)
        if self._codec.cdata:
            opener, closer = self._target.marker(CDATA.open), self._target.marker(CDATA.close)
            ways.append(sequence(opener, self._text(limits, self._inline_wrapped, ()), closer, self._tail))
        return ways

    def _text(self, limits: StringLimits, inline: "InlineTail | None", without: tuple[str, ...]) -> str:
        forbidden = self._target.forbidden + without
        if inline and limits == StringLimits():
            return texts.lines(self._rules, forbidden + inline.unwritable, unless_first=inline.committed)
        # Limits multiply the states that keep a word out, so the shorter words serve here.
        return self._json.text(
            limits, quoted=False, forbidden=forbidden + (inline.commitments if inline else ())
        )

    def _bare(self, limits: StringLimits) -> list[str]:
        codec, plain = self._codec, limits == StringLimits()
        if plain and codec.loose_tail:
            return [self._free_text, EMPTY]
        ends_at_token = isinstance(self._target.syntax.pieces(codec.tail)[0], int)
        if plain and ends_at_token and not (self._target.shielded or codec.cdata):
            return [sequence(self._target.any_tokens(self._rules), self._endings)]
        without = self._closers + self._openers + ((codec.key_start,) if codec.loose_tail else ())
        text = self._text(limits, self._inline, without)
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
