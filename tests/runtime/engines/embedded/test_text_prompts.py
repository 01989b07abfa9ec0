"""A text completion under the maker's defaults, against transformers' `generate`."""

import json
import shutil

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.runtime.engines.embedded.rig import smol, tiny_for_text
from tests.support import serving
from turnrail.model.loading import load_model
from turnrail.runtime.engines.embedded.engine import EmbeddedEngine
from turnrail.runtime.service import Service


def test_a_model_that_wants_a_bos_and_no_sampling(tmp_path):
    folder = shutil.copytree(tiny_for_text().files, tmp_path / "greedy")
    tokenizer = AutoTokenizer.from_pretrained(smol().files)
    tokenizer.add_bos_token = True
    tokenizer.save_pretrained(folder)
    (folder / "generation_config.json").write_text(json.dumps({"do_sample": False, "temperature": 1.5}))

    inputs = AutoTokenizer.from_pretrained(folder)("Hello", return_tensors="pt")
    reference = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    bos, _, *written = reference.generate(**inputs, max_new_tokens=6)[0].tolist()
    assert bos == tokenizer.bos_token_id

    model = load_model(folder)
    with serving.client(Service(model, EmbeddedEngine(model, device="cpu"))) as http:

        def complete(**stated):
            reply = http.post("/v1/completions", json={"prompt": "Hello", "max_tokens": 6, **stated}).json()
            return reply["choices"][0]["text"]

        assert complete() == complete() == tokenizer.decode(written)
        assert complete(temperature=1.5, seed=1) != complete()
