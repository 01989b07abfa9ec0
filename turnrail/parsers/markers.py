"""A format's markers, gathered by where the parser looks for them."""

from collections.abc import Iterable
from enum import Enum, auto
from functools import lru_cache

import regex

from turnrail.parsers.alphabet import CONTROL, STOP, Alphabet, has_control
from turnrail.parsers.description import HOLES, MAX_HOLE, Calls, Channel, padding
from turnrail.parsers.syntax import Syntax


class Sign(Enum):
    """What a marker means."""

    THINK = auto()
    THOUGHT = auto()
    RESPONSE = auto()
    ANSWERED = auto()
    """The response's closer, inside reasoning."""
    CALLS = auto()
    CALLED = auto()
    HEAD = auto()
    MEMBER = auto()
    WHOLE = auto()
    TAIL = auto()
    OTHER = auto()


class MarkerSet:
    """Markers to look for at once. A partial match runs to the end of the text, and may yet become one."""

    def __init__(self, markers: Iterable[tuple[Sign, str, int]]) -> None:
        present = [marker for marker in markers if marker[1]]
        self._meanings = {f"m{number}": (sign, after) for number, (sign, _, after) in enumerate(present)}
        choices = (f"(?P<m{number}>{pattern})" for number, (_, pattern, _) in enumerate(present))
        self._pattern = regex.compile("|".join(choices) or "(?!)")

    def match(self, text: str) -> regex.Match[str] | None:
        return self._pattern.match(text, partial=True)

    def search(self, text: str) -> regex.Match[str] | None:
        return self._pattern.search(text, partial=True)

    def meaning(self, found: regex.Match[str]) -> tuple[Sign, int]:
        """A whole match's sign, and how many newlines of padding may follow it."""
        return next(meaning for group, meaning in self._meanings.items() if found[group] is not None)


class Markers:
    """`text_calls` says whether a call's opener counts where it is ordinary text."""

    def __init__(self, syntax: Syntax, *, text_calls: bool) -> None:
        self.alphabet = Alphabet(syntax)
        format, calls = syntax.format, syntax.format.calls
        think = format.think or Channel()
        stop = (Sign.OTHER, STOP, 0)
        end = self._exact(Sign.OTHER, format.end)
        thought = self._padded(Sign.THOUGHT, think.close)
        response = self._padded(Sign.RESPONSE, format.response.open)
        responded = self._padded(Sign.OTHER, format.response.close)
        anywhere = [self._padded(Sign.THINK, think.open), thought, response, responded, end, stop]
        anywhere.append(self._exact(Sign.OTHER, format.between))

        openers, heads, joints = [], [], []
        if calls and (text_calls or syntax.has_control(calls.open + calls.heads[0])):
            openers = [self._padded(Sign.CALLS, calls.open)]
            heads = [self._head(Sign.HEAD, head) for head in calls.heads]
            joints = [self._exact(Sign.OTHER, joint) for joint in (calls.first, calls.separator or "")]
            joints.append(self._exact(Sign.CALLED, calls.close))
        self.between = MarkerSet(anywhere + openers + (heads if calls and not calls.open else []))
        self.among_calls = MarkerSet(heads + joints + openers + anywhere)
        # A model that skips a closer still means the next channel, if it says so with a control token.
        certain = [marker for marker in openers if has_control(marker[1])]
        answered = self._padded(Sign.ANSWERED, format.response.close if think.may_stay_open else "")
        self.in_think = MarkerSet([thought, response, answered, end, stop, *certain])
        self.in_response = MarkerSet([responded, end, stop, *openers])
        self.in_answer = MarkerSet([responded, end, stop, *certain])

        tail = self._exact(Sign.TAIL, calls.tail if calls else "")
        keyed = calls.keyed if calls else None
        members, value_ends = [], []
        if keyed:
            whole = keyed.whole or Channel()
            members = [self._head(Sign.MEMBER, keyed.head), self._exact(Sign.WHOLE, whole.open)]
            members += [self._exact(Sign.OTHER, whole.close), self._exact(Sign.OTHER, keyed.blank)]
            if keyed.loose_tail:
                members.append(self._exact(Sign.OTHER, keyed.tail.lstrip("\n")))  # The tag may come twice.
            value_ends = [self._exact(Sign.TAIL, tail) for tail in (keyed.tail, *keyed.other_tails)]
        self.in_call = MarkerSet([tail, *members])
        self._in_value = MarkerSet([*value_ends, stop])
        self._calls = calls

    def in_value(self, key: str, *, at_start: bool) -> MarkerSet:
        """What ends the keyed value of `key`. `at_start` says that none of it has been read."""
        calls = self._calls
        if not (calls and calls.keyed and calls.keyed.loose_tail):
            return self._in_value
        return _loose_ends(calls, self.alphabet.spell(calls.tail), key, at_start)

    def _exact(self, sign: Sign, marker: str) -> tuple[Sign, str, int]:
        return sign, regex.escape(self.alphabet.spell(marker)), 0

    def _padded(self, sign: Sign, marker: str) -> tuple[Sign, str, int]:
        before, core, after = padding(marker)
        pattern = self._exact(sign, core)[1]
        return sign, f"\n{{0,{before}}}{pattern}" if before else pattern, after

    def _head(self, sign: Sign, head: str) -> tuple[Sign, str, int]:
        parts = HOLES.split(head)
        pattern = "".join(
            f"(?P<{part}>[^{CONTROL}]{{{int(part != 'key')},{MAX_HOLE}}}?)"
            if position % 2
            else self._exact(sign, part)[1]
            for position, part in enumerate(parts)
        )
        # A head that ends in a hole runs to the next control token.
        return sign, pattern if parts[-1] else f"{pattern}(?=[{CONTROL}])", 0


@lru_cache(maxsize=1024)
def _loose_ends(calls: Calls, call_tail: str, key: str, at_start: bool) -> MarkerSet:
    codec = calls.keyed
    assert codec and codec.loose_tail, "asked for only where the tail is loose"
    tag = padding(codec.tail)[1]
    exact, named = regex.escape(tag), regex.escape(codec.loose_tail.named.replace("{key}", key))
    slips = [rf"\n?(?:{codec.loose_tail.pattern}|{named})\n\n?", rf"\n?{exact}", r"\n"]
    if at_start:
        slips.append(r"\A")
    slip = f"(?:{'|'.join(slips)})(?={codec.head_pattern}|{regex.escape(call_tail)})"
    return MarkerSet([(Sign.TAIL, regex.escape(codec.tail), 0), (Sign.TAIL, slip, 0), (Sign.OTHER, STOP, 0)])


@lru_cache(maxsize=64)
def markers_of(syntax: Syntax, text_calls: bool) -> Markers:
    return Markers(syntax, text_calls=text_calls)
