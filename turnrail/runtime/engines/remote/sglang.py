"""SGLang's native route. Unless the server streams incrementally, each event repeats all ids so far.

data: {"output_ids":[62],"meta_info":{"finish_reason":null,"completion_tokens":1}}
data: {"output_ids":[62,2],"meta_info":{"finish_reason":{"type":"stop","matched":2},"completion_tokens":2}}
data: [DONE]
"""

import logging
from collections.abc import Mapping
from typing import Any

import orjson

from turnrail.chat import Logprobs
from turnrail.runtime.engines.base import EngineUnusable, Job
from turnrail.runtime.engines.remote import api
from turnrail.runtime.engines.remote.api import Profile, Update
from turnrail.runtime.engines.remote.client import Client
from turnrail.runtime.engines.remote.faults import Aborted, Malformed, reported

logger = logging.getLogger(__name__)

# How far the longest prompt that SGLang takes falls short of the context length that it advertises.
_PROMPT_MARGIN = 6


class Sglang:
    kind = "sglang"
    title = "SGLang"
    generate_path = "/generate"
    health_path = "/ready"  # Its /health generates a token.
    route_fix = "point --engine-url at the server itself or at SGLang's own router"
    grammar_fix = "start it with --grammar-backend xgrammar, and with xgrammar 0.2.9 or later"

    async def describe(self, client: Client, listing: Mapping[str, Any]) -> Profile:
        about = await api.ask_if_served(client, "/server_info") or {}
        api.require_version(self.title, about.get("version"), (1, 0, 1))
        if about.get("allow_auto_truncate"):
            raise EngineUnusable(
                "SGLang would cut long prompts silently: start it without --allow-auto-truncate."
            )
        if about.get("skip_tokenizer_init"):
            raise EngineUnusable("SGLang enforces no grammar: start it without --skip-tokenizer-init.")
        if (backend := about.get("grammar_backend")) not in (None, "xgrammar"):
            raise EngineUnusable(f"SGLang's grammar backend is {backend}: {self.grammar_fix}.")
        if about.get("incremental_streaming_output") is False:
            logger.warning(
                "SGLang resends a reply with each token: --incremental-streaming-output ends that."
            )

        unsupported = {}
        if about.get("device") == "cpu":
            unsupported["seed"] = "SGLang's seeded sampling needs a GPU kernel, and ends a server on a CPU"
        elif about.get("speculative_algorithm") and not about.get("enable_deterministic_inference"):
            unsupported["seed"] = (
                "SGLang ignores it when speculating, without --enable-deterministic-inference"
            )
        context = _context_length(listing.get("max_model_len"), about.get("max_req_input_len"))
        return Profile(listing["id"], context, {"repetition_penalty": (0.01, 2)}, unsupported)

    async def detokenize(self, client: Client, profile: Profile, ids: list[int]) -> str | None:
        body = {"model": profile.model, "tokens": ids, "skip_special_tokens": False}
        reply = await api.ask_if_served(client, "/v1/detokenize", body)
        return None if reply is None else str(reply["text"])

    def request(self, job: Job, tag: str | None, profile: Profile) -> dict[str, Any]:
        sampling = api.common_sampling(job)
        sampling |= {"max_new_tokens": job.max_tokens, "top_k": job.sampling.top_k or -1}
        if job.min_tokens:
            sampling["min_new_tokens"] = job.min_tokens
        if job.sampling.seed is not None:
            sampling["sampling_seed"] = job.sampling.seed
        if tag is not None:
            sampling["structural_tag"] = _with_stop_tokens(tag, job.stop_ids)
        body = {
            "input_ids": api.sent_ids(job, lambda images: images.compact_ids),
            "require_reasoning": False,
            "stream": True,
            "sampling_params": sampling,
            **api.salt_field(job),
        }
        if job.images:
            body["image_data"] = api.image_urls(job)
        if job.sampling.logprobs is not None:
            body |= {"return_logprob": True, "top_logprobs_num": job.sampling.logprobs}
        return body

    def update(self, event: Any, seen: int, alternatives: int | None) -> Update:
        meta = event["meta_info"]
        # The reason comes first, because an event that aborts can hold a junk token.
        finish = _finish(meta["finish_reason"]) if meta.get("finish_reason") else None
        ids, new = event["output_ids"], meta["completion_tokens"] - seen
        if not 0 <= new <= len(ids):
            raise Malformed(f"it counts {new} new tokens and holds {len(ids)}")
        logprobs = _logprobs(meta, new, alternatives) if new and alternatives is not None else ()
        new_ids = ids[len(ids) - new :]
        return Update(new_ids, logprobs, finish, meta.get("prompt_tokens"), meta.get("cached_tokens"))


def _context_length(advertised: int | None, longest_prompt: int | None) -> int | None:
    """One token more than the longest prompt, so that whatever fits by our count is taken."""
    if longest_prompt is not None:
        return longest_prompt + 1
    return None if advertised is None else advertised - _PROMPT_MARGIN + 1


def _with_stop_tokens(tag: str, stop_ids: tuple[int, ...]) -> str:
    """The tag with our stop tokens at its end, since SGLang allows only those of the model's config."""
    if not stop_ids:
        return tag
    whole = orjson.loads(tag)
    stop = {"type": "or", "elements": [{"type": "token", "token": token} for token in stop_ids]}
    optional_stop = {"type": "optional", "content": stop}
    whole["format"] = {"type": "sequence", "elements": [whole["format"], optional_stop]}
    return orjson.dumps(whole).decode()


def _finish(reason: Any) -> Any:
    if reason.get("status_code"):
        raise reported(200, reason)
    # We send no stop strings: a text here is how SGLang reports that the model computed NaN.
    if reason["type"] not in ("stop", "length") or isinstance(reason.get("matched"), str):
        raise Aborted(reason.get("message") or reason.get("matched") or reason["type"])
    return reason["type"]


def _logprobs(meta: Any, new: int, count: int) -> list[Logprobs]:
    chosen = meta["output_token_logprobs"][-new:]
    tops = meta["output_top_logprobs"][-new:] if count else [()] * new
    return [
        api.top_logprobs(logprob, [(token, value) for value, token, _ in top], count)
        for (logprob, _, _), top in zip(chosen, tops, strict=True)
    ]
