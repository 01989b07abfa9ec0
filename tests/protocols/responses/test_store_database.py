"""The store itself: its bound, what it shares and erases, and its file."""

import json
import os
import random
import re
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from turnrail.protocols.body import dumps
from turnrail.protocols.responses import store as store_module
from turnrail.protocols.responses.database import VERSION, UnusableStore
from turnrail.protocols.responses.store import ResponseStore, StoreFault

ROOMY = 1 << 30
DUMPS = Path(__file__).parents[2] / "data" / "response_stores"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "responses.db"


def reply(number, text="x" * 100):
    return {"id": f"resp_{number}", "output": [{"id": f"msg_{number}", "text": text}]}


def said(text):
    return dumps({"role": "user", "content": text})


def sql(path, query):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(query).fetchall()


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


def test_a_conversation_of_too_many_items_is_not_kept():
    store = ResponseStore(ROOMY)
    assert not store.save([said("a")] * store_module.MOST_ITEMS, reply(0))
    assert store.response("resp_0") is None


def test_the_response_used_longest_ago_goes_first():
    store = ResponseStore(200_000)
    for number in range(50):
        assert store.save([], reply(number, "x" * 5000))
        assert store.outputs(["msg_0"])
        store.conversation("resp_1")
        store.response("resp_2")
    kept = [number for number in range(50) if store.response(f"resp_{number}")]
    assert kept == [0, 1, 2, *range(kept[3], 50)]
    assert 3 < kept[3] < 45
    assert store.outputs(["msg_3"]) == {}


@pytest.mark.parametrize("capacity", [0, 100_000])
def test_a_response_that_cannot_fit_pushes_out_no_other(capacity):
    store = ResponseStore(capacity)
    assert store.save([], reply(0)) == bool(capacity)
    assert not store.save([said("y" * 200_000)], reply(1))
    assert not store.save([said("y")] * 5000, reply(2))
    assert [bool(store.response(f"resp_{number}")) for number in range(3)] == [bool(capacity), False, False]


@pytest.mark.parametrize("capacity", [ROOMY, 100_000])
def test_branching_conversations_come_back_whole_whatever_is_deleted_or_forgotten(capacity):
    rng, store, conversations = random.Random(0), ResponseStore(capacity), {}
    for number in range(400):
        earlier = rng.choice([[], *list(conversations.values())[-5:]])
        history = [*earlier[rng.choice((0, 0, 1)) : rng.choice((None, None, -1))], said(rng.randrange(9))]
        response = reply(number) if rng.random() < 0.9 else {"id": f"resp_{number}", "output": []}
        assert store.save(history, response)
        conversations[response["id"]] = [*history, *map(dumps, response["output"])]
        if rng.random() < 0.3:
            store.delete(gone := rng.choice(list(conversations)[-9:]))
            del conversations[gone]
    kept = {name: found for name in conversations if (found := store.conversation(name))}
    assert (len(kept) == len(conversations)) if capacity == ROOMY else (10 < len(kept) < len(conversations))
    for name, found in kept.items():
        assert found == b"[%b]" % b",".join(conversations[name])
        assert store.delete(name)
    for table in ("responses", "outputs", "links", "items"):
        assert store._database.execute(f"SELECT * FROM {table}").fetchall() == []


def test_any_json_comes_back_as_it_went_in():
    odd = {"id": "msg_'\"\\", "text": "\0 \n ']; -- \U0001f30a \ud800", "numbers": [10**30, 0.1, 1e-300]}
    deep = b"[" * 3000 + b"]" * 3000
    store, response = ResponseStore(ROOMY), {"id": "resp_0", "output": [odd]}
    store.save([deep, said("\0\U0001f30a")], response)
    assert store.conversation("resp_0") == b"[%b,%b,%b]" % (deep, said("\0\U0001f30a"), dumps(odd))
    assert json.loads(store.response("resp_0")) == response
    assert store.outputs([odd["id"], "\0"]) == {odd["id"]: dumps(odd)}


