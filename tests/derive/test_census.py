"""Public templates, judged through the public API by a script that shares no code with the proof."""

import subprocess
import sys
from collections import Counter

import pytest

from tests.support.public import PUBLIC, needs_public


@pytest.mark.slow
@needs_public
def test_nearly_all_public_templates_are_served_and_none_wrongly():
    command = [sys.executable, PUBLIC.parent / "census.py", PUBLIC / "templates"]
    *lines, _ = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert [line for line in lines if line.startswith("wrong")] == []
    assert Counter(line.split("\t")[0] for line in lines)["right"] >= 112
