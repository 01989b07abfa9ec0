"""Models that see: Kimi K3 without weights, and tiny random ones with real templates and processors."""

import json
import re
import shutil
import tempfile
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from tests.support import folders, pictures, prompts
from turnrail.model.loading import load_model

K3_LIMITS = {
    "patch_size": 14,
    "merge_kernel_size": 2,
    "in_patch_limit": 65536,
    "patch_limit_on_one_side": 512,
    "fixed_output_tokens": None,
}

_FOLDERS = tempfile.TemporaryDirectory()
_TEXT = {
    "vocab_size": 384,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 4096,
    "pad_token_id": 0,
}
_TOWER = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}
_SQUARE = _TOWER | {"image_size": 64, "patch_size": 8}
_QWEN_TOWER = {
    "depth": 2,
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_heads": 2,
    "out_hidden_size": 32,
    "patch_size": 4,
}
_MROPE = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [3, 3, 2]}
_QWEN_2_5 = {"hidden_size": 32, "num_attention_heads": 2, "rope_parameters": _MROPE}
_WINDOWED = {"sliding_window": 48, "layer_types": ["sliding_attention", "full_attention"]}


@dataclass(frozen=True)
class Recipe:
    template: str
    stop: str
    config: dict
    image_processor: dict
    ids: dict
    """The config's fields that hold a control token's id."""
    processor: dict = field(default_factory=dict)
    named_tokens: dict = field(default_factory=dict)
    markers: tuple = ()


def _qwen(template, text, tower):
    return Recipe(
        template,
        "<|im_end|>",
        {"text_config": _TEXT | text, "vision_config": _QWEN_TOWER | tower},
        {
            "image_processor_type": "Qwen2VLImageProcessorFast",
            "patch_size": 4,
            "size": {"shortest_edge": 256, "longest_edge": 16384},
        },
        {
            "image_token_id": "<|image_pad|>",
            "video_token_id": "<|video_pad|>",
            "vision_start_token_id": "<|vision_start|>",
            "vision_end_token_id": "<|vision_end|>",
        },
    )


def _gemma4(text):
    return Recipe(
        "gemma4_v10",
        "<turn|>",
        {
            "text_config": _TEXT | _WINDOWED | {"vocab_size_per_layer_input": 384} | text,
            "vision_config": _TOWER | {"num_key_value_heads": 2, "head_dim": 8, "patch_size": 4},
        },
        {"image_processor_type": "Gemma4ImageProcessor", "patch_size": 4, "max_soft_tokens": 70},
        {"image_token_id": "<|image|>", "boi_token_id": "<|image>", "eoi_token_id": "<image|>"},
        named_tokens={"image_token": "<|image|>", "boi_token": "<|image>", "eoi_token": "<image|>"}
        | {"audio_token": "<|audio|>", "boa_token": "<|audio>", "eoa_token": "<audio|>"},
    )


_HYBRID = {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "rope_parameters": _MROPE | {"partial_rotary_factor": 1.0},
}
RECIPES = {
    "idefics3": Recipe(
        "idefics3",
        "<end_of_utterance>",
        {"text_config": _TEXT | {"model_type": "llama"}, "vision_config": _SQUARE, "pad_token_id": 0},
        {
            "image_processor_type": "Idefics3ImageProcessor",
            "size": {"longest_edge": 192},
            "max_image_size": {"longest_edge": 64},
        },
        {"image_token_id": "<image>"},
        {"image_seq_len": 16},
        markers=(
            *("<fake_token_around_image>", "<global-img>"),
            *(f"<row_{row}_col_{column}>" for row in "123" for column in "123"),
        ),
    ),
    "qwen3_5": _qwen("qwen3_5_think", _HYBRID, {}),
    "qwen3_vl": _qwen("qwen3_vl", {"rope_parameters": _MROPE}, {"deepstack_visual_indexes": [0, 1]}),
    "qwen2_5_vl": _qwen("qwen2_5_vl", _QWEN_2_5, {"fullatt_block_indexes": [1], "window_size": 16}),
    "llava": Recipe(
        "llava_next",
        "</s>",
        {"text_config": _TEXT | {"model_type": "llama"}, "vision_config": _SQUARE | {"num_hidden_layers": 2}},
        {"image_processor_type": "CLIPImageProcessor", "size": {"shortest_edge": 64}, "crop_size": 64},
        {"image_token_index": "<image>"},
        {"patch_size": 8, "num_additional_image_tokens": 1, "vision_feature_select_strategy": "default"},
    ),
    "gemma3": Recipe(
        "gemma3",
        "<end_of_turn>",
        {"text_config": _TEXT | _WINDOWED, "vision_config": _SQUARE, "mm_tokens_per_image": 16},
        {"image_processor_type": "Gemma3ImageProcessor", "size": {"height": 64, "width": 64}},
        {
            "image_token_index": "<image_soft_token>",
            "boi_token_index": "<start_of_image>",
            "eoi_token_index": "<end_of_image>",
        },
        {"image_seq_length": 16},
        {"image_token": "<image_soft_token>", "boi_token": "<start_of_image>", "eoi_token": "<end_of_image>"},
    ),
    "gemma4": _gemma4({"use_bidirectional_attention": "vision", "hidden_size_per_layer_input": 0}),
    "gemma4 small": _gemma4({"hidden_size_per_layer_input": 8}),
}


