"""SmolLM2-135M through the whole service, in its own format and in Kimi K3's, which it has never seen."""

import json
import math
from contextlib import asynccontextmanager

import jsonschema
import pytest
import torch

from tests.runtime.engines.embedded.rig import STOP, job, reference_logprobs, run_all, running, smol
from tests.support.folders import k3_on_smol
from turnrail.chat import Answer, Caps, ChatRequest, Message, Thinking, Tool, ToolChoice, fold
from turnrail.model.loading import load_model
from turnrail.runtime.engines.embedded.engine import EmbeddedEngine
from turnrail.runtime.engines.embedded.pytorch import loading
from turnrail.runtime.service import Service

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string", "maxLength": 16}, "unit": {"enum": ["celsius", "kelvin"]}},
    "required": ["city", "unit"],
    "additionalProperties": False,
}
WEATHER = Tool("weather", SCHEMA, {"type": "function", "function": {"name": "weather", "parameters": SCHEMA}})


@pytest.fixture(scope="module", autouse=True)
def shared_network():
    """Every engine here runs the same weights, which take seconds to pack."""
    network = loading.load_network("smol", smol().files, torch.device("cpu"), "auto", trust_remote_code=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loading, "load_network", lambda *_, **__: network)
        yield


@asynccontextmanager
async def serving(model, **options):
    service = Service(model, EmbeddedEngine(model, device="cpu"), **options)
    await service.start()
    try:
        yield service
    finally:
        await service.close()


@pytest.fixture(scope="module", params=["smollm2", "kimi_k3"])
async def service(request):
    model = smol() if request.param == "smollm2" else load_model(k3_on_smol(), request.param)
    async with serving(model, caps=Caps(preamble_tokens=4)) as service:
        yield service


async def complete(service, **fields):
    question = Message("user", ("What is the weather in Lisbon?",))
    request = ChatRequest(
        (question,), thinking=Thinking(enabled=False), max_tokens=150, sampling={"temperature": 0}, **fields
    )
    return await reply_to(service, request)


async def reply_to(service, request):
    turn = await service.admit(request)
    return fold([event async for event in turn.events()])


async def test_greedy_tokens_are_those_of_transformers():
    model = smol()
    prompts = [
        model.vocabulary.encode_markup(f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n")
        for question in ("Why is the sea salty?", "What is 2 + 2?")
    ]
    async with running(model) as embedded:
        results = await run_all(embedded, [job(ids, 20) for ids in prompts])
    for ids, result in zip(prompts, results, strict=True):
        # One pass gives the likeliest token after each prefix, which is what `generate` would take.
        assert result.tokens == reference_logprobs(model, ids, result.tokens).argmax(-1).tolist()
        assert STOP not in result.tokens[:-1]
        assert len(result.tokens) == 20 or (len(result.tokens) < 20 and result.tokens[-1] == STOP)


async def test_a_price_survives_multiple_of():
    price = {"type": "number", "multipleOf": 0.01}
    schema = {"type": "object", "properties": {"price": price}, "required": ["price"]}
    question = Message("user", ("The book costs 19.99. What is its price?",))
    request = ChatRequest((question,), answer=Answer(schema), max_tokens=20, sampling={"temperature": 0})
    async with serving(smol()) as service:
        completion = await reply_to(service, request)
    assert completion.finished.reason == "stop"
    assert "".join(completion.text.split()) == '{"price":19.99}'


async def test_a_confidence_is_transformers_probability_of_the_values_tokens():
    schema = {"type": "object", "properties": {"year": {"type": "integer"}}, "required": ["year"]}
    question = Message("user", ("In which year was Oban's lighthouse built?",))
    request = ChatRequest(
        (question,), answer=Answer(schema), max_tokens=20, sampling={"temperature": 0}, confidence=True
    )
    async with serving(smol()) as service:
        finished = (await reply_to(service, request)).finished
        prompt = service.prepare(request).prompt_ids
    ids = list(finished.token_ids)
    rows = reference_logprobs(smol(), prompt, ids)
    texts = [smol().vocabulary.decode([token]) for token in ids]
    digits = [at for at, text in enumerate(texts) if text.isdigit()]
    assert (texts[digits[0] - 1], len(digits)) == (" ", 4)
    expected = math.exp(sum(rows[at, ids[at]] for at in [digits[0] - 1, *digits]))
    assert finished.confidence[0].probability == pytest.approx(expected, rel=1e-2)


async def test_a_required_call_is_valid_and_takes_fewer_passes_than_tokens(service):
    fields = {"tools": (WEATHER,), "tool_choice": ToolChoice("required", parallel=False)}
    first = await complete(service, **fields)
    [call] = first.calls
    assert (first.finished.reason, call.name) == ("tool_calls", "weather")
    jsonschema.validate(json.loads(call.arguments), SCHEMA)

    before = service.engine.passes
    again = (await complete(service, **fields)).finished
    assert again.token_ids == first.finished.token_ids
    assert again.usage.cached_tokens > 0
    assert service.engine.passes - before < len(again.token_ids) / 3


async def test_a_json_answer_is_valid(service):
    completion = await complete(service, answer=Answer(SCHEMA))
    assert completion.finished.reason == "stop"
    jsonschema.validate(json.loads(completion.text), SCHEMA)
    assert service.engine.active == 0
