"""Seeing a format, overriding it, and replaying what was recorded under it."""

import json
import shutil
from functools import partial

import pytest

from tests.cli.test_check_grammar import table
from tests.support import folders, unknown
from tests.support.command import serving, turnrail
from tests.support.public import DATA
from tests.support.requests import TIDE
from tests.support.serving import client
from tests.support.unknown import CALL, OTHER_CALL, OTHER_TEMPLATE, TEMPLATE, description, saved
from turnrail.cli import flags, main
from turnrail.cli.greeting import greeting
from turnrail.cli.recordings import record
from turnrail.cli.services import open_service
from turnrail.server.settings import Settings

ASK = {"messages": [{"role": "user", "content": "Ahoy"}]}
REQUIRED = ASK | {"tools": [TIDE], "tool_choice": "required"}
WITHOUT_CALLS = TEMPLATE.replace("message.tool_calls or []", "[]")


@pytest.fixture
def model(tmp_path):
    return unknown.folder(tmp_path / "model")


def served(*arguments):
    """The service and the options of `turnrail serve` with these flags, on the noise engine."""
    context = main.commands["serve"].make_context("serve", ["--engine", "noise", *map(str, arguments)])
    options = flags.serve_options(context, context.params)
    return open_service(options.model, options.engine, None), options


def greeted(*arguments):
    return greeting(*served(*arguments), "http://127.0.0.1:8000")


def test_check_shows_a_derived_format_with_its_markers_sample_and_probes(model):
    result = turnrail("check", "--model", model)
    rows = table(result.stdout)
    assert (result.exit_code, rows["origin"], rows["tool calls"]) == (
        0,
        "derived from the chat template",
        "yes",
    )
    assert (rows["calls.open"], rows["calls.heads"]) == ('"<|call|>"', '["{name}="]')
    assert "<|call|>" in result.stdout.partition("Sample call\n")[2].split("\n\n")[0]
    assert rows["one call"] == rows["two calls"] == "passed"


def test_check_says_what_was_tried_first(tmp_path):
    lookalike = "{# [gMASK]<sop> <tool_call>{function-name}<arg_key> #}" + TEMPLATE
    rows = table(turnrail("check", "--model", unknown.folder(tmp_path / "model", lookalike)).stdout)
    assert (rows["format"], "no control token" in rows["glm4_7"]) == ("derived", True)


def test_check_and_the_greeting_say_why_tools_are_refused(tmp_path):
    model = unknown.folder(tmp_path / "model", WITHOUT_CALLS)
    result = turnrail("check", "--model", model)
    verdict, _, why = table(result.stdout)["tool calls"].partition(": ")
    assert (result.exit_code, verdict, "call" in why) == (0, "no", True)
    assert f"tools are refused: {why}" in greeted("--model", model)


def test_a_templates_text_cannot_control_the_terminal(tmp_path):
    template = TEMPLATE.replace("'='", r"'\x1b[2J='")
    raising = "{% if tools %}{{ raise_exception('\x1b[2J\nforged  row') }}{% endif %}" + TEMPLATE
    for name, text in ("marker", template), ("error", raising):
        printed = turnrail(
            "check", "--model", unknown.folder(tmp_path / name, text), color=True, env={"NO_COLOR": "1"}
        )
        assert all(character.isprintable() or character == "\n" for character in printed.output)
        assert "forged" not in table(printed.stdout)


def test_the_written_file_gives_the_same_grammar_and_is_never_written_over(model, tmp_path):
    path, request = tmp_path / "format.json", saved(tmp_path / "request.json", REQUIRED)
    assert turnrail("check", "--model", model, "--write-format", path).exit_code == 0
    grammar = partial(turnrail, "grammar", request, "--json", "--model", model)
    assert grammar("--format", path).stdout == grammar().stdout != ""
    assert table(turnrail("check", "--model", model, "--format", path).stdout)["origin"] == f"the file {path}"

    path.write_text("edited")
    again = turnrail("check", "--model", model, "--write-format", path)
    assert (again.exit_code, path.read_text(), "exists" in again.stderr) == (2, "edited", True)
    assert "cannot be written" in turnrail("check", "--model", model, "--write-format", path / "below").stderr


def test_the_flags_are_read_from_the_environment_and_a_missing_file_is_named(model, tmp_path):
    env = {
        "TURNRAIL_CHAT_TEMPLATE": str(saved(tmp_path / "t.jinja", OTHER_TEMPLATE)),
        "TURNRAIL_FORMAT": str(saved(tmp_path / "f.json", description("<|ask|>"))),
    }
    rows = table(turnrail("check", "--model", model, env=env).stdout)
    assert (rows["format"], rows["template"]) == ("harbour", env["TURNRAIL_CHAT_TEMPLATE"])
    for command in ("serve", "check"):
        result = turnrail(command, "--chat-template", tmp_path / "gone.jinja")
        assert (result.exit_code, "gone.jinja cannot be read" in result.stderr) == (2, True)


def test_the_greeting_points_to_check_only_where_there_is_more_to_know(model):
    assert "derived from the chat template.\n`turnrail check`" in greeted("--model", model)
    assert "turnrail check" not in greeted("--model", folders.folder("smollm2"))


