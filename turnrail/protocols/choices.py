"""What chat and text completions share: a reply of indexed choices, whole or in chunks."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from turnrail.chat import ChatError, Completion, Event, Finished, fold
from turnrail.protocols.body import Json, dumps, sse
from turnrail.protocols.logprobs import confidence_field
from turnrail.protocols.protocol import ReplyInfo, openai_envelope


class ChoicesEncoder(ABC):
    ID_PREFIX: ClassVar[str]
    WHOLE: ClassVar[str]
    CHUNK: ClassVar[str]
    """These two are the `object` of a whole reply and of a chunk."""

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
        # Every chunk starts alike, so that part is serialized once.
        self._chunk_start = b"data: " + dumps(self._head)[:-1] + b',"choices":['

    def buffered(self, choices: Sequence[Sequence[Event]]) -> Json:
        completions = [fold(events) for events in choices]
        finished = [each.finished for each in completions if each.finished]
        written = [
            self._whole_choice(index, each) | confidence_field(each.finished)
            for index, each in enumerate(completions)
        ]
        totals = {"usage": _usage(finished), "warnings": self._warnings(finished)}
        return {**self._head, "object": self.WHOLE, "choices": written, **totals}

    def keep_alive(self) -> bytes:
        return b": keep-alive\n\n"

    def end(self) -> bytes:
        usage = sse({**self._head, "choices": [], "usage": _usage(self._finished)})
        return (usage if self._include_usage else b"") + b"data: [DONE]\n\n"

    def failure(self, error: ChatError) -> bytes:
        return sse(openai_envelope(error))

    @abstractmethod
    def _whole_choice(self, index: int, completion: Completion) -> Json: ...

    def _chunk(self, choice: Json) -> bytes:
        return b"%b%b]}\n\n" % (self._chunk_start, dumps(choice))

    def _chunk_with(self, choice: Json, **fields: object) -> bytes:
        return sse({**self._head, "choices": [choice], **fields})

    def _last_chunk(self, choice: Json, finished: Finished) -> bytes:
        self._finished.append(finished)
        choice = choice | confidence_field(finished)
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
