"""Moving through a grammar without a model.

Say a reply was cut at `{"city": "Lis`, and its schema also requires a unit. Each call of `close` makes the
first move that the mask allows: it leaves the string with `"`, writes the key, and so on to the stop token.
"""

import random
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from time import thread_time
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from turnrail.chat import EngineFault
from turnrail.grammar.matcher import Matcher
from turnrail.vocabulary import Vocabulary

_TEXT_CLOSERS = (b"}", b"]", b'"', b",", b":")
_LINE_ENDS = (b"\n", b"\\n")
"""A free-text tool's grammar may wait for a line end, raw or escaped."""
_VISIBLE = bytes(range(33, 127))
_FREE_TOKENS = 1200
"""Text is free where more tokens than this may come next. Whitespace and digits come to fewer."""
_LONGEST_MOVE = 64
"""Forced text is pushed so many tokens at a time, since it may run far past the token limit."""
_IDLE_MOVES = 8
"""After so many moves that close nothing, a pattern is probably what keeps the text open."""
_ENDINGS_TRIED = 8

Keys = Sequence[tuple[int, ...]]
"""Each as the ids from its first letter to past its end."""


class Exits(NamedTuple):
    """What a walker tries in order to reach the end. An engine's `Job` describes each field."""

    stop_ids: Sequence[int]
    closers: Sequence[tuple[int, ...]]
    endings: Sequence[str]
    unforced_keys: Keys


