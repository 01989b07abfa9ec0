"""The table of live markers, as the regular expressions that the parser looks for."""

from functools import lru_cache

from turnrail.parsers.alphabet import STOP, Alphabet, alphabet_of
from turnrail.parsers.description import WHITESPACE
from turnrail.parsers.markers import BLANK, LiveMarker, Meaning, Place, live_markers
from turnrail.parsers.scanner import Patterns
from turnrail.parsers.syntax import Syntax


@lru_cache(maxsize=64)
def patterns_of(syntax: Syntax, *, tools: bool) -> dict[Place, Patterns[LiveMarker]]:
    alphabet, stop = alphabet_of(syntax), (STOP, LiveMarker(Meaning.PASS, STOP))
    return {
        place: Patterns([*((_pattern(alphabet, marker), marker) for marker in markers), stop])
        for place, markers in live_markers(syntax, tools=tools).items()
    }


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
    if end:
        endings.append(alphabet.pattern(end) + ("" if syntax.has_control(end) else f"{BLANK}(?={STOP})"))
    return f"{pattern}{BLANK}(?:{'|'.join(endings)})"
