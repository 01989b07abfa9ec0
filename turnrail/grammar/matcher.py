"""Following a compiled grammar token by token."""

import json
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import xgrammar
from numpy.typing import NDArray

from turnrail.grammar.budget import MaskingBudget
from turnrail.grammar.target import SHIELD
from turnrail.vocabulary import Vocabulary

_BYTES_AT_ONCE = 64


@lru_cache(maxsize=8)
def tokenizer_info(
    vocabulary: Vocabulary, stop_ids: tuple[int, ...], *, shielded: bool
) -> xgrammar.TokenizerInfo:
    tokens = list(vocabulary.tokens)
    if shielded:
        for token in vocabulary.control_ids:
            tokens[token] = SHIELD + tokens[token]
    return xgrammar.TokenizerInfo(tokens, vocab_size=len(tokens), stop_token_ids=list(stop_ids))


class Matcher:
    """A position in a grammar. Token budgets bind only if a mask is filled before each token.

    Its calls let other threads run. They raise `GrammarTooSlow` once its `budget` is used up.
    """

    def __init__(
        self, matcher: xgrammar.GrammarMatcher, vocabulary_size: int, param: str | None = None
    ) -> None:
        self.budget = MaskingBudget(param)
        self.terminated = False
        """Whether a stop token has been accepted. It is kept here, since it is read for every token."""
        self._matcher = matcher
        self._stop_ids = frozenset(matcher.stop_token_ids)
        self._size = vocabulary_size
        self._words = np.zeros((1, -(-vocabulary_size // 32)), dtype=np.int32)

    def bitmask(self) -> NDArray[np.int32]:
        """One bit a token, in a buffer that the next call overwrites. Spare bits at the end may be set."""
        self.budget.spend(self._matcher.fill_next_token_bitmask, self._words)
        words: NDArray[np.int32] = self._words[0]
        return words

    def allowed(self) -> NDArray[np.bool_]:
        bits = np.unpackbits(self.bitmask().view(np.uint8), count=self._size, bitorder="little")
        return bits.view(np.bool_)

    def accept(self, token: int) -> bool:
        """Advance by one token, or stay and return False."""
        if self.terminated or not 0 <= token < self._size:
            return False
        accepted = self.budget.spend(self._matcher.accept_token, token, 1)
        if token in self._stop_ids:
            self.terminated = self._matcher.is_terminated()
        return accepted

    def accept_text(self, text: str | bytes) -> bool:
        """Advance by text, as one step. It cannot cross a control token."""
        return self.budget.spend(self._matcher.accept_string, text)

    def forced_text(self) -> str:
        """The text that must come next, up to the next choice or control token."""
        return self.budget.spend(xgrammar.GrammarMatcher.find_jump_forward_string, self._matcher)

    def rollback(self, steps: int) -> None:
        self._matcher.rollback(steps)
        if steps:
            self.terminated = False

    @property
    def complete(self) -> bool:
        """Whether a stop token may come next."""
        return self._matcher.is_completed()


@dataclass(frozen=True)
class Constraint:
    """A structural tag, ready to be enforced."""

    tag: str
    """As JSON text."""
    compiled: xgrammar.CompiledGrammar
    vocabulary_size: int
    written: str = ""
    """Text of the grammar that the prompt already holds: the start of a continued JSON answer."""
    param: str | None = None
    """The request's field that an error about this grammar names."""

    def matcher(self) -> Matcher:
        matcher = Matcher(xgrammar.GrammarMatcher(self.compiled), self.vocabulary_size, self.param)
        written = self.written.encode()
        # In pieces, since the budget cannot stop a call.
        for start in range(0, len(written), _BYTES_AT_ONCE):
            if not matcher.accept_text(written[start : start + _BYTES_AT_ONCE]):
                raise ValueError("the grammar does not admit the text already written")
        return matcher


@lru_cache(maxsize=8)
def anything(vocabulary: Vocabulary, stop_ids: tuple[int, ...]) -> Constraint:
    """Any tokens at all, for following a generation that has no grammar."""
    tag = json.dumps({"type": "structural_tag", "format": {"type": "any_tokens"}})
    compiler = xgrammar.GrammarCompiler(tokenizer_info(vocabulary, stop_ids, shielded=False), max_threads=1)
    return Constraint(tag, compiler.compile_structural_tag(tag), len(vocabulary))
