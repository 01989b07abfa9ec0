"""vLLM's own benchmark, as a client of ours."""

import json
import os
import subprocess

import pytest

from tests.runtime.engines.contract.processes import INSTALLED
from tests.support import folders
from tests.support.serving import live
from turnrail.model.loading import load_model
from turnrail.runtime.engines.noise import NoiseEngine
from turnrail.runtime.service import Service

pytestmark = [pytest.mark.engines, pytest.mark.timeout(900)]

QUIET = {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1", "HF_HUB_OFFLINE": "1", "VLLM_HOST_IP": "127.0.0.1"}
PROMPTS, INPUT, OUTPUT = 4, 32, 300


@pytest.mark.parametrize(
    ("client", "route"), [("openai", "/v1/completions"), ("openai-chat", "/v1/chat/completions")]
)
def test_vllm_bench_serve_gets_the_tokens_that_it_asks_for(client, route, tmp_path):
    # It is told no model, so it reads the name from /v1/models.
    model = load_model(folders.k3_on_smol(), "kimi_k3")
    with live(Service(model, NoiseEngine(model.vocabulary), name="m")) as url:
        flags = (
            f"--backend {client} --base-url {url} --endpoint {route} --dataset-name random "
            f"--num-prompts {PROMPTS} --random-input-len {INPUT} --random-output-len {OUTPUT} "
            "--save-result --save-detailed --result-filename result.json"
        )
        command = [INSTALLED / "vllm/bin/vllm", "bench", "serve", "--tokenizer", model.files, *flags.split()]
        run = subprocess.run(command, env=os.environ | QUIET, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-4000:]
    # It warns if /tokenize is missing, or disagrees with the model's tokenizer.
    assert "/tokenize" not in run.stdout
    assert "tokenizer mismatch" not in run.stdout
    result = json.loads((tmp_path / "result.json").read_text())
    assert (result["model_id"], result["failed"], result["output_lens"]) == ("m", 0, [OUTPUT] * PROMPTS)
    if client == "openai":
        assert result["input_lens"] == [INPUT] * PROMPTS
