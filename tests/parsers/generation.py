"""A description's grammar and parser side by side, on a vocabulary of bytes and a few longer tokens."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import xgrammar

from tests.support.requests import chat
from turnrail.chat import Caps, fold
from turnrail.grammar.blueprint import build
from turnrail.grammar.demand import Budgets, read_demand
from turnrail.grammar.matcher import Constraint, tokenizer_info
from turnrail.grammar.target import GrammarTarget
from turnrail.grammar.walker import Exits, Walker
from turnrail.parsers.parser import ReplyParser
from turnrail.parsers.syntax import Syntax
from turnrail.parsers.validation import validate
from turnrail.vocabulary import Vocabulary

# Whole markers as ordinary tokens, so that a random walk often tries to write them.
LURES = [
    "<think>",
    "</think>",
    "<tool_call>",
    "\n",
    '{"name": "',
    "nope",
    "tide",
    '", "parameters": ',
    "{}",
    "}",
    "[tide(",
]


def with_calls(format, **fields):
    return replace(format, calls=replace(format.calls, **fields))


def syntax_of(format, lures=()):
    spellings = [*format.controls, *format.stops]
    ordinary = [
        *(bytes([byte]) for byte in range(256)),
        *(lure.encode() for lure in dict.fromkeys([*LURES, *lures]) if lure not in spellings),
    ]
    controls = {spelling: len(ordinary) + number for number, spelling in enumerate(spellings)}
    tokens = ordinary + [spelling.encode() for spelling in spellings]
    return Syntax(format, Vocabulary(tokens, controls, lambda text: list(text.encode())))


@cache
def target_of(format, shielded, lures=()):
    syntax = syntax_of(format, lures)
    validate(syntax)
    return GrammarTarget(syntax, Caps(), shielded=shielded)


class Generation:
    """The grammar and the parser of one request, with thinking on where the format has it."""

    def __init__(self, format, shielded, cue="", *, lures=(), continued=False, **fields):
        target = target_of(format, shielded, lures)
        self.syntax, self.vocabulary = target.syntax, target.syntax.vocabulary
        self.request = chat(**fields)
        self.demand = read_demand(self.request, target.caps)
        self.prompt = self.vocabulary.encode_markup("".join(format.cues[:1]) + cue)
        self.budgets = Budgets(think=64, preamble=16)
        self.begin(build(target, self.parser().mode, self.demand, self.budgets, continued))

    def begin(self, blueprint):
        self.blueprint = blueprint
        info = tokenizer_info(self.vocabulary, self.syntax.stop_ids, shielded=blueprint.target.shielded)
        compiled = xgrammar.GrammarCompiler(info, max_threads=1).compile_structural_tag(blueprint.tag_text)
        self.constraint = Constraint(blueprint.tag_text, compiled, len(self.vocabulary))

    def parser(self):
        return ReplyParser(self.syntax, self.prompt, tools=self.demand.tools, answer=bool(self.demand.answer))

    def ids(self, markup):
        return [*self.vocabulary.encode_markup(markup), self.syntax.stop_ids[0]]

    def long_ids(self, markup):
        """The same reply in the longest tokens, which run across the edges of markers."""
        ordinary = self.vocabulary.tokens[: min(self.vocabulary.control_ids)]
        longest = re.compile(b"|".join(map(re.escape, sorted(ordinary, key=len, reverse=True))))
        ids = []
        for piece in self.vocabulary.split_markup(markup):
            ids += map(ordinary.index, longest.findall(piece.encode())) if isinstance(piece, str) else [piece]
        return [*ids, self.syntax.stop_ids[0]]

    def masks_admit(self, ids):
        matcher = self.constraint.matcher()
        return all(matcher.allowed()[token] and matcher.accept(token) for token in ids)

    def admits(self, markup):
        return all(map(self.constraint.matcher().accept, self.ids(markup)))

    def read(self, markup):
        assert self.admits(markup)
        return fold(self.parser().feed(self.ids(markup)))

    def walk(self, rng):
        """Random ids to a stop token, or None if they run on."""
        matcher, ids = self.constraint.matcher(), []
        while not matcher.terminated and len(ids) < 150:
            allowed = np.flatnonzero(matcher.allowed()).tolist()
            lures = [token for token in allowed if token > 255]
            ids.append(rng.choice(lures if lures and rng.random() < 0.9 else allowed))
            assert matcher.accept(ids[-1])
        return ids if matcher.terminated else None

    def walker(self, rng):
        exits = Exits(self.syntax.stop_ids, self.syntax.closers, (), ())
        return Walker(self.constraint.matcher(), self.vocabulary, exits, rng)

    def closed_walk(self, rng):
        """Some random ids, and then a short way to a stop token."""
        walker = self.walker(rng)
        for _ in range(rng.randrange(40)):
            if not walker.matcher.terminated:
                allowed = np.flatnonzero(walker.matcher.allowed()).tolist()
                lures = [token for token in allowed if token > 255 or token in b' \n"[]{}']
                assert walker.push(rng.choice(lures if lures and rng.random() < 0.9 else allowed))
        return walker.close_all(1000, float("inf"))


both_grammars = pytest.mark.parametrize("shielded", [True, False], ids=["shielded", "portable"])
