"""The examples of docs/extraction.md and docs/batch.md, run as they are written."""

import json
import runpy
import shlex
import shutil
from contextlib import chdir
from pathlib import Path

import pytest

from tests.support import folders
from tests.support.command import turnrail
from tests.support.manual import ROOT, blocks

FIELDS = ["seller", "invoice_number", "issue_date", "due_date", "purchase_order", "total"]


@pytest.fixture
def extract(batch, tmp_path):
    """The three steps, with more flags for the second. It gives the records and the batch's counts."""
    shutil.copytree(ROOT / "examples" / "invoices", tmp_path / "invoices")
    (ask, keep), (command,) = blocks("extraction.md", "python"), blocks("extraction.md", "sh")

    def run_script(code):
        Path("step.py").write_text(code)
        runpy.run_path("step.py")

    def run(*flags):
        with chdir(tmp_path):
            run_script(ask)
            ran = turnrail(*shlex.split(command.removeprefix("turnrail")), *flags)
            assert ran.exit_code == 0, ran.stderr
            run_script(keep)
        rows = map(json.loads, (tmp_path / "records.jsonl").read_text().splitlines())
        return {row["document"]: row for row in rows}, ran.stdout

    return run


def test_each_document_gets_a_record_and_a_new_one_is_run_alone(extract, tmp_path):
    flags = ("--engine", "noise", "--model", folders.folder("smollm2"))
    before, _ = extract(*flags)
    shutil.copy(tmp_path / "invoices" / "kestrel-3.txt", tmp_path / "invoices" / "another.txt")
    after, counts = extract(*flags)
    assert "4 had been done by an earlier run" in counts
    assert after == before | {"another.txt": after["another.txt"]}
    assert [list(row["record"]) for row in after.values()] == [FIELDS] * 5


@pytest.mark.slow
def test_the_default_model_reads_an_invoice(extract):
    rows, _ = extract()
    kestrel = rows["kestrel-3.txt"]
    assert len(rows) == 4
    assert (kestrel["record"]["issue_date"], kestrel["record"]["total"]) == ("2025-09-24", "4,354.78")


def test_each_form_of_a_line_reaches_its_route(batch):
    (lines,) = blocks("batch.md", "jsonl")
    batch.input.write_text(lines)
    assert batch.run().exit_code == 0
    bodies = [result["response"]["body"] for result in batch.results]
    kinds = [body.get("object") or body["type"] for body in bodies]
    assert kinds == ["chat.completion", "message", "text_completion"]
