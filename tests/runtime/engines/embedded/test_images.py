"""Tiny random vision-language models on the embedded engine, with transformers' `generate` as the oracle."""

import asyncio
import json
import shutil
import threading
from dataclasses import replace
from functools import cache

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForImageTextToText

from tests.runtime.engines.embedded.rig import run, run_all, running, until
from tests.support import seeing
from tests.support.pictures import noise, parts
from tests.support.prompts import assistant, user
from turnrail.chat import EngineFault, ImageRefused, Sampling
from turnrail.model.loading import load_model
from turnrail.protocols.chat.decode import decode_chat
from turnrail.runtime.engines.base import Job
from turnrail.runtime.engines.embedded.pytorch.eyes import TorchEyes
from turnrail.runtime.engines.embedded.pytorch.features import image_arguments
from turnrail.runtime.prepare import Preparer

pytestmark = pytest.mark.anyio

A, B, TALL = noise(seed=1), noise(seed=2), noise(50, 130, seed=3)
TOKENS = 8
FIRST_TURN = [user(parts("Here is the first:", A, "What does it show, in a few words?"))]
SECOND_TURN = [*FIRST_TURN, assistant("Noise."), user(parts(TALL, "And this one, in a few words?"))]


def job(model, messages, salt=None):
    prompt = Preparer(model).render(decode_chat({"messages": messages}), 1 << 16)
    sampling = Sampling(temperature=0, logprobs=0)
    return Job(prompt.packed.tolist(), TOKENS, (), sampling, cache_salt=salt, images=prompt.images)


@cache
def reference(folder):
    return AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)


def assert_is_transformers(result, model, messages):
    inputs = seeing.makers_inputs(model, messages)
    options = {"output_logits": True, "return_dict_in_generate": True, "eos_token_id": None}
    output = reference(model.files).generate(**inputs, max_new_tokens=TOKENS, do_sample=False, **options)
    assert result.tokens == output.sequences[0, -TOKENS:].tolist()
    best = [logits[0].log_softmax(-1).max().item() for logits in output.logits]
    assert [entry.logprob for entry in result.logprobs] == pytest.approx(best, abs=2e-3)


@pytest.mark.parametrize("name", seeing.RECIPES)
async def test_greedy_tokens_are_those_of_transformers_alone_together_and_after_reuse(name):
    model = seeing.tiny(name)
    other = [user(parts("Here is the first:", B, "What does it show, in a few words?"))]
    both = [user(parts(B, A, "Which is brighter?"))]
    async with running(model) as engine:
        first = await run(engine, job(model, FIRST_TURN))
        of_one_size = await run(engine, job(model, other))
        second, together, _ = await run_all(
            engine, [job(model, SECOND_TURN), job(model, both), job(model, [user("No picture.")])]
        )
        assert engine.images_encoded == 3
    for result, messages in (
        (first, FIRST_TURN),
        (of_one_size, other),
        (second, SECOND_TURN),
        (together, both),
    ):
        assert_is_transformers(result, model, messages)
    span = job(model, FIRST_TURN).images.placed[0].span
    assert job(model, other).prompt_ids == job(model, FIRST_TURN).prompt_ids
    assert first.logprobs != of_one_size.logprobs
    assert of_one_size.cached <= span.start < span.stop <= second.cached


async def test_an_image_in_a_reused_prefix_is_not_encoded_even_once_its_features_are_gone(monkeypatch):
    monkeypatch.setattr("turnrail.runtime.engines.embedded.image_encoder._KEPT_BYTES", 1)
    model = seeing.tiny("qwen3_vl")
    async with running(model) as engine:
        await run(engine, job(model, FIRST_TURN))
        await run(engine, job(model, [user(parts(B, "Another chat."))]))
        second = await run(engine, job(model, SECOND_TURN))
        assert engine.images_encoded == 3
    assert_is_transformers(second, model, SECOND_TURN)


async def test_choices_share_one_encoding_and_salts_share_nothing():
    model = seeing.tiny("idefics3")
    async with running(model) as engine:
        choices = await run_all(engine, [job(model, FIRST_TURN)] * 3)
        assert engine.images_encoded == 1
        assert sorted(choice.cached > 100 for choice in choices) == [False, True, True]
        salted = await run(engine, job(model, FIRST_TURN, salt="mine"))
        assert (engine.images_encoded, salted.cached, salted.tokens) == (2, 0, choices[0].tokens)


async def test_others_go_on_while_an_image_is_encoded_and_one_who_leaves_costs_no_more(monkeypatch):
    model, begun, go_on, encode = (
        seeing.tiny("idefics3"),
        threading.Event(),
        threading.Event(),
        TorchEyes.encode,
    )

    def held(eyes, picture):
        begun.set()
        go_on.wait(60)
        return encode(eyes, picture)

    monkeypatch.setattr(TorchEyes, "encode", held)
    async with running(model) as engine:
        waiting = asyncio.create_task(run(engine, job(model, FIRST_TURN)))
        await until(begun.is_set)
        leaving = asyncio.create_task(run(engine, job(model, [user(parts(B, TALL))])))
        await until(lambda: engine.active == 2)
        assert (await run(engine, job(model, [user("Here is the first: text.")]))).finish == "length"
        leaving.cancel()
        await until(lambda: engine.active == 1)
        go_on.set()
        assert_is_transformers(await waiting, model, FIRST_TURN)
        assert engine.images_encoded == 1


async def test_an_image_that_fails_costs_its_job_alone():
    model = seeing.tiny("idefics3")
    good = job(model, FIRST_TURN)
    [image] = good.images.placed
    damaged = image._replace(picture=replace(image.picture, data=b"", digest=bytes(32)))
    async with running(model) as engine:
        with pytest.raises(EngineFault):
            await run(engine, replace(good, images=replace(good.images, placed=(damaged,))))
        assert_is_transformers(await run(engine, good), model, FIRST_TURN)


async def assert_serves_text_alone(model, **options):
    async with running(model, **options) as engine:
        assert not engine.sees
        with pytest.raises(ImageRefused):
            engine.check(job(model, FIRST_TURN))
        return (await run(engine, job(model, [user("No picture.")]))).tokens


@pytest.mark.parametrize("name", ["idefics3", "qwen3_5"])
async def test_text_is_the_same_with_images_switched_off(name):
    model = seeing.tiny(name)
    async with running(model) as engine:
        with_tower = await run(engine, job(model, [user("No picture.")]))
    assert await assert_serves_text_alone(model, images=False) == with_tower.tokens


async def test_a_model_that_fails_its_trial_serves_text_alone(monkeypatch, caplog):
    def without_positions(feed, device):
        return {
            name: value for name, value in image_arguments(feed, device).items() if name != "position_ids"
        }

    monkeypatch.setattr(
        "turnrail.runtime.engines.embedded.pytorch.batched.image_arguments", without_positions
    )
    await assert_serves_text_alone(seeing.tiny("qwen3_vl"))
    assert "gives other logits than the model's own" in caplog.text


async def test_a_checkpoint_without_its_tower_serves_text_alone(tmp_path, caplog):
    shutil.copytree(seeing.tiny("qwen3_5").files, tmp_path, dirs_exist_ok=True)
    weights = {
        name: t for name, t in load_file(tmp_path / "model.safetensors").items() if "visual" not in name
    }
    save_file(weights, tmp_path / "model.safetensors", {"format": "pt"})
    assert "vision_config" in json.loads((tmp_path / "config.json").read_text())
    await assert_serves_text_alone(load_model(tmp_path))
    assert "Images are refused: the weights of" in caplog.text
