"""Segments to token ids. An agent resends its whole history each turn, so the ids are remembered."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from itertools import chain
from sys import getsizeof
from threading import Event
from typing import NamedTuple

from turnrail.prompt.memo import Memo
from turnrail.prompt.pieces import Oversized, encode_texts
from turnrail.vocabulary import Segment, Vocabulary, pack, unpack

__all__ = ["Block", "Encoder", "Oversized", "Piece"]

CACHE_BYTES = 256 << 20

_WORTH_A_THREAD = 8192
_TOO_LONG_FOR_A_THREAD = 1 << 20
"""Longer text stays on its caller's thread, since the server bounds those by the size of their requests."""
_HANDOVER_SECONDS = 0.002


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
        self._memo: Memo[Hashable, bytes] = Memo(cache_bytes)
        # Lasting threads, since tokenizers keep a warm matcher for each.
        self._threads = ThreadPoolExecutor(4, "tokenizer")

    def start(self, pieces: Sequence[Piece], limit: int, salt: str | None = None) -> Callable[[], memoryview]:
        """Begin on the new text. The function that is returned gives the ids, or raises `Oversized`.

        Remembered text is quicker, which a client could notice. So it serves only prompts of the same `salt`.
        """
        spaced = self._vocabulary.spacing.apply
        prompt, known = spaced(pieces), _Known()
        unknown = self._recall(prompt, known, salt)
        blocks = {piece: spaced(piece.segments()) for piece in unknown if isinstance(piece, Block)}
        unknown += self._recall(chain.from_iterable(blocks.values()), known, salt)
        texts = [piece for piece in dict.fromkeys(unknown) if isinstance(piece, str)]
        tokenized = self._tokenize(texts, limit)

        def finish() -> memoryview:
            for text, ids in zip(texts, tokenized(), strict=True):
                known[text] = self._keep(_key(text, salt), ids)
            for block, parts in blocks.items():
                known[block] = self._keep(_key(block, salt), b"".join(map(known.__getitem__, parts)))
            token_ids = unpack(b"".join(map(known.__getitem__, prompt)))
            if len(token_ids) > limit:
                raise Oversized(len(token_ids))
            return token_ids

        return finish

    def _recall(self, pieces: Iterable[Piece], known: _Known, salt: str | None) -> list[Piece]:
        """Add what is remembered to `known`, and return the rest."""
        unknown, young = list[Piece](), self._memo.young.get
        for piece in dict.fromkeys(pieces):
            if isinstance(piece, int):
                known[piece] = pack([piece])
            elif (ids := young(piece if salt is None else _key(piece, salt))) is not None:
                known[piece] = ids
            elif (ids := self._memo.get(key := _key(piece, salt))) is not None:
                known[piece] = self._keep(key, ids)
            else:
                unknown.append(piece)
        return unknown

    def _keep(self, key: Hashable, ids: bytes) -> bytes:
        self._memo.keep(key, ids, _bytes(key) + getsizeof(ids))
        return ids

    def _tokenize(self, texts: list[str], limit: int) -> Callable[[], list[bytes]]:
        """Tokenizers let go of the interpreter, so a long text can go to another thread meanwhile."""
        here = partial(encode_texts, self._vocabulary, texts, limit)
        if not _WORTH_A_THREAD <= sum(map(len, texts)) <= _TOO_LONG_FOR_A_THREAD:
            return here
        begun = Event()

        def there() -> list[bytes]:
            begun.set()
            return here()

        future = self._threads.submit(copy_context().run, there)
        begun.wait(_HANDOVER_SECONDS)  # Otherwise it would wait a whole time slice to begin.
        # If every thread is busy, the work is taken back rather than waited for.
        return lambda: here() if future.cancel() else future.result()


def _key(piece: Piece, salt: str | None) -> Hashable:
    return piece if salt is None else (salt, piece)


def _bytes(key: Hashable) -> int:
    return getsizeof(key) + (sum(map(_bytes, key)) if isinstance(key, tuple) else 0)
