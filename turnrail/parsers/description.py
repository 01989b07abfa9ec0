"""How a format writes a reply. The parser and the grammar are both read off this.

Every reply is `think? response? calls?`. A marker is literal text in which the spelling of one of the
format's `controls` stands for that token. Heads have holes: `{name}`, `{index}`, `{key}` and `{type}`.

Newlines at either end of a channel's opener or closer are padding: the model may leave them out, and they are
no part of the text beside them.

A *slip* is markup that a model writes wrongly. Most need no description: the mask refuses their first token,
and nothing of them is left. One that begins as ordinary text cannot be refused before part of it is written,
so it is described here and read as it was meant.
"""

import re
import string
from dataclasses import dataclass
from typing import Literal

Kind = Literal["string", "number", "boolean", "null", "object", "array"]
KINDS: tuple[Kind, ...] = ("string", "number", "boolean", "null", "object", "array")

HOLES = re.compile(r"\{(name|index|key|type)\}")
"""Its `split` alternates a head's literal text and the names of its holes."""

MAX_HOLE = 1024
"""The most characters that a name or key may take in a head."""

NAME_CHARACTERS = string.ascii_letters + string.digits + "_.-"
"""All that a tool's name may hold."""

SENTENCE_ENDS = ".!?:。！？："
"""A call without its opener counts after a blank line, or on the line after one of these. Anywhere else, as
on the first line of a code block, it is a quotation."""


@dataclass(frozen=True)
class Channel:
    open: str = ""
    close: str = ""
    may_stay_open: bool = False
    """For reasoning: whether a marker of the response or of the calls ends it too."""


@dataclass(frozen=True)
class LooseTail:
    """Slips in a tail that is ordinary text on a line of its own.

    A raw value may quote such a tail, so a slip counts only where the next head or the call's tail follows
    it. There the tag may share the value's last line, be misspelt, or be missing.
    """

    pattern: str
    """A regular expression for the tag and its misspellings. Each starts with `<` and stays on one line."""
    named: str
    """The tag as a model writes it when it closes `{key}` instead."""


@dataclass(frozen=True)
class Keyed:
    """Arguments written one by one: a head, the value, a tail. Strings are raw and the rest is JSON."""

    head: str
    tail: str
    type_marks: tuple[tuple[Kind, str], ...] = ()
    """What `{type}` holds for each kind. Without marks, the schema decides what a value is."""
    escapes: tuple[tuple[str, str], ...] = ()
    """Replacements made in a key, in this order."""
    python_scalars: bool = False
    """Whether a whole value may be `True`, `False` or `None`."""
    whole: Channel | None = None
    """A block that holds all the arguments as one JSON object."""
    blank: str = ""
    """What may stand in place of no arguments."""
    loose_tail: LooseTail | None = None
    other_tails: tuple[str, ...] = ()
    """Slips that end a raw value as `tail` does. Each holds a control token. The longest come first."""

    @property
    def key_start(self) -> str:
        """The part of the head that comes before the key."""
        return self.head.partition("{key}")[0]

    @property
    def head_pattern(self) -> str:
        """A regular expression for a whole head, where that is ordinary text."""
        key = f"[^{re.escape(self.key_end)}]{{0,{MAX_HOLE}}}"
        return re.escape(self.key_start) + key + re.escape(self.key_end)

    @property
    def key_end(self) -> str:
        """The fixed part of the head that follows the key."""
        return self.head.partition("{key}")[2].partition("{type}")[0]

    def escape(self, key: str) -> str:
        for plain, escaped in self.escapes:
            key = key.replace(plain, escaped)
        return key

    def unescape(self, key: str) -> str:
        for plain, escaped in reversed(self.escapes):
            key = key.replace(escaped, plain)
        return key


@dataclass(frozen=True)
class Calls:
    """`open first call (separator call)* close`, where a call is a head, the arguments and `tail`."""

    open: str
    heads: tuple[str, ...]
    tail: str
    first: str = ""
    separator: str | None = ""
    """None where a turn holds one call at most."""
    close: str = ""
    keyed: Keyed | None = None
    """None where the arguments are one JSON object."""
    sorted_keys: bool = False
    """Whether the prompt shows schemas with their keys sorted."""
    may_be_empty: bool = False
    """Whether a model declines to call by writing `open first close`."""
    after_response: bool = True
    bare: tuple[str, ...] = ()
    """What may stand for `open first` where a model leaves the opener out. See `SENTENCE_ENDS`."""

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
    """The control tokens that the markers use."""
    turn: str = ""
    """What the prompt's last assistant turn starts after. Needed where the mode can vary."""
    think: Channel | None = None
    response: Channel = Channel()
    calls: Calls | None = None
    between: str = ""
    """What stands between two channels."""
    end: str = ""
    """What may close the message, ahead of the stop token."""


def padding(marker: str) -> tuple[int, str, int]:
    """The newlines before a channel's marker, the marker proper, and the newlines after it."""
    core = marker.strip("\n")
    before = len(marker) - len(marker.lstrip("\n"))
    return before, core, len(marker) - len(core) - before
