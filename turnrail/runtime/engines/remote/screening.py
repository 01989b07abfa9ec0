"""Keeping from an engine what it would refuse, or crash on. One bad value can stop it for every client."""

from dataclasses import replace

from turnrail.chat import ImageRefused, Refusal, Sampling
from turnrail.runtime.engines.base import Job
from turnrail.runtime.engines.remote.api import Profile
from turnrail.vocabulary import Vocabulary

# Beyond the outer bounds here, logits overflow and the engine samples from NaN.
_RANGES = {
    "temperature": (0, 100),
    "top_p": (0, 1),
    "min_p": (0, 1),
    "presence_penalty": (-2, 2),
    "frequency_penalty": (-2, 2),
    "repetition_penalty": (0.01, 100),
}
_LARGEST_BIAS = 100
_MOST_BIASES = 1024  # vLLM finds out in its worker, not when it takes the request.


def screen(job: Job, profile: Profile, vocabulary: Vocabulary) -> None:
    """Raise `Refusal` for a job that is unsafe to send."""
    if job.constraint and job.constraint.written:
        message = "A remote engine cannot continue a JSON answer from its middle; the embedded engine can"
        raise Refusal(message, "messages", code="unsupported_field")
    if job.images and not profile.sees:
        raise ImageRefused(profile.model, job.images.placed[0].picture.param)
    job.check_ids(vocabulary)
    if job.cache_salt is not None:
        _screen_support("cache_salt", profile)

    for name, (least, most) in {**_RANGES, **profile.ranges}.items():
        if not least <= getattr(job.sampling, name) <= most:
            raise Refusal(f"{name} must be between {least} and {most} on this engine", name)

    biases = job.sampling.logit_bias
    if biases:
        _screen_support("logit_bias", profile)
        if len(biases) > _MOST_BIASES or not all(abs(bias) <= _LARGEST_BIAS for bias in biases.values()):
            message = f"logit_bias takes at most {_MOST_BIASES} tokens, each within ±{_LARGEST_BIAS}"
            raise Refusal(message, "logit_bias")


def screen_seed(sampling: Sampling, profile: Profile) -> None:
    """Refuse a seed that would matter and cannot be honoured."""
    if sampling.seed is not None and sampling.temperature > 0:
        _screen_support("seed", profile)


def sendable(sampling: Sampling, profile: Profile, token_count: int) -> Sampling:
    """The same sampling, in integers that the engine has room for.

    A seed that the engine cannot take is dropped. Only a greedy request gets this far with such a seed.
    """
    seed = None if sampling.seed is None or "seed" in profile.unsupported else sampling.seed % 2**63
    return replace(sampling, seed=seed, top_k=sampling.top_k if 0 < sampling.top_k < token_count else 0)


def _screen_support(name: str, profile: Profile) -> None:
    if reason := profile.unsupported.get(name):
        raise Refusal(f"{name} is not supported: {reason}", name, code="unsupported_field")
