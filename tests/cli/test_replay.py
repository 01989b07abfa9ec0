import json
import re
from functools import partial

import click
import pytest

from tests.support import folders
from tests.support.command import turnrail
from tests.support.public import DATA, read_lines
from tests.support.requests import TIDE, answering
from tests.support.serving import client
from turnrail.chat import Caps
from turnrail.cli.recordings import record
from turnrail.model.loading import load_model
from turnrail.replay.recording import Recording
from turnrail.runtime.engines.noise import NoiseEngine
from turnrail.runtime.service import Service
from turnrail.server.settings import Settings

VERSION_1 = DATA / "recordings" / "version-1.json"
ASK = {"messages": [{"role": "user", "content": "Ahoy"}]}
REQUIRED = ASK | {"tools": [TIDE], "tool_choice": "required"}
CALL = '<tool_call>\n{"name": "tide", "arguments": {"port": "Oban"}}\n</tool_call>'
THOUGHT = "<think>\nHm.\n</think>\n\n"


@pytest.fixture
def saved(tmp_path):
    def save(request, reply, name="turn.json", **fields):
        ids = folders.model("qwen3").vocabulary.encode_markup(reply)
        (tmp_path / name).write_text(json.dumps({"request": request, "token_ids": ids, **fields}))
        return tmp_path / name

    return save


def replay(*arguments, **options):
    return turnrail("replay", *arguments, "--model", folders.folder("qwen3"), **options)


def test_a_bare_request_and_ids(saved):
    reply = f"{THOUGHT}Looking 🌊\n{CALL}<|im_end|>"
    result = replay(saved(REQUIRED, reply))
    assert result.exit_code == 0
    assert f"\n{reply}\n" in result.stdout
    assert result.stdout.splitlines()[-4:-1] == [
        "reasoning  Hm.",
        "text       Looking 🌊",
        'call       tide {"port": "Oban"}',
    ]


def test_it_points_at_the_first_rejected_token(saved):
    result = replay(saved(REQUIRED, f"{THOUGHT}No.<|im_end|>"))
    assert result.exit_code == 1
    assert "No.>>><|im_end|><<<" in result.stdout
    assert re.search(r"rejected +Token 9, <\|im_end\|>.* Allowed there: <tool_call>", result.stdout)


def test_a_value_that_fails_the_final_check_is_rejected(saved):
    unique = answering({"type": "array", "items": {"type": "string"}, "uniqueItems": True})
    result = replay(saved(ASK | {"response_format": unique}, f'{THOUGHT}["a", "a"]<|im_end|>'))
    assert result.exit_code == 1
    assert "uniqueItems" in result.stdout


def test_ids_without_a_stop_token_pass_only_if_recorded_so(saved):
    assert replay(saved(ASK, "Well")).exit_code == 1
    assert replay(saved(ASK, "Well", terminated=False)).exit_code == 0
    assert replay(saved(ASK, "", terminated=False)).exit_code == 0


def test_an_id_outside_the_vocabulary(saved):
    result = replay(saved(ASK, "", token_ids=[10**30]))
    assert result.exit_code == 1
    assert "not in the vocabulary" in result.stdout


def test_colour_is_by_channel_and_only_for_a_terminal(saved, monkeypatch):
    path = saved(REQUIRED, f"{THOUGHT}Looking\n{CALL}<|im_end|>")
    coloured = replay(path, color=True, env={"NO_COLOR": None}).stdout
    for text, colour in [("Hm.", "magenta"), ("Looking", "green"), ("<|im_end|>", "yellow")]:
        assert re.search(
            re.escape(click.style("", fg=colour, reset=False)) + f"[^\x1b]*{re.escape(text)}", coloured
        )
    assert replay(path).stdout == click.unstyle(coloured)
    assert replay(path, color=True, env={"NO_COLOR": "1"}).stdout == click.unstyle(coloured)


@pytest.mark.parametrize("body", [ASK, REQUIRED, ASK | {"\x1b[2J": float("inf")}, {"messages": "\x1b[2J"}])
def test_no_text_can_control_the_terminal(saved, body):
    path = saved(body, "a\x1b]0;title\x07\x1b[31m\x9b2J\r\u202eb<|im_end|>", name="\x1b[2J.json")
    result = replay(path, color=True, env={"NO_COLOR": "1"})
    assert all(character.isprintable() or character == "\n" for character in result.output)
    assert "\\x1b" in result.output


