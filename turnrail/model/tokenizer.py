"""Read a folder's tokenizer as a `Vocabulary`, without running any of the repository's code."""

import binascii
import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any

import numpy as np
import orjson
import tiktoken
from tokenizers import Tokenizer

from turnrail.files import read_object
from turnrail.model.folder import Folder
from turnrail.model.source import ModelUnusable
from turnrail.vocabulary import Framing, Spacing, Vocabulary, pack

_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
_PIECES = "|".join(
    [
        r"[\p{Han}]+",
        rf"[^\r\n\p{{L}}\p{{N}}]?{_UPPER}*{_LOWER}+{_CONTRACTION}",
        rf"[^\r\n\p{{L}}\p{{N}}]?{_UPPER}+{_LOWER}*{_CONTRACTION}",
        r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+",
    ]
)
# The group changes no match. It lets the choices without a lookahead run as one automaton, a third faster.
_KIMI_PATTERN = rf"(?:{_PIECES})|\s+(?!\S)|\s+"
_KIMI_RESERVED = 256
# Moonshot's tokenizer cuts text at these lengths, so the same ids need the same cuts.
_KIMI_CHUNK = 400_000
_KIMI_RUN = 25_000
_LONG_RUN = re.compile(rf"(?<!\S)\S{{{_KIMI_RUN + 1},}}|(?<!\s)\s{{{_KIMI_RUN + 1},}}")

PLAIN_TEXT = re.compile(
    r"[\w\s▁]*|.|</?(table|caption|thead|tbody|tfoot|t[rhd]|h[1-6]|blockquote|strong|em|[bius]|su[bp]|code)>"
)
"""Added tokens that only shorten ordinary text: whitespace runs, words, characters and Gemma's HTML tags."""
_BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")
_SURROGATE = re.compile("[\ud800-\udfff]")

# A byte-level vocabulary writes these bytes as their Latin-1 letters, and the others from U+0100 on.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTE_OF_LETTER = {256 + n: byte for n, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)))}


def read_vocabulary(folder: Folder) -> Vocabulary:
    tokenizer_class = str(folder.tokenizer_config.get("tokenizer_class"))
    is_kimi = folder.model_type.startswith("kimi") or "TikToken" in tokenizer_class
    if is_kimi and (folder.path / "tiktoken.model").exists():
        name, read = "tiktoken.model", _read_kimi
    elif (folder.path / "tokenizer.json").exists():
        name, read = "tokenizer.json", _read_tokenizer_json
    else:
        raise ModelUnusable(
            f"{folder.path} has neither a tokenizer.json nor Kimi's tiktoken.model; "
            "transformers writes the first with `AutoTokenizer.save_pretrained`."
        )
    try:
        return read(folder)
    except ModelUnusable:
        raise
    except Exception as error:  # `tokenizers` raises a bare Exception.
        raise ModelUnusable(f"{folder.path / name} is damaged ({error}); download it again.") from error


def _read_kimi(folder: Folder) -> Vocabulary:
    words = (folder.path / "tiktoken.model").read_bytes().split()
    ranks = dict(zip(map(binascii.a2b_base64, words[::2]), map(int, words[1::2]), strict=True))
    if len(ranks) < 256:
        raise ValueError("it has fewer tokens than there are bytes")
    spellings = {n: f"<|reserved_token_{n}|>" for n in range(len(ranks), len(ranks) + _KIMI_RESERVED)}
    spellings |= {token["id"]: token["content"] for token in _configured_tokens(folder)}
    ordinary = {rank: token for token, rank in ranks.items()}
    table = _table(folder, ordinary, {token: spelling.encode() for token, spelling in spellings.items()})
    controls = {spelling: token for token, spelling in spellings.items() if token < len(table)}
    encoder = _KimiEncoder(ranks)
    unreadable = set(spellings.values()) - controls.keys()
    return Vocabulary(
        table,
        controls,
        encoder.encode,
        encode_batch=encoder.encode_batch,
        cut=_kimi_pieces,
        unreadable=unreadable,
    )


