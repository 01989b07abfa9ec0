"""Tokenizer files with the makers' real vocabularies, written from the tables in `tml-renderers`."""

import base64
import json
from dataclasses import dataclass

import orjson

_CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_QWEN3 = (_CONTRACTIONS + "|" + _LEAD + r"\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + _SPACES,)
_QWEN3_5 = (_CONTRACTIONS + "|" + _LEAD + r"[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|" + _SPACES,)
_GLM = (_QWEN3[0].replace(r"|\p{N}|", r"|\p{N}{1,3}|"),)
_O200K = (
    f"{_LEAD}{_UPPER}*{_LOWER}+{_CONTRACTIONS}?|{_LEAD}{_UPPER}+{_LOWER}*{_CONTRACTIONS}?|"
    + r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|"
    + _SPACES,
)
_DEEPSEEK = (
    r"\p{N}{1,3}",
    "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
    r"[!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|" + _SPACES,
)

_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_LETTERS = {byte: 256 + n for n, byte in enumerate(b for b in range(256) if b not in _PRINTABLE)}


@dataclass(frozen=True)
class Table:
    tokenizer: str
    """The class in `tml_renderers.tokenizers`."""
    ranks: int
    width: int
    ends: tuple[str, ...]
    splits: tuple[str, ...] = ()
    """Empty for Kimi, whose file has no pattern."""
    nfc: bool = False
    added: tuple[str, ...] = ()
    """For a stand-in: the added tokens that follow its ranks."""


def _stand_in(ends, *others):
    return Table("Qwen3Tokenizer", 20000, 20032, ends, _QWEN3, added=(*others, *ends))


TABLES = {
    "kimi_k3": Table("KimiK3Tokenizer", 163584, 163840, ("[EOS]", "<|end_of_msg|>")),
    "kimi_k2": Table("KimiK2InstructTokenizer", 163584, 163840, ("[EOS]", "<|im_end|>")),
    "kimi_k2_5": Table("KimiK25Tokenizer", 163584, 163840, ("[EOS]", "<|im_end|>")),
    "qwen3": Table("Qwen3Tokenizer", 151643, 151936, ("<|im_end|>", "<|endoftext|>"), _QWEN3, nfc=True),
    "qwen3_5": Table("Qwen35Tokenizer", 248044, 248320, ("<|im_end|>", "<|endoftext|>"), _QWEN3_5, nfc=True),
    "glm": Table("GlmTokenizer", 154820, 154880, ("<|endoftext|>", "<|user|>", "<|observation|>"), _GLM),
    "deepseek": Table("DeepSeekV4Tokenizer", 128000, 129280, ("<｜end▁of▁sentence｜>",), _DEEPSEEK),
    "inkling": Table("O200kBaseChatTokenizer", 199998, 200064, ("<|content_model_end_sampling|>",), _O200K),
    "harmony": Table("HarmonyTokenizer", 199998, 201088, ("<|return|>", "<|call|>", "<|endoftext|>"), _O200K),
    # No package holds these models' vocabularies. The first ranks of Qwen3's are a sound, small stand-in.
    "olmoe": Table(
        "Qwen3Tokenizer", 20000, 20032, ("|||IP_ADDRESS|||",), _QWEN3, added=("|||IP_ADDRESS|||",)
    ),
    "small": Table(
        "Qwen3Tokenizer",
        20000,
        20032,
        ("<|endoftext|>",),
        _QWEN3,
        added=(
            *("<|endoftext|>", "<|im_start|>", "<|im_end|>"),
            *("<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"),
        ),
    ),
    "llama3": _stand_in(
        ("<|eot_id|>", "<|eom_id|>", "<|end_of_text|>"),
        *("<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|python_tag|>"),
    ),
    "llama4": _stand_in(
        ("<|eot|>", "<|eom|>", "<|end_of_text|>"),
        *("<|begin_of_text|>", "<|header_start|>", "<|header_end|>", "<|python_start|>", "<|python_end|>"),
    ),
    "lfm": _stand_in(
        ("<|im_end|>",),
        *("<|startoftext|>", "<|im_start|>", "<think>", "</think>"),
        *(f"<|tool_{part}_{side}|>" for part in ("list", "call", "response") for side in ("start", "end")),
    ),
    "granite3": _stand_in(("<|end_of_text|>",), "<|start_of_role|>", "<|end_of_role|>", "<|tool_call|>"),
}


def makers_tokenizer(name):
    from tml_renderers import tokenizers

    return getattr(tokenizers, TABLES[name].tokenizer)()


def write_tokenizer(name, folder):
    """Write the tokenizer's files and `generation_config.json`."""
    table, source = TABLES[name], makers_tokenizer(name)
    if table.added:
        added = {spelling: table.ranks + n for n, spelling in enumerate(table.added)}
    else:
        ids = map(source.encode_special, source.special_tokens())
        added = {source.decode_bytes([token]).decode(): token for token in sorted(ids)}
    taken = set(added.values())
    ranks = {source.decode_bytes([rank]): rank for rank in range(table.ranks) if rank not in taken}
    # As in the releases, think and tool markers lack the `special` flag.
    unflagged = ("think>", "tool_call", "tool_response", "arg_", "DSML")
    listed = [
        {"id": token, "content": spelling, "special": not any(word in spelling for word in unflagged)}
        | dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
        for spelling, token in added.items()
    ]
    config = {"eos_token": table.ends[0]}
    if table.splits:
        (folder / "tokenizer.json").write_bytes(orjson.dumps(_tokenizer_json(table, ranks, listed)))
        config["tokenizer_class"] = "PreTrainedTokenizerFast"
    else:
        lines = (b"%s %d\n" % (base64.b64encode(token), rank) for token, rank in ranks.items())
        (folder / "tiktoken.model").write_bytes(b"".join(lines))
        config["tokenizer_class"] = "TikTokenTokenizer"
        config["added_tokens_decoder"] = {
            token.pop("id"): token for token in listed if "reserved_token" not in token["content"]
        }
    if table.added:
        config["bos_token"] = next((token for token in table.added if "begin" in token), table.added[0])
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    (folder / "generation_config.json").write_text(
        json.dumps({"eos_token_id": [added[e] for e in table.ends]})
    )


def _tokenizer_json(table, ranks, listed):
    vocab = {token.decode("latin-1").translate(_LETTERS): rank for token, rank in ranks.items()}
    merges = []
    for token in vocab:
        halves = [
            (token[:n], token[n:]) for n in range(1, len(token)) if token[:n] in vocab and token[n:] in vocab
        ]
        merges += sorted(halves, key=lambda pair: (vocab[pair[0]], vocab[pair[1]]))
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    splits = [
        {"type": "Split", "pattern": {"Regex": split}, "behavior": "Isolated", "invert": False}
        for split in table.splits
    ]
    vocab |= {token["content"]: token["id"] for token in listed}
    return {
        "version": "1.0",
        "added_tokens": listed,
        "normalizer": {"type": "NFC"} if table.nfc else None,
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [*splits, byte_level]},
        "decoder": byte_level,
        "model": {"type": "BPE", "ignore_merges": True, "vocab": vocab, "merges": merges},
    }
