"""What differs from one engine to the next."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from turnrail.chat import Logprobs
from turnrail.prompt.images import PromptImages
from turnrail.runtime.engines.base import EngineUnusable, Job
from turnrail.runtime.engines.remote.client import Client
from turnrail.runtime.engines.remote.faults import Rejected

# vLLM writes this for a token that the grammar forbids, and SGLang something lower still.
_IMPOSSIBLE = -9999.0


@dataclass(frozen=True, slots=True)
class Profile:
    """What a running engine says of itself."""

    model: str
    context_length: int | None
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """Bounds on sampling values, where they are this engine's own."""
    unsupported: Mapping[str, str] = field(default_factory=dict)
    """The request fields that it cannot honour, each with the reason."""
    sees: bool = False


class Update(NamedTuple):
    """One event of a stream."""

    token_ids: Sequence[int] = ()
    """The new ones only."""
    logprobs: Sequence[Logprobs] = ()
    finish: Literal["stop", "length"] | None = None
    prompt_tokens: int | None = None
    cached_tokens: int | None = None


class EngineApi(Protocol):
    kind: str
    """As `--engine` takes it."""
    title: str
    generate_path: str
    health_path: str
    route_fix: str
    """What the user should do if the engine does not serve `generate_path`."""
    grammar_fix: str
    """What the user should do if the engine refuses or ignores a grammar."""

    async def describe(self, client: Client, listing: Mapping[str, Any]) -> Profile:
        """`listing` is an entry of /v1/models. Raises `EngineUnusable` for settings that cannot serve."""

    async def detokenize(self, client: Client, profile: Profile, ids: list[int]) -> str | None:
        """None if the route is not served."""

    def request(self, job: Job, tag: str | None, profile: Profile) -> dict[str, Any]: ...

    def update(self, event: Any, seen: int, alternatives: int | None) -> Update:
        """Read an event that follows `seen` tokens. One that ends the job badly raises `EngineFault`."""


async def ask_if_served(client: Client, path: str, body: object = None) -> Any:
    """The reply, or None where a router does not pass the route on."""
    try:
        return await client.ask(path, body)
    except Rejected as error:
        if error.engine_status in (403, 404, 405, 501):
            return None
        raise


def require_version(title: str, version: str | None, oldest: tuple[int, ...]) -> None:
    """A build from source has no meaningful version number, so the probe alone judges it."""
    found = re.match(r"(\d+)\.(\d+)\.(\d+)(?!.*dev)", version or "")
    if found and (0, 0, 0) < tuple(map(int, found.groups())) < oldest:
        needed = ".".join(map(str, oldest))
        raise EngineUnusable(f"{title} {version} is too old: upgrade it to {needed} or later.")


def common_sampling(job: Job) -> dict[str, Any]:
    """The values that both engines take alike. All are sent, or the engine's defaults would apply."""
    sampling = job.sampling
    # Neither takes a `top_p` of zero, which means the likeliest token.
    values: dict[str, Any] = {
        "temperature": sampling.temperature if sampling.top_p else 0.0,
        "top_p": sampling.top_p or 1.0,
        "min_p": sampling.min_p,
        "presence_penalty": sampling.presence_penalty,
        "frequency_penalty": sampling.frequency_penalty,
        "repetition_penalty": sampling.repetition_penalty,
        "stop_token_ids": job.stop_ids,
    }
    if sampling.logit_bias:
        values["logit_bias"] = {str(token): bias for token, bias in sampling.logit_bias.items()}
    return values


def sent_ids(job: Job, compact: Callable[[PromptImages], Sequence[int]]) -> list[int]:
    """An engine expands each image itself. What follows the prompt is the reply so far, when resampling."""
    if job.images is None:
        return list(job.prompt_ids)
    return [*compact(job.images), *job.prompt_ids[job.images.expanded_length :]]


def image_urls(job: Job) -> list[str]:
    """Each is a data URL of our own making. An engine would fetch any other, or read it from its disk."""
    return [image.picture.url for image in job.images.placed] if job.images else []


def salt_field(job: Job) -> dict[str, str]:
    """The top-level field by which both engines keep their prefix caches apart.

    It holds a digest, which any engine takes, and which keeps the caller's secret out of the engine's logs.
    """
    if job.cache_salt is None:
        return {}
    return {"cache_salt": hashlib.sha256(job.cache_salt.encode(errors="surrogatepass")).hexdigest()}


def top_logprobs(logprob: float | None, top: Iterable[tuple[int, float | None]], count: int) -> Logprobs:
    """Engines pad the alternatives with forbidden tokens, and vLLM adds the sampled one."""
    possible = {token: value for token, value in top if value is not None and value > _IMPOSSIBLE}
    likeliest = sorted(possible.items(), key=lambda pair: -pair[1])[:count]
    return Logprobs(_IMPOSSIBLE if logprob is None else max(logprob, _IMPOSSIBLE), tuple(likeliest))
