"""Tiny random models, jobs for them, and transformers as the oracle."""

import asyncio
import json
import random
import tempfile
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import torch
import xgrammar
from transformers import AutoConfig, AutoModelForCausalLM

from tests.support.folders import SMOL_135M
from turnrail.chat import Sampling
from turnrail.grammar.matcher import Constraint, tokenizer_info
from turnrail.model.loading import load_model
from turnrail.runtime.engines.base import Job
from turnrail.runtime.engines.embedded.engine import EmbeddedEngine
from turnrail.vocabulary import Vocabulary

STOP = 2
CONTEXT = 1024
SMALL_VOCABULARY = 2048

_SHAPE = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": CONTEXT,
    # Large enough that attention, and so any slip in the cache, decides the next token.
    "initializer_range": 0.3,
    "bos_token_id": 1,
    "eos_token_id": STOP,
    "pad_token_id": STOP,
}
_YARN = {"rope_type": "yarn", "rope_theta": 1e4, "factor": 4.0, "original_max_position_embeddings": 256}
ORIGINAL_LENGTH = 256
_LONGROPE = {
    "rope_type": "longrope",
    "rope_theta": 1e4,
    "original_max_position_embeddings": ORIGINAL_LENGTH,
    "short_factor": [1.0] * 8,
    "long_factor": [1.0 + step for step in range(8)],
}
_PHI = {"original_max_position_embeddings": ORIGINAL_LENGTH}
LENGTH_DEPENDENT = {
    "phi3": ("phi3", {**_PHI, "hidden_size": 64, "rope_parameters": _LONGROPE}),
    "phimoe": (
        "phimoe",
        {"num_local_experts": 4, "rope_parameters": _LONGROPE | {"short_mscale": 1.0, "long_mscale": 1.3}},
    ),
    "llama_longrope": ("llama", {"rope_parameters": _LONGROPE | {"factor": 4.0}}),
    "llama_dynamic": (
        "llama",
        {
            "max_position_embeddings": ORIGINAL_LENGTH,
            "rope_parameters": {"rope_type": "dynamic", "rope_theta": 1e4, "factor": 4.0},
        },
    ),
}
ARCHITECTURES = {
    "qwen3": ("qwen3", {}),
    "qwen3_5": (
        "qwen3_5_text",
        {
            "layer_types": ["linear_attention", "full_attention"],
            "linear_key_head_dim": 8,
            "linear_value_head_dim": 8,
            "linear_num_key_heads": 2,
            "linear_num_value_heads": 4,
        },
    ),
    "mamba": ("mamba", {}),
    "qwen2": ("qwen2", {}),
    "qwen3_moe": ("qwen3_moe", {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}),
    "llama_yarn": ("llama", {"rope_parameters": _YARN, "attention_bias": True, "mlp_bias": True}),
    "mistral": ("mistral", {"sliding_window": None}),
    "mistral_windowed": ("mistral", {"sliding_window": 24}),
}
_FOLDERS = tempfile.TemporaryDirectory()


@cache
def smol():
    return load_model(SMOL_135M)


def tiny(architecture="qwen3", dtype=torch.bfloat16):
    """A model for jobs of bare ids. Most of a tiny model is its vocabulary, so this one's is small."""
    return _random_model(architecture, dtype, _small_vocabulary())


def tiny_for_text(architecture="qwen3"):
    """A model with all of SmolLM2's vocabulary, for jobs with text or a grammar."""
    return _random_model(architecture, torch.bfloat16, smol().vocabulary)


@cache
def _small_vocabulary():
    whole = smol().vocabulary
    return Vocabulary(whole.tokens[:SMALL_VOCABULARY], whole.controls, encode=None)


@cache
def _random_model(architecture, dtype, vocabulary):
    model_type, options = (ARCHITECTURES | LENGTH_DEPENDENT)[architecture]
    config = AutoConfig.for_model(model_type, vocab_size=len(vocabulary), **_SHAPE | options)
    return _saved(architecture, config, dtype, vocabulary)


def tiny_of(config):
    return _saved(config.model_type, config, torch.bfloat16, _small_vocabulary())


def _saved(name, config, dtype, vocabulary):
    torch.manual_seed(0)
    network = AutoModelForCausalLM.from_config(config)
    with torch.no_grad():
        for parameter in network.parameters():
            # Norms and biases start out as ones and zeros, which would hide a mix-up.
            if parameter.ndim == 1:
                parameter += 0.2 * torch.randn_like(parameter)
    folder = Path(tempfile.mkdtemp(dir=_FOLDERS.name))
    network.to(dtype).save_pretrained(folder)
    return replace(smol(), name=name, files=folder, vocabulary=vocabulary, context_length=CONTEXT)


@cache
def _reference(folder):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def reference_tokens(model, prompt, count):
    return list(_generated(model.files, tuple(prompt), count))


@cache
def _generated(folder, prompt, count):
    output = _reference(folder).generate(
        torch.tensor([prompt]),
        attention_mask=torch.ones(1, len(prompt), dtype=torch.long),
        max_new_tokens=count,
        do_sample=False,
        use_cache=True,
    )
    return output[0, len(prompt) :].tolist()


def reference_logprobs(model, prompt, reply):
    with torch.no_grad():
        logits = _reference(model.files)(torch.tensor([prompt + reply])).logits
    return logits[0, len(prompt) - 1 : -1].log_softmax(-1)


def reference_next(model, tokens):
    """The log probabilities of the next token, from one pass over all of these."""
    with torch.no_grad():
        return _reference(model.files)(torch.tensor([tokens]), logits_to_keep=1).logits[0, -1].log_softmax(-1)


@cache
def _compiler():
    info = tokenizer_info(smol().vocabulary, (STOP,), shielded=True)
    return xgrammar.GrammarCompiler(info, max_threads=1, enable_dynamic_compilation=True)


@cache
def grammar(ebnf):
    tag = json.dumps({"type": "structural_tag", "format": {"type": "grammar", "grammar": ebnf}})
    return Constraint(tag, _compiler().compile_structural_tag(tag), len(smol().vocabulary))


def prompt(length, seed=0):
    return random.Random(seed).choices(range(100, SMALL_VOCABULARY), k=length)


def job(prompt_ids, max_tokens=12, ebnf=None, **sampling):
    sampling = Sampling(**{"temperature": 0, **sampling})
    return Job(prompt_ids, max_tokens, (STOP,), sampling, ebnf and grammar(ebnf))


@dataclass
class Result:
    tokens: list = field(default_factory=list)
    forced: list = field(default_factory=list)
    logprobs: list = field(default_factory=list)
    finish: str | None = None
    cached: int | None = None

    @property
    def text(self):
        return smol().vocabulary.decode(token for token in self.tokens if token != STOP)


@asynccontextmanager
async def running(model, **options):
    engine = EmbeddedEngine(model, device="cpu", **options)
    await engine.start()
    try:
        yield engine
    finally:
        await engine.close()


async def collect(steps):
    result = Result()
    async for step in steps:
        assert result.finish is None
        result.tokens += step.token_ids
        result.forced += step.forced
        result.logprobs += step.logprobs
        result.finish = step.finish
        result.cached = step.cached_tokens if result.cached is None else result.cached
    return result


async def run(engine, job):
    return await collect(engine.generate(job))


async def run_all(engine, jobs):
    return await asyncio.gather(*(run(engine, job) for job in jobs))


async def until(condition):
    async with asyncio.timeout(120):
        while not condition():
            await asyncio.sleep(0.002)
