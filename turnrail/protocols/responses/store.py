"""Recent responses, kept in SQLite for `previous_response_id`, `item_reference` and retrieval.

Each statement handles a whole conversation, passed as JSON. Python gives up the interpreter for every row and
must then wait to get it back, which is slow in a busy server.
"""

import hashlib
import logging
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any, TypeVar

from turnrail.chat import ChatError
from turnrail.protocols.body import dumps
from turnrail.protocols.responses.database import UnusableStore, connect, number, set_up

T = TypeVar("T")

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 5.0
"""How long to wait for another process to unlock the file."""
_RETRY_SECONDS = 0.005
MOST_ITEMS = 50_000
"""In one conversation. Real ones have far fewer, and saving more would keep the store locked for seconds."""

_NEXT_USE = "(SELECT coalesce(max(used), 0) + 1 FROM responses)"
_SIZE = """
SELECT (page_count - freelist_count) * page_size
FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""
_MARK_USED = f"UPDATE responses SET used = {_NEXT_USE} WHERE id IN (SELECT value FROM json_each(?))"
_FORGET_ONE = "DELETE FROM responses WHERE rowid = (SELECT rowid FROM responses ORDER BY used LIMIT 1)"
_CONVERSATION = """
WITH RECURSIVE chain (previous, item, age) AS (
    SELECT previous, item, 0 FROM links WHERE id = (SELECT last_link FROM responses WHERE id = :id)
    UNION ALL
    SELECT links.previous, links.item, age + 1 FROM chain JOIN links ON links.id = chain.previous
)
SELECT CAST('[' || group_concat((SELECT json FROM items WHERE id = item)) || ']' AS BLOB)
FROM (SELECT item FROM chain ORDER BY age DESC)
"""
_OUTPUTS = """
SELECT outputs.id, CAST(json AS BLOB), response FROM outputs JOIN items ON items.id = item
WHERE outputs.id IN (SELECT value FROM json_each(?))
"""
_LONGEST_HELD = """
SELECT coalesce(max(key) + 1, 0), links.id FROM json_each(?) CROSS JOIN links ON digest = value
"""
_ADD_ITEMS = "INSERT OR IGNORE INTO items (digest, json) SELECT key, value FROM json_each(?)"
_ADD_LINKS = """
INSERT INTO links (id, digest, previous, item)
SELECT
    :first + key, json_extract(value, '$[0]'), CASE key WHEN 0 THEN :held ELSE :first + key - 1 END, items.id
FROM json_each(:links) CROSS JOIN items ON digest = json_extract(value, '$[1]')
"""
_ADD_RESPONSE = f"""
INSERT INTO responses (id, last_link, used, json)
VALUES (?, (SELECT id FROM links WHERE digest = ?), {_NEXT_USE}, CAST(? AS TEXT))
"""
_ADD_OUTPUTS = """
INSERT INTO outputs (id, response, item)
SELECT key, ?, items.id FROM json_each(?) CROSS JOIN items ON digest = value
"""


class StoreFault(ChatError):
    """The store is locked, full or broken."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"The response store failed: {reason}", status=503, code="store_unavailable")
        self.reason = reason


