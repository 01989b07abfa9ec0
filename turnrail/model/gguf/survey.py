"""Reading all that a GGUF file says beside its weights. This runs in a process of its own."""

import secrets
from collections.abc import Iterable, Mapping
from ctypes import create_string_buffer
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from turnrail.model.gguf.header import Header
from turnrail.model.gguf.hub import HubFiles
from turnrail.model.gguf.native import LlamaFailed, llama, load_weights
from turnrail.model.gguf.settings import GgufSettings
from turnrail.model.gguf.tokenizer import Tokenizer
from turnrail.model.source import UNSTATED_CONTEXT
from turnrail.model.tokenizer import PLAIN_TEXT
from turnrail.vocabulary import Framing, Spacing

_TOKENS, _TYPES = "tokenizer.ggml.tokens", "tokenizer.ggml.token_type"
_SAMPLING = {"temperature": "temp", "top_p": "top_p", "top_k": "top_k", "min_p": "min_p"}
_SAMPLING |= {"repetition_penalty": "penalty_repeat"}
_CHUNK_BYTES = 1 << 20

_PROJECTOR = "is a projector, which turns images or sound into a model's input; give the model's own file"
_NOT_MODELS = {
    "clip": _PROJECTOR,
    "mmproj": _PROJECTOR,
    "adapter": "is a LoRA adapter; merge it into its model with llama-export-lora",
    "imatrix": "holds calibration data; give the model's own file",
}
"""By architecture or by type of file."""
_NOT_FOR_GENERATING = ("bert", "t5", "none", "no_vocab")
"""Kinds of tokenizer."""

# Formats are detected by transformers' names. Where llama.cpp gives several of those one name, a phrase of
# the template tells them apart. Any other architecture keeps its name.
_MODEL_TYPES = (
    ("kimi-k3", "", "kimi_k3"),
    ("kimi-linear", "", "kimi_linear"),
    ("deepseek2", "tools_ts_str", "kimi_k25"),
    ("deepseek2", "<|im_middle|>", "kimi_k2"),
    ("deepseek32", "", "deepseek_v32"),
    ("deepseek4", "", "deepseek_v4"),
    ("granitehybrid", "", "granitemoehybrid"),
    ("granite", "<tool_call>", "granitemoehybrid"),
)


class Unfit(Exception):
    """The file is sound, but holds nothing to chat with. The message follows the file's name."""


@dataclass(frozen=True)
class Survey:
    settings: GgufSettings
    tokens: list[bytes]
    controls: dict[str, int]
    spacing: Spacing
    framing: Framing


def survey(files: Path | HubFiles, tokenizer_path: Path) -> Survey:
    """This also writes a tokenizer for callers' text, which adds no space and finds no control token."""
    header = _read_header(files)
    header.remove("split.no", "split.count", "split.tensors.count")
    header.write(tokenizer_path)
    own = Tokenizer(tokenizer_path)

    template = header.text("tokenizer.chat_template")
    tool_template = header.text("tokenizer.chat_template.tool_use")
    tokens = [own.spell(token) for token in range(llama.llama_vocab_n_tokens(own.vocab))]
    named = _named_ids(own)
    controls = _controls(own, tokens, header.numbers(_TYPES), named.values(), template + tool_template)
    architecture = header.text("general.architecture")
    model_types = (name for kind, sign, name in _MODEL_TYPES if kind == architecture and sign in template)
    settings = GgufSettings(
        model_type=next(model_types, architecture),
        template=template or tool_template,
        tool_template=tool_template,
        named_tokens={name: tokens[token].decode(errors="replace") for name, token in named.items()},
        context_length=int(_number(own, f"{architecture}.context_length") or UNSTATED_CONTEXT),
        end_ids=_end_ids(own, controls.values()),
        sampling=_sampling(own),
    )
    _write_plain_tokenizer(header, controls.values(), tokenizer_path)
    return Survey(settings, tokens, controls, _spacing(own, controls), _framing(own))


def _read_header(files: Path | HubFiles) -> Header:
    if isinstance(files, Path):
        with files.open("rb") as file:
            header = Header.read(iter(partial(file.read, _CHUNK_BYTES), b""))
    else:
        header = Header.read(files.stream())
    for kind in header.text("general.architecture"), header.text("general.type"):
        if kind in _NOT_MODELS:
            raise Unfit(_NOT_MODELS[kind])
    if header.text("tokenizer.ggml.model") in _NOT_FOR_GENERATING:
        raise Unfit("is not a model that continues text; choose one that does")
    if isinstance(files, Path):
        # This reads no weights, but finds a part that is cut short or belongs to another model.
        llama.llama_model_free(load_weights(files, vocab_only=True))
    return header


def _number(own: Tokenizer, key: str) -> float | None:
    text = create_string_buffer(64)
    found = llama.llama_model_meta_val_str(own.model, key.encode(), text, len(text)) > 0
    return float(text.value) if found else None