def test_a_conversation_of_many_items_is_stored_and_erased(path):
    store = ResponseStore(ROOMY, path)
    store.save([said(number) for number in range(5000)], reply(0))
    assert [item.get("content") for item in json.loads(store.conversation("resp_0"))] == [*range(5000), None]
    assert store.delete("resp_0")
    assert sql(path, "SELECT * FROM items") == []


def test_a_conversation_costs_its_length(path):
    store, history = ResponseStore(ROOMY, path), []
    for number in range(100):
        history.append(said(f"{number:10000}"))
        store.save(history, reply(number))
        history.append(dumps(reply(number)["output"][0]))
    store.close()
    assert sql(path, "SELECT count(*) FROM links") == [(200,)]
    assert path.stat().st_size < 1.5 * 100 * 10_000


def test_the_file_stays_within_the_bound_and_shrinks_to_a_lower_one(path):
    rng, store = random.Random(0), ResponseStore(1 << 20, path)
    for number in range(150):
        store.save([said(f"{rng.random()}" * rng.choice((1, 200))) for _ in range(4)], reply(number))
        assert Path(f"{path}-wal").stat().st_size < 5 << 20
    store.close()
    assert 0.9 * (1 << 20) < path.stat().st_size <= 1 << 20

    store = ResponseStore(1 << 18, path)
    assert path.stat().st_size <= 1 << 18
    assert store.response("resp_149")
    store.close()
    assert ResponseStore(0, path).response("resp_149") is None


