"""The leaves of a JSON text, and where each stands in it. The text may be cut short."""

import json
import re
from dataclasses import dataclass, field

_PIECE = re.compile(
    r"""\s*(?:(?P<leaf>"[^"\\]*(?:\\.[^"\\]*)*"|[\w.+-]+|\[\s*\]|\{\s*\})|(?P<mark>[][{}:,]))""", re.DOTALL
)


@dataclass(frozen=True, slots=True)
class Leaf:
    """A string, a number, a boolean, null, or an array or object with nothing in it."""

    path: tuple[str | int, ...]
    start: int
    end: int

    @property
    def pointer(self) -> str:
        """As RFC 6901 writes it."""
        return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in self.path)


@dataclass(slots=True)
class _Container:
    step: str | int | None
    """The index or the key of the member that is being read. None while a key is awaited."""
    keys: set[str] = field(default_factory=set)


def leaves(text: str, *, whole: bool) -> list[Leaf]:
    """In order. Of two members with one key the last counts, as in JSON parsers.

    Unless the text is `whole`, a number or a word at its very end may be unfinished, and is left out.
    """
    found: list[Leaf] = []
    parents: list[_Container] = []
    position = 0

    def path() -> tuple[str | int, ...]:
        return tuple(parent.step for parent in parents if parent.step is not None)

    while piece := _PIECE.match(text, position):
        position, leaf, mark = piece.end(), piece["leaf"], piece["mark"]
        if leaf and parents and parents[-1].step is None:
            key = parents[-1].step = json.loads(leaf)
            if key in parents[-1].keys:
                repeated = path()
                found = [earlier for earlier in found if earlier.path[: len(repeated)] != repeated]
            parents[-1].keys.add(key)
        elif leaf and (whole or position < len(text) or leaf[-1] in '"]}'):
            found.append(Leaf(path(), *piece.span("leaf")))
        elif mark in ("[", "{"):
            parents.append(_Container(0 if mark == "[" else None))
        elif mark in ("]", "}"):
            parents.pop()
        elif mark == ",":
            step = parents[-1].step
            parents[-1].step = step + 1 if isinstance(step, int) else None
    return found
