"""A model folder for every format, with the real vocabulary and template and no weights.

They are built on first use, offline, and kept under `.cache/`. Only SmolLM2 and SmolLM3 come from the hub.
"""

import hashlib
import json
import os
import shutil
import tempfile
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock

from tests.support import templates, vocabularies
from turnrail.model.folder import DESCRIBING_FILES, Folder
from turnrail.model.loading import describe_model
from turnrail.model.tokenizer import read_vocabulary

SMOL_135M = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMOL_VLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
SMOL_3B = "HuggingFaceTB/SmolLM3-3B"
TEMPLATES = Path(find_spec("trl").origin).parent / "chat_templates"

CHATML = {
    **{role: [f"<|im_start|>{role}\n", "<|im_end|>\n"] for role in ("system", "user", "assistant")},
    "open": "<|im_start|>assistant\n",
}
_OLMOE = (
    r"{{ bos_token }}{% for m in messages if m.role != 'tool' %}{{ '<|' + m.role + '|>\n' + m.content }}"
    r"{% if m.role != 'assistant' %}{{ '\n' }}{% else %}"
    r"{{ eos_token + ('' if loop.last else '\n') }}{% endif %}"
    r"{% endfor %}{% if add_generation_prompt %}{{ '<|assistant|>\n' }}{% endif %}"
)

# name: (vocabulary, model_type, template in trl)
_MAIN = {
    "kimi_k3": ("kimi_k3", "kimi_k3", None),
    "kimi_k2": ("kimi_k2", "kimi_k2", None),
    "kimi_k2_5": ("kimi_k2_5", "kimi_k25", None),
    "kimi_linear": ("kimi_k2", "kimi_linear", None),
    "qwen3": ("qwen3", "qwen3", "qwen3"),
    "qwen3_5": ("qwen3_5", "qwen3_5", "qwen3_5_think"),
    "qwen3_6": ("qwen3_5", "qwen3_5_moe", "qwen3_6"),
    "qwen3_8": ("qwen3_5", "qwen3_5", "qwen3_8"),
    "qwen4": ("qwen3_5", "qwen4_moe", None),
    "glm4_7": ("glm", "glm4_moe", "glm4_7"),
    "glm5_2": ("glm", "glm_moe_dsa", "glm5_2"),
    "glm5_3": ("glm", "glm5_next", "glm5_3"),
    "deepseek_v4": ("deepseek", "deepseek_v4", None),
    "deepseek_v3_2": ("deepseek", "deepseek_v32", None),
    "inkling": ("inkling", "inkling_mm_model", "inkling"),
    "gpt_oss": ("harmony", "gpt_oss", "gptoss"),
    "llama3": ("llama3", "llama", "llama3_1"),
    "llama4": ("llama4", "llama4", None),
    "llama4_json": ("llama4", "llama4", None),
    "lfm2": ("lfm", "lfm2", "lfm2"),
    "lfm2_5": ("lfm", "lfm2", "lfm2_2_5"),
    "granite3_3": ("granite3", "granite", None),
    "olmoe": ("olmoe", "olmoe", None),
    "template": ("small", "llama", "llama3"),
    "chat_json": ("small", "llama", None),
}
_VARIANTS = {
    "kimi_k2_thinking": ("kimi_k2_5", "kimi_k2", None),
    "qwen3_thinking": ("qwen3", "qwen3_moe", "qwen3_thinking_2507"),
    "qwen3_coder": ("qwen3", "qwen3_moe", "qwen3_coder"),
    "qwen_instruct": ("qwen3", "qwen3", "qwen3_instruct_2507"),
}
_RECIPES = _MAIN | _VARIANTS
_EXTRA_FILES = {
    "llama4": {"chat_template.jinja": templates.LLAMA4},
    "llama4_json": {"chat_template.jinja": templates.LLAMA4_JSON},
    "granite3_3": {"chat_template.jinja": templates.GRANITE3_3},
    "olmoe": {"chat_template.jinja": _OLMOE},
    "chat_json": {"chat.json": json.dumps(CHATML)},
    "kimi_k2_thinking": {"chat_template.jinja": "{# Only detection reads it. #}<think></think>"},
}

