"""OpenAI's text completions: no chat format and no grammar."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from turnrail.chat import Completion, Event, Finished, Started, TextDelta, TextRequest, Token
from turnrail.protocols.body import Json
from turnrail.protocols.chat.models import OpenAIBody
from turnrail.protocols.choices import ChoicesEncoder, finite
from turnrail.protocols.constraints import Advice, Kind
from turnrail.protocols.protocol import DecodedRequest, ReplyInfo
from turnrail.protocols.reader import BodyReader
from turnrail.protocols.validation import (
    TokenCount,
    TokenId,
    TopLogprobs,
    invalid,
    stop_strings,
    unsupported,
)
from turnrail.vocabulary import Vocabulary


class _Body(OpenAIBody):
    HARMLESS = frozenset({"user"})
    INSTEAD: ClassVar[Advice] = {
        **OpenAIBody.INSTEAD,
        **dict.fromkeys((Kind.ANSWER, Kind.TOOLS), "this route has no grammar, so use /v1/chat/completions"),
    }

    prompt: str | list[TokenId] | list[str] | list[list[TokenId]]
    max_tokens: TokenCount | None = 16
    logprobs: TopLogprobs | None = None
    echo: bool | None = None
    best_of: int | None = None
    suffix: str | None = None


def decode(vocabulary: Vocabulary, raw: Json) -> DecodedRequest:
    reader = BodyReader()
    body = reader.read(_Body, raw)
    _check_supported(body)
    prompt = _prompt(body, vocabulary)
    request = TextRequest(
        prompt,
        body.max_tokens,
        stop_strings(body.stop, "stop"),
        body.sampling(body.logprobs),
        cache_salt=body.cache_salt,
        warnings=reader.warnings,
    )
    echo = "" if not body.echo else prompt if isinstance(prompt, str) else vocabulary.decode(prompt)
    encoder = partial(_Encoder, body=body, vocabulary=vocabulary, echo=echo)
    return DecodedRequest(request, encoder, bool(body.stream), body.n or 1)


def _check_supported(body: _Body) -> None:
    if body.suffix:
        raise unsupported("suffix", "not supported; write the model's own infill markers in the prompt")
    if body.best_of not in (None, 1, body.n):
        raise unsupported("best_of", "not supported; ask for `n` choices with `logprobs` and pick one")
    if body.echo and body.logprobs is not None:
        raise unsupported("echo", "log probabilities of the prompt are not available")


def _prompt(body: _Body, vocabulary: Vocabulary) -> str | tuple[int, ...]:
    prompt = body.prompt
    if isinstance(prompt, list) and prompt and not isinstance(prompt[0], int):
        if len(prompt) > 1:
            raise unsupported("prompt", "send one prompt a request; concurrent requests are batched")
        prompt = prompt[0]
    if not prompt:
        raise invalid("prompt", "must not be empty")
    if isinstance(prompt, str):
        return prompt
    ids = tuple(token for token in prompt if isinstance(token, int))
    if max(ids) >= len(vocabulary):
        raise invalid("prompt", f"the vocabulary has {len(vocabulary)} tokens, so {max(ids)} is none")
    return ids


class _Encoder(ChoicesEncoder):
    ID_PREFIX = "cmpl-"
    WHOLE = CHUNK = "text_completion"

    def __init__(self, info: ReplyInfo, body: _Body, vocabulary: Vocabulary, echo: str) -> None:
        choices = body.n or 1
        super().__init__(info, choices, body.include_usage)
        self._vocabulary = vocabulary
        self._echo = echo
        self._wants_logprobs = body.logprobs is not None
        self._unsent: list[list[Token]] = [[] for _ in range(choices)]
        self._offsets = [0] * choices

    def buffered(self, completions: Sequence[Completion]) -> Json:
        choices = [
            self._choice(index, self._echo + completion.text, completion.tokens, completion.finished)
            for index, completion in enumerate(completions)
        ]
        return self._whole(choices, [each.finished for each in completions if each.finished])

    def event(self, choice: int, event: Event) -> bytes:
        match event:
            case TextDelta():
                return self._chunk(self._choice(choice, event.text, self._take_unsent(choice)))
            case Token():
                self._unsent[choice].append(event)
            case Started() if self._echo:
                return self._chunk(self._choice(choice, self._echo, []))
            case Finished():
                return self._last_chunk(self._choice(choice, "", self._take_unsent(choice), event), event)
        return b""

    def _take_unsent(self, choice: int) -> list[Token]:
        tokens, self._unsent[choice] = self._unsent[choice], []
        return tokens

    def _choice(self, index: int, text: str, tokens: list[Token], finished: Finished | None = None) -> Json:
        logprobs = self._logprobs(index, tokens) if self._wants_logprobs else None
        reason = finished.reason if finished else None
        return {"index": index, "text": text, "logprobs": logprobs, "finish_reason": reason}

    def _logprobs(self, choice: int, tokens: list[Token]) -> Json:
        columns: Json = {"tokens": [], "token_logprobs": [], "top_logprobs": [], "text_offset": []}
        for token in tokens:
            if token.logprobs is None or token.channel != "response":
                continue
            top = {self._spelling(other): finite(logprob) for other, logprob in token.logprobs.top}
            columns["tokens"].append(self._spelling(token.id))
            columns["token_logprobs"].append(finite(token.logprobs.logprob))
            columns["top_logprobs"].append(top)
            columns["text_offset"].append(self._offsets[choice])
            self._offsets[choice] += sum(byte & 0xC0 != 0x80 for byte in self._vocabulary.tokens[token.id])
        return columns

    def _spelling(self, token: int) -> str:
        data = self._vocabulary.tokens[token]
        try:
            return data.decode()
        except UnicodeDecodeError:
            # OpenAI's spelling of a piece of a character.
            return "bytes:" + "".join(f"\\x{byte:02x}" for byte in data)
