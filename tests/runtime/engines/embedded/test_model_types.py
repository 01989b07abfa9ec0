"""Which of transformers' model types are batched, and that each gives the tokens of `generate`."""

import logging

import pytest
import torch
from transformers import AutoConfig
from transformers.models.granite import modeling_granite

from tests.runtime.engines.embedded.rig import (
    job,
    prompt,
    reference_logprobs,
    reference_tokens,
    run,
    run_all,
    running,
    tiny_of,
)
from tests.runtime.engines.embedded.shrinking import shrunk
from turnrail.runtime.engines.embedded.pytorch.loading import load_network

pytestmark = pytest.mark.anyio

SCALES = {"embedding_multiplier": 12, "residual_multiplier": 0.3, "attention_multiplier": 0.05}
GRANITE_4 = SCALES | {"logits_scaling": 4, "position_embedding_type": "rope", "num_local_experts": 0}
SHARED_KEYS = {"num_kv_shared_layers": 2}
TRAITS = {
    "scales": ("granitemoehybrid", GRANITE_4 | {"layer_types": ["attention"] * 4}),
    "layers without positions": ("smollm3", {}),
    "soft caps": ("gemma2", {"attn_logit_softcapping": 0.5, "final_logit_softcapping": 4.0}),
    "sinks and experts": ("gpt_oss", {}),
    "latent attention": ("deepseek_v3", {}),
    "shared keys": ("gemma4_text", SHARED_KEYS),
    "chunks and a temperature that grows with the position": ("llama4_text", {"floor_scale": 8}),
    "learned positions": ("gpt2", {}),
}
ORDINARY = """
afmoe apertus arcee bitnet codegen cohere cohere2 cwm deepseek_v2 diffllama ernie4_5 ernie4_5_moe exaone4
falcon gemma gemma3_text glm glm4 glm4_moe glm4_moe_lite gpt_bigcode gpt_neox gptj granite granitemoe
granitemoeshared helium hunyuan_v1_dense hunyuan_v1_moe internlm3 mimo_v2_flash minicpm3 minimax_m2 ministral
ministral3 mistral mixtral nanochat nemotron olmo olmo2 olmo3 olmoe persimmon phi phi3 phimoe qwen2_moe
seed_oss stablelm starcoder2
"""
UNBATCHABLE = {
    "convolutions": ("lfm2", {"layer_types": ["conv", "full_attention"] * 2}),
    "ALiBi": ("falcon", {"alibi": True}),
    "Mamba layers": ("granitemoehybrid", GRANITE_4 | {"layer_types": ["mamba", "attention"] * 2}),
    "Mamba beside attention": ("falcon_h1", {}),
    "linear attention": ("qwen3_next", {}),
    "ALiBi without position ids": ("bloom", {}),
    "attention of its own": ("gpt_neox_japanese", {}),
    "a mask that it computes": ("doge", {}),
    "an index that turns sparse on long sequences": ("deepseek_v32", {}),
    "one length for the whole pass": ("opt", {}),
}


def cases(table, quick):
    return [
        pytest.param(*case, id=name, marks=() if index < quick else pytest.mark.slow)
        for index, (name, case) in enumerate(table.items())
    ]


async def is_batched(config):
    """Checks the tokens and their probabilities on the way, alone and in company, well past any window."""
    model = tiny_of(config)
    prompts = [prompt(length, seed=length) for length in (1, 13, 60)]
    forked = prompts[-1][:37] + prompt(5)
    async with running(model) as engine:
        results = await run_all(engine, [job(ids, 6, logprobs=0) for ids in prompts])
        results.append(await run(engine, job(forked, 6, logprobs=0)))
    for ids, result in zip([*prompts, forked], results, strict=True):
        assert result.tokens == reference_tokens(model, ids, 6)
        expected = reference_logprobs(model, ids, result.tokens)[range(len(result.tokens)), result.tokens]
        assert [entry.logprob for entry in result.logprobs] == pytest.approx(expected.tolist(), abs=1e-3)
    # Only a batched network can go back to any position, which is also what drafts need.
    return results[-1].cached == 37


def network_of(config, weights="auto"):
    return load_network("tiny", tiny_of(config).files, torch.device("cpu"), weights, trust_remote_code=False)


@pytest.mark.parametrize(
    ("model_type", "options"),
    cases(TRAITS | {name: (name, {}) for name in ORDINARY.split()}, quick=len(TRAITS)),
)
async def test_ordinary_attention_is_batched(model_type, options):
    assert await is_batched(shrunk(model_type, **options))


@pytest.mark.slow
@pytest.mark.parametrize(("model_type", "options"), [("gemma3", {}), ("gemma4", SHARED_KEYS)])
async def test_the_text_half_of_a_model_that_also_sees_is_batched(model_type, options):
    text = shrunk(f"{model_type}_text", **options).to_dict()
    vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    assert await is_batched(AutoConfig.for_model(model_type, text_config=text, vision_config=vision))


@pytest.mark.parametrize(("model_type", "options"), cases(UNBATCHABLE, quick=2))
async def test_other_models_run_one_job_at_a_time(model_type, options, caplog):
    with caplog.at_level(logging.INFO, "turnrail"):
        assert not await is_batched(shrunk(model_type, **options))
    assert "one job at a time" in caplog.text


@pytest.mark.parametrize("weights", ["auto", "bfloat16", "float16"])
def test_a_layer_that_mixes_tokens_unannounced_fails_the_trial(weights, monkeypatch):
    assert network_of(shrunk("granite"), weights).rewinds
    forward = modeling_granite.GraniteMLP.forward
    monkeypatch.setattr(modeling_granite.GraniteMLP, "forward", lambda self, x: forward(self, x.cumsum(1)))
    assert not network_of(shrunk("granite"), weights).rewinds


def test_an_unknown_option_of_attention_is_not_ignored(monkeypatch):
    forward = modeling_granite.GraniteAttention.forward
    monkeypatch.setattr(
        modeling_granite.GraniteAttention,
        "forward",
        lambda *arguments, **options: forward(*arguments, **options, keep_best=4096),
    )
    assert not network_of(shrunk("granite")).rewinds


def test_shared_keys_are_kept_once():
    own, shared = (network_of(shrunk("gemma4_text", **options)) for options in ({}, SHARED_KEYS))
    assert shared.bytes_for(10) * 2 == own.bytes_for(10)
