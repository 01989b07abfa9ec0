"""What chat and text completions share: a reply of indexed choices, whole or in chunks."""

from collections.abc import Sequence
from typing import ClassVar

from turnrail.chat import ChatError, Finished
from turnrail.protocols.body import Json, dumps, sse
from turnrail.protocols.protocol import ReplyInfo, openai_envelope

_NO_CHANCE = -9999.0
"""OpenAI's stand-in for minus infinity, which JSON cannot hold."""


class ChoicesEncoder:
    ID_PREFIX: ClassVar[str]
    WHOLE: ClassVar[str]
    CHUNK: ClassVar[str]

    def __init__(self, info: ReplyInfo, choices: int, include_usage: bool | None) -> None:
        self._info = info
        self._choices = choices
        self._include_usage = include_usage
        self._finished: list[Finished] = []
        self._head = {
            "id": self.ID_PREFIX + info.id,
            "object": self.CHUNK,
            "created": info.created,
            "model": info.model,
        }
        self._chunk_start = b"data: " + dumps(self._head)[:-1] + b',"choices":['

    def keep_alive(self) -> bytes:
        return b": keep-alive\n\n"

    def end(self) -> bytes:
        usage = sse({**self._head, "choices": [], "usage": _usage(self._finished)})
        return (usage if self._include_usage else b"") + b"data: [DONE]\n\n"

    def failure(self, error: ChatError) -> bytes:
        return sse(openai_envelope(error))

    def _whole(self, choices: list[Json], finished: Sequence[Finished]) -> Json:
        totals = {"usage": _usage(finished), "warnings": self._warnings(finished)}
        return {**self._head, "object": self.WHOLE, "choices": choices, **totals}

    def _chunk(self, choice: Json) -> bytes:
        return b"%b%b]}\n\n" % (self._chunk_start, dumps(choice))

    def _chunk_with(self, choice: Json, **fields: object) -> bytes:
        return sse({**self._head, "choices": [choice], **fields})

    def _last_chunk(self, choice: Json, finished: Finished) -> bytes:
        self._finished.append(finished)
        if len(self._finished) < self._choices:
            return self._chunk(choice)
        totals: Json = {"warnings": self._warnings(self._finished)}
        if self._include_usage is None:
            # A client that did not ask may index `choices[0]`, so usage gets no empty chunk of its own.
            totals["usage"] = _usage(self._finished)
        return self._chunk_with(choice, **totals)

    def _warnings(self, finished: Sequence[Finished]) -> list[str]:
        later = (warning for choice in finished for warning in choice.warnings)
        return list(dict.fromkeys([*self._info.warnings, *later]))


def finite(logprob: float) -> float:
    return logprob if logprob > _NO_CHANCE else _NO_CHANCE


def _usage(finished: Sequence[Finished]) -> Json:
    usages = [choice.usage for choice in finished]
    prompt = max((usage.prompt_tokens for usage in usages), default=0)
    completion = sum(usage.completion_tokens for usage in usages)
    return {
        "prompt_tokens": prompt,
        "completion_tokens": completion,
        "total_tokens": prompt + completion,
        # Later choices reuse what the first one read, which is not a saving on this request.
        "prompt_tokens_details": {"cached_tokens": min((usage.cached_tokens for usage in usages), default=0)},
        "completion_tokens_details": {"reasoning_tokens": sum(usage.reasoning_tokens for usage in usages)},
    }