class _KimiEncoder:
    """tiktoken takes one text a call, so a batch is joined at a special token that no caller can know."""

    def __init__(self, ranks: dict[bytes, int]) -> None:
        self._seam, self._seam_id = f"\uffff{secrets.token_hex(16)}", max(ranks.values()) + 1
        self._encoding = tiktoken.Encoding(
            "kimi", pat_str=_KIMI_PATTERN, mergeable_ranks=ranks, special_tokens={self._seam: self._seam_id}
        )

    def encode(self, text: str) -> list[int]:
        if len(text) <= _KIMI_RUN:
            return self._encoding.encode_ordinary(text)
        return list(chain.from_iterable(map(self._encoding.encode_ordinary, _kimi_pieces(text))))

    def encode_batch(self, texts: list[str]) -> list[bytes]:
        joined = self._seam.join([encodable(text) for text in texts if len(text) <= _KIMI_RUN])
        ids = self._encoding.encode_to_numpy(joined, allowed_special="all", disallowed_special=())
        seams = [-1, *np.flatnonzero(ids == self._seam_id).tolist(), len(ids)]
        short = (ids[before + 1 : after].tobytes() for before, after in pairwise(seams))
        return [next(short) if len(text) <= _KIMI_RUN else pack(self.encode(text)) for text in texts]


def _kimi_pieces(text: str) -> Iterator[str]:
    for start in range(0, len(text), _KIMI_CHUNK):
        chunk = text[start : start + _KIMI_CHUNK]
        runs = _LONG_RUN.finditer(chunk)
        cuts = [cut for run in runs for cut in range(run.start() + _KIMI_RUN, run.end(), _KIMI_RUN)]
        yield from (chunk[begin:end] for begin, end in pairwise([0, *cuts, len(chunk)]))


def _read_tokenizer_json(folder: Folder) -> Vocabulary:
    spec = read_object(folder.path / "tokenizer.json", ModelUnusable)
    spell = _speller(folder, spec)
    listed = spec.get("added_tokens") or []
    added = {token["id"]: token for token in [*_configured_tokens(folder), *listed]}.values()
    named = folder.named_tokens.values()
    # The `special` flag proves little: `<think>` and `<tool_call>` mostly lack it.
    markers = {
        token["content"]: token["id"]
        for token in added
        if token.get("special") or token["content"] in named or not PLAIN_TEXT.fullmatch(token["content"])
    }
    if spec["model"].get("merges") and (width := folder.setting("vocab_size")):
        _drop_merges_beyond(width, spec["model"])
    vocab = spec["model"]["vocab"]
    pieces = vocab.items() if isinstance(vocab, dict) else ((row[0], n) for n, row in enumerate(vocab))
    spellings = {token["id"]: token["content"].replace("▁", " ").encode() for token in added}
    spellings |= {token: spelling.encode() for spelling, token in markers.items()}
    table = _table(folder, {token: spell(piece) for piece, token in pieces}, spellings)
    controls = {spelling: token for spelling, token in markers.items() if token < len(table)}
    never_text = {*controls.values(), *(token for token in spellings if token >= len(table))}

    spacing = replace(
        _remove_prefix_space(spec),
        strips_before=frozenset(token["id"] for token in added if token.get("lstrip")),
        strips_after=frozenset(token["id"] for token in added if token.get("rstrip")),
    )
    for token in listed:
        token["special"] = token["id"] in never_text
    tokenizer = Tokenizer.from_buffer(orjson.dumps(spec | {"truncation": None, "padding": None}))
    tokenizer.encode_special_tokens = True
    encoder = _JsonEncoder(tokenizer, never_text)
    return Vocabulary(
        table,
        controls,
        encoder.encode,
        spacing,
        encoder.encode_batch,
        framing=_framing(folder, tokenizer),
        unreadable=markers.keys() - controls.keys(),
    )


def _drop_merges_beyond(width: int, bpe: dict[str, Any]) -> None:
    """Leave text in shorter pieces where the model has no logit for the longer one."""
    beyond = {piece for piece, token in bpe["vocab"].items() if token >= width and len(piece) > 1}
    if beyond:
        bpe["vocab"] = {piece: token for piece, token in bpe["vocab"].items() if piece not in beyond}
        pairs = [merge.split(" ") if isinstance(merge, str) else merge for merge in bpe["merges"]]
        bpe["merges"] = [pair for pair in pairs if beyond.isdisjoint([*pair, "".join(pair)])]


def _framing(folder: Folder, tokenizer: Tokenizer) -> Framing:
    """See what the post-processor, of whatever type, puts around a sample of text.

    As in transformers, `add_bos_token` and `add_eos_token` in `tokenizer_config.json` have no say.
    """
    # transformers discards this class's post-processor, which in some OLMo models would end every prompt.
    if str(folder.tokenizer_config.get("tokenizer_class")).startswith("GPTNeoX"):
        return Framing()
    sample = tokenizer.encode("the")
    text = [position for position, added in enumerate(sample.special_tokens_mask) if not added]
    return Framing(tuple(sample.ids[: text[0]]), tuple(sample.ids[text[-1] + 1 :])) if text else Framing()


