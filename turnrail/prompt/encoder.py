"""Segments to token ids. An agent resends its whole history each turn, so the ids are remembered.

turn 1    [<|user|>, "Hi", <|end|>]                         "Hi" is tokenized
turn 2    [<|user|>, "Hi", <|end|>, <|assistant|>, "Ahoy"]  "Hi" is looked up, and "Ahoy" is tokenized
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from itertools import chain
from sys import getsizeof
from threading import Event
from typing import NamedTuple

from turnrail.prompt.memo import Memo
from turnrail.prompt.tokenizing import Oversized, encode_texts
from turnrail.vocabulary import Segment, Vocabulary, pack, unpack

_LEAST_THREADED_CHARACTERS = 8192
_MOST_THREADED_CHARACTERS = 1 << 20
"""Longer text stays on its caller's thread, because the server limits how many large requests have one."""
_HANDOVER_SECONDS = 0.002


class Block(NamedTuple):
    """Segments, between two control tokens, that are written only if their ids are not remembered."""

    write: Callable[..., list[Segment]]
    arguments: tuple[Hashable, ...]

    def segments(self) -> list[Segment]:
        return self.write(*self.arguments)


Piece = Segment | Block
_Known = dict[Piece, bytes]
"""The packed ids of each piece of one prompt."""


class PromptEncoder:
    def __init__(self, vocabulary: Vocabulary, cache_bytes: int = 256 << 20) -> None:
        self._vocabulary = vocabulary
        self._memo: Memo[Hashable, bytes] = Memo(cache_bytes)
        # The threads are kept, since a tokenizer is slow the first time that each thread uses it.
        self._threads = ThreadPoolExecutor(4, "tokenizer")

    def resize_cache(self, cache_bytes: int) -> None:
        """Forgets all that was remembered."""
        self._memo = Memo(cache_bytes)

    def start(self, pieces: Sequence[Piece], limit: int, salt: str | None = None) -> Callable[[], memoryview]:
        """Begin to tokenize the new text. The returned function gives the ids, or raises `Oversized`.

        Remembered text is quicker, which a client could notice. So it serves only prompts of the same `salt`.
        """
        spaced = self._vocabulary.spacing.apply
        prompt, known = spaced(pieces), _Known()
        unknown = self._recall(prompt, known, salt)
        blocks = {piece: spaced(piece.segments()) for piece in unknown if isinstance(piece, Block)}
        unknown += self._recall(chain.from_iterable(blocks.values()), known, salt)
        texts = [piece for piece in dict.fromkeys(unknown) if isinstance(piece, str)]
        future = self._start_in_thread(texts, limit)

        def finish() -> memoryview:
            # Cancelling succeeds only if no thread was free to begin. Then it is quicker not to wait for one.
            if future is None or future.cancel():
                encoded = encode_texts(self._vocabulary, texts, limit)
            else:
                encoded = future.result()
            for text, ids in zip(texts, encoded, strict=True):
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
        unknown: list[Piece] = []
        get_young = self._memo.young.get
        for piece in dict.fromkeys(pieces):
            key = piece if salt is None else _key(piece, salt)  # This saves thousands of calls a prompt.
            if isinstance(piece, int):
                known[piece] = pack([piece])
            elif (ids := get_young(key)) is not None:
                known[piece] = ids
            elif (ids := self._memo.get(key)) is not None:
                known[piece] = self._keep(key, ids)
            else:
                unknown.append(piece)
        return unknown

    def _keep(self, key: Hashable, ids: bytes) -> bytes:
        self._memo.keep(key, ids, _size(key) + getsizeof(ids))
        return ids

    def _start_in_thread(self, texts: list[str], limit: int) -> Future[list[bytes]] | None:
        """Tokenizers release the GIL, so the caller can do other work meanwhile. Short text gains nothing."""
        if not _LEAST_THREADED_CHARACTERS <= sum(map(len, texts)) <= _MOST_THREADED_CHARACTERS:
            return None
        begun = Event()

        def encode() -> list[bytes]:
            begun.set()
            return encode_texts(self._vocabulary, texts, limit)

        future = self._threads.submit(copy_context().run, encode)
        begun.wait(_HANDOVER_SECONDS)  # This gives the thread the GIL, which it would otherwise wait for.
        return future


def _key(piece: Piece, salt: str | None) -> Hashable:
    return piece if salt is None else (salt, piece)


def _size(key: Hashable) -> int:
    return getsizeof(key) + (sum(map(_size, key)) if isinstance(key, tuple) else 0)
