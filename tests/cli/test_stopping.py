"""A signal ends `turnrail serve` without a word, whenever it comes."""

import multiprocessing
import os
import signal
import subprocess
import sys

import pytest

from tests.runtime.engines.embedded.rig import tiny_for_text
from tests.support import folders
from tests.support.command import serving
from turnrail.cli import process

SIGNALS = [signal.SIGINT, signal.SIGTERM]
LOADING_WITH_A_BAR = """
import multiprocessing, os, signal
from tqdm.auto import tqdm
from turnrail.cli import process

multiprocessing.set_start_method("spawn")  # As in a worker, and on macOS.
process.set_up("info")
tqdm(disable=True)
os.kill(os.getpid(), signal.SIGINT)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """SmolLM2's files around tiny weights. Loading any weights imports triton, where it is installed."""
    folder = tmp_path_factory.mktemp("tiny")
    for file in (*tiny_for_text().files.iterdir(), *folders.folder("smollm2").iterdir()):
        if not (folder / file.name).exists():
            (folder / file.name).symlink_to(file)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("number", SIGNALS)
def test_once_the_embedded_engine_has_served(folder, number):
    with serving("--model", folder, "--device", "cpu") as server, server.client() as http:
        greeting = server.ready()
        assert http.post("/v1/completions", json={"prompt": "Ahoy", "max_tokens": 2}).status_code == 200
        server.process.send_signal(number)
        assert server.wait() == 0
    assert all(" INFO " in line for line in server.output.partition(greeting)[2].strip().splitlines())


@pytest.mark.slow
@pytest.mark.parametrize("number", SIGNALS)
def test_while_the_embedded_engine_loads(folder, number):
    with serving("--model", folder, "--device", "cpu") as server:
        server.said("Starting the embedded engine\n")
        server.process.send_signal(number)
        assert server.wait() == 0
    assert server.output.endswith("Starting the embedded engine\n")


def test_after_a_progress_bar_was_made():
    ended = subprocess.run([sys.executable, "-c", LOADING_WITH_A_BAR], capture_output=True, check=False)
    assert (ended.returncode, ended.stderr) == (0, b"")


def test_while_a_worker_is_still_importing(capfd):
    settle = "process.set_up('info'); time.sleep(300)"
    code = f"import time; from turnrail.cli import process; {settle}"
    worker = multiprocessing.get_context("spawn").Process(target=exec, args=(code, {}))
    process.start(worker)
    os.kill(worker.pid, signal.SIGINT)
    worker.join()
    assert (worker.exitcode, capfd.readouterr().err) == (0, "")
