"""Finding out whether an engine can keep the guarantee, before it is trusted with a request.

The probe compares tokenizers, then asks a question under a grammar that no model would follow by chance:

    zq vex   <think></think>        any two tokens at most   one fixed word
    text     each marker, by id     a token budget           the *fence*, which ends the budget
"""

import json
import re
import secrets
from dataclasses import replace
from functools import lru_cache
from typing import Any

from turnrail.chat import EngineFault, Sampling
from turnrail.grammar.ebnf import Rules, literal, sequence
from turnrail.model.loading import Model
from turnrail.parsers.description import texts_in
from turnrail.parsers.syntax import Syntax
from turnrail.runtime.engines.base import EngineUnusable, Job, Step
from turnrail.runtime.engines.remote.api import EngineApi, Profile
from turnrail.runtime.engines.remote.client import Client
from turnrail.runtime.engines.remote.faults import Aborted, Malformed, Rejected, Stalled, Transient, Truncated
from turnrail.runtime.engines.remote.image_probe import sees
from turnrail.runtime.engines.remote.relay import Follower, relay
from turnrail.vocabulary import Vocabulary

# At least 65 tokens, so that an engine which caches blocks of 64 keeps one.
QUESTION = " ".join(["The capital of France is"] * 13)
_NONSENSE = "zq vex"
_BUDGET_TOKENS = 2
_SAMPLED_TOKENS = 128
_SAME_MODEL = "give --model the model that the engine runs"
_WORD = re.compile(rb" ?[A-Za-z]{2,}")


