"""What the parser asks of a codec. `grammar/codec.py` adds what the grammar asks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar, Protocol, TypeVar

import regex

from turnrail.parsers.alphabet import Alphabet
from turnrail.parsers.description import Kind
from turnrail.parsers.scanner import Patterns, Scanner
from turnrail.parsers.syntax import Syntax
from turnrail.vocabulary import Vocabulary

T = TypeVar("T")

Waiting = Generator[None, None, T]
"""A reader is a generator. It yields to wait for the next token, and returns its result."""


class ArgumentTypes(Protocol):
    """What a tool's schema says of its arguments, for formats that do not mark a value's type."""

    def argument_kinds(self, key: str) -> frozenset[Kind]: ...

    def admits_argument(self, key: str, value: Any) -> bool: ...


@dataclass(frozen=True, slots=True)
class OpenCall:
    """A call whose head has been read."""

    scanner: Scanner
    alphabet: Alphabet
    tail: str
    types: ArgumentTypes | None
    emit: Callable[[str], None]
    """Takes the next piece of the arguments, as the text of one JSON object. Its source must have been
    passed by then, and nothing after it, or `locating.py` would trace it to the wrong tokens."""
    trailer: str = ""

    def expect(self, *markers: str) -> Waiting[tuple[str, regex.Match[str]] | None]:
        """Pass whichever of the markers comes next, and give it with its match. None if none does."""
        patterns = _patterns(self.alphabet, markers)
        found = yield from self.match(patterns)
        return (patterns.meaning(found), found) if found else None

    def match(self, patterns: Patterns[T]) -> Waiting[regex.Match[str] | None]:
        """Pass whichever of the patterns comes next, once that is certain."""
        while (found := patterns.match(self.scanner.unread)) and found.partial:
            yield
        if found:
            self.scanner.skip(found.end())
        return found


class ArgumentSyntax(ABC):
    is_json: ClassVar[bool] = False
    """Whether the arguments are one JSON object. Then `read` passes the call's trailer too."""

    @property
    @abstractmethod
    def openers(self) -> tuple[str, ...]:
        """All that the arguments may begin with."""

    @abstractmethod
    def read(self, call: OpenCall) -> Waiting[bool]:
        """Read and emit the arguments, and pass the call's tail. False if the call breaks off."""

    @abstractmethod
    def write(self, arguments: Mapping[str, Any]) -> str:
        """Already escaped arguments as the model writes them, for a template that drops earlier calls."""

    def problem(self, syntax: Syntax) -> str | None:
        """What is wrong with this codec's fields, as `field: why`."""
        return None

    @property
    def layout(self) -> tuple[str, ...]:
        """For outlines: the markers before and after each argument, if there are any."""
        return ()

    @property
    def closers(self) -> tuple[str, ...]:
        """The markers that bring the arguments nearer their end, the outermost first."""
        return ()

    def closers_in(self, syntax: Syntax) -> tuple[str, ...]:
        """Closers that depend on the markers around the arguments. They come ahead of the call's tail."""
        return ()

    def key_spellings(self, key: str, vocabulary: Vocabulary) -> list[tuple[int, ...]]:
        """The ids from a key's first letter to past its end, where those are not JSON's."""
        return []


@lru_cache(maxsize=256)
def _patterns(alphabet: Alphabet, markers: tuple[str, ...]) -> Patterns[str]:
    return Patterns((alphabet.pattern(marker), marker) for marker in markers if marker)