@pytest.mark.parametrize("count", [40, pytest.param(1500, marks=pytest.mark.slow)])
def test_deleted_text_leaves_every_file(path, count):
    """It takes many rows before SQLite leaves a stale copy of one."""
    rng, store, kept = random.Random(0), ResponseStore(ROOMY, path), set()
    for number in range(count):
        text = f"<tide {number}>"
        store.save(
            [said(text * rng.choice((2, 7, 20, 100, 500)))], reply(number, text * rng.choice((2, 9, 60)))
        )
        kept.add(number)
        if (number + 1) % (count // 10) == 0:
            for gone in rng.sample(sorted(kept), len(kept) // 2):
                store.delete(f"resp_{gone}")
                kept.remove(gone)
            found = re.findall(rb"<tide (\d+)>", b"".join(contents(path.parent).values()))
            assert set(map(int, found)) == kept


@pytest.mark.parametrize("existing", [None, "empty", "a store", "a store in use"])
def test_only_the_owner_can_read_the_files(path, existing):
    if existing == "empty":
        path.touch()
    elif existing:
        other = ResponseStore(ROOMY, path)
        other.save([], reply(0))
        if existing == "a store":
            other.close()
    for file in path.parent.iterdir():
        file.chmod(0o666)
    store = ResponseStore(ROOMY, path)
    store.save([], reply(1))
    assert [stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()] == [0o600] * 3


def newer(path):
    ResponseStore(ROOMY, path).close()
    sql(path, f"PRAGMA user_version = {VERSION + 1}")


def foreign(path):
    """As its program left it when it was killed, with a change that is still in the log."""
    script = (
        "import os, sqlite3, sys; c = sqlite3.connect(sys.argv[1]).executescript(sys.argv[2]); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script, path, "PRAGMA journal_mode = WAL; CREATE TABLE t (a)"])


def damaged(path, damage):
    store = ResponseStore(ROOMY, path)
    store.save([said(number) for number in range(500)], reply(0))
    store.close()
    path.write_bytes(damage(path.read_bytes()))


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (newer, "a newer turnrail wrote it"),
        (foreign, "another program's database"),
        (lambda path: path.write_text("Tide tables"), "not a SQLite database"),
        (lambda path: damaged(path, lambda data: data[: len(data) // 2]), "it is damaged"),
        (lambda path: damaged(path, lambda data: data[:-4096] + b"\xff" * 4096), "it is damaged"),
        (lambda path: damaged(path, lambda data: data[:16] + b"\3" * 8 + data[24:]), "it is damaged"),
        (Path.mkdir, "it is a folder"),
        (os.mkfifo, "not a regular file"),
        (lambda path: path.symlink_to(path.parent / "no" / "such"), "its folder does not exist"),
    ],
)
def test_a_file_that_cannot_be_the_store_is_left_as_it_is(path, make, reason):
    make(path)
    if path.exists():
        path.chmod(0o755)
    before = contents(path.parent), path.lstat().st_mode
    with pytest.raises(UnusableStore, match=reason):
        ResponseStore(0, path)
    assert (contents(path.parent), path.lstat().st_mode) == before


@pytest.mark.parametrize("what", ["its folder", "it"])
def test_a_place_that_is_not_writable(path, monkeypatch, what):
    path.touch()
    # Permissions alone would not stop root, who may be running this.
    monkeypatch.setattr(os, "access", lambda asked, _: asked != (path if what == "it" else path.parent))
    with pytest.raises(UnusableStore, match=f"{what} is not writable"):
        ResponseStore(ROOMY, path)
    assert contents(path.parent) == {path.name: b""}


def test_a_locked_file_is_still_read_and_is_written_once_it_is_free(path, monkeypatch):
    store = ResponseStore(ROOMY, path)
    store.save([], reply(0))
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        with monkeypatch.context() as patch:
            patch.setattr(store_module, "PATIENCE_SECONDS", 0.01)
            assert store.conversation("resp_0")
            with pytest.raises(StoreFault, match="locked"):
                store.save([], reply(1))
        monkeypatch.setattr(store_module.time, "sleep", lambda _: other.rollback())
        assert store.save([], reply(1))


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_store_of_every_version_opens_and_goes_on(path, version):
    """Never change a dump. A new version adds its own, of the same two responses."""
    with closing(sqlite3.connect(path)) as database:
        database.executescript((DUMPS / f"version_{version}.sql").read_text(encoding="utf-8"))
    store = ResponseStore(ROOMY, path)
    first, second = (json.loads(store.response(name)) for name in ("resp_first", "resp_second"))
    assert second["previous_response_id"] == first["id"]
    thought = first["output"][0]
    assert json.loads(store.outputs([thought["id"]])[thought["id"]]) == thought
    question = {"role": "user", "content": "Tide at Oban?"}
    result = {"type": "function_call_output", "call_id": first["output"][-1]["call_id"], "output": "2.1 m"}
    conversation = [question, *first["output"], result, *second["output"]]
    assert json.loads(store.conversation("resp_second")) == conversation

    assert store.save(list(map(dumps, conversation)), reply(3))
    assert sql(path, "SELECT count(*) FROM links") == [(len(conversation) + 1,)]
    assert store.delete("resp_first")
    assert store.delete("resp_second")
    assert json.loads(store.conversation("resp_3")) == [*conversation, *reply(3)["output"]]


WRITER = """
import itertools, pathlib, sys
from turnrail.protocols.responses.store import ResponseStore

store = ResponseStore(1 << 30, pathlib.Path(sys.argv[1]))
for number in itertools.count():
    name = f"{sys.argv[2]}_{number}"
    store.save([b'"shared"', b'"%b"' % (name.encode() * 20_000)], {"id": name, "output": []})
    print(name, flush=True)
"""


@pytest.mark.slow
def test_writers_that_are_killed_lose_nothing_that_they_acknowledged(path):
    rng, acknowledged = random.Random(0), []
    for attempt in range(15):
        commands = [[sys.executable, "-c", WRITER, path, f"{name}{attempt}"] for name in "ab"]
        writers = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for command in commands]
        for writer in writers:
            with writer:
                acknowledged += [writer.stdout.readline() for _ in range(rng.randrange(1, 20))]
                writer.kill()
                acknowledged += writer.stdout.readlines()
    store = ResponseStore(ROOMY, path)
    for name in map(str.strip, acknowledged):
        assert json.loads(store.conversation(name)) == ["shared", name * 20_000]
    assert sql(path, "PRAGMA integrity_check") == [("ok",)]
    assert sql(path, "SELECT (SELECT count(*) FROM links) - count(*) FROM responses") == [(1,)]
