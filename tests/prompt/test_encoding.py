"""The caches change no id, stay within their bounds, and spare the work that they should."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event

import pytest

from tests.support import folders
from tests.support.prompts import WITH_TOOLS, assistant, call, render, result, tool, user
from turnrail.model.folder import Folder
from turnrail.model.loading import describe_model
from turnrail.prompt.encoder import PromptEncoder
from turnrail.prompt.memo import JsonMemo, Memo
from turnrail.prompt.tokenizing import Oversized
from turnrail.vocabulary import Vocabulary, unpack

TOOLS = [tool("tide"), tool("ferry")]


def history(turns):
    messages = [user("Read the gauges.")]
    for n in range(turns):
        messages.append(
            assistant(None, call(f"c{n}", "tide", {"port": f"port {n}"}), reasoning_content=f"Next {n}")
        )
        messages.append(result(f"c{n}", f"gauge {n} reads <b>2.1 m</b>. " * 20))
    return messages


def counting(name, cache_bytes=1 << 24):
    """A newly bound model, and the texts that reach its tokenizer."""
    real, seen = folders.model(name).vocabulary, []
    vocabulary = Vocabulary(real.tokens, real.controls, lambda text: seen.append(text) or real.encode(text))
    model = describe_model(name, folders.folder(name), Folder.read(folders.folder(name)), vocabulary)
    renderer = replace(model.chat.renderer, encoder=PromptEncoder(vocabulary, cache_bytes))
    return replace(model, chat=replace(model.chat, renderer=renderer)), seen


@pytest.mark.parametrize("name", WITH_TOOLS)
def test_ids_are_the_same_with_and_without_the_caches(name):
    for turns in (1, 2, 3):
        render(name, *history(turns), tools=TOOLS)
    uncached, _ = counting(name, cache_bytes=0)
    assert render(name, *history(3), tools=TOOLS) == render(uncached, *history(3), tools=TOOLS)


@pytest.mark.parametrize("name", ["kimi_k3", "kimi_k2_5", "qwen3", "deepseek_v4", "gpt_oss"])
def test_the_next_turn_tokenizes_only_what_is_new(name):
    model, seen = counting(name)
    render(model, *history(20), tools=TOOLS)
    seen.clear()
    render(model, *history(21), tools=TOOLS)
    assert 0 < sum(map(len, seen)) < 2 * len(history(21)[-1]["content"])


def test_threads_that_share_a_tiny_cache_get_the_same_ids():
    model, _ = counting("kimi_k3", cache_bytes=20_000)
    with ThreadPoolExecutor(4) as pool:
        prompts = list(pool.map(lambda turns: render(model, *history(turns), tools=TOOLS), range(30)))
    assert prompts == [render("kimi_k3", *history(turns), tools=TOOLS) for turns in range(30)]


def test_a_memo_forgets_what_is_idle_and_keeps_what_is_used():
    memo = Memo(capacity=100_000)
    memo.keep("used", 1, 1000)
    for n in range(1000):
        memo.keep(n, n, 1000)
        memo.keep("used", memo.get("used"), 1000)
    assert memo.get("used") == 1
    assert sum(memo.get(n) is not None for n in range(1000)) <= 100
    memo.keep("huge", 1, 100_000)
    assert memo.get("huge") is None


def test_a_json_memo_tells_apart_what_python_calls_equal():
    remembered = JsonMemo(repr)
    values = [1, 1.0, True, {"a": 1, "b": 2}, {"b": 2, "a": 1}, 10**30, "\ud800"]
    assert [remembered(value) for value in values] == list(map(repr, values))


@pytest.mark.parametrize("name", ["kimi_k3", "smollm2"])
def test_the_count_is_exact_up_to_the_limit(name):
    message = user("internationalization " * 4000)
    ids = render(name, message).packed.tolist()
    model, _ = counting(name)
    assert render(model, message, token_limit=len(ids)).packed.tolist() == ids
    with pytest.raises(Oversized) as oversized:
        render(model, message, token_limit=len(ids) - 1)
    assert oversized.value.tokens >= len(ids)


@pytest.mark.parametrize("name", ["kimi_k3", "smollm2"])
@pytest.mark.parametrize("pieces", [1, 2000])
def test_far_past_the_limit_the_count_is_an_estimate(name, pieces):
    model, seen = counting(name)
    messages = [user(f"{n}" + " tide" * (2_000_000 // pieces)) for n in range(pieces)]
    with pytest.raises(Oversized) as oversized:
        render(model, *messages, token_limit=10_000)
    assert 1_500_000 < oversized.value.tokens < 3_000_000
    assert sum(map(len, seen)) < 100_000


@pytest.mark.parametrize("name", ["kimi_k3", "smollm2"])
def test_a_batch_gives_the_ids_of_each_text_alone(name):
    vocabulary = folders.model(name).vocabulary
    texts = [
        "",
        "high  ",
        " water\n",
        "\n",
        "潮 \ud800",
        "<|sep|><|im_end|>",
        "x" * 25_001,
        "\uffff",
        "12",
        "3",
        "",
    ]
    for batch in (texts, texts[6:7], []):
        assert [unpack(ids).tolist() for ids in vocabulary.encode_batch(batch)] == list(
            map(vocabulary.encode, batch)
        )


def test_a_prompt_does_not_wait_for_threads_that_are_busy():
    vocabulary, text, release = folders.model("smollm2").vocabulary, "The tide is out. " * 999, Event()
    stuck = Vocabulary(vocabulary.tokens, {}, lambda part: (part == text or release.wait()) and [7])
    encoder = PromptEncoder(stuck)
    try:
        for n in range(8):
            encoder.start([text + str(n)], 1 << 20)
        assert encoder.start([text], 1 << 20)().tolist() == [7]
    finally:
        release.set()
