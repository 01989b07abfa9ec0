"""The table of the markers that are live at each place in a turn. The parser and the grammar both read it.

The parser acts on a marker wherever it is live. So the grammar must keep every live marker out of the free
text at that place, or the two would read one reply differently. That is easy for a marker with a control
token, which no text can hold. A marker that is ordinary text, such as SmolLM2's `<tool_call>`, becomes a
word that the text must avoid.
"""

import re
from dataclasses import dataclass
from enum import Enum, auto

from turnrail.parsers.description import HOLES, NAME_CHARACTERS, Channel, padding
from turnrail.parsers.syntax import Syntax


class Place(Enum):
    BETWEEN_CHANNELS = auto()
    """Also the first character of a response that has no opener."""
    BETWEEN_CALLS = auto()
    THINK = auto()
    RESPONSE = auto()
    ANSWER = auto()
    """A response that is JSON."""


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
    newlines_before: int = 0
    newlines_after: int = 0
    hole: str | None = None
    """A pattern for the holes of a head. None admits any short text."""

    @property
    def text_pattern(self) -> str:
        """A regular expression for a marker that is ordinary text."""
        return str(self.hole).join(map(re.escape, HOLES.split(self.text)[::2]))


def live_markers(syntax: Syntax, *, tools: bool) -> dict[Place, list[LiveMarker]]:
    """The first that matches wins. Without `tools`, a call that is ordinary text is no marker."""
    format, calls = syntax.format, syntax.format.calls
    think = format.think or Channel()
    open_think = _padded(Meaning.OPEN_THINK, think.open)
    close_think = _padded(Meaning.CLOSE_THINK, think.close)
    open_response = _padded(Meaning.OPEN_RESPONSE, format.response.open)
    close_response = _padded(Meaning.PASS, format.response.close)
    end, between = _padded(Meaning.PASS, format.end), _padded(Meaning.PASS, format.between)
    channels = [open_think, close_think, open_response, close_response, end, between]

    openers, heads, joints, first_heads = [], [], [], []
    if calls and (tools or syntax.has_control(calls.open + calls.heads[0])):
        openers = [_padded(Meaning.OPEN_CALLS, calls.open)]
        heads = [LiveMarker(Meaning.START_CALL, head) for head in calls.heads]
        joints = [_padded(Meaning.PASS, calls.first), _padded(Meaning.PASS, calls.separator or "")]
        joints.append(_padded(Meaning.CLOSE_CALLS, calls.close))
        if not calls.open:
            first_heads = [_head_without_opener(syntax, head) for head in calls.heads]
    # A model that skips a closer still means the next channel, if it says so with a control token.
    control_openers = [marker for marker in openers if syntax.has_control(marker.text)]
    slips = control_openers
    if think.may_stay_open:
        slips = [_padded(Meaning.CLOSE_THINK_AS_RESPONSE, format.response.close), *openers]

    table = {
        Place.BETWEEN_CHANNELS: [*channels, *openers, *first_heads],
        # Heads come last, since one that starts with a hole would take any marker for part of a name.
        Place.BETWEEN_CALLS: [*joints, *openers, *channels, *heads],
        Place.THINK: [close_think, open_response, end, *slips],
        Place.RESPONSE: [close_response, end, *openers],
        # A JSON answer may quote a call's opener, and no call can follow it anyway.
        Place.ANSWER: [close_response, end, *control_openers],
    }
    return {place: [marker for marker in markers if marker.text] for place, markers in table.items()}


def text_markers(syntax: Syntax, place: Place, *, tools: bool) -> list[LiveMarker]:
    """The markers live at `place` that ordinary text could spell."""
    live = live_markers(syntax, tools=tools)[place]
    return [marker for marker in live if not syntax.has_control(marker.text)]


def _padded(meaning: Meaning, marker: str) -> LiveMarker:
    before, text, after = padding(marker)
    return LiveMarker(meaning, text, before, after) if text else LiveMarker(meaning, marker)


def _head_without_opener(syntax: Syntax, head: str) -> LiveMarker:
    """If it is ordinary text, only a name makes it a head, so that other JSON can still begin a response."""
    hole = None if syntax.has_control(head) else f"[{re.escape(NAME_CHARACTERS)}]+"
    return LiveMarker(Meaning.START_CALL, head, hole=hole)
