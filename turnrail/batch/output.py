"""The file of results, which is all the state that a batch has.

Each result is appended in one write as soon as it is known, so a kill costs only the requests in flight and
may leave half a last line. The next run drops that, keeps every reply and tries every failure again. To drop
or reorder anything, the file is written anew beside the old one, which it then replaces in one step.
"""

import os
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import ValidationError

from turnrail.batch.ledger import Ledger
from turnrail.batch.lines import BatchError
from turnrail.batch.results import LINE_START, VERSION, Outcome, Result, StoredResult

_AROUND_A_LINE = b"\xef\xbb\xbf \t\r\n\0"
"""What an editor may add, and the zeros that a power cut may leave at the end."""


class Output:
    def __init__(self, path: Path, name: str, ledger: Ledger, model: str) -> None:
        """`name` is what messages call the file. `model` names what writes the replies."""
        self.kept: Counter[Outcome] = Counter()
        """The results that earlier runs left."""
        self._path, self._name, self._ledger, self._model = path, name, ledger, model
        with _writing(name):
            path.touch()
            self._read_earlier()
        self.tidy()

    def add(self, result: Result) -> None:
        text = result.written(self._model)
        with _writing(self._name), self._path.open("ab") as file:
            start = file.tell()
            file.write(text + b"\n")
        self._ledger.place(result.task.id, start, len(text))

    def tidy(self) -> None:
        """Leave the results that the ledger has, in the order of the input, and nothing else."""
        with _writing(self._name):
            if self._is_tidy():
                return
            fresh_path = self._path.with_name(f".{self._path.name}.tmp")
            try:
                with self._path.open("rb") as old, fresh_path.open("wb") as fresh:
                    shutil.copymode(self._path, fresh_path)
                    for result_id, start, length in self._ledger.places():
                        old.seek(start)
                        self._ledger.place(result_id, fresh.tell(), length)
                        fresh.write(old.read(length) + b"\n")
                    fresh.flush()
                    os.fsync(fresh.fileno())
                fresh_path.replace(self._path)
            finally:
                fresh_path.unlink(missing_ok=True)

    def _is_tidy(self) -> bool:
        end = 0
        for _, start, length in self._ledger.places():
            if start != end:
                return False
            end += length + 1
        return end == self._path.stat().st_size

    def _read_earlier(self) -> None:
        """Enter the earlier replies in the ledger. Raises unless they are this input's and model's."""
        ledger, has_results, is_ours = self._ledger, False, False
        for number, start, text, stored in self._stored():
            stamp, has_line = stored.turnrail, ledger.has_line(stored.id)
            has_results, is_ours = True, is_ours or has_line
            if stamp.version > VERSION:
                raise BatchError(f"{self._name} was written by a later turnrail; upgrade to go on with it.")
            if stamp.outcome == "failed":
                continue  # Its line may have been mended since.
            if not has_line:
                raise self._foreign(
                    f"line {number} answers a request that {ledger.source.name} does not hold"
                )
            if stamp.model != self._model:
                raise self._foreign(f"line {number} is from {stamp.model}, and this run has {self._model}")
            if not ledger.has_result(stored.id):
                ledger.place(stored.id, start, len(text))
                self.kept[stamp.outcome] += 1
        if has_results and not is_ours:
            raise self._foreign(f"it has no result for any line of {ledger.source.name}")

    def _stored(self) -> Iterator[tuple[int, int, bytes, StoredResult]]:
        """Each result, after its line's number, where it starts, and its text."""
        with self._path.open("rb") as file:
            for number, raw in enumerate(file, 1):
                if not (text := raw.strip(_AROUND_A_LINE)):
                    continue
                try:
                    stored = StoredResult.model_validate_json(text)
                except ValidationError:
                    if not raw.endswith(b"\n") and LINE_START.startswith(text[: len(LINE_START)]):
                        return  # Half a result.
                    raise self._foreign(f"line {number} is not a result of `turnrail batch`") from None
                yield number, file.tell() - len(raw) + raw.index(b"{"), text, stored

    def _foreign(self, why: str) -> BatchError:
        return BatchError(f"{self._name} was left as it is, since {why}; choose another file for --output.")


@contextmanager
def open_output(path: Path, ledger: Ledger, model: str) -> Iterator[Output]:
    """No other run can open the same file meanwhile."""
    real = path.resolve()
    if str(path) == "-" or (real.exists() and not real.is_file()):
        raise BatchError(f"{path} is not a file, so no run could resume from it; name one for --output.")
    if not real.parent.is_dir():
        raise BatchError(f"{path} cannot be written: there is no folder {path.parent}.")
    lock_path = real.with_name(f".{real.name}.lock")
    lock = FileLock(lock_path)
    with _writing(str(path)):
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise BatchError(f"Another run is writing {path}; wait for it to end.") from None
    try:
        yield Output(real, str(path), ledger, model)
    finally:
        with suppress(OSError):
            lock_path.unlink()
        lock.release()


@contextmanager
def _writing(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as fault:
        raise BatchError(f"{name} cannot be written: {fault.strerror}.") from None
