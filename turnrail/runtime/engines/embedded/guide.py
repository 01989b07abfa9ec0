"""A job's place in its grammar: the tokens that are forced, and the mask where the model has a choice.

Under the grammar `"the wea" ("ther" | "lth")`, the text `the wea` must come next. The token `the` is forced,
but ` wea` is not: ` weather` is one token that reaches past that text, so there the model chooses.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from turnrail.chat import EngineFault
from turnrail.grammar.matcher import Matcher
from turnrail.vocabulary import Vocabulary

# Where text is forced, only its prefixes are allowed. No token is longer than this, so no more can be.
_MOST_PREFIXES = 256
_CONTEXT_TOKENS = 4


@dataclass(frozen=True, slots=True)
class TokenChoice:
    allowed: NDArray[np.bool_]
    count: int
    """Zero at a dead end."""
    digest: int
    """Equal for equal masks, in any grammar."""


class Guide:
    """A mask is filled before every token, since the grammar's token budgets would not bind otherwise."""

    def __init__(self, matcher: Matcher, vocabulary: Vocabulary, prompt_ids: Sequence[int]) -> None:
        self._matcher = matcher
        self._vocabulary = vocabulary
        self.tokens = list(prompt_ids[-8:])
        """The end of the prompt, then all that was accepted."""

    @property
    def terminated(self) -> bool:
        return self._matcher.terminated

    def accept(self, token: int) -> None:
        if not self._matcher.accept(token):
            raise EngineFault(f"The grammar rejected token {token}, which its mask allowed", status=500)
        self.tokens.append(token)

    def rewind(self, count: int) -> None:
        self._matcher.rollback(count)
        del self.tokens[-count:]
        self._matcher.bitmask()

    def skip_forced(self, limit: int) -> tuple[list[int], TokenChoice | None]:
        """Accept up to `limit` forced tokens. The choice after them is None at the limit or the end."""
        forced: list[int] = []
        text, plan = b"", deque[int]()  # The forced text that is left, and the tokenizer's ids for it.
        while len(forced) < limit and not self.terminated:
            choice = self._choice()
            if not 0 < choice.count <= _MOST_PREFIXES:
                return forced, choice
            options: list[int] = np.flatnonzero(choice.allowed).tolist()
            if len(options) == 1:
                token = options[0]
            else:
                text = text or self._matcher.forced_text().encode()
                if not all(self._begins(text, option) for option in options):
                    return forced, choice
                plan = plan or self._tokenize(text)
                token = plan[0] if plan and plan[0] in options else max(options, key=self._length)
            if plan and plan.popleft() != token:
                plan.clear()
            text = text[self._length(token) :]
            self.accept(token)
            forced.append(token)
        return forced, None

    def _choice(self) -> TokenChoice:
        words = self._matcher.bitmask()
        bits = np.unpackbits(words.view(np.uint8), count=len(self._vocabulary), bitorder="little")
        allowed = bits.view(np.bool_)
        return TokenChoice(allowed, int(np.count_nonzero(allowed)), hash(words.tobytes()))

    def _begins(self, text: bytes, token: int) -> bool:
        return token not in self._vocabulary.control_ids and text.startswith(self._vocabulary.tokens[token])

    def _length(self, token: int) -> int:
        return len(self._vocabulary.tokens[token])

    def _tokenize(self, text: bytes) -> deque[int]:
        """The ids that the text gets after the tokens before it, or alone if one token would span both."""
        before = b""
        for token in reversed(self.tokens[-_CONTEXT_TOKENS:]):
            if token in self._vocabulary.control_ids:
                break
            before = self._vocabulary.tokens[token] + before
        ids = self._vocabulary.encode((before + text).decode(errors="ignore"))
        for count, length in enumerate(accumulate(map(self._length, reversed(ids))), 1):
            if length == len(text):
                return deque(ids[-count:])
        return deque(self._vocabulary.encode(text.decode(errors="ignore")))