_ON_HUB = {"smollm2": SMOL_135M, "smollm3": SMOL_3B}

FORMATS = (*_MAIN, *_ON_HUB)
VARIANTS = tuple(_VARIANTS)
"""Formats that differ from one of `FORMATS` only in whether they think."""

_RECIPE_HASH = hashlib.sha256(repr((vocabularies.TABLES, _RECIPES, _EXTRA_FILES)).encode()).hexdigest()[:8]
_CACHE = Path(__file__).parents[2] / ".cache" / "folders" / _RECIPE_HASH


@cache
def folder(name):
    if name in _ON_HUB:
        return _from_hub(_ON_HUB[name], DESCRIBING_FILES, "tokenizer.json")
    vocabulary, model_type, template = _RECIPES[name]

    def write(path):
        for file in _tokenizer_folder(vocabulary).iterdir():
            # The large files are shared. Tests that change a folder copy it first.
            (os.link if file.stat().st_size > 1 << 20 else shutil.copyfile)(file, path / file.name)
        width = vocabularies.TABLES[vocabulary].width
        config = {"model_type": model_type, "vocab_size": width, "max_position_embeddings": 131072}
        (path / "config.json").write_text(json.dumps(config))
        if template:
            shutil.copyfile(TEMPLATES / f"{template}.jinja", path / "chat_template.jinja")
        for file, text in _EXTRA_FILES.get(name, {}).items():
            (path / file).write_text(text)

    return _built(name, write)


@cache
def model(name):
    """The loaded model, named after its format. Formats with one vocabulary share one `Vocabulary`."""
    if hub_name := _ON_HUB.get(name):
        files = Folder.read(folder(name))
        return describe_model(hub_name, files.path, files, read_vocabulary(files), hub_name=hub_name)
    return describe_model(name, folder(name), Folder.read(folder(name)), _vocabulary(vocabulary_name(name)))


def vocabulary_name(name):
    return _RECIPES[name][0]


@cache
def k3_on_smol():
    """SmolLM2-135M with its weights, and four spare special tokens renamed to Kimi K3's markers."""
    renamed = {
        "<repo_name>": "<|end_of_msg|>",
        "<reponame>": "<|open|>",
        "<file_sep>": "<|close|>",
        "<filename>": "<|sep|>",
    }

    def write(path):
        source = _from_hub(SMOL_135M, [*DESCRIBING_FILES, "model.safetensors"], "model.safetensors")
        shutil.copyfile(source / "model.safetensors", path / "model.safetensors")
        for file in ("config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"):
            text = (source / file).read_text(encoding="utf-8")
            for old, new in renamed.items():
                text = text.replace(f'"{old}"', f'"{new}"')
            (path / file).write_text(text, encoding="utf-8")

    return _built("k3_on_smol", write)


@cache
def smol_vlm(*, weights=True):
    needed = "model.safetensors" if weights else "preprocessor_config.json"
    return _from_hub(SMOL_VLM, [*DESCRIBING_FILES, needed], needed)


@cache
def _vocabulary(name):
    first = next(format for format, recipe in _RECIPES.items() if recipe[0] == name)
    return read_vocabulary(Folder.read(folder(first)))


def _tokenizer_folder(name):
    return _built(f"vocabulary-{name}", lambda path: vocabularies.write_tokenizer(name, path))


def _from_hub(hub_name, patterns, needed):
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    cached = [
        try_to_load_from_cache(hub_name, file) for file in (needed, "tokenizer_config.json", "config.json")
    ]
    if all(isinstance(path, str) for path in cached):
        return Path(cached[0]).parent
    return Path(snapshot_download(hub_name, allow_patterns=patterns))


def _built(name, write):
    """One process builds a folder while the others wait. It is written aside, so a crash leaves no half."""
    path = _CACHE / name
    if path.exists():
        return path
    _CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(_CACHE / f"{name}.lock"), tempfile.TemporaryDirectory(dir=_CACHE) as scratch:
        if not path.exists():
            draft = Path(scratch) / name
            draft.mkdir()
            write(draft)
            draft.rename(path)
    return path
