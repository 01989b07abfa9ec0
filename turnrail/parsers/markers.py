"""The table of the markers that are live at each place in a turn. The parser and the grammar both read it.

The parser acts on a marker wherever it is live. So the grammar must keep every live marker out of the free
text at that place, or the two would read one reply differently. That is easy for a marker with a control
token, which no text can hold. A marker that is ordinary text, such as SmolLM2's `<tool_call>`, becomes a
word that the text must avoid.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import lru_cache

from turnrail.parsers.alphabet import alphabet_of
from turnrail.parsers.description import FILLINGS, HOLES, WHITESPACE, Calls, Channel, padding
from turnrail.parsers.json_text import json_pieces
from turnrail.parsers.openings import openings_of
from turnrail.parsers.syntax import Syntax

BLANK = f"[{WHITESPACE}]*"


class Place(Enum):
    BETWEEN_CHANNELS = auto()
    """Also the first character of a response that has no opener."""
    BETWEEN_CALLS = auto()
    """Whitespace means nothing here, so these markers start with none."""
    THINK = auto()
    RESPONSE = auto()
    BEFORE_ANSWER = auto()
    """Just after the opener of a response that is an answer, or else is empty."""
    ANSWER = auto()
    """A response that is an answer: JSON, or text under a constraint."""


class Meaning(Enum):
    OPEN_THINK = auto()
    CLOSE_THINK = auto()
    OPEN_RESPONSE = auto()
    CLOSE_THINK_AS_RESPONSE = auto()
    OPEN_CALLS = auto()
    CLOSE_CALLS = auto()
    START_CALL = auto()
    PASS = auto()
    """The marker only ends whatever was open."""


@dataclass(frozen=True)
class LiveMarker:
    meaning: Meaning
    text: str
    before: str = ""
    """A pattern for the whitespace ahead of it that belongs to it."""
    after: str = ""
    """The newlines that may pad its end."""
    strict: bool = False
    """Whether a head's holes take only what the grammar could write there. If not, any short text."""
    any_spacing: bool = False
    """Whether it is JSON, with any whitespace between its pieces."""
    last: bool = False
    """Whether it counts only where the turn ends, so that text need not avoid it."""

    @property
    def has_holes(self) -> bool:
        return HOLES.search(self.text) is not None

    def text_pattern(self, *, groups: bool = False, tools: Collection[str] = ()) -> str:
        """A regular expression for a marker that is ordinary text.

        With `groups`, its holes have names. With `tools`, a head takes only their names.
        """

        def hole(name: str) -> str:
            filling = f"[{re.escape(FILLINGS[name])}]+"
            if name == "name" and tools:
                filling = f"(?:{'|'.join(map(re.escape, tools))})"
            return f"(?P<{name}>{filling})" if groups else filling

        def spelled(piece: str) -> str:
            return "".join(
                hole(part) if at % 2 else re.escape(part) for at, part in enumerate(HOLES.split(piece))
            )

        return BLANK.join(map(spelled, json_pieces(self.text) if self.any_spacing else [self.text]))


@lru_cache(maxsize=128)
def live_markers(syntax: Syntax, *, tools: bool) -> Mapping[Place, list[LiveMarker]]:
    """The first that matches wins. Without `tools`, a call that is ordinary text is no marker."""
    format, calls, openings = syntax.format, syntax.format.calls, openings_of(syntax)
    if calls and not (tools or syntax.has_control(calls.open + calls.heads[0])):
        calls = None
    think, preamble = format.think or Channel(), (calls and calls.preamble) or Channel()
    open_think = _padded(Meaning.OPEN_THINK, think.open)
    close_think = _padded(Meaning.CLOSE_THINK, think.close)
    open_texts = [_padded(Meaning.OPEN_RESPONSE, channel.open) for channel in (format.response, preamble)]
    close_texts = [_padded(Meaning.PASS, channel.close) for channel in (format.response, preamble)]
    end = replace(_padded(Meaning.PASS, format.end), last=format.end.isspace())
    channels = [
        open_think,
        close_think,
        *open_texts,
        *close_texts,
        end,
        _padded(Meaning.PASS, format.between),
    ]

    openers = [LiveMarker(Meaning.OPEN_CALLS, openings.opener, _at_most(openings.padding))] if calls else []
    first_heads = [_first_head(syntax, head) for head in openings.heads if tools or syntax.has_control(head)]
    after_text = openers
    if openings.after_text and not (openings.opener or format.response.close):
        after_text = [replace(head, before=_at_most(openings.padding)) for head in first_heads]
    # A model that skips a closer still means the next channel, if it says so with a control token.
    control_openers = [marker for marker in openers if syntax.has_control(marker.text)]
    slips = control_openers
    if think.may_stay_open:
        slips = [_padded(Meaning.CLOSE_THINK_AS_RESPONSE, format.response.close), *openers]
    # An answer may quote any ordinary text, and no call can follow it anyway.
    answer_ends = [
        replace(marker, last=not syntax.has_control(marker.text)) for marker in (*close_texts, end)
    ]

    table = {
        Place.BETWEEN_CHANNELS: [*channels, *openers, *first_heads],
        Place.BETWEEN_CALLS: _between_calls(syntax, calls, [*openers, *channels]),
        Place.THINK: [close_think, *open_texts, end, *slips],
        Place.RESPONSE: [*close_texts, end, *after_text],
        Place.BEFORE_ANSWER: [close_texts[0], *after_text],
        Place.ANSWER: [*answer_ends, *control_openers],
    }
    return {place: [marker for marker in markers if marker.text] for place, markers in table.items()}


