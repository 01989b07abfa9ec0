"""Refusing a description under which the parser and the grammar could read one reply differently."""

from collections.abc import Iterator
from itertools import permutations

from turnrail.parsers.description import HOLES, NAME_CHARACTERS, BadDescription, Calls
from turnrail.parsers.markers import Meaning, Place, live_markers, text_markers
from turnrail.parsers.syntax import Syntax

_OPENERS = (Meaning.OPEN_THINK, Meaning.OPEN_RESPONSE, Meaning.OPEN_CALLS)


def validate(syntax: Syntax) -> None:
    """Raises `BadDescription`, whose message names the field at fault, or two markers that clash."""
    for problem in _problems(syntax):
        raise BadDescription(problem)


def _problems(syntax: Syntax) -> Iterator[str]:
    format = syntax.format
    if both := set(format.controls) & set(format.stops):
        yield f"controls: {both.pop()} is a stop token, so no marker can hold it"
    if (format.think or format.response.open) and not format.cues:
        yield "cues: the mode can vary, so the prompt's last turn must be found"
    for cue in format.cues:
        if not any(map(cue.startswith, syntax.vocabulary.controls)):
            yield f"cues: {cue!r} must start with a control token, or a message could spell it"
    if format.think and not (format.think.open.strip() and format.think.close.strip()):
        yield "think: reasoning needs both an opener and a closer"
    if format.response.open.isspace():
        yield "response.open: whitespace alone is no marker"
    for field, marker in ("response.close", format.response.close), ("end", format.end):
        if marker and not syntax.has_control(marker):
            yield f"{field}: it must hold a control token, or a string in a JSON answer could spell it"
    if format.calls:
        yield from (f"calls.{problem}" for problem in _call_problems(syntax, format.calls))
    yield from _overlaps(syntax)


def _overlaps(syntax: Syntax) -> Iterator[str]:
    """The parser acts on a marker as soon as it is whole, so no marker may hide in another."""
    for place, markers in live_markers(syntax, tools=True).items():
        between = place in (Place.BETWEEN_CHANNELS, Place.BETWEEN_CALLS)
        for one, other in permutations(markers, 2):
            if one.text == other.text:
                hides = place is Place.BETWEEN_CHANNELS and other.meaning in _OPENERS
            else:
                hides = other.text.startswith(one.text) if between else one.text in other.text
            if hides:
                yield f"markers: {other.text!r} could be read as {one.text!r}"
    for field, place in ("calls.open", Place.RESPONSE), ("think", Place.THINK):
        words = [marker.text for marker in text_markers(syntax, place, tools=True)]
        for word in words:
            # Text that ends in one backtick, then a closer of three, would be closed a character early.
            endings = tuple(word[cut:] for cut in range(1, len(word)))
            if "\n" in word or any(other.startswith(endings) for other in words):
                yield f"{field}: {word!r} is ordinary text, so it must be one line that overlaps no marker"


def _call_problems(syntax: Syntax, calls: Calls) -> Iterator[str]:
    format = syntax.format
    if not calls.heads:
        yield "heads: a call needs at least one head"
    after_head = *calls.arguments.openers, calls.tail
    for head in calls.heads:
        parts = HOLES.split(head)
        holes, texts_after = parts[1::2], parts[2::2]
        if holes[:1] != ["name"] or not set(holes) <= {"name", "index"}:
            yield f"heads: {head!r} must have {{name}} as its first hole, and no other but {{index}}"
        if "" in texts_after[:-1] or any(text.startswith(tuple(NAME_CHARACTERS)) for text in texts_after):
            yield f"heads: in {head!r}, nothing shows where a hole ends"
        if not parts[-1] and not all(map(syntax.starts_with_control, after_head)):
            yield f"heads: {head!r} ends in a hole, so the arguments and tail must start with a control token"
    if calls.open.isspace():
        yield "open: whitespace alone is no marker"
    if calls.after_response and not format.response.close:
        if not calls.open or format.between:
            yield "after_response: without `response.close`, a response can end only at `open` itself"
        if format.response.open and not syntax.has_control(calls.open):
            yield "open: it must hold a control token, or it would be read as the start of a JSON answer"
    if calls.bare and format.response.close:
        yield "bare: such a call begins within the response, so the response can have no closer"
    for lead, rest in calls.bare_heads:
        if syntax.has_control(lead + rest) or HOLES.search(rest) or "\n" in lead + rest[:-1]:
            yield "bare: such a call's head must be one line of ordinary text, with no hole but {name}"
        if rest and not lead:
            yield "bare: a head with text after the name needs text before the name too"
    if not calls.open and (calls.bare or calls.first or calls.may_be_empty):
        yield "open: `first`, `bare` and `may_be_empty` all need it"
    if not calls.open and format.think and format.think.may_stay_open:
        yield "open: reasoning that may stay open needs it"
    if problem := calls.arguments.problem(syntax):
        yield f"arguments.{problem}"
