"""GGUF files, made on first use with llama.cpp's own converter and quantizer, and kept beside its build."""

import json
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from filelock import FileLock
from huggingface_hub import snapshot_download

from tests.support import folders, llama_build
from turnrail.cli.options import DEFAULT_MODEL
from turnrail.model.folder import DESCRIBING_FILES
from turnrail.model.loading import load_model

HUB_NAMES = {"smollm2": folders.SMOL_135M, "granite": DEFAULT_MODEL}
_CACHE = llama_build.CACHE / "models-1"  # Raise the number when a recipe changes.

_SHAPE = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 4096,
    # Large enough that a slip in a cache or a state changes the next token.
    "initializer_range": 0.2,
    "vocab_size": 49152,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 2,
}
_MAMBA = {"mamba_n_heads": 8, "mamba_d_head": 16, "mamba_d_state": 16, "mamba_chunk_size": 16}
_DENSE = {"num_local_experts": 0, "num_experts_per_tok": 0, "shared_intermediate_size": 128}
TINY = {
    "attention": ("llama", {}),
    "hybrid": ("granitemoehybrid", {"layer_types": ["mamba", "attention"], **_MAMBA, **_DENSE}),
    "recurrent": ("mamba", {}),
    "window": (
        "gemma3_text",
        {"num_hidden_layers": 6, "sliding_window": 24, "head_dim": 32, "query_pre_attn_scalar": 32},
    ),
}
"""Random weights with SmolLM2's tokenizer and template. Each has a type, and changes to the shape."""


def real(name, quant="Q8_0"):
    def quantize(path):
        from turnrail.model.gguf.native import llama

        settings = llama.llama_model_quantize_default_params()
        settings.ftype = getattr(llama, f"LLAMA_FTYPE_MOSTLY_{quant}")
        assert llama.llama_model_quantize(os.fsencode(real(name, "BF16")), os.fsencode(path), settings) == 0

    def convert(path):
        _convert(folder(name), path, "--outtype", "bf16")

    return _made(f"{name}-{quant}.gguf", convert if quant == "BF16" else quantize)


def folder(name):
    return Path(snapshot_download(HUB_NAMES[name], allow_patterns=[*DESCRIBING_FILES, "*.safetensors"]))


def tiny(kind="attention"):
    return _made(f"tiny-{kind}.gguf", lambda path: _convert(tiny_folder(kind), path, "--outtype", "f32"))


def tiny_folder(kind):
    def write(path):
        import torch
        from transformers import AutoConfig, AutoModelForCausalLM

        model_type, options = TINY[kind]
        torch.manual_seed(0)
        config = AutoConfig.for_model(model_type, **_SHAPE | options)
        AutoModelForCausalLM.from_config(config).save_pretrained(path)
        # transformers renames the types of layers, and the converter knows only the makers' names.
        (path / "config.json").write_text(
            json.dumps(json.loads((path / "config.json").read_text()) | options)
        )
        for file in "tokenizer.json", "tokenizer_config.json":
            (path / file).write_bytes((folders.folder("smollm2") / file).read_bytes())

    return _made(f"tiny-{kind}", write)


def with_k3_markers(file):
    """The same weights, with four spare control tokens renamed to Kimi K3's markers."""
    spare = (
        ("<repo_name>", "<gh_stars>", "<file_sep>", "<filename>"),
        [f"<|unused_{n}|>" for n in range(20, 24)],
    )
    markers = ("<|end_of_msg|>", "<|open|>", "<|close|>", "<|sep|>")
    names = {old: new for tokens in spare for old, new in zip(tokens, markers, strict=True)}
    settings = {"tokenizer.ggml.tokens": lambda tokens: [names.get(token, token) for token in tokens]}
    return _made(f"k3-{file.name}", lambda path: rewritten(file, path, settings=settings))


@cache
def model(path, format=None):
    return load_model(path, format)


def rewritten(source, target, *, settings=None, tensors=lambda name, data: data, **writer_options):
    """A copy made with the `gguf` package. A setting of None is removed. A function gets the old value."""
    import gguf

    reader, settings = gguf.GGUFReader(source), dict(settings or {})
    architecture = settings.pop("general.architecture", reader.fields["general.architecture"].contents())
    writer = gguf.GGUFWriter(target, architecture, **writer_options)
    for key, field in reader.fields.items():
        if key.startswith("GGUF.") or key == "general.architecture":
            continue
        value = settings.pop(key, lambda old: old)
        if (value := value(field.contents()) if callable(value) else value) is not None:
            writer.add_key_value(key, value, field.types[0], field.types[-1] if field.types[1:] else None)
    for key, value in settings.items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for tensor in reader.tensors:
        if (data := tensors(tensor.name, tensor.data)) is not None:
            writer.add_tensor(tensor.name, data, raw_dtype=tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return target


def _convert(source, path, *options):
    script = llama_build.SOURCE / "convert_hf_to_gguf.py"
    done = subprocess.run(
        [sys.executable, script, source, "--outfile", path, *options],
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr


def _made(name, write):
    """One process writes it while the others wait. It is written aside, so a crash leaves no half."""
    path = _CACHE / name
    _CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(_CACHE / f"{name}.lock"), tempfile.TemporaryDirectory(dir=_CACHE) as scratch:
        if not path.exists():
            write(Path(scratch) / name)
            (Path(scratch) / name).rename(path)
    return path
