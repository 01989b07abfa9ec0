"""Markers that the parser could take for one another. It acts on a marker as soon as that is whole."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import permutations, product, takewhile

from turnrail.parsers.alphabet import alphabet_of
from turnrail.parsers.description import HOLES, NAME_CHARACTERS, WHITESPACE
from turnrail.parsers.markers import LiveMarker, Meaning, Place, live_markers, text_markers
from turnrail.parsers.syntax import Syntax

_OPENERS = (Meaning.OPEN_THINK, Meaning.OPEN_RESPONSE, Meaning.OPEN_CALLS)
_AT_ONE_POSITION = (Place.BETWEEN_CHANNELS, Place.BETWEEN_CALLS, Place.BEFORE_ANSWER)
"""Here a marker counts only if it comes next. Elsewhere it is looked for all through the text."""


def clashes(syntax: Syntax) -> Iterator[str]:
    """Each as `field: why`."""
    yield from _hidden_markers(syntax)
    yield from _overlapping_words(syntax)
    for marker, _, rest, head_rest in _markers_like_heads(syntax):
        if not rest or (head_rest and rest != head_rest and rest.startswith(head_rest)):
            yield f"markers: {marker.text!r} cannot be told from the head of a call"


@lru_cache(maxsize=64)
def reserved_names(syntax: Syntax) -> dict[str, str]:
    """The names with which a head would spell a marker, such as `user` beside ` to=user`, and that marker."""
    alike = _markers_like_heads(syntax)
    return {name: marker.text for marker, name, rest, head_rest in alike if head_rest.startswith(rest)}


def _hidden_markers(syntax: Syntax) -> Iterator[str]:
    spell = alphabet_of(syntax).spell
    for place, markers in live_markers(syntax, tools=True).items():
        acted_on_at_once = [marker for marker in markers if marker.text.strip() and not marker.last]
        for one, other in permutations(acted_on_at_once, 2):
            short, long = (spell(marker.text).lstrip(WHITESPACE) for marker in (one, other))
            if short == long:
                differ = one.meaning is not other.meaning
                hides = place is Place.BETWEEN_CHANNELS and other.meaning in _OPENERS and differ
            else:
                hides = long.startswith(short) if place in _AT_ONE_POSITION else short in long
            if hides:
                yield f"markers: {other.text!r} could be read as {one.text!r}"


def _overlapping_words(syntax: Syntax) -> Iterator[str]:
    """Text that ends in one backtick, then a closer of three, would be closed a character early."""
    for field, place in ("calls.open", Place.RESPONSE), ("think", Place.THINK):
        markers = text_markers(syntax, place, tools=True)
        words = [HOLES.sub("0", marker.text) for marker in markers]
        for marker, word in zip(markers, words, strict=True):
            endings = tuple(word[cut:] for cut in range(1, len(word)))
            if ("\n" in word and not marker.has_holes) or any(other.startswith(endings) for other in words):
                problem = "is ordinary text, so it must be one line that overlaps no marker"
                yield f"{field}: {marker.text!r} {problem}"


def _markers_like_heads(syntax: Syntax) -> Iterator[tuple[LiveMarker, str, str, str]]:
    """Each marker that has a name where a head does: with that name, its own rest, and the head's."""
    spell = alphabet_of(syntax).spell
    for place in _AT_ONE_POSITION:
        live = live_markers(syntax, tools=True)[place]
        heads = [marker for marker in live if marker.meaning is Meaning.START_CALL]
        for head, marker in product(heads, (marker for marker in live if marker not in heads)):
            lead, _, head_rest = spell(head.text).partition("{name}")
            if (text := spell(marker.text).lstrip(WHITESPACE)).startswith(lead):
                name = "".join(takewhile(NAME_CHARACTERS.__contains__, text.removeprefix(lead)))
                if name:
                    yield marker, name, text.removeprefix(lead + name), head_rest.replace("{name}", name)
