"""Granite's real weights, which take the batched path through transformers."""

import pytest

from tests.runtime.engines.embedded.rig import job, reference_logprobs, run_all, running
from turnrail.model.loading import load_model

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

TURN = "<|start_of_role|>user<|end_of_role|>{}<|end_of_text|>\n<|start_of_role|>assistant<|end_of_role|>"
QUESTIONS = ("Why is the sea salty?", "Tell me about the bridges of Lisbon.", "How do bees find flowers?")


async def test_batched_greedy_tokens_are_those_of_transformers():
    model = load_model("ibm-granite/granite-4.0-350m")
    prompts = [model.vocabulary.encode_markup(TURN.format(question)) for question in QUESTIONS]
    async with running(model) as engine:
        results = await run_all(engine, [job(ids, 16, logprobs=0) for ids in prompts])
        assert engine.passes < 2 * 16
    for ids, result in zip(prompts, results, strict=True):
        # One pass gives the likeliest token after each prefix, which is what `generate` would take.
        best = reference_logprobs(model, ids, result.tokens).max(-1)
        assert result.tokens == best.indices.tolist()
        assert [entry.logprob for entry in result.logprobs] == pytest.approx(best.values.tolist(), abs=1e-3)
