"""Sampling, beside transformers' logits processors."""

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from turnrail.chat import EngineFault, Sampling
from turnrail.runtime.engines.embedded.sampler import Sampler, logprobs

SIZE = 300
PROMPT, WRITTEN = [3, 4, 5], [5, 9, 9]


def distribution(sampling, logits, allowed=None):
    sampler = Sampler(sampling, PROMPT)
    for token in WRITTEN:
        sampler.record(token)
    ids, weights = sampler.candidates(logits, allowed)
    probabilities = np.zeros(len(logits))
    probabilities[ids] = weights / weights.sum()
    return probabilities


@given(
    seed=st.integers(0, 1000),
    temperature=st.sampled_from([0.2, 1.0, 1.7]),
    top_k=st.sampled_from([0, 1, 20, 1000]),
    top_p=st.sampled_from([0.0, 0.3, 0.9, 1.0]),
    min_p=st.sampled_from([0.0, 0.05, 1.0]),
    penalty=st.sampled_from([0.7, 1.0, 1.3]),
    masked=st.booleans(),
)
def test_the_distribution_is_transformers(seed, temperature, top_k, top_p, min_p, penalty, masked):
    random = np.random.default_rng(seed)
    logits = random.normal(0, 2, SIZE).astype(np.float32)
    allowed = random.random(SIZE) < (0.3 if masked else 1)
    processors = [
        transformers.SequenceBiasLogitsProcessor([[[9], 3.0], [[11], -2.0]]),
        transformers.RepetitionPenaltyLogitsProcessor(penalty),
        transformers.SuppressTokensLogitsProcessor(np.flatnonzero(~allowed).tolist()),
        transformers.TemperatureLogitsWarper(temperature),
        transformers.TopKLogitsWarper(top_k or SIZE),
        transformers.TopPLogitsWarper(top_p),
        transformers.MinPLogitsWarper(min_p),
    ]
    scores = torch.tensor(logits)[None]
    for processor in processors:
        scores = processor(torch.tensor([PROMPT + WRITTEN]), scores)
    sampling = Sampling(
        temperature, top_p, top_k, min_p, repetition_penalty=penalty, logit_bias={9: 3, 11: -2}
    )
    np.testing.assert_allclose(
        distribution(sampling, logits, allowed if masked else None), scores[0].softmax(0), atol=1e-5
    )


def test_presence_and_frequency_count_the_reply_alone():
    probabilities = distribution(
        Sampling(presence_penalty=1, frequency_penalty=0.5), np.zeros(SIZE, np.float32)
    )
    assert np.log(probabilities[[3, 5, 9]] / probabilities[0]) == pytest.approx([0, -1.5, -2], abs=1e-6)


def test_draws_follow_the_distribution():
    expected = np.array([0.5, 0.3, 0.15, 0.05], np.float32)
    sampler = Sampler(Sampling(seed=1), [])
    draws = [sampler.choose(np.log(expected), None) for _ in range(4000)]
    assert np.bincount(draws) / 4000 == pytest.approx(expected, abs=0.025)


@pytest.mark.parametrize("seed", [0, -1, 2**70])
def test_a_seed_repeats_and_no_seed_does_not(seed):
    def draws(seed):
        sampler = Sampler(Sampling(seed=seed), [])
        return [sampler.choose(np.zeros(SIZE, np.float32), None) for _ in range(10)]

    assert draws(seed) == draws(seed) != draws(seed + 1)
    assert draws(None) != draws(None)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "options",
    [
        {"temperature": 1e-30},
        {"temperature": 1e30},
        {"repetition_penalty": 1e-300},
        {"repetition_penalty": 1e300},
        {"top_p": 1e-300},
        {"logit_bias": {3: -100, 7: 100}},
    ],
)
def test_extreme_settings_still_obey_the_mask(options):
    logits = np.linspace(-30, 30, SIZE, dtype=np.float32)
    allowed = np.isin(np.arange(SIZE), [3, 290])
    assert Sampler(Sampling(**options), [3, 290]).choose(logits, allowed) in (3, 290)


def test_logits_that_are_not_numbers_are_a_fault():
    with pytest.raises(EngineFault):
        Sampler(Sampling(), []).choose(np.array([0, np.nan], np.float32), None)


def test_an_impossible_token_has_a_finite_logprob():
    entry = logprobs(np.array([0, -np.inf, 0], np.float32), 1, 20)
    assert entry.logprob == -9999
    assert [token for token, _ in entry.top] == [0, 2, 1]