def test_every_file_is_replayed_and_the_worst_status_counts(saved, tmp_path):
    good, bad = saved(ASK, "Hi<|im_end|>", "good.json"), saved(REQUIRED, "<|im_end|>", "bad.json")
    assert replay(bad, good).exit_code == 1
    result = replay(tmp_path / "gone.json", bad, good)
    assert result.exit_code == 2
    assert result.stdout.endswith("1 of 3 accepted\n")


def test_a_recording_brings_its_settings_and_flags_override_them(saved):
    reply = f"{THOUGHT}{CALL}\n{CALL}<|im_end|>"
    path = saved(REQUIRED, reply, caps={"calls": 1, "of_a_later_release": 3}, also_later=True)
    assert replay(path).exit_code == 1
    assert replay(path, "--max-calls", "2").exit_code == 0

    continued = {"messages": [*ASK["messages"], {"role": "assistant", "content": "Well"}]}
    assert "mode response" in replay(saved(continued, "<|im_end|>")).stdout
    assert "mode none" in replay(saved(continued, "<|im_end|>", continue_assistant=False)).stdout
    assert "context_length (5)" in replay(saved(ASK, "", context_length=5)).stderr


def test_the_portable_tag_is_used_if_the_engine_used_it(saved):
    # Only our own engines can tell a control token from its spelling in ordinary tokens.
    vocabulary = folders.model("qwen3").vocabulary
    asked = ASK | {"response_format": answering({"type": "string"})}
    ids = [*vocabulary.encode('"<|im_start|>"'), vocabulary.controls["<|im_end|>"]]
    assert replay(saved(asked, "", token_ids=ids)).exit_code == 0
    assert replay(saved(asked, "", token_ids=ids, portable=True)).exit_code == 1


def test_version_1_opens_in_every_release():
    """The file was written by `--record`. It must never be changed."""
    assert Recording.read(json.loads(VERSION_1.read_bytes())).version == 1
    result = turnrail("replay", VERSION_1)
    assert result.exit_code == 0
    assert 'call       get_weather {"city": "Lisbon"}' in result.stdout


def test_saving_and_reading_lose_nothing(tmp_path):
    recording = Recording.read(json.loads(VERSION_1.read_bytes()))
    assert recording.save(tmp_path, "id").read_bytes() == VERSION_1.read_bytes()
    assert len(list(tmp_path.iterdir())) == 1


def test_another_tokenizer_is_noticed():
    result = replay(VERSION_1, "--format", "qwen3")
    assert result.exit_code == 2
    assert "do not spell the recorded text" in result.stderr


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"version": 3, "token_ids": "another shape"}, "version 3, and this turnrail reads up to version 2"),
        ({"version": "1"}, "version"),
        ({"token_ids": [1, -1]}, "token_ids.1"),
        ({"token_ids": [1.5]}, "token_ids.0"),
        ({"request": []}, "request"),
        ({"caps": {"calls": -1}}, "caps.calls"),
        ({"caps": {"digits": 10**12}}, "caps.digits"),
    ],
)
def test_a_bad_recording_is_refused_by_field(tmp_path, fields, words):
    (tmp_path / "turn.json").write_text(json.dumps({"request": ASK, "token_ids": [], **fields}))
    result = replay(tmp_path / "turn.json")
    assert result.exit_code == 2
    assert words in result.stderr


def test_a_recorded_folder_that_is_gone_points_to_the_flag(saved, tmp_path):
    assert "--model overrides" in turnrail("replay", saved(ASK, "", model=str(tmp_path / "gone"))).stderr


@pytest.mark.slow
@pytest.mark.parametrize("shielded", [True, False], ids=["own grammar", "portable tag"])
def test_what_real_clients_send_on_any_route_is_recorded_so_that_it_replays(tmp_path, shielded):
    model = load_model(folders.folder("kimi_k3"))
    engine = NoiseEngine(model.vocabulary, shielded=shielded)
    service = Service(model, engine, context_length=100_000, caps=Caps(preamble_tokens=9, calls=2))
    with client(service, Settings(record=partial(record, tmp_path, service))) as http:
        answered = sum(
            http.post(sent["route"], json=sent["body"]).is_success and "count_tokens" not in sent["route"]
            for sent in read_lines(DATA / "clients" / "requests.jsonl")
        )
    files = list(tmp_path.iterdir())
    assert len(files) >= answered > 100
    result = turnrail("replay", *files)
    assert re.findall(r"^(?:rejected|unfinished|Error).*", result.output, re.MULTILINE) == []
    assert result.stdout.endswith(f"{len(files)} of {len(files)} accepted\n")
