"""RoPE that depends on the sequence's length. Each token is the one that a single pass would give."""

import pytest

from tests.runtime.engines.embedded.rig import (
    ORIGINAL_LENGTH,
    job,
    prompt,
    reference_next,
    reference_tokens,
    run,
    run_all,
    running,
    smol,
    tiny,
    tiny_for_text,
)
from turnrail.chat import PromptTooLong
from turnrail.runtime.engines.embedded.pytorch import loading
from turnrail.runtime.engines.embedded.pytorch.batched import BatchedNetwork
from turnrail.runtime.engines.embedded.pytorch.rope import LengthAwareRope

pytestmark = pytest.mark.anyio


def assert_as_in_single_passes(model, ids, result):
    expected = [
        reference_next(model, ids + result.tokens[:written])[token].item()
        for written, token in enumerate(result.tokens)
    ]
    assert [entry.logprob for entry in result.logprobs] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("architecture", ["phi3", "phimoe", "llama_longrope"])
async def test_sequences_below_across_and_above_the_original_length(architecture):
    model = tiny(architecture)
    prompts = [prompt(length, seed=length) for length in (140, ORIGINAL_LENGTH - 1, ORIGINAL_LENGTH + 1, 300)]
    async with running(model) as engine:
        results = await run_all(engine, [job(ids, 4, logprobs=0) for ids in prompts])
    for ids, result in zip(prompts, results, strict=True):
        assert_as_in_single_passes(model, ids, result)


async def test_a_prefix_is_reused_only_on_its_own_side_of_the_original_length():
    model, ids = tiny("phi3"), prompt(330)
    async with running(model) as engine:
        for tokens, cached in [
            (ids[:200], 0),
            (ids[:300], 0),
            (ids, 300),
            (ids[:100] + prompt(200, seed=1), 100),
            (ids[:100] + prompt(200, seed=2), 100),
            (ids[:150], 149),
            (ids[:240], 200),
        ]:
            result = await run(engine, job(tokens))
            assert (result.cached, result.tokens) == (cached, reference_tokens(model, tokens, 12))


async def test_forced_tokens_that_cross_the_original_length():
    model, ids = tiny_for_text("phi3"), prompt(ORIGINAL_LENGTH - 3)
    ebnf = 'root ::= "The tide is out at Oban, and in at Wick: " [a-z]{12}'
    async with running(model) as engine:
        scored, plain = [await run(engine, job(ids, 16, ebnf, logprobs=count)) for count in (0, None)]
    assert all(scored.forced[:6])
    assert_as_in_single_passes(model, ids, scored)
    assert plain.tokens == scored.tokens


async def test_a_draft_does_not_cross_the_original_length():
    [word] = smol().vocabulary.encode(" tide")
    model, ids = tiny_for_text("phi3"), prompt(ORIGINAL_LENGTH - 29) + [word] * 20
    repeating = job(ids, 16, "root ::= [a-z ]*", logprobs=0, logit_bias={word: 100})
    async with running(model) as engine:
        await run(engine, job(ids, 1))
        result = await run(engine, repeating)
    assert result.tokens == [word] * 16
    assert_as_in_single_passes(model, ids, result)


async def test_reading_a_sequence_again_holds_up_no_other_job(monkeypatch):
    read, sizes = BatchedNetwork.run, []

    def counting(self, feeds):
        sizes.extend(len(feed.token_ids) for feed in feeds)
        return read(self, feeds)

    monkeypatch.setattr(BatchedNetwork, "run", counting)
    async with running(tiny("phi3")) as engine:
        await run(engine, job(prompt(ORIGINAL_LENGTH - 2)))
    assert sum(sizes) > 2 * ORIGINAL_LENGTH
    assert max(sizes) <= 128


async def test_dynamic_rope_serves_until_its_frequencies_would_change():
    model, ids = tiny("llama_dynamic"), prompt(ORIGINAL_LENGTH - 4)
    async with running(model) as engine:
        assert_as_in_single_passes(model, ids, await run(engine, job(ids, 4, logprobs=0)))
        with pytest.raises(PromptTooLong):
            engine.check(job(ids, 5))


async def test_longrope_in_layers_of_a_models_own_serves_until_it_would_switch(monkeypatch):
    def with_unknown_layers(model):
        del model.model.rotary_emb.original_max_seq_len
        return LengthAwareRope(model)

    monkeypatch.setattr(loading, "LengthAwareRope", with_unknown_layers)
    async with running(tiny("phi3")) as engine:
        assert engine.context_length == ORIGINAL_LENGTH
