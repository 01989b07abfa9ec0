"""Running a fragment through xgrammar, a byte at a time."""

import random
from functools import cache

import numpy as np
import xgrammar

from turnrail.grammar.target import SHIELD

STOP = 256


@cache
def _compiler():
    tokens = [*(bytes([byte]) for byte in range(256)), SHIELD + b"<stop>"]
    vocabulary = xgrammar.TokenizerInfo(tokens, stop_token_ids=[STOP])
    return xgrammar.GrammarCompiler(
        vocabulary, max_threads=1, cache_enabled=False, enable_dynamic_compilation=True
    )


@cache
def _tokens_in(mask):
    """Walks meet the same few masks again and again."""
    bits = np.unpackbits(np.frombuffer(mask, np.uint8), count=STOP + 1, bitorder="little")
    return np.flatnonzero(bits).tolist(), bits.tolist()


class Grammar:
    def __init__(self, fragment):
        self.exact = fragment.exact
        compiled = _compiler().compile_grammar(fragment.rules.source(fragment.expression))
        self._matcher = xgrammar.GrammarMatcher(compiled)
        self._words = np.zeros((1, 9), dtype=np.int32)

    def admits(self, text):
        self._matcher.reset()
        return self._matcher.accept_string(text) and self._matcher.is_completed()

    def samples(self, count, favourites="", seed=0):
        """Texts from random walks, which prove on the way that there is no dead end and no bad UTF-8."""
        chance = random.Random(seed)
        walks = [self._walk(chance, favourites.encode()) for _ in range(count)]
        texts = [text for text in walks if text is not None]
        assert texts, "no walk came to an end"
        return texts

    def _walk(self, chance, favourites):
        self._matcher.reset()
        written, long_enough = bytearray(), chance.choice([2, 8, 40])
        while len(written) < 400:
            self._matcher.fill_next_token_bitmask(self._words)
            allowed, bits = _tokens_in(self._words.tobytes())
            assert allowed, f"a dead end after {bytes(written)!r}"
            wanted = [byte for byte in favourites if bits[byte]] if chance.random() < 0.8 else []
            if len(written) > long_enough:
                wanted = [token for token in (STOP, ord('"')) if bits[token]][:1] or wanted
            token = chance.choice(wanted or allowed)
            if token == STOP:
                return written.decode()
            assert self._matcher.accept_token(token)
            written.append(token)
        return None
