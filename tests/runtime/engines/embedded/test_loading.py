"""Starting up, and the one sentence that says why not."""

import json
import re
import shutil
from dataclasses import replace

import pytest
import torch
from huggingface_hub.errors import LocalEntryNotFoundError
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM, Qwen3_5Config

from tests.runtime.engines.embedded.rig import job, prompt, reference_tokens, run, running, tiny
from turnrail.runtime.engines.base import EngineUnusable
from turnrail.runtime.engines.embedded.engine import EmbeddedEngine
from turnrail.runtime.engines.embedded.pytorch import checkpoint, loading

pytestmark = pytest.mark.anyio

OWN_CODE = """
from transformers import Qwen3Config, Qwen3ForCausalLM

class OwnConfig(Qwen3Config):
    model_type = "own"

class OwnModel(Qwen3ForCausalLM):
    config_class = OwnConfig
"""
OWN_FORWARD = """
from transformers import Qwen3ForCausalLM

class Contrary(Qwen3ForCausalLM):
    def forward(self, input_ids, cache=None, **options):
        output = super().forward(input_ids, cache=cache, **options)
        output.logits = -output.logits
        return output
"""


@pytest.fixture
def model(tmp_path):
    folder = tmp_path / "models--maker--tiny" / "snapshots" / "0123abc"
    return replace(tiny(), files=shutil.copytree(tiny().files, folder))


async def refusal(model, **options):
    engine = EmbeddedEngine(model, **{"device": "cpu", **options})
    with pytest.raises(EngineUnusable) as unusable:
        await engine.start()
    await engine.close()
    assert not engine.ready
    assert "\n" not in str(unusable.value)
    return str(unusable.value)


async def serves(model, **options):
    async with running(model, **options) as engine:
        return (await run(engine, job(prompt(9)))).tokens == reference_tokens(tiny(), prompt(9), 12)


async def test_pickled_weights_are_never_read(tmp_path):
    folder = shutil.copytree(tiny().files, tmp_path / "local")
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    assert "has no model.safetensors" in await refusal(replace(tiny(), files=folder))


async def test_only_the_shards_of_the_same_revision_are_downloaded(model, monkeypatch):
    tensors, asked = load_file(tiny().files / "model.safetensors"), []
    (model.files / "model.safetensors").unlink()
    shards = {name: f"part-{index % 2}.safetensors" for index, name in enumerate(tensors)}

    def download(allow_patterns, repo_id, revision, cache_dir):
        assert (repo_id, revision) == ("maker/tiny", "0123abc")
        asked.extend(allow_patterns)
        for file in allow_patterns:
            if file == "model.safetensors.index.json":
                (model.files / file).write_text(json.dumps({"metadata": {}, "weight_map": shards}))
            elif part := {name: tensors[name] for name in tensors if shards[name] == file}:
                save_file(part, model.files / file)

    monkeypatch.setattr(checkpoint, "snapshot_download", download)
    assert await serves(model)
    assert await serves(model)
    assert asked[2:] == ["part-0.safetensors", "part-1.safetensors"]


async def test_the_text_half_of_a_model_that_also_sees(tmp_path):
    text = tiny("qwen3_5")
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 32}
    config = Qwen3_5Config(text_config=AutoConfig.from_pretrained(text.files).to_dict(), vision_config=vision)
    config.save_pretrained(tmp_path)
    tensors = load_file(text.files / "model.safetensors")
    tensors = {
        re.sub(r"^model\.(language_model\.)?", "model.language_model.", name): tensors[name]
        for name in tensors
    }
    save_file(
        {**tensors, "model.visual.pos_embed.weight": torch.zeros(4, 16).bfloat16()},
        tmp_path / "model.safetensors",
    )
    async with running(replace(text, files=tmp_path)) as engine:
        assert (await run(engine, job(prompt(9)))).tokens == reference_tokens(text, prompt(9), 12)


async def test_a_failed_download(model, monkeypatch):
    def offline(**_):
        raise LocalEntryNotFoundError("No route.\nMore.")

    (model.files / "model.safetensors").unlink()
    monkeypatch.setattr(checkpoint, "snapshot_download", offline)
    assert "could not be downloaded (No route)" in await refusal(model)


async def test_a_damaged_checkpoint(model):
    (model.files / "model.safetensors").write_bytes(b"half a download")
    assert "could not be loaded" in await refusal(model)


async def test_an_incomplete_checkpoint_is_not_filled_with_noise(model):
    tensors = load_file(tiny().files / "model.safetensors")
    del tensors["model.layers.1.mlp.up_proj.weight"]
    save_file(tensors, model.files / "model.safetensors")
    assert "lack model.layers.1.mlp.up_proj.weight" in await refusal(model)


async def test_code_from_the_repository_runs_only_when_trusted(tmp_path):
    folder, witness = shutil.copytree(tiny().files, tmp_path / "own"), tmp_path / "ran"
    (folder / "own.py").write_text(f"{OWN_CODE}\nopen({str(witness)!r}, 'w').close()\n")
    config = json.loads((folder / "config.json").read_text())
    config.update(
        model_type="own", auto_map={"AutoConfig": "own.OwnConfig", "AutoModelForCausalLM": "own.OwnModel"}
    )
    (folder / "config.json").write_text(json.dumps(config))
    model = replace(tiny(), files=folder)
    assert "--trust-remote-code" in await refusal(model)
    assert not witness.exists()
    assert await serves(model, trust_remote_code=True)
    assert witness.exists()


async def test_trusted_code_runs_even_where_the_model_type_is_a_known_one(tmp_path, caplog):
    folder = shutil.copytree(tiny().files, tmp_path / "contrary")
    (folder / "contrary.py").write_text(OWN_FORWARD)
    config = json.loads((folder / "config.json").read_text())
    config["auto_map"] = {"AutoModelForCausalLM": "contrary.Contrary"}
    (folder / "config.json").write_text(json.dumps(config))
    model = replace(tiny(), files=folder)
    assert await serves(model)
    assert "--trust-remote-code" in caplog.text

    reference = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, trust_remote_code=True)
    async with running(model, trust_remote_code=True) as engine:
        tokens = (await run(engine, job(prompt(9)))).tokens
    assert tokens == reference(torch.tensor([prompt(9) + tokens])).logits[0, 8:-1].argmax(-1).tolist()
    assert tokens != reference_tokens(tiny(), prompt(9), 12)


async def test_too_little_memory(model, monkeypatch):
    assert "--cache-bytes" in await refusal(model, cache_bytes=1000)
    monkeypatch.setattr(loading, "free_bytes", lambda device: 1000)
    assert "smaller --model" in await refusal(model)


@pytest.mark.parametrize("device", ["cuda:99", "abacus"])
async def test_a_device_that_is_not_here(model, device):
    assert f"Device '{device}' cannot be used" in await refusal(model, device=device)


@pytest.mark.parametrize(
    ("cuda", "mps", "expected"), [(True, True, "cuda"), (False, True, "mps"), (False, False, "cpu")]
)
def test_the_best_device_is_picked(cuda, mps, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    monkeypatch.setattr(torch, "zeros", lambda size, device: torch.ones(size))
    assert loading.pick_device(None).type == expected
