"""llama.cpp's tokenizer, which alone knows how each model splits its text."""

import ctypes
import re
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

from turnrail.model.gguf.native import llama, load_weights
from turnrail.model.tokenizer import encodable

# Some models' patterns run in C++'s std::regex, which goes a call deeper for each character of a match and
# so overflows an ordinary stack. Long text gets a deep one, and is cut where a match could exhaust even that.
_SHORT_TEXT = 256
_DEEP_STACK_BYTES = 256 << 20
_LONGEST_RUN = 50_000
_LONG_RUN = re.compile(rf"(?<!\S)\S{{{_LONGEST_RUN + 1},}}|(?<![\s/])[\s/]{{{_LONGEST_RUN + 1},}}")
_stack_size_lock = threading.Lock()


class Tokenizer:
    def __init__(self, path: Path) -> None:
        self.model = load_weights(path, vocab_only=True)
        self.vocab = llama.llama_model_get_vocab(self.model)
        # Not at exit, when another thread may still be using it.
        weakref.finalize(self, llama.llama_model_free, self.model).atexit = False

    def encode(self, text: str) -> list[int]:
        text = encodable(text)
        if len(text) <= _SHORT_TEXT:
            return self.tokenize(text)
        runs = _LONG_RUN.finditer(text)
        cuts = {cut for run in runs for cut in range(run.start() + _LONGEST_RUN, run.end(), _LONGEST_RUN)}
        pieces = [text[start:end] for start, end in pairwise([0, *sorted(cuts), len(text)])]
        with ThreadPoolExecutor(1, "tokenizer") as thread:
            with _stack_size_lock:
                usual = threading.stack_size(_DEEP_STACK_BYTES)
                try:
                    encoded = thread.map(self.tokenize, pieces)
                finally:
                    threading.stack_size(usual)
            return [token for ids in encoded for token in ids]

    def tokenize(self, text: str, *, framed: bool = False, as_markup: bool = False) -> list[int]:
        data = text.encode()
        room = len(data)
        while True:
            ids = (llama.llama_token * room)()
            count = llama.llama_tokenize(self.vocab, data, len(data), ids, room, framed, as_markup)
            if count >= 0:
                return list(ids[:count])
            room = -count

    def spell(self, token: int) -> bytes:
        room = 64
        while True:
            piece = ctypes.create_string_buffer(room)
            length = llama.llama_token_to_piece(self.vocab, token, piece, room, 0, True)
            if length >= 0:
                return piece.raw[:length]
            room = -length
