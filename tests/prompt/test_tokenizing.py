"""Long text is tokenized a piece at a time. The oracle is the tokenizer, given the whole text."""

import random
import threading
import unicodedata
from dataclasses import replace

import pytest

from tests.support import folders
from tests.support.prompts import user
from tests.support.requests import chat
from turnrail.cancellation import Cancelled, cancelled_by
from turnrail.prompt import tokenizing
from turnrail.prompt.encoder import PromptEncoder
from turnrail.prompt.tokenizing import Oversized, encode_markup, encode_texts
from turnrail.vocabulary import Vocabulary, unpack

ROOM = 1 << 23
PARTS = [
    *(
        "The tide",
        " isn't",
        " out",
        "'ll",
        "CamelCase",
        "x",
        "1",
        "2345",
        ".",
        "=",
        "-",
        "/",
        '"},{"',
        "<|im_end|>",
    ),
    *(
        " ",
        " ",
        "\n",
        "\r\n",
        "\t",
        "\xa0",
        "潮水",
        "。",
        "🌊",
        "é",
        "e\u0301",
        "한",
        "\u1112\u1161",
        "\ud800",
    ),
]


def texts():
    rng, size = random.Random(0), 3 * tokenizing.WINDOW
    yield from (part * (size // len(part)) for part in (" ", "\n", "x", "1", "ab", "=", "潮", "🌊", " \n"))
    yield from (f"a\n{' ' * size}{end}" for end in ("\nb", "b", ""))
    yield rng.randbytes(size // 2).hex(" ", 3)
    yield unicodedata.normalize("NFD", "marée à l'été, 한국어 " * (size // 20))
    for repeats in (1, 30, 1500):
        yield "".join(rng.choice(PARTS) * rng.randint(1, repeats) for _ in range(size // repeats))


def watched(name):
    """The model's vocabulary, and how many characters each call gave its tokenizer."""
    real, sizes = folders.model(name).vocabulary, []

    def encode(text):
        sizes.append(len(text))
        return real.encode(text)

    def encode_batch(batch):
        sizes.append(sum(map(len, batch)))
        return real.encode_batch(batch)

    return Vocabulary(real.tokens, real.controls, encode, real.spacing, encode_batch), sizes


@pytest.mark.parametrize(
    "name",
    [
        "smollm2",
        "qwen3",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("gpt_oss", "deepseek_v4")),
    ],
)
def test_pieces_give_the_ids_of_the_whole(name, monkeypatch):
    monkeypatch.setattr(tokenizing, "WINDOW", 4096)
    vocabulary, sizes = watched(name)
    for text in texts():
        (packed,) = encode_texts(vocabulary, [text], ROOM)
        assert unpack(packed).tolist() == folders.model(name).vocabulary.encode(text), repr(text[:40])
    assert max(sizes) <= 2 * tokenizing.WINDOW + 1


def test_kimi_is_cut_where_its_maker_cuts():
    vocabulary = folders.model("kimi_k3").vocabulary
    text = " " * 60_000 + "internationalization " * 20_000
    assert unpack(*encode_texts(vocabulary, [text], ROOM)).tolist() == vocabulary.encode(text)


@pytest.mark.parametrize(
    "batch",
    [
        [random.Random(0).randbytes(200_000).hex(" ", 3)],
        [" " * 500_000],
        [f"{n} tide " * 20 for n in range(3000)],
    ],
    ids=["hex words", "spaces", "many messages"],
)
def test_text_is_read_about_once_and_never_much_at_a_time(batch):
    vocabulary, sizes = watched("smollm2")
    encode_texts(vocabulary, batch, ROOM)
    assert max(sizes) <= (tokenizing.WINDOW if len(batch) == 1 else 1 << 18)
    assert sum(sizes) < 1.1 * sum(map(len, batch))


def test_text_with_no_clean_cut_is_still_read_in_pieces(monkeypatch):
    monkeypatch.setattr(tokenizing, "WINDOW", 2048)
    monkeypatch.setattr(tokenizing, "_WIDEST_WINDOW", 4096)
    vocabulary, sizes = watched("qwen3")
    marks = "\u0301\u0316" * 10_000  # Normalizing sorts the whole run.
    (packed,) = encode_texts(vocabulary, [marks], ROOM)
    assert max(sizes) <= 4096
    assert sorted(vocabulary.decode(unpack(packed))) == sorted(marks)


def test_a_raw_prompt_keeps_its_control_tokens_and_stops_at_the_limit():
    vocabulary, sizes = watched("smollm2")
    markup = f"<|im_start|>{'The tide is out. ' * 9000}<|im_end|><|im_start|> in"
    assert encode_markup(vocabulary, markup, ROOM) == vocabulary.encode_markup(markup)
    sizes.clear()
    with pytest.raises(Oversized):
        encode_markup(vocabulary, markup, 100)
    assert sum(sizes) < len(markup) / 2


def test_tokenizing_stops_once_it_is_cancelled():
    (vocabulary, sizes), signal = watched("smollm2"), threading.Event()
    signal.set()
    with cancelled_by(signal), pytest.raises(Cancelled):
        PromptEncoder(vocabulary).start(["tide " * 200_000], ROOM)()
    assert sum(sizes) < 3 * tokenizing.WINDOW


def test_remembered_text_serves_only_its_own_salt():
    vocabulary, sizes = watched("smollm2")
    renderer = replace(folders.model("smollm2").chat.renderer, encoder=PromptEncoder(vocabulary))

    def tokenized(salt):
        sizes.clear()
        request = replace(chat(messages=[user("A secret")]), cache_salt=salt)
        renderer.render(request, continue_by_default=True, token_limit=ROOM)
        return sum(sizes)

    cold = tokenized(None)
    assert cold > 0
    assert [tokenized(salt) for salt in ("a", "a", "b", None)] == [cold, 0, cold, 0]
