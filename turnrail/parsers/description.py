"""How a format writes a reply. The parser and the grammar are both made from this description.

Every reply is `think? response? calls?`. A marker is literal text in which the spelling of one of the
format's `controls` stands for that token. A *head* is the marker that begins a call or an argument, and
a *tail* ends one. Heads have *holes* that the model fills: `{name}`, `{id}`, `{index}`, `{key}`
and `{type}`.

Newlines at either end of a marker outside a call are padding. The parser does not need them, and they are no
part of the text beside them. So are spaces ahead of the calls' opener.

A *slip* is markup that a model writes wrongly. Most need no description: the mask refuses their first token,
and nothing of them is left. One that begins as ordinary text cannot be refused before part of it is written,
so it is described here and read as it was meant.
"""

import re
import string
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from turnrail.parsers.arguments import ArgumentSyntax

Kind = Literal["string", "number", "boolean", "null", "object", "array"]
KINDS: tuple[Kind, ...] = ("string", "number", "boolean", "null", "object", "array")

HOLES = re.compile(r"\{(name|id|index|key|type)\}")
"""`HOLES.split(head)` gives the literal text at even positions, and the names of the holes at odd ones."""

MAX_HOLE = 1024
"""The most characters that a name or key may take in a head."""

NAME_CHARACTERS = string.ascii_letters + string.digits + "_.-"
"""All that a tool's name may hold."""

FILLINGS = {"name": NAME_CHARACTERS, "id": NAME_CHARACTERS.replace(".", ""), "index": string.digits}
"""The characters of each hole that a call's head may have."""

MAX_ID = 40
"""The most characters of an id that a model writes. The client gets an id of our own."""

WHITESPACE = " \t\n"
"""What markup may be spaced with."""

SENTENCE_ENDS = ".!?:。！？："
"""A *bare* call, which lacks its opener, counts after a blank line, or on the line after one of these.
Anywhere else, as on the first line of a code block, it is a quotation."""


class BadDescription(ValueError):
    """A description is unsound, or does not fit the vocabulary."""


@dataclass(frozen=True)
class Channel:
    open: str = ""
    """Reasoning that has none starts with the turn."""
    close: str = ""
    may_stay_open: bool = False
    """For reasoning: whether a marker of the response or of the calls ends it too."""


@dataclass(frozen=True)
class Calls:
    """`open first call (separator call)* close`, where a call is a head, the arguments and `tail`."""

    open: str
    """If it is empty, or could begin JSON, the calls are known by their first head. See `openings.py`."""
    heads: tuple[str, ...]
    arguments: "ArgumentSyntax"
    """One of `codecs/`."""
    tail: str
    first: str = ""
    separator: str | None = ""
    """None where a turn holds one call at most."""
    close: str = ""
    sorted_keys: bool = False
    """Whether the prompt shows schemas with their keys sorted."""
    may_be_empty: bool = False
    """Whether a model declines to call by writing `open first close`."""
    after_response: bool = True
    """Whether calls may follow a response in the same turn."""
    bare: tuple[str, ...] = ()
    """What may stand for `open first` where a model leaves the opener out. See `SENTENCE_ENDS`."""
    trailer: str = ""
    """What may stand between JSON arguments and `tail`. It may hold `{id}` and `{index}`."""
    may_stay_open: bool = False
    """Whether the turn may stop without `close`."""
    preamble: Channel | None = None
    """The markers of text that comes ahead of calls, where they are not the response's."""
    only_first: bool = False
    """Whether an opener of ordinary text counts only at the start of the reply, and is prose elsewhere."""
    optional_open: bool = False
    """Whether `open` is a control token that the model may leave out at the start of the reply."""

    @property
    def bare_heads(self) -> list[tuple[str, str]]:
        """The text before and after the name, for each way to begin a call without its opener."""
        parts = [head.partition("{name}") for head in self.heads]
        return [(start + before, after) for start in self.bare for before, _, after in parts]


@dataclass(frozen=True)
class ReplyFormat:
    stops: tuple[str, ...]
    """Control tokens that end the turn. The model's own end tokens join them."""
    controls: tuple[str, ...] = ()
    """The control tokens that the markers use. One of the model's own end tokens is no stop if it is here."""
    cues: tuple[str, ...] = ()
    """The assistant's turn starts after the last of these in the prompt. Needed where the mode can vary."""
    lead: str = ""
    """Whitespace that the model may write first, in whole or in part, and that is no part of the reply."""
    think: Channel | None = None
    response: Channel = Channel()
    calls: Calls | None = None
    between: str = ""
    """What stands between two channels."""
    end: str = ""
    """What may close the message, ahead of the stop token. It may be whitespace alone."""


def padding(marker: str) -> tuple[int, str, int]:
    """The newlines before a marker, the marker proper, and the newlines after it."""
    core = marker.strip("\n")
    before = len(marker) - len(marker.lstrip("\n"))
    return before, core, len(marker) - len(core) - before


def texts_in(format: ReplyFormat) -> Iterator[str]:
    """Every string in a description, its codec's included."""

    def within(value: object) -> Iterator[str]:
        if isinstance(value, str):
            yield value
        elif isinstance(value, tuple):
            for member in value:
                yield from within(member)

    return within(astuple(format))
