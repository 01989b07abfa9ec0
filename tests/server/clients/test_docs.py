"""The examples of docs/clients.md, run as they are written."""

import json
import re
import subprocess
import sys

import pytest

from tests.support.agents import k3_turn
from tests.support.manual import ROOT, page
from turnrail.cli.launch.agents import AGENTS
from turnrail.cli.launch.budget import Budget

PAGE = page("clients.md")
(_, PRELUDE), *FOUND = re.findall(r"^#+ ([^\n]+)\n(?:(?!^#).)*?```python\n(.*?)```", PAGE, re.S | re.M)
EXAMPLES = FOUND + [
    ("instructor, with no tools", code.replace('"none"))', '"none"), mode=instructor.Mode.JSON_SCHEMA)'))
    for client, code in FOUND
    if client == "instructor"
]
VERDICT = {"safe": True, "depth_m": 12}
ANSWER_TOOLS = {"pydantic-ai": "final_result", "instructor": "Verdict"}


def test_every_example_was_found():
    assert len(FOUND) + 1 == PAGE.count("```python")


def test_the_agents_are_described_as_they_are_launched():
    versions = (ROOT / "tests" / "agents" / "versions.txt").read_text().split()
    for (name, agent), pinned in zip(AGENTS.items(), versions, strict=True):
        assert f"\nturnrail launch {name}\n" in PAGE
        assert f"| {pinned.removeprefix(agent.package + '@')} | {agent.least_context:,} |" in PAGE
    for limit in ("reply", "tool_output", "threshold"):
        assert f"| {getattr(Budget(32_768), limit):,} | {getattr(Budget(131_072), limit):,} |" in PAGE


@pytest.mark.slow
@pytest.mark.parametrize(("client", "code"), EXAMPLES, ids=[client for client, _ in EXAMPLES])
def test_an_example_gets_its_verdict(server, client, code):
    scripts = [k3_turn(calls=[("tide", {"harbour": "Oban"})])] if "tide" in code else []
    if tool := ANSWER_TOOLS.get(client):
        scripts.append(k3_turn(calls=[(tool, VERDICT)]))
    else:
        scripts.append(k3_turn(text='{"safe":true,"depth_m":12}'))
    server.play(*scripts)
    program = f"{PRELUDE}\nURL = {server.url!r}\n{code}\nprint(verdict.model_dump_json())"
    # The examples leave clients open, which in this process would close on some later test's event loop.
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert json.loads(printed.splitlines()[-1]) == VERDICT
    assert len(server.service.engine.jobs) == len(scripts)
