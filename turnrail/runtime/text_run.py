"""Raw completions, which have no chat format: running a free one, and preparing one under a constraint."""

import codecs
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from turnrail.chat import (
    ChatRequest,
    Event,
    Finished,
    FinishReason,
    Refusal,
    Started,
    TextDelta,
    TextRequest,
    Token,
    Usage,
)
from turnrail.grammar.blueprint import build
from turnrail.grammar.demand import Budgets, read_demand
from turnrail.runtime.engines.base import Engine, Job
from turnrail.runtime.prepare import COUNTED_EXCESS, Prepared, Preparer, reseeded, stop_warnings
from turnrail.runtime.raw_text import encode_raw
from turnrail.runtime.stops import StopStrings
from turnrail.vocabulary import pack, unpack


class TextRun:
    def __init__(self, request: TextRequest, preparer: Preparer, engine: Engine) -> None:
        """Tokenizes the prompt, so it blocks."""
        model = preparer.model
        prompt_ids = _prompt_ids(request.prompt, preparer)
        limit = preparer.token_limit(len(prompt_ids), request.max_tokens, "prompt")
        self.warnings = request.warnings + limit.warnings
        self.job = Job(
            prompt_ids=prompt_ids,
            max_tokens=limit.tokens,
            stop_ids=model.stop_ids,
            sampling=preparer.sampling(request.sampling, limit),
            cache_salt=request.cache_salt,
        )
        self._stop = request.stop
        self._confidence = () if request.confidence else None  # Free text has no values.
        self._tokens = model.vocabulary.tokens
        self._engine = engine

    async def events(self, choice: int = 0) -> AsyncGenerator[Event, None]:
        job = replace(self.job, sampling=reseeded(self.job.sampling, choice))
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        stops = StopStrings(self._stop, job.sampling.min_tokens)
        ids: list[int] = []
        started, stopped, cached, warnings = False, False, 0, self.warnings
        async with aclosing(self._engine.generate(job)) as steps:
            async for step in steps:
                cached = step.cached_tokens or cached
                warnings += step.warnings
                if not started:
                    started = True
                    yield Started(Usage(len(job.prompt_ids), cached))
                for position, token in enumerate(step.token_ids):
                    ids.append(token)
                    # A remote engine may stop at an end token of its own, such as GLM-5.3's on SGLang.
                    is_last = position == len(step.token_ids) - 1
                    stopped = token in job.stop_ids or (is_last and step.finish == "stop")
                    if step.logprobs:
                        logprobs = step.logprobs[position]
                        yield Token(token, "markup" if stopped else "response", logprobs=logprobs)
                    if not stopped and (text := stops.feed(decoder.decode(self._tokens[token]), len(ids))):
                        yield TextDelta(text)
                    stopped = stopped or stops.hit is not None
                    if stopped:
                        break
                if stopped:
                    break
        if text := stops.flush():
            yield TextDelta(text)
        usage = Usage(len(job.prompt_ids), cached, len(ids))
        reason: FinishReason = "stop" if stopped else "length"
        yield Finished(reason, usage, stops.hit, warnings, tuple(ids), confidence=self._confidence)


def prepare_constrained(text: TextRequest, preparer: Preparer, *, portable: bool) -> Prepared:
    """As a turn with no markup, so that it is checked and resampled like any other answer. This blocks."""
    assert text.answer, "a free completion needs no grammar"
    if not preparer.model.stop_ids:
        param = text.answer.param
        problem = f"model '{preparer.name}' has no end token, so no reply could finish"
        raise Refusal(f"{param}: {problem}", param, code="unsupported_field")
    prompt_ids = _prompt_ids(text.prompt, preparer)
    limit = preparer.token_limit(len(prompt_ids), text.max_tokens, "prompt")
    request = ChatRequest(
        messages=(),
        answer=text.answer,
        stop=text.stop,
        sampling=text.sampling,
        confidence=text.confidence,
        cache_salt=text.cache_salt,
    )
    target, budgets = preparer.raw_targets[not portable], Budgets(think=None, preamble=0)
    return Prepared(
        request=request,
        format="raw",
        packed_prompt=unpack(pack(prompt_ids)),
        prompt_tokens=len(prompt_ids),
        mode="response",
        max_tokens=limit.tokens,
        limited_by_context=limit.is_room,
        sampling=preparer.sampling(text.sampling, limit),
        budgets=budgets,
        blueprint=build(target, "response", read_demand(request, preparer.caps), budgets),
        written="",
        warnings=(*text.warnings, *limit.warnings, *stop_warnings(request)),
    )


def _prompt_ids(prompt: str | tuple[int, ...], preparer: Preparer) -> list[int]:
    if isinstance(prompt, str):
        limit = preparer.context_length + COUNTED_EXCESS
        ids = preparer.model.vocabulary.framing.apply(encode_raw(preparer, prompt, limit, "prompt"))
    else:
        ids = list(prompt)
    if not ids:
        raise Refusal("prompt: must not be empty", "prompt")
    return ids
