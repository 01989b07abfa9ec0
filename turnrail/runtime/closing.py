"""`close_at_limit`: finding tokens that finish a reply which the token limit has cut."""

import random
from collections.abc import Sequence
from time import thread_time

from turnrail.runtime.engines.base import Job
from turnrail.runtime.missing_keys import MissingKeys
from turnrail.runtime.prepare import Prepared
from turnrail.runtime.reply import CheckedReply

_MOST_TOKENS = 4096
_SECONDS = 10.0
"""Processor time for all attempts together."""

CLOSED = (
    "close_at_limit: the token limit cut this reply short, and the server closed it. "
    "Any required value that the model had not reached is a placeholder."
)
NOT_CLOSED = "close_at_limit: the server found no valid way to close this reply, so it ends where it was cut."


def find_closing(prepared: Prepared, job: Job, ids: Sequence[int]) -> list[int] | None:
    """Tokens that end the reply `ids` and pass the final check. `job` wrote the reply's end. This blocks.

    Each closing is tried on a reply of its own, so one that fails leaves no trace in the client's.
    """
    deadline = thread_time() + _SECONDS
    written_by_job = ids[len(job.prompt_ids) - len(prepared.prompt_ids) :]
    for attempt in range(1 + prepared.blueprint.target.caps.resamples):
        walker = job.walker(prepared.syntax.vocabulary, random.Random(attempt))
        walker.catch_up(written_by_job)
        missing_keys = MissingKeys(prepared, ids)
        closing = walker.close_all(_MOST_TOKENS, deadline - thread_time(), missing_keys.after)
        if closing is None or _passes(prepared, [*ids, *closing]):
            return closing
    return None


def _passes(prepared: Prepared, ids: Sequence[int]) -> bool:
    reply = CheckedReply(prepared)
    for token in ids:
        reply.take(token)
        if reply.unchecked and reply.check():
            return False
        if reply.over:
            return True
    return False
