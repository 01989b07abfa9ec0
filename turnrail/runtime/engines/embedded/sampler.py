"""From logits to a token, in the order of transformers' logits processors."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from turnrail.chat import EngineFault, Logprobs, Sampling
from turnrail.runtime.engines.embedded.network import Logits

Ids = NDArray[np.intp]

_GREEDY_BELOW = 1e-5
_LARGEST = float(np.finfo(np.float32).max)


class Sampler:
    """Numbers are drawn only where the model chooses, so batches and drafts do not alter a seeded reply."""

    def __init__(self, sampling: Sampling, prompt_ids: Sequence[int]) -> None:
        self._sampling = sampling
        self._random = np.random.default_rng(None if sampling.seed is None else sampling.seed % 2**64)
        self._written: Counter[int] = Counter()
        self._seen = set(prompt_ids) if sampling.repetition_penalty != 1 else set()
        self._bias_ids = np.fromiter(sampling.logit_bias, np.intp)
        self._biases = np.fromiter(sampling.logit_bias.values(), np.float32)
        penalties = sampling.presence_penalty, sampling.frequency_penalty, sampling.repetition_penalty - 1
        self._takes_the_likeliest = sampling.temperature < _GREEDY_BELOW and not (
            any(penalties) or sampling.logit_bias
        )

    def record(self, token: int) -> None:
        self._written[token] += 1
        self._seen.add(token)

    def choose(self, logits: Logits, allowed: NDArray[np.bool_] | None) -> int:
        if self._takes_the_likeliest:
            # The model's favourite is mostly allowed, and then the mask need not be applied to every token.
            best = int(np.argmax(logits))
            if np.isfinite(logits[best]) and (allowed is None or allowed[best]):
                return best
        ids, weights = self.candidates(logits, allowed)
        if len(ids) == 1 and self._sampling.temperature < _GREEDY_BELOW:
            return int(ids[0])
        # The largest weight divided by exponential noise is a fair draw (the Gumbel-max trick). Unlike a
        # search of cumulative sums, it is not upset by rounding in the logits of tokens that had no chance.
        noise = self._random.standard_exponential(len(logits), dtype=np.float32)[ids]
        return int(ids[np.argmax(weights / np.maximum(noise, 1e-30))])

    def candidates(self, logits: Logits, allowed: NDArray[np.bool_] | None) -> tuple[Ids, Logits]:
        """The tokens that may be drawn, with weights in proportion to their probabilities."""
        sampling = self._sampling
        scores = self._penalised(logits)
        ids = np.arange(len(scores)) if allowed is None else np.flatnonzero(allowed[: len(scores)])
        if allowed is not None:
            scores = scores[ids]
        best = np.argmax(scores)
        _require_finite(scores[best])
        if sampling.temperature < _GREEDY_BELOW:
            return ids[best : best + 1], np.ones(1, np.float32)

        if 0 < sampling.top_k < len(ids):
            kept = scores >= np.partition(scores, -sampling.top_k)[-sampling.top_k]
            ids, scores = ids[kept], scores[kept]
        with np.errstate(over="ignore"):
            weights = np.exp((scores - scores.max()) / np.float32(sampling.temperature))
        floor = max(sampling.min_p, _nucleus_floor(weights, sampling.top_p))
        if floor > 0:
            kept = weights >= min(floor, 1)
            ids, weights = ids[kept], weights[kept]
        return ids, weights

    def _penalised(self, logits: Logits) -> Logits:
        sampling = self._sampling
        scores = logits.copy()
        scores[self._bias_ids] += self._biases
        if (penalty := sampling.repetition_penalty) != 1:
            ids = np.fromiter(self._seen, np.intp)
            seen = scores[ids].astype(np.float64)
            with np.errstate(over="ignore"):
                scores[ids] = np.where(seen < 0, seen * penalty, seen / penalty).clip(-_LARGEST, _LARGEST)
        if sampling.presence_penalty or sampling.frequency_penalty:
            ids, counts = np.fromiter(self._written, np.intp), np.fromiter(self._written.values(), np.float32)
            scores[ids] -= sampling.presence_penalty + sampling.frequency_penalty * counts
        return scores


def logprobs(logits: Logits, token: int, alternatives: int) -> Logprobs:
    """The model's own log probabilities, before the grammar, penalties and temperature."""
    _require_finite(peak := logits.max())
    scores = logits - peak
    scores -= np.log(np.exp(scores).sum())
    # JSON has no infinity. This is the value that OpenAI reports for it.
    np.maximum(scores, -9999, out=scores)
    count = min(alternatives, len(scores))
    top = np.argpartition(-scores, count - 1)[:count].tolist() if count else []
    top.sort(key=lambda other: (-scores[other], other))
    return Logprobs(float(scores[token]), tuple((other, float(scores[other])) for other in top))


def _nucleus_floor(weights: Logits, top_p: float) -> float:
    """The least weight among the likeliest tokens that together reach `top_p`."""
    if top_p >= 1:
        return 0
    total = weights.sum(dtype=np.float64)
    # Tokens below this cannot make up the rest even all together, so they need no sorting.
    contenders = np.sort(weights[weights >= min(1, (1 - top_p) * total / len(weights))])[::-1]
    last = np.searchsorted(np.cumsum(contenders, dtype=np.float64), top_p * total)
    return float(contenders[min(last, len(contenders) - 1)])


def _require_finite(score: np.floating) -> None:
    if not np.isfinite(score):
        raise EngineFault("The model's logits are not finite numbers", status=500)
