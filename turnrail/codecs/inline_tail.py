r"""A tail of ordinary text that follows its value on the same line.

    <parameter name="page">End it with </parameter>
    and go on.</parameter>
    <parameter name="days">2</parameter>
    </invoke>

The value of `page` is "End it with </parameter>\nand go on.". A tail counts only where a *follower* comes
after it: the start of the next argument, or the call's tail. So that pair is all that a value cannot hold.

The price is that the mask cannot object to a wrong follower until it is nearly whole, and what was written
of it would stay in the value. Most values hold no markup and need no such freedom. So until a value has had a
tag of its own, a tail is final once anything like a follower begins, and the mask steers from there.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

from turnrail.grammar.target import GrammarTarget
from turnrail.lazy import cached_property
from turnrail.parsers.syntax import Syntax

_TAG_ON_A_LINE = re.compile(r"\n<.+\n")
_QUOTING = re.compile(r"""["'\\]""")
_ONLY_IN_STRINGS = r"[^\w\s{}\[\](),:.+-]"
"""A character that JSON and Python literals have nowhere but in a string, which holds no raw newline."""
_BEYOND_LITERALS = re.compile(rf"{_ONLY_IN_STRINGS}\n|\n{_ONLY_IN_STRINGS}")


def is_inline(tail: str, syntax: Syntax) -> bool:
    return not (syntax.has_control(tail) or _TAG_ON_A_LINE.fullmatch(tail))


@dataclass(frozen=True)
class InlineTail:
    syntax: Syntax
    tail: str
    followers: tuple[str, ...]
    closer: str = ""
    """What closes a wrapped value, ahead of the tail."""

    @cached_property
    def endings(self) -> tuple[str, ...]:
        """The markers at which the reader ends a value."""
        return tuple(self.closer + self.tail + follower for follower in self.followers)

    @cached_property
    def unwritable(self) -> tuple[str, ...]:
        """The endings that text could spell."""
        return tuple(ending for ending in self.endings if not self.syntax.has_control(ending))

    @cached_property
    def commitments(self) -> tuple[str, ...]:
        """The tail with the first visible character of each follower, where that is text."""
        parts = ((follower.removesuffix(follower.lstrip()), follower.lstrip()) for follower in self.followers)
        starts = (gap + rest[0] for gap, rest in parts if not self.syntax.starts_with_control(rest))
        return tuple(dict.fromkeys(self.closer + self.tail + start for start in starts))

    @cached_property
    def committed(self) -> tuple[str, ...]:
        """Patterns for the start of a value that has had no tag, and goes on where it should have ended."""
        untagged = f"[^{re.escape(self.tail.lstrip()[0])}]*"
        starts = [re.escape(commitment) for commitment in self.commitments]
        # A second tail begins as a follower does, so the mask would let a wrong follower begin.
        doubled = [re.escape(self.closer + self.tail) + r"\Z"] if starts else []
        return tuple(untagged + start for start in starts + doubled)

    def problem(self) -> str | None:
        if _QUOTING.search(self.tail) or not re.search(_ONLY_IN_STRINGS, self.tail):
            return "it must hold a control token or be a tag without quotes, or JSON could spell it"
        if not all(self.followers):
            return "it is ordinary text, so the head and the call's tail must start with more than whitespace"
        for ending in self.endings:
            rests = (ending[cut:] for cut in range(1, len(ending)))
            if any(
                other.startswith(rest) or rest.startswith(other) for rest in rests for other in self.endings
            ):
                return f"a value that ends in a part of {ending!r} would be closed early"
        return None

    def for_nested_values(self, target: GrammarTarget) -> GrammarTarget:
        """The target under which a string inside an array or an object can hold an ending only if escaped."""
        unquoted = (_QUOTING.split(ending)[0] for ending in self.unwritable)
        words = tuple(word for word in unquoted if not _BEYOND_LITERALS.search(word))
        return _guarded(target, words) if words else target


class _Guarded(GrammarTarget):
    def __init__(self, target: GrammarTarget, words: tuple[str, ...]) -> None:
        super().__init__(target.syntax, target.caps, shielded=target.shielded)
        self._words = target.forbidden + words

    @cached_property
    def forbidden(self) -> tuple[str, ...]:
        return self._words


_guarded = lru_cache(maxsize=64)(_Guarded)