def text_markers(syntax: Syntax, place: Place, *, tools: bool) -> list[LiveMarker]:
    """The markers live at `place` that ordinary text could spell, and so must avoid."""
    live = live_markers(syntax, tools=tools)[place]
    return [marker for marker in live if not (marker.last or syntax.has_control(marker.text))]


def answer_start_markers(syntax: Syntax, *, tools: bool) -> list[LiveMarker]:
    """The markers of ordinary text that are live where an answer begins."""
    place = Place.BEFORE_ANSWER if syntax.format.response.open else Place.BETWEEN_CHANNELS
    return text_markers(syntax, place, tools=tools)


def _padded(meaning: Meaning, marker: str) -> LiveMarker:
    before, text, after = padding(marker)
    if not text.strip():
        return LiveMarker(meaning, marker)
    return LiveMarker(meaning, text, _at_most("\n" * before), "\n" * after)


def _at_most(whitespace: str) -> str:
    return f"[{whitespace}]{{0,{len(whitespace)}}}" if whitespace else ""


def _first_head(syntax: Syntax, head: str) -> LiveMarker:
    """Where a response could begin instead, only a name makes it a head. Whitespace may come first."""
    openings = openings_of(syntax)
    strict = len(openings.heads) > 1 or not (syntax.format.response.open and syntax.has_control(head))
    text = head.lstrip(WHITESPACE)
    return LiveMarker(Meaning.START_CALL, text, BLANK, strict=strict, any_spacing=openings.any_spacing)


def _between_calls(syntax: Syntax, calls: Calls | None, slips: list[LiveMarker]) -> list[LiveMarker]:
    """What the grammar writes between calls, and those of the other markers that get in the way of none."""
    if calls is None:
        return []
    spell = alphabet_of(syntax).spell

    def extends(longer: str, shorter: str) -> bool:
        return bool(shorter) and longer != shorter and spell(longer).startswith(spell(shorter))

    written = {
        calls.first: Meaning.PASS,
        calls.separator or "": Meaning.PASS,
        syntax.format.end: Meaning.PASS,
        calls.close: Meaning.CLOSE_CALLS,
    }
    joints: list[LiveMarker] = []
    for text, meaning in sorted(written.items(), key=lambda entry: len(entry[0].strip(WHITESPACE))):
        # A joint that starts with a shorter one is read as the two in turn.
        rest = text.strip(WHITESPACE)
        while shorter := next((joint.text for joint in joints if extends(rest, joint.text)), None):
            rest = rest.removeprefix(shorter).lstrip(WHITESPACE)
        joints.append(LiveMarker(meaning, rest))
    # Among several heads, a lenient hole of one could take in the markup of another.
    strict = len(calls.heads) > 1
    heads = [LiveMarker(Meaning.START_CALL, head.lstrip(WHITESPACE), strict=strict) for head in calls.heads]
    needed = [marker.text for marker in (*joints, *heads)]
    harmless = [
        replace(slip, text=text, before="")
        for slip in slips
        if (text := slip.text.lstrip(WHITESPACE))
        and not any(extends(text, other) or extends(other, text) for other in needed)
    ]
    # Heads come last, since one that starts with a hole would take any marker for part of a name.
    return [*joints, *harmless, *heads]