class Probe:
    def __init__(self, client: Client, api: EngineApi, model: Model, *, images: bool) -> None:
        self._images = images
        self._client = client
        self._api = api
        self._model = model
        self._vocabulary = model.vocabulary
        self._engine = f"{api.title} at {client.url}"
        self._stop_ids = model.chat.syntax.stop_ids if model.chat else tuple(model.end_ids)
        self._markers = list(model.chat.syntax.controls.values()) if model.chat else []
        self._reply_markers = _reply_markers(model.chat.syntax) if model.chat else []
        self._words = _sample_words(model.vocabulary)

    async def run(self) -> Profile:
        """Raises `EngineFault` for a problem that may pass, and `EngineUnusable` for one that needs a fix."""
        if ends := [token for token in self._reply_markers if token in self._model.end_ids]:
            raise EngineUnusable(
                f"{self._engine} would end a reply at {self._vocabulary.decode(ends[:1])}, which stands "
                f"within a turn: remove {ends[0]} from eos_token_id in the model's configuration."
            )
        try:
            profile = await self._api.describe(self._client, await self._listing())
            # The tokenizer comes first: SGLang crashes on a prompt id beyond its vocabulary.
            compared = await self._compare_tokenizer(profile)
            fix = self._api.grammar_fix if compared else f"{_SAME_MODEL}, or {self._api.grammar_fix}"
            await self._check_grammar(profile, fix)
            if await self._ignores_salt(profile, fix):
                reason = "the engine, or a router before it, shares cached prompts across salts"
                profile = replace(profile, unsupported={**profile.unsupported, "cache_salt": reason})
            if self._images:
                profile = replace(profile, sees=await sees(self._client, self._api, self._model, profile))
        except (Transient, Stalled, Aborted):
            raise
        except (EngineFault, AttributeError, LookupError, TypeError) as error:
            if isinstance(error, Rejected) and error.engine_status in (401, 403):
                raise EngineUnusable(f"{self._engine} wants its API key: pass it as --engine-key.") from error
            problem = f"{self._client.url} does not answer as {self._api.title} does ({error})"
            raise EngineUnusable(f"{problem}: check --engine and --engine-url.") from error
        return profile

    async def _listing(self) -> Any:
        models = (await self._client.ask("/v1/models"))["data"]
        if not models:
            raise Transient("The engine lists no model yet")
        owner = str(models[0].get("owned_by")).partition("-")[0]
        if owner in ("vllm", "sglang") and owner != self._api.kind:
            raise EngineUnusable(f"{self._client.url} is not {self._api.title}: pass --engine {owner}.")
        return models[0]

    async def _compare_tokenizer(self, profile: Profile) -> bool:
        """Have the engine spell the markers and a sample of words. Returns False if it has no such route."""
        ids = [*self._markers, *self._stop_ids[:1], *self._words]
        try:
            theirs = await self._api.detokenize(self._client, profile, ids)
        except Rejected as error:
            if error.engine_status == 401:
                raise
            problem = f"{self._engine} cannot spell the tokens of '{self._model.name}' ({error.reason})"
            raise EngineUnusable(f"{problem}: {_SAME_MODEL}, with its tokenizer on.") from error
        if theirs is None:
            return False
        # Tokenizers differ in the spaces that they put around special tokens.
        theirs = "".join(theirs.split())
        for token in ids:
            ours = "".join(self._vocabulary.decode([token]).split())
            if not theirs.startswith(ours):
                problem = f"{self._engine} has another tokenizer, in which token {token} is not {ours!r}"
                raise EngineUnusable(f"{problem}: {_SAME_MODEL}.")
            theirs = theirs.removeprefix(ours)
        return True

    async def _check_grammar(self, profile: Profile, fix: str) -> None:
        fence = self._words[0]
        markers = [*self._reply_markers, fence]
        longest = len(_NONSENSE) + len(markers) + _BUDGET_TOKENS + 1
        steps = await self._generate(profile, self._tag(markers, fence), longest + 2, fix)
        written, stopped = [token for step in steps for token in step.token_ids], steps[-1].finish == "stop"

        body = written[:-1] if stopped else written
        cut = body.index(markers[0]) if markers[0] in body else len(body)
        text = self._vocabulary.decode(body[:cut])
        marked, rest = body[cut : cut + len(markers)], body[cut + len(markers) :]
        if text != _NONSENSE:
            raise EngineUnusable(f"{self._engine} wrote {text!r} under a grammar for {_NONSENSE!r}: {fix}.")
        if stopped and self._stop_ids and written[-1] not in self._stop_ids:
            problem = f"{self._engine} ends replies at token {written[-1]}, which is no stop token here"
            raise EngineUnusable(f"{problem}: {_SAME_MODEL}, with the same generation_config.json.")
        if not (stopped and marked == markers and rest[-1:] == [fence] and len(rest) <= _BUDGET_TOKENS + 1):
            raise EngineUnusable(f"{self._engine} ignores a grammar's token rules: {fix}.")

    async def _ignores_salt(self, profile: Profile, fix: str) -> bool:
        """The engine has just read the question. Under a new salt it must reuse none of that work."""
        steps = await self._generate(profile, None, 1, fix, salt=secrets.token_hex())
        return any(step.cached_tokens for step in steps)

    def _tag(self, markers: list[int], fence: int) -> str:
        rules = Rules()
        # No control token is free, since the engine may end a reply at one that is no stop token here.
        excluded = ", ".join(map(str, sorted({fence, *self._stop_ids, *self._vocabulary.control_ids})))
        free = rules.define("free", f"ExcludeToken({excluded})*", f"max_tokens={_BUDGET_TOKENS}")
        forced = (f"Token({token})" for token in markers)
        grammar = rules.source(sequence(literal(_NONSENSE), *forced, free, f"Token({fence})"))
        return json.dumps({"type": "structural_tag", "format": {"type": "grammar", "grammar": grammar}})

    async def _generate(
        self, profile: Profile, tag: str | None, limit: int, fix: str, salt: str | None = None
    ) -> list[Step]:
        """The engine's answer to the question."""
        api, prompt = self._api, self._vocabulary.encode(QUESTION)
        job = Job(prompt, limit, self._stop_ids, Sampling(temperature=0), cache_salt=salt)
        follower = Follower(job, api, self._vocabulary)
        steps = relay(self._client, api.generate_path, api.request(job, tag, profile), follower)
        try:
            return [step async for step in steps]
        except Rejected as fault:
            if fault.engine_status == 401:
                raise
            if fault.engine_status in (403, 404, 405):
                problem, fix = f"does not serve {api.generate_path}", api.route_fix
            else:
                problem = f"cannot run a simple grammar ({fault.reason})"
            raise EngineUnusable(f"{self._engine} {problem}: {fix}.") from fault
        except (Malformed, Truncated) as fault:
            problem = f"{self._engine} failed a simple request ({fault})"
            raise EngineUnusable(f"{problem}: {_SAME_MODEL}, and see the engine's log.") from fault


@lru_cache(maxsize=8)
def _sample_words(vocabulary: Vocabulary) -> list[int]:
    words = [token for token, spelling in enumerate(vocabulary.tokens) if _WORD.fullmatch(spelling)]
    stride = max(1, len(words) // _SAMPLED_TOKENS)
    return words[::-stride]


def _reply_markers(syntax: Syntax) -> list[int]:
    """The control tokens that a reply can hold.

    That leaves out one which only opens a turn in the prompt. An engine may take it for the end of the reply,
    as SGLang does with GLM-5.3's `<|assistant|>`.
    """
    markers = list(texts_in(replace(syntax.format, controls=(), stops=(), cues=())))
    return [token for spelling, token in syntax.controls.items() if any(spelling in text for text in markers)]