class _JsonEncoder:
    def __init__(self, tokenizer: Tokenizer, never_text: Iterable[int]) -> None:
        self._tokenizer = tokenizer
        self._never_text = frozenset(never_text)

    def encode(self, text: str) -> list[int]:
        return self._plain(self._run([encodable(text)])[0])

    def encode_batch(self, texts: list[str]) -> list[bytes]:
        return [pack(self._plain(ids)) for ids in self._run(list(map(encodable, texts)))]

    def _run(self, texts: list[str]) -> list[list[int]]:
        # Unlike `encode`, the batch call lets other threads run.
        return [each.ids for each in self._tokenizer.encode_batch_fast(texts, add_special_tokens=False)]

    def _plain(self, ids: list[int]) -> list[int]:
        """The merges can still reach a control token that is also in the base vocabulary."""
        if self._never_text.isdisjoint(ids):
            return ids
        return [plain for token in ids for plain in self._respelled(token)]

    def _respelled(self, token: int) -> list[int]:
        if token not in self._never_text:
            return [token]
        letters = self._run(list(self._tokenizer.id_to_token(token) or ""))
        return [plain for ids in letters for plain in ids if plain not in self._never_text]


def encodable(text: str) -> str:
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def _speller(folder: Folder, spec: Mapping[str, Any]) -> Callable[[str], bytes]:
    kinds = {step["type"] for part in ("decoder", "pre_tokenizer") for step in _steps(spec.get(part))}
    if "ByteLevel" in kinds:
        return _byte_level
    if kinds & {"ByteFallback", "Metaspace"}:
        return _sentencepiece
    raise ModelUnusable(
        f"{folder.path / 'tokenizer.json'} is neither a byte-level nor a SentencePiece tokenizer; "
        "choose a model that generates text."
    )


def _byte_level(piece: str) -> bytes:
    try:
        return piece.translate(_BYTE_OF_LETTER).encode("latin-1")
    except UnicodeEncodeError:
        return piece.encode()


def _sentencepiece(piece: str) -> bytes:
    byte = _BYTE_TOKEN.fullmatch(piece)
    return bytes.fromhex(byte[1]) if byte else piece.replace("▁", " ").encode()


def _remove_prefix_space(spec: dict[str, Any]) -> Spacing:
    """Stop the tokenizer from adding a leading space, and say where it would have."""
    spacing = Spacing()
    for step in [*_steps(spec.get("normalizer")), *_steps(spec.get("pre_tokenizer"))]:
        if step["type"] == "Prepend":
            spacing = Spacing("always", doubles=True)
            step.clear()
            step.update(type="Sequence", normalizers=[])
        elif step["type"] == "Metaspace":
            if step.pop("add_prefix_space", True) and step.get("prepend_scheme") != "never":
                spacing = Spacing(step.get("prepend_scheme", "always"))
            step["prepend_scheme"] = "never"
        elif step["type"] == "ByteLevel" and step.get("add_prefix_space"):
            spacing = Spacing("always")
            step["add_prefix_space"] = False
    return spacing


def _steps(part: dict[str, Any] | None) -> list[dict[str, Any]]:
    if part is None:
        return []
    inner = part.get("normalizers") or part.get("pretokenizers") or part.get("decoders")
    return [step for member in inner for step in _steps(member)] if inner else [part]


def _configured_tokens(folder: Folder) -> list[dict[str, Any]]:
    configured = folder.tokenizer_config.get("added_tokens_decoder") or {}
    return [token | {"id": int(token_id)} for token_id, token in configured.items()]


def _table(folder: Folder, base: Mapping[int, bytes], added: Mapping[int, bytes]) -> list[bytes]:
    """The bytes of each id that the model has a logit for.

    A tokenizer may add tokens beyond those, as Gemma 3 1B's does for images. They are left out, since the
    model can neither read nor write them.
    """
    tokens = {**base, **added}
    width = folder.setting("vocab_size") or max(tokens) + 1
    if (highest := max(base.keys() - added.keys())) >= width:
        raise ModelUnusable(
            f"The tokenizer in {folder.path} writes ids up to {highest}, but config.json has a vocab_size of "
            f"{width}; use the tokenizer that the model was trained with."
        )
    return [tokens.get(token, b"") for token in range(width)]
