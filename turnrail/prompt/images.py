"""The two forms of a prompt with images.

    compact     User:<image>What is due?
    expanded    User:<start><pad><pad><pad><pad><end>What is due?

A writer gives the compact form, with one control token for each image. That is what a remote engine takes.
The model reads the expanded form, with the image's features in place of the pads, so that one is counted.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple, Protocol

import numpy as np

from turnrail.cancellation import checkpoint
from turnrail.chat import Image, Message, Refusal
from turnrail.images.picture import Picture
from turnrail.prompt.conversation import paired
from turnrail.prompt.encoder import Piece
from turnrail.prompt.tokenizing import Oversized
from turnrail.vocabulary import Segment, Vocabulary, pack, unpack


class Layout(Protocol):
    """How one model's images stand in its prompts."""

    @property
    def placeholder(self) -> int:
        """The control token that the writer gives for an image."""

    @property
    def spelled(self) -> Sequence[int]:
        """The ids that the maker's encoder gives. Only Kimi K3's are other than that one token."""

    @property
    def pad(self) -> int: ...

    def expand(self, width: int, height: int) -> Sequence[Segment]:
        """What replaces the placeholder. Raises `ValueError` for a size that the model cannot take."""


class PlacedImage(NamedTuple):
    picture: Picture
    offset: int
    """Where its placeholder stands in the compact ids."""
    span: range
    """From its first pad to its last, in the expanded ids. Markers may stand between them."""


@dataclass(frozen=True)
class PromptImages:
    layout: Layout
    placed: tuple[PlacedImage, ...]
    compact_ids: Sequence[int]
    expanded_length: int

    def spelled_ids(self) -> list[int]:
        """The compact ids, with each placeholder as the maker's encoder writes it."""
        ids = list(self.compact_ids)
        for image in reversed(self.placed):
            ids[image.offset : image.offset + 1] = self.layout.spelled
        return ids

    def spelled_spans(self) -> list[range]:
        """Where each placeholder stands in those ids."""
        length = len(self.layout.spelled)
        starts = [image.offset + before * (length - 1) for before, image in enumerate(self.placed)]
        return [range(start, start + length) for start in starts]


@dataclass(frozen=True)
class Gallery:
    """A request's images, once they have been read."""

    layout: Layout
    vocabulary: Vocabulary
    pictures: Mapping[str, Picture]
    """By each `Image`'s `param`."""

    def place(
        self,
        messages: Sequence[Message],
        pieces: Sequence[Piece],
        encode: Callable[[Sequence[Piece]], memoryview],
        token_limit: int,
    ) -> tuple[memoryview, PromptImages]:
        """The expanded ids, and where the images stand. `pieces` are the writer's."""
        layout, pictures = self.layout, self._in_order(messages)
        if (written := pieces.count(layout.placeholder)) != len(pictures):
            message = f"The model's chat template shows {written} of these {len(pictures)} images"
            raise Refusal(message, "messages", code="unsupported_field")
        compact = self._unforged(encode(pieces))
        expansions, counts = [], []
        for picture in pictures:
            checkpoint()
            expansions.append(self._expansion(picture))
            counts.append(expansions[-1].count(layout.pad))
            if sum(counts) > token_limit:
                # As if the remaining images were just as large.
                raise Oversized(len(compact) + sum(counts) * len(pictures) // len(counts))
        expanded = self._unforged(encode(_replaced(pieces, layout.placeholder, iter(expansions))))
        offsets = np.flatnonzero(np.asarray(compact) == layout.placeholder).tolist()
        pads = np.flatnonzero(np.asarray(expanded) == layout.pad)
        spans = [
            range(pads[end - count], pads[end - 1] + 1)
            for count, end in zip(counts, accumulate(counts), strict=True)
        ]
        placed = tuple(map(PlacedImage, pictures, offsets, spans))
        return expanded, PromptImages(layout, placed, compact, len(expanded))

    def _in_order(self, messages: Sequence[Message]) -> list[Picture]:
        """As a writer comes to them, which puts results in the order of their calls."""
        parts = (part for message, _ in paired(messages) for part in message.content)
        return [self.pictures[part.param] for part in parts if isinstance(part, Image)]

    def _expansion(self, picture: Picture) -> Sequence[Segment]:
        try:
            return self.layout.expand(picture.width, picture.height)
        except ValueError as error:
            size = f"{picture.width}x{picture.height}"
            message = f"{picture.param}: this model cannot take an image of {size}: {error}"
            raise Refusal(message, picture.param, code="invalid_image") from None

    def _unforged(self, ids: memoryview) -> memoryview:
        """An engine looks for the placeholder's ids, and a caller's text may have just those.

        Such text is encoded again a character at a time, so it reads the same and takes no image's place.
        """
        spelled = list(self.layout.spelled)
        if spelled == [self.layout.placeholder]:
            return ids
        text = self.vocabulary.decode(spelled)
        apart = [token for character in text for token in self.vocabulary.encode(character)]
        return unpack(ids.tobytes().replace(pack(spelled), pack(apart)))


def _replaced(
    pieces: Sequence[Piece], placeholder: int, expansions: Iterator[Sequence[Segment]]
) -> list[Piece]:
    """Text at an expansion's end joins the text beside it, since a processor encodes them as one."""
    replaced: list[Piece] = []
    follows_image = False
    for piece in pieces:
        is_image = piece == placeholder
        first, *rest = next(expansions) if is_image else [piece]
        last = replaced[-1] if replaced else None
        if (is_image or follows_image) and isinstance(last, str) and isinstance(first, str):
            replaced[-1] = last + first
        else:
            replaced.append(first)
        replaced += rest
        follows_image = is_image
    return replaced
