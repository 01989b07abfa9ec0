"""Putting written turns through a format's real grammar and parser, with no model.

A rehearsal has a vocabulary of single bytes and the model's control tokens. xgrammar takes up to a second
to index a real one, and what a grammar admits does not depend on how text is cut into tokens.
"""

from collections.abc import Sequence

import xgrammar

from turnrail.chat import Caps, ChatRequest, Completion, Mode, fold
from turnrail.derive.markup import as_tokenized
from turnrail.grammar.blueprint import build
from turnrail.grammar.demand import read_demand, share_out
from turnrail.grammar.matcher import Constraint, tokenizer_info
from turnrail.grammar.target import GrammarTarget
from turnrail.parsers.parser import ReplyParser
from turnrail.parsers.syntax import Syntax
from turnrail.prompt.conversation import Conversation, Writer
from turnrail.prompt.encoder import Block
from turnrail.vocabulary import Vocabulary

_TOKEN_LIMIT = 4096
_CONTEXT_BYTES = 40


class NotAdmitted(Exception):
    """The grammar refuses a turn. The message says where."""


class Rehearsal:
    def __init__(self, syntax: Syntax, writer: Writer) -> None:
        self._real = real = syntax.vocabulary
        self._writer = writer
        controls = {spelling: 256 + number for number, spelling in enumerate(real.controls)}
        tokens = [*(bytes([byte]) for byte in range(256)), *map(str.encode, controls)]
        self._vocabulary = Vocabulary(tokens, controls, lambda text: list(text.encode()))
        self.stops = [spelling for spelling, token in real.controls.items() if token in syntax.stop_ids]
        self._syntax = Syntax(syntax.format, self._vocabulary, [controls[stop] for stop in self.stops])
        self._target = GrammarTarget(self._syntax, Caps(), shielded=True)
        # The cache is for the vocabularies that are served.
        index = tokenizer_info.__wrapped__(self._vocabulary, self._syntax.stop_ids, shielded=True)
        self._compiler = xgrammar.GrammarCompiler(index, max_threads=1, enable_dynamic_compilation=True)

    def prompt(self, conversation: Conversation) -> str:
        """As the served writer makes it, with each control token as its spelling."""
        pieces = self._writer.write(conversation)
        segments = [
            s for piece in pieces for s in (piece.segments() if isinstance(piece, Block) else [piece])
        ]
        return as_tokenized(segments, self._real)

    def mode(self, prompt: str) -> Mode:
        return ReplyParser(self._syntax, self._vocabulary.encode_markup(prompt)).mode

    def play(self, request: ChatRequest, prompt: str, written: str, *, thinking: bool) -> Completion:
        """Follow `written` and a stop token through the grammar, then parse them."""
        prompt_ids = self._vocabulary.encode_markup(prompt)
        ids = [*self._vocabulary.encode_markup(written), self._syntax.stop_ids[0]]
        demand = read_demand(request, self._target.caps)
        mode = self.mode(prompt)
        budgets = share_out(_TOKEN_LIMIT, None, self._target.caps, thinking=thinking or mode == "think")
        self._follow(build(self._target, mode, demand, budgets).tag_text, ids)
        return fold(ReplyParser(self._syntax, prompt_ids, tools=demand.tools).feed(ids))

    def _follow(self, tag: str, ids: Sequence[int]) -> None:
        try:
            compiled = self._compiler.compile_structural_tag(tag)
        except RuntimeError as error:
            raise NotAdmitted(f"the grammar does not compile: {str(error).strip()[-200:]}") from error
        matcher = Constraint(tag, compiled, len(self._vocabulary)).matcher()
        for position, token in enumerate(ids):
            if not matcher.accept(token):
                admitted = self._vocabulary.decode(ids[:position])[-_CONTEXT_BYTES:]
                refused = self._vocabulary.decode(ids[position:])[:_CONTEXT_BYTES]
                place = f"after {admitted!r}" if admitted else "at the start"
                raise NotAdmitted(f"the grammar does not admit {refused!r} {place}")
