"""A model's tokens, with control tokens kept outside the alphabet of text."""

import os.path
import re
from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, TypeVar

Segment = str | int
"""A run of text that is encoded on its own, or a control token's id."""

_Piece = TypeVar("_Piece")


@dataclass(frozen=True)
class Spacing:
    """What a tokenizer does to the spaces at the ends of a run of text. Most do nothing."""

    prefix: Literal["never", "first", "always"] = "never"
    """Which runs get a leading space, as SentencePiece gives them."""
    doubles: bool = False
    """Whether a run that starts with a space gets another."""
    strips_before: frozenset[int] = frozenset()
    """Control tokens that swallow the whitespace before them."""
    strips_after: frozenset[int] = frozenset()

    def apply(self, segments: Sequence[_Piece]) -> Sequence[_Piece | str]:
        if self.prefix == "never" and not self.strips_before and not self.strips_after:
            return segments
        spaced: list[_Piece | str] = []
        for before, segment, after in zip([None, *segments], segments, [*segments[1:], None], strict=False):
            if not isinstance(segment, str):
                spaced.append(segment)
                continue
            run = segment.lstrip() if before in self.strips_after else segment
            run = run.rstrip() if after in self.strips_before else run
            prefixed = self.prefix == "always" or (self.prefix == "first" and before is None)
            spaced.append(" " + run if run and prefixed and (self.doubles or run[0] != " ") else run)
        return spaced


@dataclass(frozen=True)
class Framing:
    """The ids that a tokenizer puts around a whole text, such as Llama's BOS token before it."""

    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()

    def apply(self, ids: Iterable[int]) -> list[int]:
        return [*self.before, *ids, *self.after]


class Vocabulary:
    def __init__(
        self,
        tokens: Sequence[bytes],
        controls: Mapping[str, int],
        encode: Callable[[str], list[int]],
        spacing: Spacing | None = None,
        encode_batch: Callable[[list[str]], list[bytes]] | None = None,
        *,
        cut: Callable[[str], Iterable[str]] | None = None,
        framing: Framing | None = None,
        unreadable: Iterable[str] = (),
    ) -> None:
        """`unreadable` spells the tokenizer's control tokens whose ids lie beyond the model's logits."""
        self.tokens = tokens
        """Bytes by id, as many as the model's logits. A control token has its spelling, padding is empty."""
        self.controls = controls
        """Ids by spelling."""
        self.control_ids = frozenset(controls.values())
        self.encode = encode
        """Text to ids, with no space added and none of them a control token whatever the text spells."""
        self.encode_batch = encode_batch or (lambda texts: [pack(encode(text)) for text in texts])
        """Many texts to packed ids, in one call during which other threads can run."""
        self.spacing = spacing or Spacing()
        self.cut = cut
        """For a tokenizer that cuts long text by a rule of its own: the pieces, which it encodes apart."""
        self.framing = framing or Framing()
        """This applies only to a raw prompt, since a chat template writes these tokens itself."""
        self._spellings = spelling_pattern(controls)
        self._unreadable = frozenset(unreadable)
        self._all_spellings = spelling_pattern([*controls, *self._unreadable])

    def __len__(self) -> int:
        return len(self.tokens)

    def split_markup(self, markup: str) -> list[Segment]:
        """Cut trusted text, in which a control token's spelling stands for that token."""
        pieces = enumerate(self._spellings.split(markup))
        return [self.controls[piece] if position % 2 else piece for position, piece in pieces if piece]

    def encode_markup(self, markup: str) -> list[int]:
        """Encode trusted text as the model's own tokenizer does, with no token added around it."""
        ids: list[int] = []
        for segment in self.spacing.apply(self.split_markup(markup)):
            ids += self.encode(segment) if isinstance(segment, str) else [segment]
        return ids

    def find_unreadable(self, markup: str) -> str | None:
        """The first control token in this text that the tokenizer has and the model lacks."""
        found = self._all_spellings.finditer(markup) if self._unreadable else ()
        return next((match[0] for match in found if match[0] in self._unreadable), None)

    def decode(self, ids: Iterable[int]) -> str:
        return b"".join([self.tokens[token] for token in ids]).decode(errors="replace")


def pack(ids: list[int]) -> bytes:
    """Four bytes an id. Packed ids are joined without touching each."""
    return array("I", ids).tobytes()


def unpack(packed: bytes) -> memoryview:
    return memoryview(packed).cast("I")


def spelling_pattern(spellings: Iterable[str]) -> re.Pattern[str]:
    """A pattern whose `split` alternates text and spellings, longest spelling first."""
    ordered = sorted(set(spellings))
    return re.compile(f"({_trie(ordered) if ordered else '(?!)'})")


def shared_start(texts: Iterable[str]) -> str:
    return os.path.commonprefix(list(texts))  # noqa: RUF071 - these are not paths


def _trie(ordered: list[str]) -> str:
    """Shared beginnings are matched once: some vocabularies have a thousand spellings that start with `<`."""
    shared = shared_start(ordered)
    rests = [spelling[len(shared) :] for spelling in ordered if spelling != shared]
    if not rests:
        return re.escape(shared)
    branches = "|".join(_trie(list(group)) for _, group in groupby(rests, key=lambda rest: rest[0]))
    return f"{re.escape(shared)}(?:{branches}){'?' if len(rests) < len(ordered) else ''}"
