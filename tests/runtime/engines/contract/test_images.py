"""SmolVLM's real weights read receipts, on the embedded engine and on vLLM, through both makers' SDKs."""

from contextlib import ExitStack
from functools import cache

import pytest
import torch
from anthropic import Anthropic
from openai import OpenAI
from pydantic import BaseModel
from transformers import AutoModelForImageTextToText, AutoProcessor

from tests.runtime.engines.contract.processes import KEY, EngineProcess
from tests.support import folders, pictures
from tests.support.manual import blocks
from tests.support.serving import live
from turnrail.model.loading import load_model
from turnrail.runtime.engines.embedded.engine import EmbeddedEngine
from turnrail.runtime.engines.remote.engine import RemoteEngine
from turnrail.runtime.service import Service

pytestmark = [pytest.mark.engines, pytest.mark.timeout(900)]

CAFE = pictures.receipt("HARBOUR CAFE", ("Coffee", 3.5), ("Soup", 8.25))
BAKERY = pictures.receipt("HILL BAKERY", ("Bread", 4.2), ("Cake", 19.4))
QUESTION = "What is the total?"
PLAIN_TOKENS = 12


class Receipt(BaseModel):
    total: float


@pytest.fixture(scope="module", params=["embedded", "vllm"])
def url(request, tmp_path_factory):
    model = load_model(folders.smol_vlm())
    with ExitStack() as stack:
        if request.param == "embedded":
            engine = EmbeddedEngine(model)
        else:
            log = tmp_path_factory.mktemp("vllm") / "engine.log"
            process = EngineProcess(
                "vllm", model.files, log, ["--skip-mm-profiling"], VLLM_USE_RUST_FRONTEND="0"
            )
            stack.callback(process.kill)
            process.start()
            engine = RemoteEngine("vllm", process.url, model, api_key=KEY)
        yield stack.enter_context(live(Service(model, engine, name="m")))


@pytest.fixture
def openai(url):
    with OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0) as client:
        yield client


def test_two_receipts_of_one_size_give_their_own_totals(openai):
    assert CAFE.size == BAKERY.size
    assert openai.models.list().data[0].capabilities["images"] is True
    for receipt, total in ((CAFE, 11.75), (BAKERY, 23.6), (CAFE, 11.75)):
        messages = [{"role": "user", "content": pictures.parts(receipt, QUESTION)}]
        reply = openai.chat.completions.parse(
            model="m", messages=messages, response_format=Receipt, temperature=0, max_tokens=40
        )
        assert reply.choices[0].message.parsed == Receipt(total=total)
    assert reply.usage.prompt_tokens_details.cached_tokens > reply.usage.prompt_tokens / 2


def test_the_example_in_the_docs_runs(url, tmp_path, monkeypatch):
    example, names = blocks("images.md", "python")[0], {}
    monkeypatch.chdir(tmp_path)
    CAFE.save("receipt.png")
    exec(example.replace("http://127.0.0.1:8000", url), names)
    assert names["total"] == 11.75


def test_responses_reads_a_receipt(openai):
    content = [pictures.responses_part(BAKERY), {"type": "input_text", "text": QUESTION}]
    reply = openai.responses.parse(
        model="m", input=[{"role": "user", "content": content}], text_format=Receipt, temperature=0
    )
    assert reply.output_parsed == Receipt(total=23.6)


def test_anthropics_sdk_reads_a_receipt_and_counts_it(url):
    content = [pictures.messages_part(CAFE), {"type": "text", "text": QUESTION}]
    asked = {"model": "m", "messages": [{"role": "user", "content": content}], "output_format": Receipt}
    with Anthropic(base_url=url, api_key="none", max_retries=0) as client:
        reply = client.messages.parse(**asked, max_tokens=40, extra_body={"temperature": 0})
        counted = client.messages.count_tokens(**asked)
    assert reply.parsed_output == Receipt(total=11.75)
    assert counted.input_tokens == reply.usage.input_tokens + reply.usage.cache_read_input_tokens


@cache
def generated_by_transformers():
    processor = AutoProcessor.from_pretrained(folders.smol_vlm())
    content = [{"type": "image", "image": CAFE}, {"type": "text", "text": "Describe this."}]
    inputs = processor.apply_chat_template(
        [{"role": "user", "content": content}],
        add_generation_prompt=True,
        tokenize=True,
        return_dict=True,
        return_tensors="pt",
    )
    network = AutoModelForImageTextToText.from_pretrained(folders.smol_vlm(), dtype=torch.float32)
    length = inputs["input_ids"].shape[1]
    tokens = network.generate(**inputs, max_new_tokens=PLAIN_TOKENS, do_sample=False)[0, length:]
    return length, [processor.decode(token) for token in tokens]


def test_greedy_tokens_are_those_of_transformers(openai):
    messages = [{"role": "user", "content": pictures.parts(CAFE, "Describe this.")}]
    reply = openai.chat.completions.create(
        model="m", messages=messages, temperature=0, max_tokens=PLAIN_TOKENS, logprobs=True
    )
    tokens = [entry.token for entry in reply.choices[0].logprobs.content]
    assert (reply.usage.prompt_tokens, tokens) == generated_by_transformers()
