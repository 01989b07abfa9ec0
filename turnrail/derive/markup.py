"""Comparing pieces of a template's output without cutting a marker in two.

`</call>\\n<call>` and `</call>\\n</calls>` begin alike as far as the second `<`. What they share as markup
is only `</call>\\n`.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile

from turnrail.parsers.description import HOLES
from turnrail.vocabulary import Segment, Vocabulary, spelling_pattern

_BRACKETED = r"<[^<>\n]*>|\[/?[A-Z][A-Z_ ]*\]"


class Markup:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._controls = spelling_pattern(vocabulary.controls)
        self.tag = re.compile(f"(?:{_BRACKETED}|{self._controls.pattern})")
        """Matches a control token, or ordinary text in brackets that serves as one."""
        self._atom = re.compile(rf"{self.tag.pattern}|{HOLES.pattern}|\w+|.", re.DOTALL)

    def atoms(self, text: str) -> list[str]:
        """Tags, holes, words and single characters."""
        return [found[0] for found in self._atom.finditer(text)]

    def controls(self, text: str) -> list[str]:
        return self._controls.findall(text)

    def from_last_control(self, text: str) -> str:
        """Empty if `text` has no control token."""
        starts = [found.start() for found in self._controls.finditer(text)]
        return text[starts[-1] :] if starts else ""

    def shared_start(self, one: str, other: str) -> str:
        return "".join(_alike(self.atoms(one), self.atoms(other)))

    def shared_end(self, one: str, other: str) -> str:
        return "".join(reversed(_alike(reversed(self.atoms(one)), reversed(self.atoms(other)))))

    def past_shared_start(self, one: str, other: str) -> tuple[str, str]:
        """What is left of each. Whitespace is not compared, since templates are careless of it."""
        for atom in self.atoms(one):
            if atom.isspace():
                continue
            if not other.lstrip().startswith(atom):
                break
            one, other = one.lstrip().removeprefix(atom), other.lstrip().removeprefix(atom)
        return one, other


def as_tokenized(segments: Sequence[Segment], vocabulary: Vocabulary) -> str:
    """The markup that a model learnt from: with the spaces that its tokenizer adds or swallows."""
    spaced = vocabulary.spacing.apply(segments)
    return "".join(piece if isinstance(piece, str) else vocabulary.decode([piece]) for piece in spaced)


def leading_space(text: str) -> str:
    return text.removesuffix(text.lstrip())


def trailing_space(text: str) -> str:
    return text.removeprefix(text.rstrip())


def _alike(one: Iterable[str], other: Iterable[str]) -> list[str]:
    return [atom for atom, _ in takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False))]
