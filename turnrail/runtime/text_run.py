"""Running a raw completion: no chat format and no grammar."""

import codecs
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from turnrail.chat import Event, Finished, Refusal, Started, TextDelta, TextRequest, Token, Usage
from turnrail.runtime.engines.base import Engine, Job
from turnrail.runtime.prepare import COUNTED_EXCESS, Preparer, reseeded
from turnrail.runtime.raw_text import encode_raw
from turnrail.runtime.stops import StopStrings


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
            stop_ids=model.chat.syntax.stop_ids if model.chat else model.end_ids,
            sampling=preparer.sampling(request.sampling, limit),
            cache_salt=request.cache_salt,
        )
        self._stop = request.stop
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
        yield Finished("stop" if stopped else "length", usage, stops.hit, warnings, tuple(ids))


def _prompt_ids(prompt: str | tuple[int, ...], preparer: Preparer) -> list[int]:
    if isinstance(prompt, str):
        limit = preparer.context_length + COUNTED_EXCESS
        ids = preparer.model.vocabulary.framing.apply(encode_raw(preparer, prompt, limit, "prompt"))
    else:
        ids = list(prompt)
    if not ids:
        raise Refusal("prompt: must not be empty", "prompt")
    return ids
