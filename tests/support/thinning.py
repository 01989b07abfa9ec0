"""Each format on a small part of its vocabulary, for tests in which the ids themselves do not matter.

A mask that is new takes time in proportion to the vocabulary, and most masks in a test are new.
"""

import re
from dataclasses import replace
from functools import cache

from tests.support.folders import model as whole_model
from turnrail.grammar.walker import byte_tokens
from turnrail.model.folder import Folder
from turnrail.model.loading import describe_model
from turnrail.vocabulary import Vocabulary

COMMON_TOKENS = 4000
_MARKUP = re.compile(rb'[<>="{}\[\]\\\n]')


@cache
def thinned(name, *, markup=False):
    """The model with only its commonest tokens, its bytes and its controls.

    With `markup` it also keeps whitespace, and each token that may span the edge of a marker or of a JSON
    value, such as `">` or `=title`. A written reply then crosses those edges as in the whole vocabulary.
    """
    model = whole_model(name)
    vocabulary, new_ids = _thinned_vocabulary(model.vocabulary, markup)
    files = Folder.read(model.files)
    files = replace(
        files,
        config=files.config | {"eos_token_id": None},
        generation_config=files.generation_config | {"eos_token_id": [new_ids[end] for end in model.end_ids]},
    )
    return describe_model(model.name, files.path, files, vocabulary, model.chat.name)


@cache
def _thinned_vocabulary(real, markup):
    """The vocabulary, and the id that it gives each real token that it keeps."""
    single = byte_tokens(real)
    kept = {*range(COMMON_TOKENS), *single.values(), *real.control_ids}
    if markup:
        kept.update(token for token, data in enumerate(real.tokens) if _bears_on_markup(data))
    new_ids = {token: position for position, token in enumerate(sorted(kept))}

    def encode(text):
        """As the real vocabulary cuts it, with the tokens that were left out spelled in bytes."""
        ids = []
        for token in real.encode(text):
            pieces = [token] if token in new_ids else [single[byte] for byte in real.tokens[token]]
            ids += [new_ids[piece] for piece in pieces]
        return ids

    controls = {spelling: new_ids[token] for spelling, token in real.controls.items()}
    return Vocabulary([real.tokens[token] for token in new_ids], controls, encode), new_ids


def _bears_on_markup(token):
    return _MARKUP.search(token) is not None or token.decode(errors="replace").isspace()
