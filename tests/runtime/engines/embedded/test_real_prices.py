"""SmolLM2-135M copies a price, and the server leaves it alone."""

import pytest

from tests.runtime.engines.embedded.rig import smol
from turnrail.chat import Answer, ChatRequest, Message, fold
from turnrail.runtime.engines.embedded import EmbeddedEngine
from turnrail.runtime.service import Service


@pytest.mark.anyio
async def test_a_price_survives_multiple_of():
    price = {"type": "number", "multipleOf": 0.01}
    schema = {"type": "object", "properties": {"price": price}, "required": ["price"]}
    question = Message("user", ("The book costs 19.99. What is its price?",))
    request = ChatRequest((question,), answer=Answer(schema), max_tokens=20, sampling={"temperature": 0})
    service = Service(smol(), EmbeddedEngine(smol(), device="cpu"))
    await service.start()
    try:
        turn = await service.admit(request)
        completion = fold([event async for event in turn.events()])
    finally:
        await service.close()
    assert completion.finished.reason == "stop"
    assert "".join(completion.text.split()) == '{"price":19.99}'
