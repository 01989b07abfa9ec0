import json
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support import folders
from tests.support.command import turnrail


@dataclass
class Batch:
    """`turnrail batch` in this process, on the noise engine unless the flags name another."""

    input: Path
    output: Path

    def write(self, *lines):
        texts = (line if isinstance(line, str) else json.dumps(line, ensure_ascii=False) for line in lines)
        self.input.write_text("".join(f"{text}\n" for text in texts), encoding="utf-8")

    def arguments(self, *flags):
        model = folders.folder("smollm2")
        return ["batch", self.input, "-o", self.output, "--model", model, "--engine", "noise", *flags]

    def run(self, *flags, **options):
        return turnrail(*self.arguments(*flags), **options)

    @property
    def results(self):
        return [json.loads(line) for line in self.output.read_bytes().splitlines()]

    @property
    def texts(self):
        """Of chat replies, by `custom_id`."""
        return {
            result["custom_id"]: result["response"]["body"]["choices"][0]["message"]["content"]
            for result in self.results
        }


@pytest.fixture
def batch(tmp_path, monkeypatch):
    # Freezing is for a process that does nothing else, and its collection of garbage is slow in this one.
    monkeypatch.setattr("turnrail.cli.process.long_lived_objects_frozen", nullcontext)
    return Batch(tmp_path / "in.jsonl", tmp_path / "out.jsonl")
