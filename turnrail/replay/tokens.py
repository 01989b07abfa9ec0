"""Recorded ids through the mask, the matcher and the parser."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from turnrail.chat import ChatRequest, Completion, Event, fold
from turnrail.grammar.matcher import Matcher
from turnrail.runtime.prepare import Prepared, Preparer
from turnrail.runtime.reply import CheckedReply
from turnrail.vocabulary import Vocabulary

_CONTEXT_TOKENS = 24
_ALLOWED_SHOWN = 12


@dataclass(frozen=True)
class Replay:
    prepared: Prepared
    events: list[Event]
    """What the ids up to any fault parse to."""
    terminated: bool
    rejected_at: int | None = None
    problem: str | None = None
    """A token that the grammar refuses, or a value that fails the final check."""

    @property
    def accepted(self) -> bool:
        return self.problem is None

    @property
    def completion(self) -> Completion:
        return fold(self.events)


def replay_blocking(
    preparer: Preparer, request: ChatRequest, token_ids: Sequence[int], *, portable: bool = False
) -> Replay:
    prepared = preparer.prepare(request, portable=portable)
    matcher, vocabulary = preparer.compile(prepared).matcher(), preparer.model.vocabulary
    reply = CheckedReply(replace(prepared, max_tokens=len(token_ids)))
    rejected_at = problem = None
    for position, token in enumerate(token_ids):
        if objection := _advance(matcher, token, vocabulary):
            before = vocabulary.decode(token_ids[max(0, position - _CONTEXT_TOKENS) : position])
            problem = f"Token {position}, {_named(token, vocabulary)}, after {before!r}, {objection}"
        elif not reply.over:
            reply.take(token)
            if reply.unchecked and (failure := reply.check()):
                problem = f"At token {position}: {failure.message}"
        if problem:
            rejected_at = position
            break
    return Replay(prepared, reply.finish(), matcher.terminated and problem is None, rejected_at, problem)


def _advance(matcher: Matcher, token: int, vocabulary: Vocabulary) -> str | None:
    """Accept the token, or say why not."""
    if matcher.terminated:
        return "follows the stop token"
    if not 0 <= token < len(vocabulary):
        return "is not in the vocabulary"
    word, bit = divmod(token, 32)
    if matcher.bitmask()[word] >> bit & 1:
        return None if matcher.accept(token) else "is in the mask, but the matcher rejects it"
    allowed = np.flatnonzero(matcher.allowed()).tolist()
    free = len(allowed) > len(vocabulary) // 2
    # Show control tokens first and then the longest, since those tell most about where the grammar stands.
    shown = sorted(
        [token for token in allowed if not free or token in vocabulary.control_ids],
        key=lambda token: (token not in vocabulary.control_ids, -len(vocabulary.tokens[token].strip())),
    )[:_ALLOWED_SHOWN]
    names = [_named(token, vocabulary) for token in shown]
    if rest := len(allowed) - len(shown):
        names.append("ordinary text" if free else f"{rest} more")
    return f"is not allowed. Allowed there: {', '.join(names)}"


def _named(token: int, vocabulary: Vocabulary) -> str:
    if not 0 <= token < len(vocabulary):
        return f"id {token}"
    text = vocabulary.decode([token])
    return f"{text if token in vocabulary.control_ids else repr(text)} (id {token})"