def test_the_greeting_warns_of_a_named_format_that_fails_a_probe(tmp_path):
    other = folders.TEMPLATES / "qwen3_coder.jinja"
    said = greeted("--model", folders.folder("qwen3"), "--format", "qwen_instruct", "--chat-template", other)
    assert "Warning: format qwen_instruct may spoil right replies, since the probe" in said


@pytest.mark.parametrize("override", ["derived", "file", "template", "both"])
def test_a_recording_replays_with_no_other_file_and_nothing_derived(model, tmp_path, monkeypatch, override):
    format = saved(tmp_path / "f.json", description("<|ask|>" if override == "both" else "<|call|>"))
    template = saved(tmp_path / "t.jinja", OTHER_TEMPLATE)
    given = {"derived": [], "file": ["--format", format], "template": ["--chat-template", template]}
    service, _ = served("--model", model, *given.get(override, given["file"] + given["template"]))
    (tmp_path / "turns").mkdir()
    with client(service, Settings(record=partial(record, tmp_path / "turns", service))) as http:
        reply = http.post("/v1/chat/completions", json=REQUIRED | {"seed": 1, "max_tokens": 2000}).json()
    (recording,) = (tmp_path / "turns").iterdir()
    arguments = reply["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"]

    format.unlink()
    template.unlink()
    moved = shutil.move(model, tmp_path / "elsewhere")
    for later in ("detect", "bind"):
        monkeypatch.delattr(f"turnrail.model.binding.Binder.{later}")
    result = turnrail("replay", recording, "--model", moved)
    assert result.exit_code == 0
    assert "call       tide {" in result.stdout
    assert json.loads(recording.read_text())["text"].count(arguments) >= 1
    assert turnrail("grammar", recording, "--model", moved).exit_code == 0


def recorded(path, model, reply, **fields):
    ids = served("--model", model, "--format", "template")[0].model.vocabulary.encode_markup(reply)
    return saved(path, {"request": REQUIRED, "token_ids": ids, "model": str(model), **fields})


def test_a_recorded_description_is_not_proved_again_and_flags_override_it(model, tmp_path):
    fields = {"version": 2, "format": "derived", "format_description": description("<|ask|>")}
    path = recorded(tmp_path / "turn.json", model, OTHER_CALL, **fields)
    assert turnrail("replay", path).exit_code == 0
    assert turnrail("replay", path, "--format", "derived").exit_code == 1
    template = saved(tmp_path / "t.jinja", OTHER_TEMPLATE)
    assert turnrail("replay", path, "--format", "derived", "--chat-template", template).exit_code == 0


def test_a_bad_recorded_description_is_named_with_its_field(model, tmp_path):
    path = recorded(tmp_path / "turn.json", model, CALL, version=2, format_description=description(tail=7))
    result = turnrail("replay", path)
    assert result.exit_code == 2
    assert "turn.json: format_description: reply.calls.tail" in result.stderr


def test_version_1_replays_under_exactly_the_format_that_it_names(model, tmp_path):
    saved(model / "chat_format.json", description())
    notes = {"format_description": "A note.", "chat_template": "The usual one."}
    path = recorded(
        tmp_path / "turn.json", model, "Hi<|done|>", version=1, format="template", request=ASK, **notes
    )
    result = turnrail("replay", path)
    assert (result.exit_code, "format template," in result.stdout) == (0, True)
    assert turnrail("replay", recorded(path, model, CALL, version=1, format="template")).exit_code == 2


def test_version_2_opens_in_every_release(model):
    """The file was written by `--record`. It must never be changed."""
    result = turnrail("replay", DATA / "recordings" / "version-2.json", "--model", model)
    assert result.exit_code == 0
    assert 'call       tide {"port": "Oban"}' in result.stdout


def test_what_the_inspector_saves_replays_and_the_route_warns_of_another_format(model, tmp_path):
    service, _ = served("--model", model, "--chat-template", OTHER_TEMPLATE)
    turn = {"request": REQUIRED, "token_ids": service.model.vocabulary.encode_markup(OTHER_CALL)}
    with client(service) as http:
        turn |= http.post("/v1/chat/completions/render?explain=true", json=REQUIRED).json()["recording"]
        same = http.post("/v1/chat/completions/replay", json=turn).json()
        other = http.post("/v1/chat/completions/replay", json=turn | {"chat_template": TEMPLATE}).json()
    assert (same["accepted"], same["completion"]["warnings"]) == (True, [])
    assert other["accepted"]
    assert "chat_template: the ids were replayed under this server's" in other["completion"]["warnings"][0]
    assert turnrail("replay", saved(tmp_path / "turn.json", turn), "--model", model).exit_code == 0


@pytest.mark.slow
def test_every_worker_gets_both_files_as_they_were_at_the_start(model, tmp_path):
    format = saved(tmp_path / "f.json", description("<|ask|>"))
    template = saved(tmp_path / "t.jinja", OTHER_TEMPLATE)
    arguments = "--model", model, "--format", format, "--chat-template", template
    with serving(*arguments, "--engine", "noise", "--workers", 2) as server:
        server.said("Listening on")
        format.unlink()
        template.unlink()
        server.ready()
        assert f"format harbour from {format}" in server.output
        with server.client() as http:
            rendered = http.post("/v1/chat/completions/render?explain=true", json=REQUIRED).json()
    assert rendered["recording"]["chat_template"] == OTHER_TEMPLATE
    assert "<|ask|>" in rendered["outline"]
