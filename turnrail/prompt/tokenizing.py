"""Tokenizing long text a piece at a time, with the ids that it would get whole.

A tokenizer takes some hundreds of bytes for each character that it is given, and cannot be interrupted. But
text cannot be cut just anywhere: `wor|d` gives other tokens than `word`. So a window of the text is encoded,
and it is cut some way before its end, at a place from which the rest encodes to the same tokens on its own:

    window   [ the][ tide][ is][ out][ to][da]
    rest                       [ out][ to][da]
    next window                [ out][ to][day][,][ and]...

The next window sees further than this one did. It must still begin with the same token, or the cut is undone.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice

from turnrail.cancellation import checkpoint
from turnrail.vocabulary import Vocabulary, pack, unpack

# These three are counts of characters.
WINDOW = 1 << 15
_WIDEST_WINDOW = 1 << 18
"""Text that has no clean cut within this window is cut anyway. Its ids still spell it."""
_LARGEST_BATCH = 1 << 18

_OVERLAP_BYTES = 512
"""How far before a window's end the cuts are tried. This is more than the longest token."""
_CUTS_TRIED = 16
_BLANKS = re.compile(r"[^\S\r\n]*")


class Oversized(Exception):
    """The prompt is longer than the limit. `tokens` may be an estimate, and is always above the limit."""

    def __init__(self, tokens: int) -> None:
        super().__init__(f"the prompt has about {tokens} tokens")
        self.tokens = tokens


def encode_texts(vocabulary: Vocabulary, texts: Sequence[str], limit: int) -> list[bytes]:
    """Each text's packed ids. Raises `Oversized`, without reading on, once they pass `limit` tokens."""
    encoded: list[bytes] = []
    all_characters, read, tokens = sum(map(len, texts)), 0, 0

    def count(more_characters: int, more_tokens: int) -> None:
        nonlocal read, tokens
        read, tokens = read + more_characters, tokens + more_tokens
        if tokens > limit:
            raise Oversized(tokens * all_characters // read)  # As if the unread text were just as dense.
        checkpoint()

    for batch in _batches(texts, min(_LARGEST_BATCH, max(WINDOW, 4 * limit))):
        if len(batch[0]) > WINDOW:
            packed = bytearray()
            for length, ids in _encode_long(vocabulary, batch[0]):
                count(length, len(ids))
                packed += pack(ids)
            encoded.append(bytes(packed))
        else:
            results = vocabulary.encode_batch(batch)
            count(sum(map(len, batch)), len(unpack(b"".join(results))))
            encoded += results
    return encoded


def encode_markup(vocabulary: Vocabulary, markup: str, limit: int) -> list[int]:
    """`Vocabulary.encode_markup` for text of any length. It may raise `Oversized` past `limit` tokens."""
    segments = vocabulary.spacing.apply(vocabulary.split_markup(markup))
    if len(segments) > 2 * limit + 1:  # At least every second segment is a control token.
        raise Oversized(len(segments) // 2 + 1)
    texts = iter(encode_texts(vocabulary, [each for each in segments if isinstance(each, str)], limit))
    packed = (next(texts) if isinstance(each, str) else pack([each]) for each in segments)
    return unpack(b"".join(packed)).tolist()


def _batches(texts: Sequence[str], most_characters: int) -> Iterator[list[str]]:
    """Runs of short texts, in order, and each long text alone."""
    batch: list[str] = []
    characters = 0
    for text in texts:
        size = most_characters + 1 if len(text) > WINDOW else len(text) + 1
        if batch and characters + size > most_characters:
            yield batch
            batch, characters = [], 0
        batch.append(text)
        characters += size
    if batch:
        yield batch


class _Windows:
    """Most tokenizers take a run of blanks as one word up to its last line end, however far off that is.

    So a window that ends among blanks is given a line end, if one is coming.
    """

    def __init__(self, text: str) -> None:
        self._text = text
        self._blanks = range(0)
        """The run last measured, with the place after it. Otherwise every window would read a long run."""

    def between(self, start: int, end: int) -> str:
        return self._text[start:end] + self.suffix(end)

    def suffix(self, end: int) -> str:
        text = self._text
        if not text[end - 1 : end].isspace():
            return ""
        if end not in self._blanks and (run := _BLANKS.match(text, end)):
            self._blanks = range(end, run.end() + 1)
        return "\n" if text.startswith(("\r", "\n"), self._blanks[-1]) else ""


def _encode_long(vocabulary: Vocabulary, text: str) -> Iterator[tuple[int, list[int]]]:
    """The text in pieces: each one's length in characters, and its ids."""
    if vocabulary.cut:
        yield from ((len(piece), vocabulary.encode(piece)) for piece in vocabulary.cut(text))
        return
    windows = _Windows(text)
    start, width = 0, WINDOW
    ids = vocabulary.encode(windows.between(start, width))
    while start + width < len(text):
        cut, kept = _find_cut(vocabulary, windows, start + width, ids) or (start, 0)
        following = vocabulary.encode(windows.between(cut, cut + WINDOW)) if cut > start else []
        if following and following[0] == ids[kept]:
            yield cut - start, ids[:kept]
            start, width, ids = cut, WINDOW, following
            continue
        if width < _WIDEST_WINDOW:
            checkpoint()
            width *= 2
        else:
            yield width, vocabulary.encode(text[start : start + width])
            start, width = start + width, WINDOW
        ids = vocabulary.encode(windows.between(start, start + width))
    yield len(text) - start, ids


def _find_cut(vocabulary: Vocabulary, windows: _Windows, end: int, ids: list[int]) -> tuple[int, int] | None:
    """Where to cut the window whose `ids` reach `end`, and how many of them come before that place."""
    # Where a token starts is only a guess, since a tokenizer that normalizes text can change its length.
    last_tokens = (vocabulary.tokens[token] for token in reversed(ids))
    endings = accumulate(last_tokens, lambda ending, token: token + ending)  # Each is one token longer.
    for ending in islice((each for each in endings if len(each) >= _OVERLAP_BYTES), _CUTS_TRIED):
        cut = end - len(ending.decode(errors="ignore")) + len(windows.suffix(end))
        rest = vocabulary.encode(windows.between(max(cut, 0), end))
        if 0 < len(rest) < len(ids) and ids[-len(rest) :] == rest:
            return cut, len(ids) - len(rest)
    return None
