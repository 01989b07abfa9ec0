"""vLLM's token-in, token-out route, from its Python or its Rust frontend.

data: {"choices":[{"token_ids":[62],"finish_reason":null}]}
data: {"choices":[{"token_ids":[2],"finish_reason":"stop"}]}
data: {"choices":[],"usage":{"prompt_tokens":16,"prompt_tokens_details":{"cached_tokens":0}}}
data: [DONE]
"""

from collections.abc import Mapping
from typing import Any

from turnrail.chat import Logprobs
from turnrail.prompt.images import PromptImages
from turnrail.runtime.engines.base import Job
from turnrail.runtime.engines.remote import api
from turnrail.runtime.engines.remote.api import Profile, Update
from turnrail.runtime.engines.remote.client import Client
from turnrail.runtime.engines.remote.faults import Aborted


class Vllm:
    kind = "vllm"
    title = "vLLM"
    generate_path = "/inference/v1/generate"
    health_path = "/health"
    route_fix = "start it with --enable-scale-out"
    grammar_fix = (
        """start it with --structured-outputs-config '{"backend":"xgrammar","enable_in_reasoning":true}'"""
        ", without --tokens-only or --skip-tokenizer-init, and with xgrammar 0.2.9 or later"
    )

    async def describe(self, client: Client, listing: Mapping[str, Any]) -> Profile:
        about = await api.ask_if_served(client, "/version") or {}
        api.require_version(self.title, about.get("version"), (0, 35, 0))
        unsupported = {}
        if about.get("rust_frontend_version"):
            unsupported["logit_bias"] = "vLLM's Rust frontend cannot read it; its Python frontend can"
        return Profile(listing["id"], listing.get("max_model_len"), {"temperature": (0, 2)}, unsupported)

    async def detokenize(self, client: Client, profile: Profile, ids: list[int]) -> str | None:
        reply = await api.ask_if_served(client, "/detokenize", {"model": profile.model, "tokens": ids})
        return None if reply is None else str(reply["prompt"])

    def request(self, job: Job, tag: str | None, profile: Profile) -> dict[str, Any]:
        sampling = api.common_sampling(job)
        sampling |= {"max_tokens": job.max_tokens, "top_k": job.sampling.top_k, "detokenize": False}
        if job.min_tokens:
            sampling["min_tokens"] = job.min_tokens
        if job.sampling.seed is not None:
            sampling["seed"] = job.sampling.seed
        if job.sampling.logprobs is not None:
            sampling["logprobs"] = job.sampling.logprobs
        if tag is not None:
            sampling["structured_outputs"] = {"structural_tag": tag}
        parts = [{"type": "image_url", "url": url} for url in api.image_urls(job)]
        return {
            "model": profile.model,
            "token_ids": api.sent_ids(job, PromptImages.spelled_ids),
            **({"content_parts": parts} if parts else {}),
            # Without this, a server that has a reasoning parser holds the grammar back.
            "reasoning_ended": True,
            "stream": True,
            "stream_options": {"include_usage": True},
            "sampling_params": sampling,
            **api.salt_field(job),
        }

    def update(self, event: Any, seen: int, alternatives: int | None) -> Update:
        if not event["choices"]:
            usage = event.get("usage") or {}
            cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
            return Update(prompt_tokens=usage.get("prompt_tokens"), cached_tokens=cached)
        (choice,) = event["choices"]
        finish = choice.get("finish_reason")
        if finish not in (None, "stop", "length"):
            raise Aborted(finish)
        ids = choice.get("token_ids") or ()
        if alternatives is None or not ids:
            return Update(ids, (), finish)
        logprobs = [_logprobs(entry, alternatives) for entry in choice["logprobs"]["content"]]
        return Update(ids, logprobs, finish)


def _logprobs(entry: Any, count: int) -> Logprobs:
    top = [(other["token_id"], other["logprob"]) for other in entry.get("top_logprobs") or ()]
    return api.top_logprobs(entry["logprob"], top, count)