class ResponseStore:
    """Past `capacity` bytes, the response that was used longest ago is forgotten.

    Every method may block, and may raise `StoreFault`. Threads can share a store, and processes a `path`.
    Without a path the store is in memory.
    """

    def __init__(self, capacity: int, path: Path | None = None, *, verify: bool = True) -> None:
        """Raises `UnusableStore`. `verify` reads the whole file to look for damage."""
        self._capacity = capacity
        self._lock = threading.Lock()
        # SQLite follows links too, and keeps its other files beside the real one.
        path = Path(os.path.realpath(path)) if path else None
        try:
            self._database = connect(path)
            self.close = weakref.finalize(self, self._database.close)
            self._patiently(lambda: set_up(self._database, path, verify=verify))
            self._patiently(self._fit_capacity)
        except sqlite3.Error as error:
            damaged = _is(error, sqlite3.SQLITE_CORRUPT) or _is(error, sqlite3.SQLITE_NOTADB)
            raise UnusableStore("it is damaged" if damaged else f"it cannot be opened ({error})") from None

    def save(self, history: Sequence[bytes], response: Mapping[str, Any]) -> bool:
        """Keep a response and the items that led to it. False if they are too large to keep."""
        body, output = dumps(response), [dumps(item) for item in response["output"]]
        items = [*history, *output]
        if len(items) > MOST_ITEMS or len(body) + sum(map(len, set(items))) > self._capacity:
            return False
        digests = [_digest(item) for item in items]
        links = list(accumulate(digests, lambda link, item: _digest(f"{link}{item}".encode())))
        outputs = dict(zip((item["id"] for item in response["output"]), digests[len(history) :], strict=True))

        def write() -> bool:
            self._begin()
            self._add_conversation(items, digests, links)
            self._database.execute(_ADD_RESPONSE, (response["id"], links[-1], body))
            self._database.execute(_ADD_OUTPUTS, (response["id"], _json(outputs)))
            if self._make_room():
                return True
            self._database.rollback()
            return False

        return self._run(write)

    def response(self, response_id: str) -> bytes | None:
        """The response, as JSON."""
        return self._read("SELECT CAST(json AS BLOB) FROM responses WHERE id = :id", response_id)

    def conversation(self, response_id: str) -> bytes | None:
        """The items that led to a response and then its output, as a JSON array."""
        return self._read(_CONVERSATION, response_id)

    def outputs(self, item_ids: Sequence[str]) -> dict[str, bytes]:
        """The JSON of each of these output items that is stored."""
        rows = self._run(lambda: self._database.execute(_OUTPUTS, [_json(item_ids)]).fetchall())
        self._mark_used([response_id for _, _, response_id in rows])
        return {item_id: item for item_id, item, _ in rows}

    def delete(self, response_id: str) -> bool:
        """Erase a response, with all of its conversation that no other response needs."""

        def write() -> int:
            self._begin()
            return self._database.execute("DELETE FROM responses WHERE id = ?", [response_id]).rowcount

        if not self._run(write):
            return False
        try:
            self._patiently(self._empty_log)
        except sqlite3.Error as error:
            log.warning("A deleted response stays in the store's write-ahead log for now: %s", error)
        return True

    def _add_conversation(self, items: list[bytes], digests: list[str], links: list[str]) -> None:
        [(held, last_held)] = self._database.execute(_LONGEST_HELD, [_json(links)])
        new_items = {digest: item.decode() for digest, item in zip(digests[held:], items[held:], strict=True)}
        new_links = list(zip(links[held:], digests[held:], strict=True))
        first = number(self._database, "SELECT coalesce(max(id), 0) + 1 FROM links")
        self._database.execute(_ADD_ITEMS, [_json(new_items)])
        self._database.execute(_ADD_LINKS, {"first": first, "held": last_held, "links": _json(new_links)})

    def _make_room(self) -> bool:
        """Forget responses until the rest fit, and say whether any is left."""
        while number(self._database, _SIZE) > self._capacity:
            if not self._database.execute(_FORGET_ONE).rowcount:
                break
        return bool(number(self._database, "SELECT EXISTS (SELECT 1 FROM responses)"))

    def _fit_capacity(self) -> None:
        """The file may have been written under a higher bound."""
        if number(self._database, _SIZE) > self._capacity:
            self._begin()
            self._make_room()
            self._database.commit()
            self._empty_log()

    def _empty_log(self) -> None:
        """Until this is done, the file and its write-ahead log still hold the pages as they were."""
        [(blocked, _, _)] = self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        if blocked:
            error = sqlite3.OperationalError("another process is using the database")
            error.sqlite_errorcode = sqlite3.SQLITE_BUSY
            raise error

    def _read(self, query: str, response_id: str) -> bytes | None:
        rows = self._run(lambda: self._database.execute(query, {"id": response_id}).fetchall())
        found: bytes | None = rows[0][0] if rows else None
        if found:
            self._mark_used([response_id])
        return found

    def _mark_used(self, response_ids: list[str]) -> None:
        """The order of use is not worth a wait for the disk, a long wait for a lock, or a failed request."""

        def write() -> None:
            self._begin(durable=False)
            self._database.execute(_MARK_USED, [_json(response_ids)])

        with suppress(sqlite3.Error):
            self._patiently(write, PATIENCE_SECONDS / 20)

    def _begin(self, *, durable: bool = True) -> None:
        """Any commit outlasts a kill. A durable one waits for the disk, and outlasts a power cut too."""
        self._database.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        self._database.execute("BEGIN IMMEDIATE")

    def _run(self, work: Callable[[], T]) -> T:
        try:
            return self._patiently(work)
        except sqlite3.Error as error:
            log.error("The response store failed: %s", error)
            raise StoreFault(str(error)) from None

    def _patiently(self, work: Callable[[], T], seconds: float | None = None) -> T:
        """Do `work` and commit it, trying again while another process has the file locked.

        SQLite's own waiting would hold the connection, and so keep every other thread from reading.
        """
        deadline = time.monotonic() + (seconds or PATIENCE_SECONDS)
        while True:
            try:
                with self._lock, self._database:
                    return work()
            except sqlite3.Error as error:
                if not _is(error, sqlite3.SQLITE_BUSY) or time.monotonic() > deadline:
                    raise
            time.sleep(_RETRY_SECONDS)


def _is(error: sqlite3.Error, code: int) -> bool:
    """The low byte of an error's code is its kind. Errors that Python raises by itself have no code."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == code


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _json(value: object) -> str:
    return dumps(value).decode()
