"""Counted strings steer xgrammar's cached masks with lookaheads. Those masks must agree with its parser."""

import itertools
import json

import numpy as np
import pytest

from tests.support import folders
from turnrail.grammar.ebnf import literal
from turnrail.grammar.scalars.conditions import StringLimits
from turnrail.grammar.scalars.counting import LONGEST_TOKEN
from turnrail.grammar.scalars.spelling import Quotes
from turnrail.grammar.scalars.strings import string_fragment
from turnrail.runtime.compiler import Compiler
from turnrail.vocabulary import Vocabulary

SINGLE = Quotes("'", python=True, multiline=True)
OPENERS = {True: b'"', False: b"", SINGLE: b"'"}
PIECES = ["a", "é", '"', "'", "\\", "n", "<", "|", "/", "\n", ",", "1"]
WORDS = [
    *("".join(pair) for pair in itertools.product(PIECES, repeat=2)),
    *(
        "a" * count + tail
        for count in (3, 14, 15, 16, 17, 18, 40, 256)
        for tail in ("", '",', "',", "\n<", "<|", "1")
    ),
    *("p>" + "a" * count for count in (0, 15, 16, 17)),
]
TOKENS = [*(bytes([byte]) for byte in range(256)), *(word.encode() for word in WORDS), b"a" * 16 + b"\xc3"]


@pytest.fixture(scope="module")
def compiler():
    """One for all the cases, so that masks shared between grammars are tested too."""
    controls = {"<|a|>": len(TOKENS), "<|end|>": len(TOKENS) + 1}
    vocabulary = Vocabulary([*TOKENS, *map(str.encode, controls)], controls, lambda text: list(text.encode()))
    return Compiler(vocabulary, (controls["<|end|>"],), shielded=True)


@pytest.mark.parametrize("quoted", [True, False, SINGLE], ids=["json", "raw", "python"])
@pytest.mark.parametrize("forbidden", [(), ("<|", "\n</p>")])
@pytest.mark.parametrize(
    "limits",
    [
        StringLimits(),
        StringLimits(0, 20),
        StringLimits(30, 300),
        StringLimits(40),
        StringLimits(0, LONGEST_TOKEN + 20),
        StringLimits(patterns=("^[a-z]{1,40}$",)),
    ],
)
def test_a_mask_holds_exactly_the_tokens_that_parse(compiler, limits, quoted, forbidden):
    fragment = string_fragment(limits, quoted=quoted, forbidden=forbidden)
    follower = literal(",1" if quoted else "\n</p>")
    source = fragment.rules.source(f"{fragment.expression} {follower}")
    tag = json.dumps({"type": "structural_tag", "format": {"type": "grammar", "grammar": source}})
    constraint, most = compiler.compile(tag, "tools"), limits.max_length or 40
    lengths = {0, 15, 19, 20, 29, *(most - left for left in (0, 1, 15, 16, 17, 18, 256) if left <= most)}
    for length, tail in itertools.product(lengths, [b"", b"<", b"</", b"\xc3"]):
        matcher = constraint.matcher()
        if not matcher.accept_text(OPENERS[quoted] + b"a" * length + tail):
            assert tail or length > most, length
            continue
        allowed, parsed = np.flatnonzero(matcher.allowed()).tolist(), []
        for token in range(len(TOKENS) + 1):
            if matcher.accept(token):
                matcher.rollback(1)
                parsed.append(token)
        assert allowed == parsed, (length, tail)
        assert allowed
        assert len(TOKENS) not in allowed


@pytest.mark.parametrize("name", ["kimi_k3", "qwen3_5", "glm5_3", "deepseek_v4", "gpt_oss"])
@pytest.mark.slow
def test_no_token_is_longer_than_a_counter_assumes(name):
    assert max(map(len, folders.model(name).vocabulary.tokens)) <= LONGEST_TOKEN
