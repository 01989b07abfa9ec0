"""The examples in the README and the manual. Those of the clients have their own tests."""

import doctest
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pytest

from docs.chart import chart
from tests.support import folders
from tests.support.command import pasted, serving, turnrail
from tests.support.manual import ROOT, blocks, page
from turnrail.chat import Caps
from turnrail.cli import main
from turnrail.replay.recording import Recording


@pytest.mark.parametrize(
    "block",
    [*blocks("cli.md", "console"), *blocks("debugging.md", "console")],
    ids=lambda block: block.split("\n")[0],
)
def test_a_command_prints_what_is_shown(block, monkeypatch):
    monkeypatch.chdir(ROOT)
    command, shown = block.removeprefix("$ turnrail ").split("\n", 1)
    printed = turnrail(*shlex.split(command)).stdout
    assert doctest.OutputChecker().check_output(ascii(shown), ascii(printed), doctest.ELLIPSIS), printed


def test_every_flag_and_every_field_of_a_recording_is_described():
    flags = {param.opts[0] for command in main.commands.values() for param in command.params}
    described = set(re.findall(r"`(--[a-z-]+)", page("cli.md")))
    assert described == {flag for flag in flags if flag.startswith("--")}
    for name, default in asdict(Caps()).items():
        assert f"| `--max-{name.replace('_', '-')} N` | {default} |" in page("cli.md")
    assert all(f"| `{name}` |" in page("debugging.md") for name in Recording.model_fields)


@pytest.mark.parametrize(
    "path", [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))], ids=lambda path: path.name
)
def test_links_lead_somewhere(path):
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text(encoding="utf-8"))
    for file, anchor in links:
        target = path.parent / file if file else path
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_the_architecture_page_shows_the_real_outline():
    printed = turnrail("grammar", ROOT / "examples" / "request.json", "--model", folders.folder("kimi_k3"))
    assert printed.stdout.endswith(*blocks("architecture.md", "outline"))


def test_the_chart_shows_the_figures_of_its_page():
    assert page("performance.svg") == chart()


@pytest.mark.slow
def test_the_readme_request_gets_a_reply_of_the_shape_shown():
    (_, request), (shown,) = blocks("../README.md", "sh"), blocks("../README.md", "json")
    with serving("--model", folders.SMOL_135M) as server:
        server.ready()
        seeded = request.replace('"tool_choice"', '"seed": 0, "tool_choice"')
        reply = pasted(seeded.replace("http://127.0.0.1:8000", server.url))
    for text in (reply, shown):
        (choice,) = json.loads(text)["choices"]
        call = choice["message"]["tool_calls"][0]["function"]
        assert (choice["finish_reason"], call["name"]) == ("tool_calls", "get_weather")
        assert json.loads(call["arguments"]).keys() == {"city"}


def test_the_library_page_runs():
    examples, names = blocks("library.md", "python"), {}
    for example in examples:
        exec(example, names)
    assert names["reply"].tool_calls[0].name == "get_weather"


@pytest.mark.slow
def test_the_serve_command_runs():
    (command,) = blocks("cli.md", "sh")
    with serving(*shlex.split(command.removeprefix("turnrail serve"))) as server:
        assert '"model":"test"' in pasted(server.ready())


@pytest.mark.slow
def test_the_snapshot_recipe_notices_a_change(tmp_path):
    (recipe,) = blocks("debugging.md", "python")
    (tmp_path / "test_recordings.py").write_text(recipe)
    (tmp_path / "recordings").mkdir()
    recording = Path(shutil.copy(ROOT / "examples" / "rejected.json", tmp_path / "recordings"))

    # With the variables of a parallel run, the inner pytest would act as a worker and print no report.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}

    def run(*options):
        command = [sys.executable, "-m", "pytest", *options]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stdout

    assert "1 snapshot generated" in run("--snapshot-update")
    assert "1 snapshot passed" in run()
    recording.write_text(recording.read_text().replace("city", "town"))
    assert "1 snapshot failed" in run()
