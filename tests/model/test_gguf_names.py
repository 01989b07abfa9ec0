"""What is said about a GGUF file before llama.cpp is needed. The rest is in `tests/gguf`."""

import sys

import pytest

from tests.support import folders
from turnrail.cli.needs_gguf import needs_gguf
from turnrail.model.loading import load_model
from turnrail.model.source import ModelUnusable


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"<!DOCTYPE html>", "is a web page"),
        (b"tjgg\x03", "is in GGML"),
        (b"PK\x03\x04", "not in GGUF"),
    ],
)
def test_what_people_save_in_place_of_a_model(content, words, tmp_path):
    (tmp_path / "model.gguf").write_bytes(content)
    with pytest.raises(ModelUnusable, match=words):
        load_model(tmp_path / "model.gguf")


def test_a_file_or_a_part_that_is_not_there(tmp_path):
    (tmp_path / "m-00002-of-00002.gguf").write_bytes(b"GGUF")
    for path, words in [
        (tmp_path / "other.gguf", "There is no file"),
        (tmp_path / "m-00002-of-00002.gguf", r"m-00001-of-00002\.gguf is missing"),
        (tmp_path, "give one of its GGUF files"),
    ]:
        with pytest.raises(ModelUnusable, match=words):
            load_model(path)


def test_without_the_binding_the_error_gives_the_command(tmp_path, monkeypatch):
    for name in ("native", "loading"):
        monkeypatch.delitem(sys.modules, f"turnrail.model.gguf.{name}", raising=False)
    monkeypatch.setitem(sys.modules, "llama_cpp", None)
    (tmp_path / "model.gguf").write_bytes(b"GGUF")
    with pytest.raises(ModelUnusable, match=r"is not installed; run `pip install .*\[gguf\]"):
        load_model(tmp_path / "model.gguf")


def test_make_serve_builds_llama_cpp_only_for_a_gguf_model(tmp_path, monkeypatch):
    (blob := tmp_path / "sha256-0").write_bytes(b"GGUF")
    assert needs_gguf(["--port", "1", "--model", str(blob)])
    assert needs_gguf([f"--model={blob}"])
    for arguments in [], ["--model"], ["--model", str(folders.folder("smollm2"))], ["--model", "none.gguf"]:
        assert not needs_gguf(arguments)
    monkeypatch.setenv("TURNRAIL_MODEL", str(blob))
    assert needs_gguf([])
