"""Tokenizing text that goes through no chat format."""

from turnrail.chat import Refusal
from turnrail.prompt.tokenizing import encode_markup, encode_texts
from turnrail.runtime.prepare import Preparer
from turnrail.vocabulary import unpack


def encode_raw(preparer: Preparer, text: str, limit: int, param: str, *, controls: bool = True) -> list[int]:
    """The ids, with none added around them. With `controls`, a control token's spelling is that token.

    Text of more than `limit` tokens may be refused. This blocks.
    """
    vocabulary = preparer.model.vocabulary
    with preparer.refusing_oversized(param):
        if not controls:
            (packed,) = encode_texts(vocabulary, vocabulary.spacing.apply([text]), limit)
            return unpack(packed).tolist()
        if spelling := vocabulary.find_unreadable(text):
            raise Refusal(f"{param}: the tokenizer has a token {spelling}, but the model does not", param)
        return encode_markup(vocabulary, text, limit)
