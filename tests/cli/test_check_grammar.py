import json
import re
import shutil

import pytest
import xgrammar

from tests.support import folders
from tests.support.command import turnrail
from tests.support.requests import TIDE
from tests.support.serving import client, noise_service

REQUEST = {"messages": [{"role": "user", "content": "Tide at Ålesund?"}], "tools": [TIDE]}


def table(text):
    return dict(re.findall(r"^ *(\S.*?)  +(\S.*)$", text, re.MULTILINE))


def check(folder, *arguments):
    result = turnrail("check", "--model", folder, *arguments)
    return result.exit_code, table(result.stdout)


def test_check_shows_the_format_and_its_markers_ids():
    status, rows = check(folders.folder("kimi_k3"))
    assert (status, rows["format"]) == (0, "kimi_k3")
    assert (rows["<|open|>"], rows["<|end_of_msg|>"]) == ("163587", "163586 (stop)")
    assert (rows["tool calls"], rows["images"]) == ("yes", "no")
    assert (rows["origin"], "no chat template" in rows["none"]) == ("known to turnrail", True)
    assert rows["reasoning"] == "yes; efforts low, high, max"


def test_a_hub_name_is_checked_without_a_progress_bar():
    result = turnrail("check", "--model", folders.SMOL_135M)
    assert (result.exit_code, table(result.stdout)["format"]) == (0, "smollm2")
    assert "%|" not in result.stderr


def test_check_says_what_a_plain_format_cannot_serve():
    status, rows = check(folders.folder("chat_json"))
    assert status == 0
    assert [rows[name] for name in ("chat", "JSON answers", "reasoning")] == ["yes", "yes", "no"]
    assert rows["tool calls"].startswith("no: the format 'chat_json'")


def test_check_refuses_chatml_on_kimi_linear_and_names_the_marker(tmp_path):
    folder = shutil.copytree(folders.folder("kimi_linear"), tmp_path / "model")
    (folder / "chat.json").write_text(json.dumps(folders.CHATML))
    status, rows = check(folder)
    assert (status, rows["chat"], rows["text completions"]) == (1, "no", "yes")
    assert "<|im_start|>" in rows["format"]


@pytest.fixture
def grammar(tmp_path):
    def run(content, *arguments):
        path = tmp_path / "request.json"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return turnrail("grammar", path, "--model", folders.folder("smollm2"), *arguments)

    return run


def test_grammar_agrees_with_the_render_route(grammar):
    with client(noise_service("smollm2")) as http:
        rendered = http.post("/v1/chat/completions/render?explain=true", json=REQUEST).json()
    assert grammar(REQUEST).stdout == f"format: smollm2\nmode: response\n\n{rendered['outline']}\n"
    tag = grammar(REQUEST | {"flavour": "salt"}, "--json")
    assert json.loads(tag.stdout) == rendered["structural_tag"]
    assert "flavour" in tag.stderr
    xgrammar.Grammar.from_structural_tag(tag.stdout)


def test_grammar_takes_caps_a_recording_and_standard_input(grammar):
    required = REQUEST | {"tool_choice": "required"}
    expected = grammar(required, "--max-preamble-tokens", "7").stdout
    assert "7 tokens" in expected
    assert grammar({"request": required, "token_ids": [], "caps": {"preamble_tokens": 7}}).stdout == expected
    env = {"TURNRAIL_MODEL": str(folders.folder("smollm2")), "TURNRAIL_MAX_PREAMBLE_TOKENS": "7"}
    assert turnrail("grammar", "-", input=json.dumps(required), env=env).stdout == expected


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_is_read_as_windows_saves_it(grammar, encoding):
    text = json.dumps(REQUEST, ensure_ascii=False, indent=2).replace("\n", "\r\n")
    assert grammar(text.encode(encoding)).stdout == grammar(REQUEST).stdout != ""


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (b"```json\n{}\n```", "near '```json'"),
        (b'{"messages": [],\n}', "at line"),
        (b"[]", "one JSON object"),
        (b"[" * 100_000, "nested too deeply"),
        ('{"messages": "Å"}'.encode("cp1252"), "save it as UTF-8"),
        (b'{"messages": [{"role": "user", "content": "\\ud800"}]}', "surrogate"),
        ({"messages": [{"role": "mate", "content": ""}]}, "messages.0.role"),
        ({"messages": [{"role": "user", "content": "Ahoy " * 9000}]}, "exceeds context_length"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_fault(grammar, content, words):
    result = grammar(content)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "request.json" in result.stderr
    assert words in result.stderr


def test_a_missing_file_or_a_folder(tmp_path):
    assert "cannot be read: No such file" in turnrail("grammar", tmp_path / "gone.json").stderr
    assert "cannot be read: Is a directory" in turnrail("grammar", tmp_path).stderr