def new_folder():
    return Path(tempfile.mkdtemp(dir=_FOLDERS.name))


@cache
def k3():
    folder = new_folder()
    shutil.copytree(folders.folder("kimi_k3"), folder, dirs_exist_ok=True)
    (folder / "preprocessor_config.json").write_text(json.dumps({"media_proc_cfg": K3_LIMITS}))
    return replace(folders.model("kimi_k3"), files=folder)


@cache
def smol():
    """SmolVLM without its weights."""
    return load_model(folders.smol_vlm(weights=False))


@cache
def tiny(name, template=None):
    """Its tokens are single bytes, and one more for two line ends, which Gemma 3 puts around an image."""
    import torch
    from tokenizers import Tokenizer
    from transformers import AutoConfig, AutoModelForImageTextToText

    recipe, folder = RECIPES[name], new_folder()
    source = (folders.TEMPLATES / f"{template or recipe.template}.jinja").read_text()
    markers = re.findall(r"<\|[^<>\s']+>|<\w+\|>|</?(?:think|tool_call|\w+_of_\w+)>", source)
    markers = list(dict.fromkeys([*markers, *recipe.markers, *recipe.ids.values(), "<|video|>"]))
    prompts.tiny_model(folder, source, markers, eos_token=recipe.stop, **recipe.named_tokens)
    stored = json.loads((folder / "tokenizer.json").read_text())
    stored["model"]["vocab"]["ĊĊ"] = stored["model"]["vocab"].pop("ÿ")
    stored["model"]["merges"] = [["Ċ", "Ċ"]]
    stored["model"]["vocab"]["ÿ"] = 256
    stored["pre_tokenizer"]["use_regex"] = False
    for token in stored["added_tokens"]:
        token |= {"id": token["id"] + 1, "special": True, "normalized": False}
    (folder / "tokenizer.json").write_text(json.dumps(stored))
    settings = json.loads((folder / "tokenizer_config.json").read_text())
    settings |= {"tokenizer_class": "TokenizersBackend"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    (folder / "preprocessor_config.json").write_text(json.dumps(recipe.image_processor))
    (folder / "processor_config.json").write_text(json.dumps(recipe.processor))

    find = Tokenizer.from_file(str(folder / "tokenizer.json")).token_to_id
    ids = {key: find(token) for key, token in recipe.ids.items()}
    torch.manual_seed(0)
    config = AutoConfig.for_model(name.split()[0], **recipe.config, **ids)
    network = AutoModelForImageTextToText.from_config(config)
    with torch.no_grad():
        for parameter in network.parameters():
            # Large enough that attention, and so an image or any slip in its positions, decides each token.
            parameter += 0.2 * torch.randn_like(parameter)
    network.generation_config.eos_token_id = find(recipe.stop)
    network.to(torch.bfloat16).save_pretrained(folder)
    return load_model(folder)


def makers_inputs(model, messages):
    """What transformers' processor makes of chat messages, with its own rendering of the template."""

    def own(part):
        if part["type"] == "text":
            return part
        return {"type": "image", "image": pictures.opened(part["image_url"]["url"])}

    def listed(content):
        return [{"type": "text", "text": content}] if isinstance(content, str) else list(map(own, content))

    # The product's instance, since transformers cannot load Qwen's or Gemma 4's without torchvision.
    processor = model.vision.layout._processor
    as_parts = [message | {"content": listed(message["content"])} for message in messages]
    reads_strings = " is string" in processor.tokenizer.chat_template
    shown = [
        sent if reads_strings and isinstance(sent["content"], str) else parts
        for sent, parts in zip(messages, as_parts, strict=True)
    ]
    text = processor.tokenizer.apply_chat_template(shown, add_generation_prompt=True, tokenize=False)
    images = [part["image"] for message in as_parts for part in message["content"] if part["type"] == "image"]
    return processor(
        images=[images], text=[text], add_special_tokens=False, padding=False, return_tensors="pt"
    )
