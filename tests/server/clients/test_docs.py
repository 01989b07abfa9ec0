"""The examples of docs/clients.md, run as they are written."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.agents import k3_turn

PAGE = (Path(__file__).parents[3] / "docs" / "clients.md").read_text(encoding="utf-8")
(_, PRELUDE), *EXAMPLES = re.findall(r"^#+ ([^\n]+)\n(?:(?!^#).)*?```python\n(.*?)```", PAGE, re.S | re.M)
VERDICT = {"safe": True, "depth_m": 12}


def test_every_example_was_found():
    assert len(EXAMPLES) + 1 == PAGE.count("```python")


@pytest.mark.slow
@pytest.mark.parametrize(("client", "code"), EXAMPLES, ids=[client for client, _ in EXAMPLES])
def test_an_example_gets_its_verdict(server, client, code):
    scripts = [k3_turn(calls=[("tide", {"harbour": "Oban"})])] if "tide" in code else []
    if client == "pydantic-ai":
        scripts.append(k3_turn(calls=[("final_result", VERDICT)]))
    else:
        scripts.append(k3_turn(text='{"safe":true,"depth_m":12}'))
    server.play(*scripts)
    program = f"{PRELUDE}\nURL = {server.url!r}\n{code}\nprint(verdict.model_dump_json())"
    # The examples leave clients open, which in this process would close on some later test's event loop.
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert json.loads(printed.splitlines()[-1]) == VERDICT
    assert len(server.service.engine.jobs) == len(scripts)
