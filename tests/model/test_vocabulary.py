"""Vocabularies against the `tokenizers` library reading the same file untouched."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers

from tests.support import folders
from turnrail.model.loading import load_model
from turnrail.vocabulary import spelling_pattern

MARKUP = ["Hi there", " Hi", "<s>the tide</s> the\n\n<s>潮 🌊", "a <|end|>  the<table>", "<s><s>", "  "]


def sentencepiece(path, spacing):
    pieces = [
        "<unk>",
        "<s>",
        "</s>",
        *(f"<0x{byte:02X}>" for byte in range(256)),
        *"▁<>sthe",
        "th",
        "the",
        "▁the",
    ]
    pieces += ["<s"]
    merges = [("t", "h"), ("th", "e"), ("▁", "the"), ("<", "s"), ("<s", ">")]
    vocab = {piece: n for n, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.BPE(vocab, merges, unk_token="<unk>", byte_fallback=True))
    if spacing == "prepend":
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=spacing, split=False)
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    )
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>"])
    tokenizer.add_tokens([AddedToken("<|end|>", lstrip=True, rstrip=True, normalized=False)])
    if spacing == "never":
        tokenizer.add_tokens([AddedToken(text, normalized=False) for text in ("\n\n", "<table>")])
    tokenizer.save(str(path / "tokenizer.json"))
    (path / "config.json").write_text(json.dumps({"vocab_size": 320}))
    return tokenizer, load_model(path).vocabulary


@pytest.mark.parametrize("spacing", ["prepend", "first", "always", "never"])
def test_sentencepiece(tmp_path, spacing):
    reference, vocabulary = sentencepiece(tmp_path, spacing)
    assert set(vocabulary.controls) == {"<unk>", "<s>", "</s>", "<|end|>"}
    assert (len(vocabulary), vocabulary.tokens[-1]) == (320, b"")
    for markup in MARKUP:
        assert vocabulary.encode_markup(markup) == reference.encode(markup).ids, markup
        # Here the merges themselves can build `<s>`.
        as_text = vocabulary.encode(markup)
        assert vocabulary.control_ids.isdisjoint(as_text)
        assert vocabulary.decode(as_text) == markup


def test_byte_level():
    reference = Tokenizer.from_file(str(folders.folder("smollm2") / "tokenizer.json"))
    for markup in [*MARKUP, "<|im_start|>user\n 12 é<|im_end|>"]:
        assert folders.model("smollm2").vocabulary.encode_markup(markup) == reference.encode(markup).ids


@pytest.mark.parametrize("name", ["kimi_k3", "glm5_2", "deepseek_v4"])
@given(text=st.text())
def test_text_comes_back_as_it_was(name, text):
    vocabulary = folders.model(name).vocabulary
    assert vocabulary.decode(vocabulary.encode(text)) == text


@pytest.mark.parametrize("name", ["kimi_k3", "smollm2"])
def test_half_a_surrogate_pair_is_replaced(name):
    vocabulary = folders.model(name).vocabulary
    assert vocabulary.decode(vocabulary.encode("a\ud83cb")) == "a\ufffdb"


def test_markers_are_controls_without_the_special_flag():
    assert {"<think>", "<tool_call>", "</tool_response>"} <= folders.model("qwen3").vocabulary.controls.keys()


def test_kimi_cuts_long_text_where_moonshot_does():
    encode = folders.model("kimi_k3").vocabulary.encode
    run = "tide" * 6249 + "tid"
    assert encode(f"a {run}{run}") == encode(f"a {run}t") + encode(run[1:])
    words = "high tides " * 40_000
    assert encode(words) == encode(words[:400_000]) + encode(words[400_000:])


@given(st.lists(st.text("ab<.", min_size=1, max_size=4), max_size=8), st.text("ab<."))
def test_the_longest_spelling_wins(spellings, text):
    pieces = spelling_pattern(spellings).split(text)
    starts = [n for n in range(len(text)) if text.startswith(tuple(spellings), n)]
    if not starts:
        assert pieces == [text]
    else:
        longest = max((spelling for spelling in spellings if text.startswith(spelling, starts[0])), key=len)
        assert pieces[:2] == [text[: starts[0]], longest]
