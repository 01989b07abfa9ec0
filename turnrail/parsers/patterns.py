"""The table of live markers, as the regular expressions that the parser looks for."""

from collections.abc import Collection
from functools import lru_cache

import regex

from turnrail.parsers.alphabet import STOP, Alphabet, alphabet_of
from turnrail.parsers.description import WHITESPACE
from turnrail.parsers.markers import BLANK, LiveMarker, Meaning, Place, live_markers, text_markers
from turnrail.parsers.scanner import Patterns
from turnrail.parsers.syntax import Syntax


@lru_cache(maxsize=64)
def patterns_of(syntax: Syntax, *, tools: bool) -> dict[Place, Patterns[LiveMarker]]:
    alphabet, stop = alphabet_of(syntax), (STOP, LiveMarker(Meaning.PASS, STOP))
    return {
        place: Patterns([*((_pattern(alphabet, marker), marker) for marker in markers), stop])
        for place, markers in live_markers(syntax, tools=tools).items()
    }


def starts_call_to_no_tool(syntax: Syntax, text: str, names: Collection[str]) -> bool:
    """Whether `text` starts as a call with no opener does, but as no marker or call to one of `names` can."""

    def starts(pattern: str) -> bool:
        return regex.match(BLANK + pattern, text, partial=True) is not None

    markers = text_markers(syntax, Place.BETWEEN_CHANNELS, tools=True) if text.strip(WHITESPACE) else []
    alike = [marker for marker in markers if starts(marker.text_pattern())]
    return bool(alike) and not any(starts(marker.text_pattern(tools=names)) for marker in alike)


def _pattern(alphabet: Alphabet, marker: LiveMarker) -> str:
    if marker.any_spacing:
        return f"{marker.before}{marker.text_pattern(groups=True)}{BLANK}(?=[^{WHITESPACE}])"
    pattern = marker.before + alphabet.pattern(marker.text, strict=marker.strict)
    if not marker.last:
        return pattern
    if marker.text.isspace():
        return f"{pattern}(?={STOP})"
    syntax = alphabet.syntax
    end = syntax.format.end.strip(WHITESPACE)
    endings = [f"(?={STOP})"]
    if end and end != marker.text.strip(WHITESPACE):
        endings.append(alphabet.pattern(end) + ("" if syntax.has_control(end) else f"{BLANK}(?={STOP})"))
    return f"{pattern}{BLANK}(?:{'|'.join(endings)})"