def _sampling(own: Tokenizer) -> dict[str, float]:
    stated = {name: _number(own, f"general.sampling.{key}") for name, key in _SAMPLING.items()}
    return {name: value for name, value in stated.items() if value is not None}


def _named_ids(own: Tokenizer) -> dict[str, int]:
    """Only those that the file states. For the others llama.cpp has default ids, whatever they spell."""
    keys = {"bos_token": "bos", "eos_token": "eos", "unk_token": "unknown", "pad_token": "padding"}
    stated = {name: _number(own, f"tokenizer.ggml.{key}_token_id") for name, key in keys.items()}
    count = llama.llama_vocab_n_tokens(own.vocab)
    return {name: int(token) for name, token in stated.items() if token is not None and 0 <= token < count}


def _controls(
    own: Tokenizer, tokens: list[bytes], types: list[int], named: Iterable[int], templates: str
) -> dict[str, int]:
    named, controls = set(named), {}
    for token, piece in enumerate(tokens):
        kind = types[token] if types else llama.LLAMA_TOKEN_TYPE_NORMAL
        spelling = piece.decode(errors="replace")
        if kind in (llama.LLAMA_TOKEN_TYPE_CONTROL, llama.LLAMA_TOKEN_TYPE_UNKNOWN):
            is_control = True
        elif kind == llama.LLAMA_TOKEN_TYPE_USER_DEFINED:
            is_control = token in named or not PLAIN_TEXT.fullmatch(spelling)
        else:
            # llama.cpp knows some markers by their spelling, since old files left them unmarked. But Qwen's
            # `</s>` is only a word, which shows in that no template writes it.
            is_control = llama.llama_vocab_is_control(own.vocab, token) and spelling in templates
            is_control = is_control or (token in named and spelling.startswith("<"))
        if is_control and spelling:
            controls[spelling] = token
    return controls


def _end_ids(own: Tokenizer, controls: Iterable[int]) -> tuple[int, ...]:
    """llama.cpp also stops at markers for filling in code, which end no turn."""
    vocab = own.vocab
    infill = [find(vocab) for find in (llama.llama_vocab_fim_pad, llama.llama_vocab_fim_rep)]
    infill.append(llama.llama_vocab_fim_sep(vocab))
    ends = [token for token in controls if llama.llama_vocab_is_eog(vocab, token) and token not in infill]
    stated = _named_ids(own).get("eos_token")
    return tuple(dict.fromkeys(ends if stated is None else [stated, *ends]))


def _spacing(own: Tokenizer, controls: Mapping[str, int]) -> Spacing:
    def spelled(markup: str) -> bytes:
        return b"".join(map(own.spell, own.tokenize(markup, as_markup=True)))

    def having(attribute: int) -> frozenset[int]:
        return frozenset(n for n in controls.values() if llama.llama_vocab_get_attr(own.vocab, n) & attribute)

    at_start, after_control = spelled("a") == b" a", spelled(next(iter(controls), "") + "a").endswith(b" a")
    return Spacing(
        "always" if after_control else "first" if at_start else "never",
        doubles=spelled(" a") == b"  a",
        strips_before=having(llama.LLAMA_TOKEN_ATTR_LSTRIP),
        strips_after=having(llama.LLAMA_TOKEN_ATTR_RSTRIP),
    )


def _framing(own: Tokenizer) -> Framing:
    text, framed = own.tokenize("the"), own.tokenize("the", framed=True)
    start = framed.index(text[0])
    return Framing(tuple(framed[:start]), tuple(framed[start + len(text) :]))


def _write_plain_tokenizer(header: Header, controls: Iterable[int], path: Path) -> None:
    """llama.cpp finds `<think>` and its like in any text, so each control token gets a name that none has."""
    names, secret = header.texts(_TOKENS), secrets.token_hex(16)
    types = header.numbers(_TYPES) or [llama.LLAMA_TOKEN_TYPE_NORMAL] * len(names)
    for token in controls:
        names[token], types[token] = f"<{secret}{token}>".encode(), llama.LLAMA_TOKEN_TYPE_CONTROL
    header.set_texts(_TOKENS, names)
    header.set_numbers(_TYPES, types)
    header.set_flag("tokenizer.ggml.add_space_prefix", False)
    # A model's name makes llama.cpp look for certain control tokens.
    header.remove("general.name", "tokenizer.ggml.metaspace.prepend_scheme")
    header.write(path)

    # A tokenizer that lacks a token for some byte can abort on it. If so, it must be now.
    every_byte = "".join(
        map(chr, [*range(0x800), *range(0x800, 0xD800, 0x400), *range(0xE000, 0x110000, 0x1000)])
    )
    if not Tokenizer(path).tokenize(every_byte):
        raise LlamaFailed("its tokenizer gives no tokens")
