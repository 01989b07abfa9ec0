"""Log probabilities as OpenAI's protocols write them, and confidences as every protocol does."""

from dataclasses import asdict

from turnrail.chat import Finished, Token
from turnrail.protocols.body import Json
from turnrail.vocabulary import Vocabulary

_NO_CHANCE = -9999.0
"""OpenAI's stand-in for minus infinity, which JSON cannot hold."""


def finite(logprob: float) -> float:
    return logprob if logprob > _NO_CHANCE else _NO_CHANCE


def logprob_entries(token: Token, vocabulary: Vocabulary) -> list[Json]:
    """The token's entry, or none if it is not part of the reply's text."""
    if token.logprobs is None or token.channel != "response":
        return []
    top = [_scored(vocabulary.tokens[other], logprob) for other, logprob in token.logprobs.top]
    return [_scored(vocabulary.tokens[token.id], token.logprobs.logprob) | {"top_logprobs": top}]


def confidence_field(finished: Finished | None) -> Json:
    """To be merged into a reply. It is empty unless the request asked for it."""
    if finished is None or finished.confidence is None:
        return {}
    return {"confidence": [asdict(value) for value in finished.confidence]}


def _scored(data: bytes, logprob: float) -> Json:
    return {"token": data.decode(errors="replace"), "logprob": finite(logprob), "bytes": list(data)}
