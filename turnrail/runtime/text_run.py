"""Running a raw completion: no chat format and no grammar."""

import codecs
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from turnrail.chat import Event, Finished, Refusal, Started, TextDelta, TextRequest, Token, Usage
from turnrail.prompt.tokenizing import encode_markup
from turnrail.runtime.engines.base import Engine, Job
from turnrail.runtime.prepare import COUNTED_EXCESS, Preparer, reseeded
from turnrail.runtime.stops import StopStrings


class TextRun:
    def __init__(self, request: TextRequest, preparer: Preparer, engine: Engine) -> None:
        """Tokenizes the prompt, so it blocks."""
        model = preparer.model
        prompt_ids = _prompt_ids(request.prompt, preparer)
        self.warnings = request.warnings
        self.job = Job(
            prompt_ids=prompt_ids,
            max_tokens=preparer.token_budget(len(prompt_ids), request.max_tokens, "prompt"),
            stop_ids=model.chat.syntax.stop_ids if model.chat else model.end_ids,
            sampling=preparer.sampling(request.sampling),
            cache_salt=request.cache_salt,
        )
        self._stop = request.stop
        self._tokens = model.vocabulary.tokens
        self._engine = engine

    async def events(self, choice: int = 0) -> AsyncGenerator[Event, None]:
        job = replace(self.job, sampling=reseeded(self.job.sampling, choice))
        decoder, stops = codecs.getincrementaldecoder("utf-8")("replace"), StopStrings(self._stop)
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
                    if not stopped and (text := stops.feed(decoder.decode(self._tokens[token]))):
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
        vocabulary, limit = preparer.model.vocabulary, preparer.context_length + COUNTED_EXCESS
        if spelling := vocabulary.find_unreadable(prompt):
            raise Refusal(f"prompt: the tokenizer has a token {spelling}, but the model does not", "prompt")
        with preparer.refusing_oversized("prompt"):
            ids = vocabulary.framing.apply(encode_markup(vocabulary, prompt, limit))
    else:
        ids = list(prompt)
    if not ids:
        raise Refusal("prompt: must not be empty", "prompt")
    return ids
