"""A GGUF file's vocabulary, against llama.cpp's own ids and against the folder that it was made from."""

import json
import random
from functools import cache

import pytest
from llama_cpp import Llama

from tests.support import ggufs, llama_build
from tests.support.requests import TIDE, VERDICT, chat
from turnrail.model.loading import load_model
from turnrail.runtime.prepare import Preparer

pytestmark = [pytest.mark.gguf, pytest.mark.xdist_group("tokenizer")]

VOCABULARIES = llama_build.SOURCE / "models"
KINDS = (
    "deepseek-coder",
    "falcon",
    "gemma-4",
    "llama-bpe",
    "llama-spm",
    "mpt",
    "phi-3",
    "qwen2",
    "starcoder",
)
SEPARATOR = "\n__ggml_vocab_test__\n"


def file_of(kind):
    return VOCABULARIES / f"ggml-vocab-{kind}.gguf"


@cache
def vocabulary_of(kind):
    return load_model(file_of(kind)).vocabulary


@pytest.mark.parametrize("kind", KINDS)
def test_the_ids_in_llama_cpps_own_suite(kind):
    texts = (
        (VOCABULARIES / f"{file_of(kind).name}.inp")
        .read_bytes()
        .decode()
        .removesuffix(SEPARATOR)
        .split(SEPARATOR)
    )
    lines = (VOCABULARIES / f"{file_of(kind).name}.out").read_text().splitlines()
    assert len(texts) > 40
    for text, line in zip(texts, lines, strict=True):
        assert vocabulary_of(kind).encode_markup(text) == list(map(int, line.split())), text


@pytest.mark.parametrize("kind", KINDS)
def test_markup_and_its_framing_get_llama_cpps_ids(kind):
    vocabulary, choices = vocabulary_of(kind), random.Random(0)
    theirs = Llama(str(file_of(kind)), vocab_only=True, verbose=False)
    pieces = [
        *list(vocabulary.controls)[-6:],
        "tide",
        " tide",
        " ",
        "\n",
        "é",
        "日本語",
        "🙂",
        "12345",
        "<",
        "\0",
    ]
    for _ in range(200):
        markup = "".join(choices.choices(pieces, k=choices.randrange(1, 8)))
        ids = vocabulary.framing.apply(vocabulary.encode_markup(markup))
        assert ids == theirs.tokenize(markup.encode(), add_bos=True, special=True), markup


@pytest.mark.parametrize("kind", KINDS)
def test_text_never_becomes_a_control_token(kind):
    vocabulary = vocabulary_of(kind)
    for spelling in vocabulary.controls:
        text = f"a{spelling} {spelling}"
        ids = vocabulary.encode(text)
        assert vocabulary.control_ids.isdisjoint(ids)
        assert vocabulary.decode(ids) == text.replace("▁", " " if kind == "gemma-4" else "▁")


@pytest.mark.parametrize("marker", ["<think>", "<|channel|>"])
def test_nor_does_a_marker_that_llama_cpp_finds_in_any_text(marker, tmp_path):
    settings = {
        "tokenizer.ggml.tokens": lambda tokens: [*tokens, marker],
        "tokenizer.ggml.token_type": lambda types: [*types, 4],
    }
    file = ggufs.rewritten(file_of("deepseek-coder"), tmp_path / "marked.gguf", settings=settings)
    vocabulary, theirs = load_model(file).vocabulary, Llama(str(file), vocab_only=True, verbose=False)
    assert theirs.tokenize(marker.encode(), add_bos=False, special=False) == vocabulary.encode_markup(marker)
    assert vocabulary.encode(marker) == vocabulary_of("deepseek-coder").encode(marker)


def test_a_word_that_llama_cpp_takes_for_an_end_stays_a_word():
    model = load_model(file_of("qwen2"))
    assert model.vocabulary.tokens.index(b"</s>") not in {*model.vocabulary.control_ids, *model.end_ids}
    assert model.vocabulary.controls["<|im_end|>"] in model.end_ids


@pytest.mark.parametrize("pattern", ["gpt-4o", "deepseek-v3"])
def test_runs_that_would_overflow_llama_cpps_stack(pattern, tmp_path):
    settings = {"tokenizer.ggml.pre": pattern}
    vocabulary = load_model(
        ggufs.rewritten(file_of("gpt-2"), tmp_path / "m.gguf", settings=settings)
    ).vocabulary
    for text in ("a" * 300_000, " " * 300_000, "!" * 49_000 + "\n/" * 150_000, "日" * 120_000):
        assert vocabulary.decode(vocabulary.encode(text)) == text


def test_half_of_a_character_is_replaced_as_for_a_folder():
    assert vocabulary_of("qwen2").decode(vocabulary_of("qwen2").encode("a\ud83d")) == "a\ufffd"


@pytest.mark.parametrize("name", ggufs.HUB_NAMES)
def test_a_file_is_the_model_that_its_folder_is(name):
    file, folder = ggufs.model(ggufs.real(name)), load_model(ggufs.folder(name))
    assert list(file.vocabulary.tokens) == list(folder.vocabulary.tokens)
    assert file.vocabulary.controls == folder.vocabulary.controls
    assert (file.context_length, file.sampling) == (folder.context_length, folder.sampling)
    assert (file.chat.name, file.chat.syntax.format) == (folder.chat.name, folder.chat.syntax.format)
    assert file.end_ids[0] == folder.end_ids[0]

    call = {"id": "a", "type": "function", "function": {"name": "tide", "arguments": '{"port": "Ōban"}'}}
    documents = [
        path.read_text(encoding="utf-8") for path in sorted((llama_build.SOURCE / "docs").glob("*.md"))
    ]
    for text in [
        "".join(file.vocabulary.controls),
        " 1234567  naïve 日本語 🙂\r\n\t",
        json.dumps(TIDE),
        *documents[:6],
    ]:
        messages = [
            {"role": "user", "content": text[:6000]},
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "a", "content": text[-2000:]},
        ]
        for request in (
            chat(messages=messages, tools=[TIDE]),
            chat(messages=messages[:1], response_format=VERDICT),
        ):
            ours, expected = (list(Preparer(model).prepare(request).prompt_ids) for model in (file, folder))
            assert ours == expected
