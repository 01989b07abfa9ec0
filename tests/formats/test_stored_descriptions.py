"""Users keep description files, so version 1 must mean the same in every release.

Files under data/descriptions may be added, and a new field may join the defaults. Nothing there may change.
"""

import json
from dataclasses import MISSING, fields, is_dataclass
from typing import get_args

import pytest

from tests.support import unknown
from tests.support.manual import blocks, page
from tests.support.public import DATA
from tests.support.requests import TIDE
from turnrail import ChatFormat, load_format
from turnrail.formats.description import FormatDescription
from turnrail.formats.stored import CODECS, store, stored_fields
from turnrail.model.loading import load_model
from turnrail.model.overrides import GivenDescription
from turnrail.prompt.template import Jinja
from turnrail.runtime.prepare import Preparer

STORED = DATA / "descriptions"
PAGE = page("description-files.md")
REPLIES = {
    "json": f"<|ask|>Hm.<|turn|>{unknown.CALL}",
    "family": unknown.CALL,
    "keyed": "<|call|>tide:\n<arg=port>\nOban\n</Args>\n<|end_call|><|done|>",
    "pythonic": "<|call|>[tide(port='Oban')]<|end_call|><|done|>",
    "fenced": "<|call|>tide{port:<|ask|>Oban<|ask|>}<|end_call|><|done|>",
    "nested_xml": "<|call|>tide:<|ask|><port>Oban<|ask|></port><|ask|></call><|end_call|><|done|>",
}


def defaults():
    """Each field that a file can hold, with the value that it has where the file leaves it out."""
    found = {}

    def visit(shape, at):
        hints = stored_fields(shape)
        for field in fields(shape):
            if field.name not in hints or field.name in ("signs", "by_vocabulary"):
                continue
            default = field.default if field.default_factory is MISSING else field.default_factory()
            found[at + field.name] = "(no default)" if default is MISSING else store(default)
            for inner in filter(is_dataclass, (hints[field.name], *get_args(hints[field.name]))):
                visit(inner, f"{at}{field.name}.")

    for at, shape in {
        "": FormatDescription,
        "writer.": Jinja,
        **{f"{k}.": c for k, c in CODECS.items()},
    }.items():
        visit(shape, at)
    return found


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return unknown.folder(tmp_path_factory.mktemp("unknown") / "model")


@pytest.mark.parametrize("name", dict.fromkeys([*CODECS, *REPLIES]))
def test_a_version_1_file_of_each_codec_reads_the_same_call(model, name):
    text = (STORED / "version-1" / f"{name}.json").read_text(encoding="utf-8")
    loaded = load_model(model, GivenDescription(name, text, prove=False))
    request = {"messages": [{"role": "user", "content": "Ahoy"}], "tools": [TIDE]}
    turn = ChatFormat(name, Preparer(loaded)).prepare(request)
    mask, ids = turn.mask(), loaded.vocabulary.encode_markup(REPLIES[name])
    for token in ids:
        mask.accept(token)
    (call,) = turn.parse(ids).tool_calls
    assert (call.name, json.loads(call.arguments)) == ("tide", {"port": "Oban"})


def test_no_field_of_version_1_is_gone_or_has_another_default():
    released, present = json.loads((STORED / "version-1-defaults.json").read_bytes()), defaults()
    assert {field: present.get(field, "(gone)") for field in released} == released


def test_the_reference_describes_every_field_and_kind():
    names = {field.rpartition(".")[2] for field in defaults()} | CODECS.keys()
    assert {name for name in names if f"`{name}`" not in PAGE} == set()


def test_the_references_example_is_proved(model, tmp_path):
    example = blocks("description-files.md", "json")[0]
    assert load_format(model, format=unknown.saved(tmp_path / "format.json", example)).name == "harbour"
