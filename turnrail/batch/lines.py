"""The lines of a batch's input, read one at a time."""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

_BYTE_ORDER_MARK = "\ufeff"
_SKIPPED_AT_ONCE = 1 << 20


class BatchError(Exception):
    """The batch cannot start, or cannot go on. The message is one sentence, with the fix."""


@dataclass(frozen=True, slots=True)
class Line:
    number: int
    """As an editor counts, so blank lines count too."""
    text: bytes
    """Without the whitespace around it. A line that is too long is cut."""
    too_long: bool = False


class Input:
    """A file that can be read more than once. `name` is what messages call it."""

    def __init__(self, path: Path, name: str, max_line_bytes: int) -> None:
        self.name = name
        self.max_line_bytes = max_line_bytes
        self._path = path

    def lines(self) -> Iterator[Line]:
        """Those that are not blank."""
        with _reading(self.name):
            with self._path.open("rb") as file:
                encoding = json.detect_encoding(file.read(4))
            # A byte that is not UTF-8 is passed on, so that it spoils its own line and no other.
            with self._path.open(encoding=encoding, errors="surrogateescape") as file:
                most = self.max_line_bytes
                for number, read in enumerate(iter(lambda: file.readline(most + 1), ""), 1):
                    rest, was_cut = read, len(read) > most and not read.endswith("\n")
                    while was_cut and rest and not rest.endswith("\n"):
                        rest = file.readline(_SKIPPED_AT_ONCE)
                    # Files that were joined have a mark wherever one of them began.
                    text = read.lstrip(_BYTE_ORDER_MARK).strip().encode(errors="surrogateescape")
                    if text or was_cut:
                        yield Line(number, text, was_cut or len(text) > most)


@contextmanager
def open_input(path: Path, max_line_bytes: int) -> Iterator[Input]:
    """`-` is standard input. That or a pipe can be read only once, so it is copied to a temporary file."""
    from_stdin = str(path) == "-"
    if path.is_file() and not from_stdin:
        yield Input(path, str(path), max_line_bytes)
        return
    name = "Standard input" if from_stdin else str(path)
    with tempfile.NamedTemporaryFile(prefix="turnrail-") as copy:
        with _reading(name), nullcontext(sys.stdin.buffer) if from_stdin else path.open("rb") as source:
            shutil.copyfileobj(source, copy)
            copy.flush()
        yield Input(Path(copy.name), name, max_line_bytes)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as fault:
        raise BatchError(f"{name} cannot be read: {fault.strerror}.") from None
    except UnicodeError:
        raise BatchError(f"{name} is not text in UTF-8 or UTF-16; save it as UTF-8.") from None
