"""Each fault gets one sentence. These run in the test's own process, which an abort would end."""

import random
import re
import shutil

import numpy as np
import pytest

from tests.gguf.test_tokenizer import file_of
from tests.runtime.engines.embedded.rig import job, prompt, run, running
from tests.support import ggufs
from turnrail.model.loading import load_model
from turnrail.model.source import ModelUnusable
from turnrail.runtime.engines.base import EngineUnusable
from turnrail.runtime.engines.embedded.engine import EmbeddedEngine
from turnrail.runtime.engines.embedded.gguf import loading

pytestmark = [pytest.mark.gguf, pytest.mark.anyio]


async def refusal(file, **options):
    """None if it serves."""
    try:
        engine = EmbeddedEngine(load_model(file), **options)
        await engine.start()
    except (ModelUnusable, EngineUnusable) as error:
        assert re.fullmatch(r"[^\n]+\.", str(error))
        return str(error)
    await engine.close()
    return None


@pytest.fixture
def changed(tmp_path):
    return lambda **changes: ggufs.rewritten(ggufs.tiny(), tmp_path / "changed.gguf", **changes)


@pytest.fixture
def parts(tmp_path):
    ggufs.rewritten(ggufs.tiny(), tmp_path / "modèle à moi.gguf", split_max_tensors=8)
    return sorted(tmp_path.iterdir())


@pytest.mark.parametrize("kept", [10, 100_000, 5_000_000, -100])
async def test_a_cut_file(kept, tmp_path):
    (file := tmp_path / "cut.gguf").write_bytes(ggufs.tiny().read_bytes()[:kept])
    with pytest.raises(ModelUnusable, match="cut short"):
        load_model(file)


async def test_any_part_of_a_split_file_gives_the_whole_model(parts):
    replies = []
    for file in ggufs.tiny(), parts[0], parts[-1]:
        async with running(load_model(file)) as engine:
            replies.append((await run(engine, job(prompt(9)))).tokens)
    assert len(parts) == 3
    assert replies[0] == replies[1] == replies[2]


async def test_a_part_that_is_missing_cut_or_misplaced(parts):
    whole = parts[1].read_bytes()
    parts[1].unlink()
    assert f"{parts[1]} is missing" in await refusal(parts[0])
    parts[1].write_bytes(whole[:-100])
    assert "cut short" in await refusal(parts[0])
    shutil.copyfile(parts[2], parts[1])
    assert "damaged" in await refusal(parts[0])


@pytest.mark.parametrize("part", [0, 1])
async def test_a_part_that_was_renamed(parts, part):
    assert "one part of a split model" in await refusal(parts[part].rename(parts[0].with_name("model.gguf")))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"general.architecture": "clip"}, "is a projector"),
        ({"general.type": "adapter"}, "is a LoRA adapter"),
        ({"general.architecture": "abacus"}, "is not supported by llama-cpp-python .*abacus"),
        ({"tokenizer.ggml.pre": "abacus"}, "is not supported by llama-cpp-python .*abacus"),
        ({"llama.attention.causal": False}, "is not a model that continues text"),
        ({"tokenizer.ggml.tokens": None}, "is damaged"),
        # llama.cpp meets these with a failed assertion.
        ({"tokenizer.ggml.tokens": lambda tokens: [tokens[1], *tokens[1:]]}, "is damaged.*ASSERT"),
        ({"llama.block_count": 100_000}, "is damaged"),
        ({"llama.expert_used_count": 3}, "is damaged"),
    ],
)
async def test_settings_that_llama_cpp_cannot_serve(changed, settings, words):
    assert re.search(words, await refusal(changed(settings=settings)))


async def test_an_embedding_model():
    assert "is not a model that continues text" in await refusal(file_of("bert-bge"))


async def test_a_tokenizer_that_would_abort_on_some_requests(tmp_path):
    settings = {
        "tokenizer.ggml.tokens": lambda tokens: [token.replace("<0xF0>", "<0xF0!") for token in tokens]
    }
    with pytest.raises(ModelUnusable, match="is damaged"):
        load_model(ggufs.rewritten(file_of("llama-spm"), tmp_path / "m.gguf", settings=settings))


@pytest.mark.parametrize("replace", [lambda data: None, lambda data: data * np.nan, lambda data: data[:8]])
async def test_a_tensor_that_is_missing_corrupt_or_of_another_shape(changed, replace):
    file = changed(tensors=lambda name, data: replace(data) if name == "blk.1.ffn_up.weight" else data)
    assert re.search("is damaged.*blk.1.ffn_up.weight", await refusal(file))


async def test_a_damaged_header_is_served_or_refused(tmp_path):
    whole, choices = ggufs.tiny().read_bytes(), random.Random(0)
    settings_end, tensors_start = whole.index(b"tokenizer.ggml.tokens"), whole.index(b"token_embd.weight")
    refusals = []
    for _ in range(12):
        damaged = bytearray(whole)
        place = choices.choice([choices.randrange(4, settings_end), tensors_start + choices.randrange(900)])
        damaged[place] = choices.randrange(256)
        (tmp_path / "damaged.gguf").write_bytes(damaged)
        refusals.append(await refusal(tmp_path / "damaged.gguf"))
    assert any(refusals)


async def test_too_little_memory(monkeypatch):
    assert "raise --cache-bytes" in await refusal(ggufs.tiny(), cache_bytes=1000)
    assert "raise --cache-bytes" in await refusal(ggufs.tiny("hybrid"), cache_bytes=1000)
    assert "lower --cache-bytes" in await refusal(ggufs.tiny(), cache_bytes=1 << 50)
    monkeypatch.setattr(loading, "free_host_bytes", lambda: 1_000_000)
    assert "smaller quantization" in await refusal(ggufs.tiny())


async def test_flags_that_do_not_apply():
    assert "--weights float16 does not apply" in await refusal(ggufs.tiny(), weights="float16")
    assert "Device 'abacus' cannot be used" in await refusal(ggufs.tiny(), device="abacus")
