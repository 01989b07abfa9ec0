"""Description files and replaced templates, through the Python API."""

import json
import shutil
from fnmatch import fnmatch

import pytest

from tests.support import folders, unknown
from tests.support.requests import TIDE
from tests.support.unknown import CALL, OTHER_CALL, OTHER_TEMPLATE, description, saved
from turnrail import ModelError, load_format
from turnrail.model.loading import load_model

REQUEST = {"messages": [{"role": "user", "content": "Ahoy"}], "tools": [TIDE], "tool_choice": "required"}
TIDE_CALL = [("tide", '{"port": "Oban"}')]


@pytest.fixture
def model(tmp_path):
    return unknown.folder(tmp_path / "model")


def vocabulary(model):
    return load_model(model, "template").vocabulary


def calls(chat, model, reply):
    turn, ids = chat.prepare(REQUEST), vocabulary(model).encode_markup(reply)
    mask = turn.mask()
    for token in ids:
        mask.accept(token)
    return [(call.name, call.arguments) for call in turn.parse(ids).tool_calls]


@pytest.mark.parametrize("given", [str, lambda path: path], ids=["str", "path"])
def test_a_description_file_is_served(model, tmp_path, given):
    chat = load_format(model, format=given(saved(tmp_path / "harbour", description())))
    assert (chat.name, calls(chat, model, CALL)) == ("harbour", TIDE_CALL)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_both_files_are_read_as_windows_saves_them(model, tmp_path, encoding):
    texts = {"f.json": json.dumps(description("<|ask|>"), indent=2), "t.jinja": OTHER_TEMPLATE}
    for name, text in texts.items():
        (tmp_path / name).write_bytes(text.replace("\n", "\r\n").encode(encoding))
    chat = load_format(model, format=tmp_path / "f.json", chat_template=tmp_path / "t.jinja")
    assert calls(chat, model, OTHER_CALL) == TIDE_CALL


def test_the_folders_file_comes_before_detection_and_after_the_flag(model, tmp_path):
    saved(model / "chat_format.json", description())
    assert load_format(model).name == "harbour"
    saved(model / "chat_format.json", "{")
    assert load_format(model, format="derived").name == "derived"
    assert load_format(model, format=saved(tmp_path / "f.json", description() | {"name": "b"})).name == "b"


def test_the_hub_supplies_the_file_and_the_template_for_tools(model, tmp_path, monkeypatch):
    (model / "additional_chat_templates").mkdir()
    saved(model / "additional_chat_templates" / "tool_use.jinja", OTHER_TEMPLATE)
    saved(model / "chat_format.json", description("<|ask|>"))

    def snapshot(_, allow_patterns, **options):
        cached = shutil.copytree(model, tmp_path / "cache")
        for file in filter(lambda path: path.is_file(), list(cached.rglob("*"))):
            if not any(fnmatch(str(file.relative_to(cached)), pattern) for pattern in allow_patterns):
                file.unlink()
        return cached

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot)
    chat = load_format("owner/model")
    assert (chat.name, calls(chat, model, OTHER_CALL)) == ("harbour", TIDE_CALL)


@pytest.mark.parametrize("in_folder", [True, False], ids=["in the folder", "given"])
@pytest.mark.parametrize(
    ("content", "words"),
    [
        (description(heads=["{name}:"]), "does not fit model .*one call"),
        (description(separator=",<|call|>"), "does not fit model .*two calls"),
        (description("<|missing|>"), r"no control token <\|missing\|>"),
        (description(heads=["{key}"]), "calls.heads"),
        (description(taill=""), "reply.calls.taill: there is no such field"),
        (description() | {"version": 2}, "upgrade turnrail"),
        ('{"version": 1,}', "is not valid JSON at line 1"),
        ("", "is empty"),
    ],
    ids=lambda value: value[-12:] if isinstance(value, str) else "",
)
def test_a_file_that_fails_is_an_error_though_the_template_derives(model, in_folder, content, words):
    path = saved((model if in_folder else model.parent) / "chat_format.json", content)
    with pytest.raises(ModelError, match=f"(?s)chat_format.json.*{words}"):
        load_format(model, format=None if in_folder else path)


@pytest.mark.parametrize(
    ("format", "words"),
    [
        ("qwen3.5", "Unknown format 'qwen3.5'; choose one of .*qwen3_5.*description file"),
        ("harbour.json", "harbour.json cannot be read: No such file"),
        ("formats/harbour", "formats/harbour cannot be read: No such file"),
        ("~nobody-here/f.json", "cannot be read"),
        ("./", "cannot be read: Is a directory"),
    ],
)
def test_a_mistyped_format(model, format, words):
    with pytest.raises(ModelError, match=words):
        load_format(model, format=format)


def test_a_file_cannot_take_a_formats_name(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(tmp_path / "derived", description())
    assert [load_format(model, format=name).name for name in ("derived", "./derived")] == [
        "derived",
        "harbour",
    ]


@pytest.mark.parametrize("as_file", [True, False], ids=["file", "text"])
def test_a_given_template_decides_the_format(model, tmp_path, as_file):
    template = str(saved(tmp_path / "t.jinja", OTHER_TEMPLATE)) if as_file else OTHER_TEMPLATE
    assert calls(load_format(model, chat_template=template), model, OTHER_CALL) == TIDE_CALL


def test_a_given_template_wins_over_a_chat_json_but_for_a_named_one(model):
    turns = {role: [f"<|turn|>{role}:", "<|done|>"] for role in ("user", "assistant")}
    saved(model / "chat.json", turns | {"open": "<|turn|>assistant:"})
    assert calls(load_format(model, chat_template=OTHER_TEMPLATE), model, OTHER_CALL) == TIDE_CALL
    with pytest.raises(ModelError, match="'chat_json' writes its prompts without a template"):
        load_format(model, format="chat_json", chat_template=OTHER_TEMPLATE)


def test_a_given_template_wins_over_a_familys_own_writer_but_for_a_named_one():
    template = "{% for m in messages %}{{ m.role }} says {{ m.content }}<|im_end|>{% endfor %}"
    template += "{% if add_generation_prompt %}assistant says {% endif %}"
    chat = load_format(folders.folder("kimi_k2"), chat_template=template)
    prompt = chat.prepare({"messages": REQUEST["messages"]}).prompt_ids
    assert folders.model("kimi_k2").vocabulary.decode(prompt) == "user says Ahoy<|im_end|>assistant says "
    with pytest.raises(ModelError, match="'kimi_k2' writes its prompts without a template"):
        load_format(folders.folder("kimi_k2"), format="kimi_k2", chat_template=template)


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("t.jinja", "", "t.jinja is not a Jinja template"),
        ("t.jinja", "version https://git-lfs", "t.jinja is not a Jinja template"),
        ("t.json", {"chat_template": OTHER_TEMPLATE}, "t.json is not a Jinja template"),
        ("t.jinja", "\n{% for %}", "t.jinja: .*line 2 of the chat template is broken"),
        ("t.jinja", "{{ raise_exception('No.') }}", "No chat can be served with .*t.jinja"),
    ],
    ids=["empty", "pointer", "settings", "syntax", "raises"],
)
def test_a_template_that_cannot_serve_is_an_error(model, tmp_path, name, text, words):
    with pytest.raises(ModelError, match=words):
        load_format(model, chat_template=saved(tmp_path / name, text))
