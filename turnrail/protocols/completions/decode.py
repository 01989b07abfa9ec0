"""A text completion body, read into a request."""

from functools import partial

from turnrail.chat import TextRequest
from turnrail.protocols.body import Json
from turnrail.protocols.chat.decode import read_response_format
from turnrail.protocols.completions.encode import CompletionsEncoder
from turnrail.protocols.completions.models import CompletionsBody
from turnrail.protocols.protocol import DecodedRequest
from turnrail.protocols.reader import BodyReader
from turnrail.protocols.settle import settled_answer
from turnrail.protocols.validation import invalid, stop_strings, unknown_token, unsupported
from turnrail.vocabulary import Vocabulary


def decode(raw: Json, vocabulary: Vocabulary) -> DecodedRequest[TextRequest]:
    reader = BodyReader()
    body = reader.read(CompletionsBody, raw)
    _check_supported(body)
    prompt = _prompt(body, vocabulary)
    request = TextRequest(
        prompt,
        body.max_tokens,
        stop_strings(body.stop, "stop"),
        body.sampling(body.logprobs),
        answer=settled_answer(body.answer(read_response_format(body.response_format))),
        confidence=bool(body.confidence),
        cache_salt=body.cache_salt,
        warnings=reader.warnings,
    )
    echo = ""
    if body.echo:
        echo = prompt if isinstance(prompt, str) else vocabulary.decode(prompt)
    encoder = partial(CompletionsEncoder, body=body, vocabulary=vocabulary, echo=echo)
    return DecodedRequest(request, encoder, body.model, bool(body.stream), body.n or 1)


def _check_supported(body: CompletionsBody) -> None:
    if body.suffix:
        raise unsupported("suffix", "not supported; write the model's own infill markers in the prompt")
    if body.best_of not in (None, 1, body.n):
        raise unsupported("best_of", "not supported; ask for `n` choices with `logprobs` and pick one")
    if body.echo and body.logprobs is not None:
        raise unsupported("echo", "log probabilities of the prompt are not available")


def _prompt(body: CompletionsBody, vocabulary: Vocabulary) -> str | tuple[int, ...]:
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
        raise unknown_token("prompt", max(ids), len(vocabulary))
    return ids
