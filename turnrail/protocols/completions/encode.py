"""A reply's events as a text completion, whole or in chunks."""

from collections import Counter, defaultdict

from turnrail.chat import Completion, Event, Finished, Started, TextDelta, Token
from turnrail.protocols.body import Json
from turnrail.protocols.choices import ChoicesEncoder
from turnrail.protocols.completions.models import CompletionsBody
from turnrail.protocols.logprobs import finite
from turnrail.protocols.protocol import ReplyInfo
from turnrail.vocabulary import Vocabulary


class CompletionsEncoder(ChoicesEncoder):
    ID_PREFIX = "cmpl-"
    WHOLE = CHUNK = "text_completion"

    def __init__(self, info: ReplyInfo, body: CompletionsBody, vocabulary: Vocabulary, echo: str) -> None:
        super().__init__(info, body.n or 1, body.include_usage)
        self._vocabulary = vocabulary
        self._echo = echo
        self._wants_logprobs = body.logprobs is not None
        self._unsent: defaultdict[int, list[Token]] = defaultdict(list)
        self._offsets: Counter[int] = Counter()

    def event(self, choice: int, event: Event) -> bytes:
        match event:
            case TextDelta():
                return self._chunk(self._choice(choice, event.text, self._unsent.pop(choice, [])))
            case Token():
                self._unsent[choice].append(event)
            case Started() if self._echo:
                return self._chunk(self._choice(choice, self._echo, []))
            case Finished():
                return self._last_chunk(self._choice(choice, "", self._unsent.pop(choice, []), event), event)
        return b""

    def _whole_choice(self, index: int, completion: Completion) -> Json:
        return self._choice(index, self._echo + completion.text, completion.tokens, completion.finished)

    def _choice(self, index: int, text: str, tokens: list[Token], finished: Finished | None = None) -> Json:
        logprobs = self._logprobs(index, tokens) if self._wants_logprobs else None
        reason = finished.reason if finished else None
        return {"index": index, "text": text, "logprobs": logprobs, "finish_reason": reason}

    def _logprobs(self, choice: int, tokens: list[Token]) -> Json:
        columns: Json = {"tokens": [], "token_logprobs": [], "top_logprobs": [], "text_offset": []}
        for token in tokens:
            if token.logprobs is None or token.channel != "response":
                continue
            # Unlike chat, this route lists the sampled token even if it is not among the likeliest.
            listed = (*token.logprobs.top, (token.id, token.logprobs.logprob))
            top = {self._spelling(other): finite(logprob) for other, logprob in listed}
            columns["tokens"].append(self._spelling(token.id))
            columns["token_logprobs"].append(finite(token.logprobs.logprob))
            columns["top_logprobs"].append(top)
            columns["text_offset"].append(self._offsets[choice])
            # Offsets count characters, and each has one byte that is not a UTF-8 continuation byte.
            self._offsets[choice] += sum(byte & 0xC0 != 0x80 for byte in self._vocabulary.tokens[token.id])
        return columns

    def _spelling(self, token: int) -> str:
        data = self._vocabulary.tokens[token]
        try:
            return data.decode()
        except UnicodeDecodeError:
            # OpenAI's spelling of a piece of a character.
            return "bytes:" + "".join(f"\\x{byte:02x}" for byte in data)
