"""A saved file is what `--record` writes, and replays as the page judged it."""

import json
import re
from dataclasses import replace
from functools import partial

import pytest
from playwright.sync_api import expect

from tests.runtime.engines.remote.rig import engine_for, model, writes
from tests.server.inspector.driving import ASK, paste, run, saved, visit
from tests.server.puppet import Puppet
from tests.support import folders
from tests.support.command import turnrail
from tests.support.requests import TIDE, answering
from tests.support.scripted import Attempt, ScriptedEngine
from tests.support.serving import in_thread, live, scripted_service
from tests.support.standin import StandIn
from turnrail.chat import Caps
from turnrail.cli.recordings import record
from turnrail.runtime.service import Service
from turnrail.server.settings import Settings

pytestmark = pytest.mark.slow

CALL = '<tool_call>[{"name": "tide", "arguments": {"port": "Oban"}}]</tool_call><|im_end|>'
REQUIRED = ASK | {"tools": [TIDE], "tool_choice": "required"}
NUMBER = {"response_format": answering({"type": "integer"})}
ANSWERED = {"messages": [*ASK["messages"], {"role": "assistant", "content": "Who goes there?"}]}


def replay(path):
    return turnrail("replay", path, "--model", folders.folder("smollm2"))


@pytest.fixture
def save(page, tmp_path):
    """Run and save a body, check the file against the server's own recording, and replay it."""

    def save(service, body, verdict="Valid"):
        with live(service, Settings(record=partial(record, tmp_path, service))) as url:
            visit(page, url)
            paste(page, body)
            run(page, verdict)
            path = saved(page)
        [recorded] = [json.loads(file.read_text()) for file in tmp_path.glob("*.json")]
        del recorded["request"]["trace"], recorded["request"]["confidence"]
        assert json.loads(path.read_text()) == recorded
        assert re.search(r"^accepted", replay(path).stdout, re.MULTILINE)
        return recorded

    return save


@pytest.mark.parametrize(
    ("options", "body", "script"),
    [
        ({"continue_assistant": False}, ANSWERED | NUMBER, "7<|im_end|>"),
        ({"caps": Caps(digits=40)}, ASK | NUMBER, "7" * 40 + "<|im_end|>"),
        ({"caps": Caps(preamble_tokens=400)}, REQUIRED, " sea" * 300 + CALL),
        ({"context_length": 30_000}, {"input": " sea" * 10_000}, "Aye.<|im_end|>"),
    ],
    ids=["no-continue-assistant", "digits", "preamble", "context"],
)
def test_the_setting_that_a_reply_depends_on_is_saved(save, tmp_path, options, body, script):
    recording = save(scripted_service("smollm2", script, **options), body)
    assert recording["text"] == script
    without = tmp_path / "without.json"
    without.write_text(json.dumps({name: recording[name] for name in recording.keys() - options}))
    assert replay(without).exit_code != 0


def test_a_reply_that_the_context_cut_is_saved_as_such(save):
    service = scripted_service("smollm2", [Attempt(" 🦭", forever=True)], context_length=600)
    assert not save(service, ASK, "Cut off")["terminated"]


@pytest.mark.parametrize("kind", ["vllm", "sglang"])
def test_a_remote_engines_reply_is_judged_and_saved_under_its_grammar(page, save, kind):
    replays = []
    page.on("request", lambda sent: sent.url.endswith("/replay") and replays.append(sent.post_data_json))
    with in_thread(StandIn(kind, model())) as standin:
        standin.replies.append(writes(model().vocabulary.encode_markup(CALL)))
        recorded = save(Service(model(), engine_for(standin)), REQUIRED)
    assert (recorded["engine"], recorded["portable"], replays[0]["portable"]) == (kind, True, True)


def test_a_stopped_run_is_saved_whole(page):
    with live(Service(model(), Puppet(words=20, pause_at=10))) as url:
        visit(page, url, "Go on")
        page.click("#run")
        expect(page.locator("#tally")).to_have_text(re.compile(r"^10 tokens"))
        run(page, "Stopped")
        path = saved(page)
    assert json.loads(path.read_text())["text"] == " sea" * 10
    assert replay(path).exit_code == 0


@pytest.mark.parametrize(("hub_name", "flag"), [(folders.SMOL_135M, ""), (None, " --model FOLDER")])
def test_a_hub_model_is_named_but_no_folder_and_no_salt(page, hub_name, flag):
    engine = ScriptedEngine(model().vocabulary, CALL)
    with live(Service(replace(model(), hub_name=hub_name), engine)) as url:
        visit(page, url, "Ahoy", tools=[TIDE], cache_salt="a secret")
        run(page, "Valid")
        expect(page.locator("#command")).to_have_text(f"turnrail replay turn.json{flag}")
        text = saved(page).read_text()
    assert json.loads(text).get("model") == hub_name
    assert "a secret" not in text
    assert str(model().files) not in text
