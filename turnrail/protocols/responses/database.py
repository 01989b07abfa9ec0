"""The SQLite database of the response store: its format, and opening it in memory or in a file."""

import os
import sqlite3
from contextlib import suppress
from pathlib import Path

VERSION = 1
APPLICATION_ID = b"trnr"
"""SQLite keeps these four bytes in the file's header, to say whose file it is."""

_MAGIC = b"SQLite format 3\0"
_APPLICATION_ID_AT = 68

# SQLite keeps up to a page of each row in its tree, and leaves stale copies there when it moves rows about.
# Even `secure_delete` misses those. So in a file, a page of padding pushes each row's text out into pages of
# its own, which are wiped whole. Small pages keep the padding cheap.
_FILE_PAGE_BYTES = 512

_SCHEMA = """
BEGIN;
PRAGMA auto_vacuum = FULL;
PRAGMA application_id = {application_id};
PRAGMA user_version = {version};

-- Every distinct item of input or output, once.
CREATE TABLE IF NOT EXISTS items (
    id INTEGER PRIMARY KEY, digest TEXT NOT NULL UNIQUE,
    padding BLOB DEFAULT (zeroblob({padding})), json TEXT NOT NULL
);

-- A conversation is a chain of links, from its last item back to its first. A link's digest covers the whole
-- chain up to it, so conversations that begin alike share those links.
CREATE TABLE IF NOT EXISTS links (
    id INTEGER PRIMARY KEY, digest TEXT NOT NULL UNIQUE, previous INTEGER, item INTEGER NOT NULL
);
CREATE INDEX IF NOT EXISTS links_by_previous ON links (previous);
CREATE INDEX IF NOT EXISTS links_by_item ON links (item);

-- The response with the lowest `used` is the next to be forgotten.
CREATE TABLE IF NOT EXISTS responses (
    id TEXT NOT NULL UNIQUE, last_link INTEGER, used INTEGER NOT NULL,
    padding BLOB DEFAULT (zeroblob({padding})), json TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS responses_by_last_link ON responses (last_link);
CREATE INDEX IF NOT EXISTS responses_by_use ON responses (used);

-- The ids that an `item_reference` can name.
CREATE TABLE IF NOT EXISTS outputs (
    id TEXT PRIMARY KEY, response TEXT NOT NULL, item INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS outputs_by_response ON outputs (response);

-- A response takes its links with it, back to the first that another conversation needs.
CREATE TRIGGER IF NOT EXISTS release_links AFTER DELETE ON responses BEGIN
    DELETE FROM outputs WHERE response = old.id;
    DELETE FROM links WHERE id IN (
        WITH RECURSIVE unneeded (id, previous) AS (
            SELECT NULL, old.last_link
            UNION ALL
            SELECT links.id, links.previous FROM unneeded JOIN links ON links.id = unneeded.previous
            WHERE NOT EXISTS (SELECT 1 FROM responses WHERE last_link = links.id)
            AND NOT EXISTS (
                SELECT 1 FROM links AS later WHERE later.previous = links.id AND later.id IS NOT unneeded.id
            )
        )
        SELECT id FROM unneeded
    );
END;

CREATE TRIGGER IF NOT EXISTS release_item AFTER DELETE ON links BEGIN
    DELETE FROM items WHERE id = old.item AND NOT EXISTS (SELECT 1 FROM links WHERE item = old.item);
END;
COMMIT;
"""

_SETTINGS = """
PRAGMA journal_mode = WAL;
PRAGMA journal_size_limit = 4194304;  -- The log shrinks again after a large write.
PRAGMA secure_delete = ON;            -- What is deleted is overwritten.
PRAGMA temp_store = MEMORY;           -- Sorting spills no text into a temporary file.
"""


class UnusableStore(Exception):
    """The store cannot be opened. The message is a clause that says why."""


def connect(path: Path | None) -> sqlite3.Connection:
    """A connection that any thread may use. It begins no transaction and waits for no lock by itself."""
    if path:
        try:
            _claim(path)
        except OSError as error:
            raise UnusableStore(f"it cannot be opened ({error.strerror})") from None
    return sqlite3.connect(path or ":memory:", timeout=0, isolation_level=None, check_same_thread=False)


def set_up(database: sqlite3.Connection, path: Path | None, *, verify: bool) -> None:
    """Create the tables if the database is new. One that is refused is not changed."""
    version = number(database, "PRAGMA user_version")
    if version > VERSION:
        raise UnusableStore(f"a newer turnrail wrote it (format {version}, and this one reads {VERSION})")
    if verify and database.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
        raise UnusableStore("it is damaged")
    if path:
        _make_private(path)
    if not version:
        _create(database, in_file=path is not None)
    database.executescript(_SETTINGS)


def number(database: sqlite3.Connection, query: str) -> int:
    [(value,)] = database.execute(query)
    return int(value)


def _create(database: sqlite3.Connection, *, in_file: bool) -> None:
    if in_file:
        database.execute(f"PRAGMA page_size = {_FILE_PAGE_BYTES}")
    padding = _FILE_PAGE_BYTES if in_file else 0
    owner = int.from_bytes(APPLICATION_ID)
    database.executescript(_SCHEMA.format(application_id=owner, version=VERSION, padding=padding))


def _claim(path: Path) -> None:
    """Create the file, or make sure that it is ours. SQLite may write to a database just by opening it."""
    if not path.parent.is_dir():
        raise UnusableStore("its folder does not exist")
    if not os.access(path.parent, os.W_OK):
        raise UnusableStore("its folder is not writable")
    with suppress(FileExistsError):
        path.touch(0o600, exist_ok=False)
    if not path.is_file():
        raise UnusableStore("it is a folder" if path.is_dir() else "it is not a regular file")
    if not os.access(path, os.W_OK):
        raise UnusableStore("it is not writable")
    with path.open("rb") as file:
        header = file.read(_APPLICATION_ID_AT + len(APPLICATION_ID))
    if header and not header.startswith(_MAGIC):
        raise UnusableStore("it is not a SQLite database")
    if header and header[_APPLICATION_ID_AT:] != APPLICATION_ID:
        raise UnusableStore("it is another program's database")


def _make_private(path: Path) -> None:
    """SQLite gives the files that it creates later the permissions of the main one."""
    try:
        for suffix in ("", "-wal", "-shm"):
            with suppress(FileNotFoundError):
                path.with_name(path.name + suffix).chmod(0o600)
    except OSError as error:
        raise UnusableStore(f"it cannot be made private ({error.strerror})") from None
