"""A reply's events as a chat completion, whole or in chunks."""

import codecs
from collections import defaultdict
from dataclasses import dataclass, field

from turnrail.chat import (
    ArgumentsDelta,
    CallEnd,
    CallStart,
    ChatRequest,
    Completion,
    Event,
    Finished,
    ReasoningDelta,
    ReplyCall,
    Started,
    TextDelta,
    Token,
)
from turnrail.protocols.body import Json
from turnrail.protocols.choices import ChoicesEncoder
from turnrail.protocols.free_text import FreeText
from turnrail.protocols.logprobs import finite, logprob_entries
from turnrail.protocols.protocol import ReplyInfo
from turnrail.vocabulary import Vocabulary

_Utf8 = codecs.getincrementaldecoder("utf-8")


@dataclass(slots=True)
class _Progress:
    """How far a streamed choice has got, and what it has yet to send."""

    said_anything: bool = False
    logprobs: list[Json] = field(default_factory=list)
    text_calls: dict[int, list[str]] = field(default_factory=dict)
    """The arguments of open calls to custom tools, whose input is sent once it is whole."""
    utf8: codecs.IncrementalDecoder = field(default_factory=lambda: _Utf8("replace"))


class ChatEncoder(ChoicesEncoder):
    ID_PREFIX = "chatcmpl-"
    WHOLE = "chat.completion"
    CHUNK = "chat.completion.chunk"

    def __init__(
        self,
        info: ReplyInfo,
        request: ChatRequest,
        vocabulary: Vocabulary,
        custom_tools: frozenset[str],
        choices: int,
        include_usage: bool | None,
    ) -> None:
        super().__init__(info, choices, include_usage)
        self._vocabulary = vocabulary
        self._custom_tools = custom_tools
        self._wants_logprobs = "logprobs" in request.sampling
        self._wants_trace = request.trace
        self._progress: defaultdict[int, _Progress] = defaultdict(_Progress)
        self._opened = False

    def event(self, choice: int, event: Event) -> bytes:
        progress = self._progress[choice]
        match event:
            case TextDelta():
                progress.said_anything = True
                return self._chunk(self._delta(choice, {"content": event.text}))
            case ReasoningDelta():
                return self._chunk(self._delta(choice, _reasoning(event.text)))
            case ArgumentsDelta() if event.index in progress.text_calls:
                progress.text_calls[event.index].append(event.text)
            case ArgumentsDelta():
                return self._call_chunk(choice, event.index, {"function": {"arguments": event.text}})
            case CallStart():
                progress.said_anything = True
                if event.name in self._custom_tools:
                    progress.text_calls[event.index] = []
                return self._call_chunk(choice, event.index, self._call(ReplyCall(event.id, event.name)))
            case CallEnd() if event.index in progress.text_calls:
                return self._input_chunk(choice, event.index)
            case Token():
                progress.logprobs += logprob_entries(event, self._vocabulary)
                if self._wants_trace:
                    traced = [self._traced(event, progress.utf8)]
                    return self._chunk({"index": choice, "delta": {}, "finish_reason": None, "trace": traced})
            case Started() if not self._opened:
                return self._open()
            case Finished():
                cut = b"".join([self._input_chunk(choice, index) for index in list(progress.text_calls)])
                last = self._delta(choice, {} if progress.said_anything else {"content": ""})
                return cut + self._last_chunk(last | {"finish_reason": event.reason}, event)
        return b""

    def _open(self) -> bytes:
        """Every choice at once, since OpenAI's stream helper fails on one that starts out of order."""
        self._opened = True
        roles = [self._delta(choice, {"role": "assistant"}) for choice in range(self._choices)]
        return b"".join([self._chunk_with(role, warnings=self._info.warnings) for role in roles])

    def _whole_choice(self, index: int, completion: Completion) -> Json:
        content = completion.text or (None if completion.calls else "")
        message: Json = {"role": "assistant", "content": content, "refusal": None}
        if completion.reasoning:
            message |= _reasoning(completion.reasoning)
        if completion.calls:
            message["tool_calls"] = [self._call(call) for call in completion.calls]
        reason = completion.finished.reason if completion.finished else None
        choice: Json = {"index": index, "message": message, "logprobs": None, "finish_reason": reason}
        if self._wants_logprobs:
            entries: list[Json] = []
            for token in completion.tokens:
                entries += logprob_entries(token, self._vocabulary)
            choice["logprobs"] = {"content": entries, "refusal": None}
        if self._wants_trace:
            utf8 = _Utf8("replace")
            choice["trace"] = [self._traced(token, utf8) for token in completion.tokens]
        return choice

    def _call(self, call: ReplyCall) -> Json:
        if call.name in self._custom_tools:
            custom = {"name": call.name, "input": FreeText().feed(call.arguments)}
            return {"id": call.id, "type": "custom", "custom": custom}
        return {
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": call.arguments},
        }

    def _delta(self, choice: int, delta: Json) -> Json:
        progress = self._progress[choice]
        logprobs = None
        if progress.logprobs:
            logprobs, progress.logprobs = {"content": progress.logprobs, "refusal": None}, []
        return {"index": choice, "delta": delta, "logprobs": logprobs, "finish_reason": None}

    def _call_chunk(self, choice: int, index: int, call: Json) -> bytes:
        return self._chunk(self._delta(choice, {"tool_calls": [{"index": index, **call}]}))

    def _input_chunk(self, choice: int, index: int) -> bytes:
        arguments = "".join(self._progress[choice].text_calls.pop(index))
        return self._call_chunk(choice, index, {"custom": {"input": FreeText().feed(arguments)}})

    def _traced(self, token: Token, utf8: codecs.IncrementalDecoder) -> Json:
        text = utf8.decode(self._vocabulary.tokens[token.id])
        traced = {"id": token.id, "text": text, "channel": token.channel, "forced": token.forced}
        return traced | {"logprob": finite(token.logprobs.logprob)} if token.logprobs else traced


def _reasoning(text: str) -> Json:
    return {"reasoning_content": text, "reasoning": text}
