"""Segments to token ids. An agent resends its whole history each turn, so the ids are remembered."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from sys import getsizeof
from threading import Event
from typing import NamedTuple

from turnrail.prompt.memo import Memo
from turnrail.vocabulary import Segment, Vocabulary, pack, unpack

CACHE_BYTES = 256 << 20

_WORTH_A_THREAD = 8192
_HANDOVER_SECONDS = 0.002
_SAMPLE = 32_768
"""Characters counted at a time in text that may be far too long."""
_CUT_ERROR = 16
"""More tokens than one cut in a text can add to its count."""
_CHARACTERS_PER_TOKEN = 4


class Oversized(Exception):
    """The prompt is longer than the limit. `tokens` may be an estimate, and is always above the limit."""

    def __init__(self, tokens: int) -> None:
        super().__init__(f"the prompt has about {tokens} tokens")
        self.tokens = tokens


class Block(NamedTuple):
    """Segments, between two control tokens, that are written only if their ids are not remembered."""

    write: Callable[..., list[Segment]]
    arguments: tuple[Hashable, ...]

    def segments(self) -> list[Segment]:
        return self.write(*self.arguments)


Piece = Segment | Block
_Known = dict[Piece, bytes]
"""Packed ids."""


class Encoder:
    def __init__(self, vocabulary: Vocabulary, cache_bytes: int = CACHE_BYTES) -> None:
        self._vocabulary = vocabulary
        self._memo: Memo[Piece, bytes] = Memo(cache_bytes)
        # Lasting threads, since tokenizers keep a warm matcher for each.
        self._threads = ThreadPoolExecutor(4, "tokenizer")

    def start(self, pieces: Sequence[Piece], limit: int) -> Callable[[], memoryview]:
        """Begin on the new text. The function that is returned gives the ids, or raises `Oversized`."""
        spaced = self._vocabulary.spacing.apply
        prompt, known = spaced(pieces), _Known()
        unknown = self._recall(prompt, known)
        blocks = {piece: spaced(piece.segments()) for piece in unknown if isinstance(piece, Block)}
        unknown += self._recall(chain.from_iterable(blocks.values()), known)
        texts = [piece for piece in dict.fromkeys(unknown) if isinstance(piece, str)]
        tokenized = self._tokenize(texts, limit)

        def finish() -> memoryview:
            for text, ids in zip(texts, tokenized(), strict=True):
                known[text] = self._keep(text, ids)
            for block, parts in blocks.items():
                known[block] = self._keep(block, b"".join(map(known.__getitem__, parts)))
            token_ids = unpack(b"".join(map(known.__getitem__, prompt)))
            if len(token_ids) > limit:
                raise Oversized(len(token_ids))
            return token_ids

        return finish

    def _recall(self, pieces: Iterable[Piece], known: _Known) -> list[Piece]:
        """Add what is remembered to `known`, and return the rest."""
        unknown, young = list[Piece](), self._memo.young.get
        for piece in dict.fromkeys(pieces):
            if isinstance(piece, int):
                known[piece] = pack([piece])
            elif (ids := young(piece)) is not None:
                known[piece] = ids
            elif (ids := self._memo.get(piece)) is not None:
                known[piece] = self._keep(piece, ids)
            else:
                unknown.append(piece)
        return unknown

    def _keep(self, piece: Piece, ids: bytes) -> bytes:
        self._memo.keep(piece, ids, _bytes(piece) + getsizeof(ids))
        return ids

    def _tokenize(self, texts: list[str], limit: int) -> Callable[[], list[bytes]]:
        """Tokenizers let go of the interpreter, so a long text can go to another thread meanwhile."""
        characters, here = sum(map(len, texts)), partial(self._vocabulary.encode_batch, texts)
        if characters > max(_SAMPLE, limit * _CHARACTERS_PER_TOKEN):
            return partial(self._tokenize_if_room, texts, characters, limit)
        if characters < _WORTH_A_THREAD:
            return here if texts else list
        begun = Event()

        def there() -> list[bytes]:
            begun.set()
            return here()

        future = self._threads.submit(there)
        begun.wait(_HANDOVER_SECONDS)  # Otherwise it would wait a whole time slice to begin.
        return lambda: here() if future.cancel() else future.result()

    def _tokenize_if_room(self, texts: list[str], characters: int, limit: int) -> list[bytes]:
        """Raise as soon as the texts are sure to pass the limit, without encoding them all."""
        tokens = read = cuts = 0
        for text in texts:
            for start in range(0, len(text), _SAMPLE):
                sample = text[start : start + _SAMPLE]
                tokens += len(self._vocabulary.encode(sample))
                read += len(sample)
                cuts += len(text) > _SAMPLE
                if tokens - cuts * _CUT_ERROR > limit:
                    raise Oversized(tokens * characters // read)
        return self._vocabulary.encode_batch(texts)


def _bytes(key: Hashable) -> int:
    return getsizeof(key) + (sum(map(_bytes, key)) if isinstance(key, tuple) else 0)
