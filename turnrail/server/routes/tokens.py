"""`/tokenize` and `/detokenize`. vLLM and llama-server name the fields differently, and both are served."""

from collections.abc import Sequence
from functools import cache, partial

from starlette.routing import Route

from turnrail.protocols.body import Json
from turnrail.protocols.chat.decode import decode_chat
from turnrail.protocols.protocol import openai_envelope
from turnrail.protocols.reader import BodyReader
from turnrail.protocols.validation import BodyModel, TokenId, check_token_ids, invalid, needed, validate
from turnrail.runtime.prepare import COUNTED_EXCESS, Preparer
from turnrail.runtime.raw_text import encode_raw
from turnrail.server.gateway import Gateway
from turnrail.vocabulary import Vocabulary

_MOST_TOKENS = 1 << 20
"""Fewer than are counted, since here each one is written out, perhaps with its text."""


class _Switches(BodyModel):
    add_special_tokens: bool | None = None
    add_special: bool | None = None
    return_token_strs: bool | None = None
    with_pieces: bool | None = None

    def framed(self, *, by_default: bool) -> bool:
        """Whether to add what the tokenizer puts around a text, such as a BOS token."""
        stated = {self.add_special_tokens, self.add_special} - {None}
        if len(stated) > 1:
            raise invalid("add_special", "disagrees with add_special_tokens")
        return True in stated if stated else by_default


class _TextBody(_Switches):
    HARMLESS = frozenset({"model"})

    prompt: str | None = None
    content: str | None = None
    parse_special: bool | None = None


class _TokensBody(BodyModel):
    HARMLESS = frozenset({"model"})

    tokens: list[TokenId] | None = None


def routes(gateway: Gateway) -> list[Route]:
    return [
        gateway.computing("/tokenize", partial(_tokenized, gateway.service), openai_envelope),
        gateway.computing("/detokenize", partial(_detokenized, gateway.service), openai_envelope),
    ]


def _tokenized(preparer: Preparer, raw: Json) -> Json:
    vocabulary, switches = preparer.model.vocabulary, validate(_Switches, raw)
    ids, warnings = (_text_ids if raw.get("messages") is None else _chat_ids)(preparer, raw)
    if switches.framed(by_default=raw.get("prompt") is not None):
        ids = vocabulary.framing.apply(ids)
    return {
        "count": len(ids),
        "max_model_len": preparer.context_length,
        "tokens": _pieces(ids, vocabulary) if switches.with_pieces else ids,
        "token_strs": [vocabulary.decode([token]) for token in ids] if switches.return_token_strs else None,
        "warnings": warnings,
    }


def _detokenized(preparer: Preparer, raw: Json) -> Json:
    vocabulary, reader = preparer.model.vocabulary, BodyReader()
    body = reader.read(_TokensBody, raw)
    if reader.warnings:
        # As on llama-server, no ids have no text. But an unread field may well have held them.
        needed(body.tokens, "tokens")
    ids = body.tokens or []
    if len(ids) > _limit(preparer):
        raise invalid("tokens", f"at most {_limit(preparer)} are allowed")
    check_token_ids(ids, "tokens", len(vocabulary))
    text = vocabulary.decode(ids)
    # vLLM takes back the space that SentencePiece puts before a text, and llama-server leaves it.
    prompt = text if vocabulary.spacing.prefix == "never" else text.removeprefix(" ")
    return {"prompt": prompt, "content": text, "warnings": reader.warnings}


def _limit(preparer: Preparer) -> int:
    return max(_MOST_TOKENS, preparer.context_length + COUNTED_EXCESS)


def _text_ids(preparer: Preparer, raw: Json) -> tuple[list[int], Sequence[str]]:
    reader = BodyReader()
    body = reader.read(_TextBody, raw)
    param, text = ("content", body.content) if body.prompt is None else ("prompt", body.prompt)
    if body.content not in (None, text):
        raise invalid("content", "differs from prompt; state only one")
    if reader.warnings:
        # As on llama-server, no text has no tokens. But an unread field may well have held the text.
        needed(text, "prompt")
    ids = encode_raw(preparer, text or "", _limit(preparer), param, controls=body.parse_special is not False)
    return ids, reader.warnings


def _chat_ids(preparer: Preparer, raw: Json) -> tuple[list[int], Sequence[str]]:
    for name in ("prompt", "content"):
        if raw.get(name) is not None:
            raise invalid(name, "state either this or messages")
    request = decode_chat({name: value for name, value in raw.items() if name not in _Switches.model_fields})
    prompt = preparer.render(request, _limit(preparer))
    return prompt.packed.tolist(), (*request.warnings, *prompt.warnings)


def _pieces(ids: Sequence[int], vocabulary: Vocabulary) -> list[Json]:
    @cache
    def piece(token: int) -> Json:
        data = vocabulary.tokens[token]
        try:
            return {"id": token, "piece": data.decode()}
        except UnicodeDecodeError:
            return {"id": token, "piece": list(data)}

    return list(map(piece, ids))
