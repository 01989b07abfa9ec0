"""What a grammar must know of the vocabulary and of the engine that will enforce it.

Our own engines use a *shielded* vocabulary, in which no rule about text can match a control token. A remote
engine has the stock vocabulary, where a control token is also its spelling, so the *portable* grammar keeps
those spellings out of text.
"""

import re
from collections import Counter
from functools import lru_cache
from itertools import groupby

from turnrail.chat import Caps
from turnrail.grammar.ebnf import Rules, literal, sequence
from turnrail.lazy import cached_property
from turnrail.parsers.syntax import Syntax
from turnrail.vocabulary import shared_start, spelling_pattern

SHIELD = b"\xff\x00"
"""Put before each control token's bytes. No UTF-8 holds 0xFF; rules that take any byte exclude the NUL."""

# One short prefix rules out hundreds of control tokens, and is rare in real text.
_CONTROL_PREFIXES = ("<|", "<｜")
_FEW = 3
"""A prefix is forbidden whole if more than this many groups of control tokens start with it."""
_SHORT_SERIES = 16
"""More numbered tokens than this, such as `<unused12>`, are forbidden by the start that they share."""
_NUMBERED = re.compile(r"(\D{4,})\d+\W+")


def _series(spelling: str) -> str:
    return found[1] if (found := _NUMBERED.fullmatch(spelling)) else spelling


class GrammarTarget:
    """A target lives as long as its server and is compared by identity, so it is a cheap cache key."""

    def __init__(self, syntax: Syntax, caps: Caps, *, shielded: bool) -> None:
        self.syntax = syntax
        self.caps = caps
        self.shielded = shielded
        self.marker = lru_cache(maxsize=256)(self._marker)
        """A marker as an expression. Every tool asks for the same few."""

    @cached_property
    def forbidden(self) -> tuple[str, ...]:
        """The words that text must avoid, or a stock engine could write a control token in their place."""
        if self.shielded:
            return ()
        # xgrammar never takes a stop token as text.
        controls = self.syntax.vocabulary.controls
        spellings = [spelling for spelling, token in controls.items() if token not in self.syntax.stop_ids]
        series = Counter(map(_series, spellings))

        def group(text: str) -> str:
            if text[:2] in _CONTROL_PREFIXES:
                return text[:3]
            return _series(text) if series[_series(text)] > _SHORT_SERIES else text

        groups = groupby(sorted(spellings, key=group), group)
        stems = [shared_start(group) for _, group in groups]
        counts = Counter(stem[:2] for stem in stems)
        common = tuple(prefix for prefix in _CONTROL_PREFIXES if counts[prefix] > _FEW)
        return tuple(sorted({stem[:2] if stem.startswith(common) else stem for stem in stems}))

    @cached_property
    def forbidden_stops(self) -> tuple[str, ...]:
        """On a stock vocabulary, xgrammar admits a stop token whose spelling would complete a text."""
        spellings = (self.syntax.vocabulary.decode([token]) for token in self.syntax.stop_ids)
        return tuple(word for word in spellings if not (self.shielded or self.forbids(word)))

    def verbatim(self, text: str, following: str = "") -> str:
        """A fixed text that has no escapes to break up the spelling of a control token."""
        if self.forbids(text + following) or any(stop in text + following for stop in self.forbidden_stops):
            # Only its ids tell this text from the control token that it spells.
            return sequence(*(f"Token({token})" for token in self.syntax.vocabulary.encode(text)))
        return literal(text)

    def forbids(self, text: str) -> bool:
        return self._forbidden_pattern.search(text) is not None

    @cached_property
    def _forbidden_pattern(self) -> re.Pattern[str]:
        return spelling_pattern(self.forbidden)

    def _marker(self, marker: str) -> str:
        pieces = self.syntax.pieces(marker)
        written = (literal(piece) if isinstance(piece, str) else f"Token({piece})" for piece in pieces)
        return sequence(*written)

    def any_token(self, but: tuple[int, ...] = ()) -> str:
        """One token that is no control token, and none of `but`."""
        return f"ExcludeToken({', '.join(map(str, sorted(self.syntax.vocabulary.control_ids.union(but))))})"

    def any_tokens(self, rules: Rules, but: tuple[int, ...] = ()) -> str:
        """Any number of such tokens. They may break UTF-8, and can end only where a token does."""
        return rules.add("tokens", self.any_token(but) + "*")
