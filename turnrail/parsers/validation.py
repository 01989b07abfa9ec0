"""Refusing a description under which the parser and the grammar could read one reply differently."""

from collections.abc import Iterator

from turnrail.parsers.clashes import clashes
from turnrail.parsers.description import (
    FILLINGS,
    HOLES,
    NAME_CHARACTERS,
    WHITESPACE,
    BadDescription,
    Calls,
    ReplyFormat,
)
from turnrail.parsers.json_text import could_end_json
from turnrail.parsers.openings import openings_of
from turnrail.parsers.syntax import Syntax


def validate(syntax: Syntax) -> None:
    """Raises `BadDescription`, whose message names the field at fault, or two markers that clash."""
    for problem in _problems(syntax):
        raise BadDescription(problem)


def _problems(syntax: Syntax) -> Iterator[str]:
    format = syntax.format
    if both := set(format.controls) & set(format.stops):
        yield f"controls: {both.pop()} is a stop token, so no marker can hold it"
    if (format.think or format.response.open or format.lead) and not format.cues:
        yield "cues: reasoning, `response.open` and `lead` all need one, to find where the turn starts"
    for cue in format.cues:
        pieces = syntax.vocabulary.split_markup(cue)
        if not cue.strip() or (isinstance(pieces[0], str) and len(pieces) > 1):
            yield f"cues: {cue!r} must start with a control token, or else be words without one"
    for marker in _fixed_markers(format):
        if HOLES.search(marker):
            yield f"markers: {marker!r} has a hole, which only a head or a trailer may have"
    if format.lead.strip(WHITESPACE):
        yield "lead: it may hold only spaces, tabs and newlines"
    if format.think and (format.think.open.isspace() or not format.think.close.strip()):
        yield "think: reasoning needs a closer, and whitespace alone is no marker"
    for field, marker in ("response.open", format.response.open), ("response.close", format.response.close):
        if marker.isspace():
            yield f"{field}: whitespace alone is no marker"
    for field, marker in ("response.close", format.response.close), ("end", format.end):
        if marker.strip(WHITESPACE) and not syntax.has_control(marker) and could_end_json(marker):
            yield f"{field}: a JSON answer could end in {marker!r}, so it must hold a control token"
    if calls := format.calls:
        for check in _head_problems, _opening_problems, _bare_problems, _ending_problems:
            yield from (f"calls.{problem}" for problem in check(syntax, calls))
    yield from clashes(syntax)


def _fixed_markers(format: ReplyFormat) -> Iterator[str]:
    calls = format.calls
    for channel in filter(None, (format.think, format.response, calls.preamble if calls else None)):
        yield from (channel.open, channel.close)
    yield from (format.between, format.end)
    if calls:
        yield from (calls.open, calls.first, calls.tail, calls.separator or "", calls.close, *calls.bare)


def _head_problems(syntax: Syntax, calls: Calls) -> Iterator[str]:
    if not calls.heads:
        yield "heads: a call needs at least one head"
    after_head = *calls.arguments.openers, calls.tail
    for head in calls.heads:
        parts = HOLES.split(head)
        if "name" not in parts[1::2] or not FILLINGS.keys() >= set(parts[1::2]):
            yield f"heads: {head!r} must have {{name}}, and no other hole but {{id}} and {{index}}"
        if not _holes_end(head):
            yield f"heads: in {head!r}, nothing shows where a hole ends"
        if not parts[-1] and not all(map(syntax.starts_with_control, after_head)):
            yield f"heads: {head!r} ends in a hole, so the arguments and tail must start with a control token"


def _holes_end(marker: str) -> bool:
    texts_after = HOLES.split(marker)[2::2]
    holes_touch = "" in texts_after[:-1]
    return not holes_touch and not any(text.startswith(tuple(NAME_CHARACTERS)) for text in texts_after)


def _opening_problems(syntax: Syntax, calls: Calls) -> Iterator[str]:
    format, openings = syntax.format, openings_of(syntax)
    if calls.optional_open and not syntax.has_control(calls.open):
        yield "optional_open: `open` must hold a control token"
    if not openings.opener and (calls.bare or calls.may_be_empty):
        yield "open: `bare` and `may_be_empty` need one that counts anywhere, and cannot begin JSON"
    if calls.may_be_empty and not calls.close.strip(WHITESPACE):
        yield "may_be_empty: it needs a `close`, or text after the opener would be read as a call"
    if openings.heads and format.response.open and format.think and format.think.may_stay_open:
        yield "open: reasoning that may stay open needs every call to start with one that cannot begin JSON"
    if not format.response.open and any(not HOLES.split(head)[-1] for head in openings.heads):
        yield "heads: where no opener comes first, one that ends in a hole cannot be told from text"
    if openings.after_text and not format.response.close:
        if format.between:
            yield "after_response: without `response.close`, a response can end only where the calls begin"
        starts = (HOLES.sub("0", head).lstrip(WHITESPACE)[0] for head in openings.heads)
        if not openings.opener and any(start in NAME_CHARACTERS for start in starts):
            yield "after_response: without `open`, a head that starts as a word does cannot end a response"
    preamble = calls.preamble
    if preamble and not (
        format.response.open and preamble.open.strip() and syntax.has_control(preamble.close)
    ):
        yield "preamble: it and the response each need an opener, and its closer needs a control token"


def _bare_problems(syntax: Syntax, calls: Calls) -> Iterator[str]:
    if calls.bare and syntax.format.response.close:
        yield "bare: such a call begins within the response, so the response can have no closer"
    if calls.bare and calls.optional_open:
        yield "bare: it cannot go with `optional_open`"
    for lead, rest in calls.bare_heads:
        if syntax.has_control(lead + rest) or HOLES.search(lead + rest) or "\n" in lead + rest[:-1]:
            yield "bare: such a call's head must be one line of ordinary text, with no hole but {name}"
        if rest and not lead:
            yield "bare: a head with text after the name needs text before the name too"


def _ending_problems(syntax: Syntax, calls: Calls) -> Iterator[str]:
    if calls.trailer:
        whole = calls.trailer + calls.tail
        if not calls.arguments.is_json:
            yield "trailer: only JSON arguments can have one"
        if whole.startswith(calls.tail):
            yield "trailer: it needs a `tail`, and must not start as that does"
        if not {"id", "index"} >= set(HOLES.findall(whole)) or not _holes_end(whole):
            yield "trailer: its only holes are {id} and {index}, and markup must show where each ends"
    if problem := calls.arguments.problem(syntax):
        yield f"arguments.{problem}"
