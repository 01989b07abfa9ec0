"""Running a batch again: after a kill, after an edit, or by mistake on another's results."""

import shutil
import signal
import subprocess
import time
from contextlib import closing

import pytest

from tests.batch.entries import body, entry, labels
from tests.support.command import MODULE
from tests.support.public import DATA
from turnrail.batch.ledger import Ledger
from turnrail.batch.lines import BatchError, Input
from turnrail.batch.output import open_output


def ledger_of(batch):
    return closing(Ledger(Input(batch.input, "in.jsonl", 1 << 20)))


def test_a_file_that_is_cut_anywhere_keeps_its_whole_results_and_nothing_else(batch):
    batch.write(entry("a"), entry("b"))
    batch.run()
    first, second = batch.output.read_bytes().splitlines(keepends=True)
    for end in [*range(30), len(first) // 2, len(first) - 2, len(first) - 1]:
        batch.output.write_bytes(second + first[:end] + b"\0" * (end % 2))
        with ledger_of(batch) as ledger, open_output(batch.output, ledger, "the noise engine"):
            left = [task.custom_id for task in ledger.tasks()]
        is_whole = end == len(first) - 1
        assert (batch.output.read_bytes(), left) == ((first + second, []) if is_whole else (second, ["a"]))


def test_a_run_adds_only_what_is_missing_and_ends_in_the_order_of_the_input(batch):
    batch.write(entry("a"), body(), body(), entry("d"))
    batch.run()
    a, _, c, d = batch.output.read_bytes().splitlines(keepends=True)
    batch.output.write_bytes(b"\xef\xbb\xbf" + d.replace(b"\n", b"\r\n") + c + c + a[:99])
    batch.output.chmod(0o640)
    ran = batch.run()
    assert (ran.exit_code, "2 had been done by an earlier run" in ran.stdout) == (0, True)
    assert list(batch.texts) == ["a", "entry-2", "entry-3", "d"]
    assert batch.output.read_bytes().splitlines(keepends=True)[2:] == [c, d]
    assert batch.output.stat().st_mode & 0o777 == 0o640
    assert sorted(path.name for path in batch.output.parent.iterdir()) == ["in.jsonl", "out.jsonl"]


def test_a_mended_line_and_a_new_one_are_run_and_the_others_kept(batch):
    batch.write(entry("a"), entry("b", temperature=9))
    assert batch.run().exit_code == 1
    before = batch.output.read_bytes()
    assert (batch.run().exit_code, batch.output.read_bytes()) == (1, before)
    batch.write(entry("new"), entry("a"), entry("b"))
    assert batch.run().exit_code == 0
    assert batch.texts == labels("new", "a", "b")
    assert before.splitlines()[0] == batch.output.read_bytes().splitlines()[1]


@pytest.mark.parametrize(
    ("earlier", "later", "words"),
    [
        ([entry("a"), entry("b")], [entry("a"), entry("b", seed=1)], "line 2 answers a request that"),
        ([entry("a"), entry("b")], [entry("a")], "line 2 answers a request that"),
        ([entry("a", temperature=9)], [entry("b")], "no result for any line"),
    ],
)
def test_the_results_of_other_input_are_left_alone(batch, earlier, later, words):
    batch.write(*earlier)
    batch.run()
    before = batch.output.read_bytes()
    batch.write(*later)
    ran = batch.run()
    assert (ran.exit_code, batch.output.read_bytes()) == (2, before)
    assert words in ran.stderr


@pytest.mark.parametrize("content", ["notes", "notes\n", '{"id": "vllm-1", "custom_id": "a"}\n', "the input"])
def test_any_other_file_is_left_alone(batch, content):
    batch.write(entry("a"))
    if content == "the input":
        batch.output, content = batch.input, batch.input.read_text()
    batch.output.write_text(content)
    ran = batch.run()
    assert (ran.exit_code, batch.output.read_text()) == (2, content)
    assert "is not a result of `turnrail batch`" in ran.stderr


def test_noise_does_not_pass_for_a_models_replies(batch):
    batch.write(entry("a"))
    batch.run()
    ran = batch.run("--engine", "embedded")
    assert ran.exit_code == 2
    assert "line 1 is from the noise engine" in ran.stderr


def test_two_runs_cannot_share_a_file(batch):
    batch.write(entry("a"))
    with ledger_of(batch) as ledger, open_output(batch.output, ledger, "m"):
        ran = batch.run()
    assert (ran.exit_code, "Another run is writing" in ran.stderr) == (2, True)


def test_an_input_that_changes_during_the_run_ends_it(batch):
    for changed in [entry("a")], [entry("a"), entry("c")], [entry("a"), entry("b"), entry("c")]:
        batch.write(entry("a"), entry("b"))
        with ledger_of(batch) as ledger:
            batch.write(*changed)
            with pytest.raises(BatchError, match="changed during the run"):
                list(ledger.tasks())


def test_results_of_version_1_are_resumed_and_those_of_a_later_one_left_alone(batch):
    shutil.copy(DATA / "batch" / "v1-input.jsonl", batch.input)
    stored = (DATA / "batch" / "v1-output.jsonl").read_bytes()
    batch.output.write_bytes(stored)
    assert ("2 had been done" in batch.run().stdout, batch.output.read_bytes()) == (True, stored)
    batch.output.write_bytes(stored.replace(b'"version":1', b'"version":2'))
    assert "a later turnrail" in batch.run().stderr


@pytest.mark.slow
def test_a_run_that_is_killed_three_times_ends_with_one_result_for_each_line(batch):
    count = 3000
    batch.write(*(entry(number) | {"body": body(seed=number)} for number in range(count)))
    command, kept = [*MODULE, *map(str, batch.arguments())], set()
    batch.output.touch()
    for signal_number in signal.SIGKILL, signal.SIGKILL, signal.SIGKILL, signal.SIGINT:
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            while process.poll() is None and batch.output.read_bytes().count(b"\n") < len(kept) + 100:
                time.sleep(0.01)
            process.send_signal(signal_number)
            said = process.stdout.read()
        *whole, _ = batch.output.read_bytes().split(b"\n")
        assert kept < set(whole) and len(whole) < count
        kept = set(whole)
    assert (process.returncode, "still to do: run the same command again" in said) == (130, True)
    assert batch.run().exit_code == 0
    assert [result["custom_id"] for result in batch.results] == list(range(count))
    assert kept < set(batch.output.read_bytes().splitlines())
