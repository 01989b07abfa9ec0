"""Which line of the input has which result. It is a temporary SQLite file, so that memory stays flat."""

import json
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import blake2b
from itertools import zip_longest
from typing import Any

from turnrail.batch.entries import CustomId, custom_id_of
from turnrail.batch.lines import BatchError, Input, Line

ID_PREFIX = "batch_req_"

_SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE entries (
    line INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    custom_id TEXT NOT NULL,  -- As JSON.
    repeats INTEGER,          -- An earlier line with the same custom_id.
    start INTEGER,            -- Where the output has the line's result, once it has one.
    length INTEGER
);
CREATE INDEX by_custom_id ON entries (custom_id, line);
"""


@dataclass(frozen=True, slots=True)
class Task:
    """A line that has no result yet."""

    line: Line
    id: str
    """A digest of the line, by which a later run knows its result."""
    custom_id: CustomId
    repeats: int | None
    """The number of an earlier line with the same `custom_id`."""


class Ledger:
    def __init__(self, source: Input) -> None:
        """Reads the whole input once."""
        self.source = source
        self.total = 0
        self._database = sqlite3.connect("")
        self._database.executescript(_SCHEMA)
        for self.total, line in enumerate(source.lines(), 1):
            if self.total == 1 and line.text in (b"[", b"{", b"[{"):
                fix = "write each request on one line, with no array around them, as `jq -c` does"
                raise BatchError(f"{source.name} holds JSON that runs over several lines; {fix}.")
            self._add(line, custom_id_of(line, self.total))

    def close(self) -> None:
        self._database.close()

    def tasks(self) -> Iterator[Task]:
        """Reads the input again."""
        rows = self._database.execute("SELECT id, custom_id, repeats, start FROM entries ORDER BY line")
        for line, row in zip_longest(self.source.lines(), rows):
            result_id, key, repeats, start = row or (None, "", None, None)
            if line is None or result_id != _result_id(line, key, repeats):
                raise BatchError(f"{self.source.name} was changed during the run.")
            if start is None:
                yield Task(line, result_id, json.loads(key), repeats)

    def has_line(self, result_id: str) -> bool:
        return self._one("SELECT 1 FROM entries WHERE id = ?", result_id) is not None

    def has_result(self, result_id: str) -> bool:
        return self._one("SELECT 1 FROM entries WHERE id = ? AND start NOT NULL", result_id) is not None

    def place(self, result_id: str, start: int, length: int) -> None:
        query = "UPDATE entries SET start = ?, length = ? WHERE id = ?"
        self._database.execute(query, (start, length, result_id))

    def places(self) -> Iterator[tuple[str, int, int]]:
        """The id, start and length of each result, in the order of the input."""
        return self._database.execute(
            "SELECT id, start, length FROM entries WHERE start NOT NULL ORDER BY line"
        )

    def _add(self, line: Line, custom_id: CustomId) -> None:
        key, repeats = json.dumps(custom_id), None
        if custom_id is not None:
            (repeats,) = self._one("SELECT min(line) FROM entries WHERE custom_id = ?", key)
        row = (line.number, _result_id(line, key, repeats), key, repeats)
        self._database.execute("INSERT INTO entries (line, id, custom_id, repeats) VALUES (?, ?, ?, ?)", row)

    def _one(self, query: str, value: object) -> Any:
        return self._database.execute(query, (value,)).fetchone()


def _result_id(line: Line, key: str, repeats: int | None) -> str:
    """A line keeps its id when it moves, unless it has no `custom_id` of its own to tell it from its like."""
    identity = str(line.number) if repeats or key == "null" else ""
    return ID_PREFIX + blake2b(f"{identity}\n{key}\n".encode() + line.text, digest_size=16).hexdigest()