class Walker:
    """Every move goes through the real mask, and adds to `tokens` and `forced`."""

    def __init__(
        self, matcher: Matcher, vocabulary: Vocabulary, exits: Exits, rng: random.Random, min_tokens: int = 0
    ) -> None:
        """No stop token is allowed among the first `min_tokens`."""
        self.tokens: list[int] = []
        self.forced: list[bool] = []
        self.choices: list[int] = []
        """For each token, how many the mask allowed."""
        self.matcher = matcher
        self._exits = exits
        self._vocabulary = vocabulary
        self._rng = rng
        self._min_tokens = min_tokens
        self._bytes = byte_tokens(vocabulary)
        self._newline = self._bytes[ord("\n")]
        self._visible = np.array(self._bytewise(_VISIBLE))
        self._closers = [*exits.closers, *map(self._bytewise, _TEXT_CLOSERS)]
        self._mask: NDArray[np.uint32] | None = None
        self._allowed_count = 0
        self._keys = deque(exits.unforced_keys)
        self._idle_moves = 0
        self._uses = [0] * 128  # By ASCII code.

    def catch_up(self, tokens: Sequence[int]) -> None:
        if not all(map(self.matcher.accept, tokens)):
            raise EngineFault("The engine wrote a token that the grammar does not allow")

    @property
    def free(self) -> bool:
        """Whether almost anything may come next, as in prose or in a string."""
        if self.matcher.terminated:
            return False
        self._fill()
        return self._allowed_count > _FREE_TOKENS

    def allows(self, token: int) -> bool:
        return bool(self._fill()[token >> 5] >> (token & 31) & 1)

    def push(self, token: int, forced: bool = False) -> bool:
        if self.matcher.terminated or not self.allows(token):
            return False
        if not self.matcher.accept(token):
            raise EngineFault(f"The mask allows token {token}, which the matcher rejects")
        self.tokens.append(token)
        self.forced.append(forced or self._allowed_count == 1)
        self.choices.append(self._allowed_count)
        self._mask = None
        return True

    def push_all(self, tokens: Sequence[int], forced: bool = False) -> bool:
        """All of the tokens, or none."""
        for done, token in enumerate(tokens):
            if not self.push(token, forced):
                self.undo(done)
                return False
        return bool(tokens)

    def undo(self, steps: int) -> None:
        if steps:
            self.matcher.rollback(steps)
            del self.tokens[-steps:], self.forced[-steps:], self.choices[-steps:]
            self._mask = None

    def push_forced(self) -> bool:
        """With no model to read the tokens, it does not matter where the forced text is split."""
        text = self.matcher.forced_text()
        return bool(text) and self.push_all(self._vocabulary.encode(text)[:_LONGEST_MOVE], forced=True)

    def push_any(self) -> None:
        """Push a random token that the mask allows."""
        words = self._fill()
        filled = np.flatnonzero(words)
        while True:
            word = int(filled[self._rng.randrange(len(filled))])
            bits = [bit for bit in range(32) if int(words[word]) >> bit & 1]
            if self.push(word * 32 + self._rng.choice(bits)):
                return

    def close(self, missing: Keys = ()) -> None:
        """One move toward the end. It is greedy, with just enough chance to get out of a loop.

        `missing` spells the required keys that the open object lacks, if the caller knows them.
        """
        if self.matcher.complete and self.push(self._exits.stop_ids[0]):
            return
        if self.push_forced():
            return
        if (
            self._push_key(missing)
            or self._push_closer()
            or self._push_ending()
            or self._push_listed_key(missing)
        ):
            self._idle_moves = 0
        else:
            self._idle_moves += 1
            self._fill_in()

    def close_all(
        self, most: int, seconds: float, missing_after: Callable[[Sequence[int]], Keys] = lambda _: ()
    ) -> list[int] | None:
        """The tokens that end the generation, or None if that takes over `most` or `seconds` of CPU time."""
        deadline = thread_time() + seconds
        while not self.matcher.terminated and len(self.tokens) < most and thread_time() < deadline:
            self.close(missing_after(self.tokens))
        return self.tokens if self.matcher.terminated else None

    def _push_key(self, missing: Keys) -> bool:
        """Write a required key rather than make one up. No key holds a line end."""
        if not (self._keys and self.free) or self.allows(self._newline):
            return False
        return any(self._fits(key) and self._leave_text(key) for key in self._keys_to_try(missing))

    def _push_listed_key(self, missing: Keys) -> bool:
        """Where the mask lists the keys, write a required one: an optional one brings the end no nearer."""
        return bool(self._keys) and not self.free and any(map(self.push_all, self._keys_to_try(missing)))

    def _keys_to_try(self, missing: Keys) -> Iterator[tuple[int, ...]]:
        """The keys that are known to be missing, then all in turn, so that none is chosen forever."""
        yield from missing
        for _ in range(len(self._keys)):
            self._keys.rotate(-1)
            yield self._keys[-1]

    def _fits(self, tokens: Sequence[int]) -> bool:
        """Whether the matcher accepts these tokens. This is quicker than filling a mask for each."""
        taken = len(list(takewhile(self.matcher.accept, tokens)))
        self.matcher.rollback(taken)
        return taken == len(tokens)

    def _push_closer(self) -> bool:
        free = self.free
        for closer in self._closers:
            if not self._vocabulary.control_ids.isdisjoint(closer):
                closed = self.push_all(closer)
            elif free:
                closed = self._leave_text(closer)
            else:
                # Always taking the first closer that fits could loop, so one in twenty is passed over.
                closed = self._rng.random() >= 0.05 and self.push_all(closer)
            if closed:
                return True
        return False

    def _leave_text(self, tokens: Sequence[int]) -> bool:
        """Push tokens only if they end the free text. Text that differs in taking line ends is a new one."""
        took_lines = self.allows(self._newline)
        if not self.push_all(tokens):
            return False
        if self.free and self.allows(self._newline) == took_lines:
            self.undo(len(tokens))
            return False
        return True

    def _push_ending(self) -> bool:
        """Finish a string that a pattern keeps open. Which pattern it is shows only by trying."""
        endings = self._exits.endings if self.free or self._idle_moves > _IDLE_MOVES else ()
        for ending in self._rng.sample(endings, min(len(endings), _ENDINGS_TRIED)):
            tokens = self._vocabulary.encode(ending)
            if self.push_all(tokens):
                if self.matcher.complete or self._push_closer():
                    return True
                self.undo(len(tokens))
        return False

    def _fill_in(self) -> None:
        """Write what a value still needs. The least used character is the likeliest to be the awaited one."""
        tries_line_end = self.free and self._idle_moves % 4 == 0
        if tries_line_end and any(self.push_all(self._bytewise(end)) for end in _LINE_ENDS):
            return
        bits = self._fill()[self._visible >> 5] >> (self._visible & 31) & 1
        if allowed := [_VISIBLE[position] for position in np.flatnonzero(bits)]:
            # A bracket or a backslash comes last, since it opens something more to close.
            byte = min(allowed, key=lambda byte: (byte in b"{[\\", self._uses[byte], self._rng.random()))
            self._uses[byte] += 1
            self.push(self._bytes[byte])
        else:
            self.push_any()

    def _bytewise(self, text: bytes) -> tuple[int, ...]:
        return tuple(self._bytes[byte] for byte in text)

    def _fill(self) -> NDArray[np.uint32]:
        """The mask for the next token, in words of 32 bits."""
        if self._mask is None:
            self._mask = self.matcher.bitmask().view(np.uint32)
            if spare := -len(self._vocabulary) % 32:
                self._mask[-1] &= 0xFFFFFFFF >> spare
            if len(self.tokens) < self._min_tokens:
                for stop in self._exits.stop_ids:
                    self._mask[stop >> 5] &= 0xFFFFFFFF ^ 1 << (stop & 31)
            self._allowed_count = int(np.bitwise_count(self._mask).sum())
            if not self._allowed_count:
                raise EngineFault("The grammar allows no token here")
        return self._mask


@lru_cache(maxsize=32)
def byte_tokens(vocabulary: Vocabulary) -> dict[int, int]:
    """The id of each byte that is a token of its own."""
    ordinary = ((token, data) for token, data in enumerate(vocabulary.tokens) if len(data) == 1)
    return {data[0]: token for token, data in ordinary if token not in vocabulary.control_ids}
