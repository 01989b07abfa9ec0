"""SmolLM2-135M through the whole service, in its own format and in Kimi K3's, which it has never seen."""

import json

import jsonschema
import pytest

from tests.runtime.engines.embedded.rig import smol
from tests.support.folders import k3_on_smol
from turnrail.chat import Answer, Caps, ChatRequest, Message, Thinking, Tool, ToolChoice, fold
from turnrail.model.loading import load_model
from turnrail.runtime.engines.embedded import EmbeddedEngine
from turnrail.runtime.service import Service

pytestmark = pytest.mark.anyio

SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string", "maxLength": 16}, "unit": {"enum": ["celsius", "kelvin"]}},
    "required": ["city", "unit"],
    "additionalProperties": False,
}
WEATHER = Tool("weather", SCHEMA, {"type": "function", "function": {"name": "weather", "parameters": SCHEMA}})


@pytest.fixture(scope="module", params=["smollm2", "kimi_k3"])
async def service(request):
    model = smol() if request.param == "smollm2" else load_model(k3_on_smol(), request.param)
    service = Service(model, EmbeddedEngine(model, device="cpu"), caps=Caps(preamble_tokens=4))
    await service.start()
    yield service
    await service.close()


async def complete(service, **fields):
    question = Message("user", ("What is the weather in Lisbon?",))
    request = ChatRequest(
        (question,), thinking=Thinking(enabled=False), max_tokens=150, sampling={"temperature": 0}, **fields
    )
    turn = await service.admit(request)
    return fold([event async for event in turn.events()])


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
