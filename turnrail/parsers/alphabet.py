"""Token ids as text in which each control token is one lone surrogate.

Decoded UTF-8 never holds a surrogate, so a marker is a plain string, and its spelling in ordinary tokens
is another.
"""

import codecs
import re
from collections.abc import Iterable
from functools import lru_cache

import regex

from turnrail.parsers.description import FILLINGS, HOLES, MAX_HOLE
from turnrail.parsers.syntax import Syntax

FIRST_CONTROL, LAST_CONTROL = "\ud800", "\udfff"
STOP = "\udffe"
"""Any stop token."""
_UNUSED = "\udfff"
"""Any control token that the format's markers do not use."""

CONTROLS = f"{FIRST_CONTROL}-{LAST_CONTROL}"
"""The control tokens, as a range for a character class."""
_CONTROL = re.compile(f"[{CONTROLS}]")


def has_control(text: str) -> bool:
    return _CONTROL.search(text) is not None


def without_controls(text: str) -> str:
    return _CONTROL.sub("", text)


class Alphabet:
    def __init__(self, syntax: Syntax) -> None:
        self.syntax = syntax
        self.letters = dict.fromkeys(syntax.vocabulary.control_ids, _UNUSED)
        self.letters |= {token: chr(0xD800 + number) for number, token in enumerate(syntax.controls.values())}
        self.letters |= dict.fromkeys(syntax.stop_ids, STOP)

    def spell(self, marker: str) -> str:
        pieces = self.syntax.pieces(marker)
        return "".join(piece if isinstance(piece, str) else self.letters[piece] for piece in pieces)

    def pattern(self, marker: str, *, strict: bool = False) -> str:
        """A regular expression for a marker, with a named group for each hole.

        A hole takes any short text or, if `strict`, only the characters that the grammar could write there.
        """
        parts = HOLES.split(marker)
        pattern = regex.escape(self.spell(parts[0]))
        for name, text_after in zip(parts[1::2], parts[2::2], strict=True):
            shortest = 0 if name == "key" else 1
            lengths = f"{{{shortest},{MAX_HOLE}}}"
            filling = f"[{re.escape(FILLINGS[name])}]{lengths}" if strict else f"[^{CONTROLS}]{lengths}?"
            pattern += f"(?P<{name}>{filling}){regex.escape(self.spell(text_after))}"
        # A head that ends in a hole runs to the next control token.
        return pattern if parts[-1] else f"{pattern}(?=[{CONTROLS}])"

    def decode(self, tokens: Iterable[int]) -> str:
        return "".join(map(Decoder(self).decode, tokens))


alphabet_of = lru_cache(maxsize=64)(Alphabet)


class Decoder:
    """Holds back the bytes of an unfinished character."""

    def __init__(self, alphabet: Alphabet) -> None:
        self._tokens = alphabet.syntax.vocabulary.tokens
        self._letters = alphabet.letters
        self._pending = b""

    def decode(self, token: int) -> str:
        letter = self._letters.get(token)
        if letter is not None:
            broken, self._pending = self._pending, b""
            return broken.decode(errors="replace") + letter
        data = self._pending + self._tokens[token]
        text, used = codecs.utf_8_decode(data, "replace", False)
        self._pending = data[used:]
        return text

    def byte_length(self, tail: str, last_token: int) -> int:
        """How many bytes of the tokens gave `tail`, the end of their text, or are still held back."""
        if has_control(tail):
            return len(without_controls(tail).encode()) + len(self._tokens[last_token])
        return len(tail.encode()) + len(self._pending)
