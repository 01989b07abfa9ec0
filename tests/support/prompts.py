"""Short ways to render a chat body and to make a model folder."""

import json
import re
import shutil

from tests.support import folders
from turnrail.model.loading import load_model
from turnrail.protocols.chat.decode import decode_chat

ALL = folders.FORMATS + folders.VARIANTS
PLAIN = ("olmoe", "template", "chat_json")
WITH_TOOLS = tuple(name for name in ALL if name not in PLAIN)
NO_REASONING = (
    *(*PLAIN, "kimi_k2", "kimi_linear", "qwen3_coder", "qwen_instruct", "smollm2"),
    *("llama3", "llama4", "llama4_json", "lfm2", "granite3_3"),
)
REASONING = tuple(name for name in ALL if name not in NO_REASONING)
ALWAYS_THINKING = ("glm5_3", "gpt_oss", "kimi_k2_thinking", "qwen3_thinking", "lfm2_5")


def loaded(model):
    return folders.model(model) if isinstance(model, str) else model


def render(model, *messages, continue_by_default=True, token_limit=1 << 22, **body):
    request = decode_chat({"messages": list(messages), **body})
    return loaded(model).chat.renderer.render(
        request, continue_by_default=continue_by_default, token_limit=token_limit
    )


def text(model, *messages, **body):
    return loaded(model).vocabulary.decode(render(model, *messages, **body).packed.tolist())


def controls(model, prompt):
    return [token for token in prompt.packed.tolist() if token in loaded(model).vocabulary.control_ids]


def in_order(haystack, *needles):
    places = [haystack.find(needle) for needle in needles]
    return -1 not in places and places == sorted(places)


def system(content, **more):
    return {"role": "system", "content": content, **more}


def user(content, **more):
    return {"role": "user", "content": content, **more}


def assistant(content=None, *calls, **more):
    return {"role": "assistant", "content": content, **({"tool_calls": list(calls)} if calls else {}), **more}


def result(call_id, content):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def call(call_id, name, arguments):
    arguments = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def tool(name, description="A tool.", **properties):
    parameters = {"type": "object", "properties": properties or {"port": {"type": "string"}}}
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


def copy_folder(name, path, **files):
    """A format's folder to be changed. `chat_json="..."` writes chat.json, and None removes a file."""
    shutil.copytree(folders.folder(name), path, dirs_exist_ok=True)
    for key, content in files.items():
        file = path / ".".join(key.rsplit("_", 1))
        if content is None:
            file.unlink()
        else:
            file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def tiny_model(path, template, markers=None, format=None, **named_tokens):
    """A model of single bytes with this template. What looks like a marker in it is a control token."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    if markers is None:
        markers = re.findall(
            r"<[|｜][^<>\s'\"]+?>|<\w+\|>|</?(?:think|tool_call|arg_\w+|sop|\w+_of_\w+)>", template
        )
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: n for n, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    named_tokens = {"bos_token": "<s>", "eos_token": "</s>"} | named_tokens
    tokenizer.add_tokens([*markers, *named_tokens.values(), "<|endoftext|>"])
    tokenizer.save(str(path / "tokenizer.json"))
    (path / "config.json").write_text("{}")
    (path / "tokenizer_config.json").write_text(json.dumps({"chat_template": template, **named_tokens}))
    return load_model(path, format)
