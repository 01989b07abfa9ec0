"""Every tool result is put straight after its call, which is the only place where all formats can show it.

Agents trim, compact and interleave their histories, and cannot edit them when a server objects:

    call:a  user  result:a            ->   call:a  result:a  user
    call:a  call:b  result:a  ...     ->   call:a,b  result:a  ...
    user  result:z                    ->   user  [call:z]  result:z

The call in brackets is made up. Shown as a user's text, a tool's output would gain a user's authority.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from turnrail.chat import Call, Message
from turnrail.prompt.conversation import merged

_UNKNOWN_TOOL = "unknown_tool"


def with_results_after_calls(messages: Sequence[Message], warnings: list[str]) -> tuple[Message, ...]:
    placed: list[Message] = []
    known_ids: set[str | None] = set()
    # A call is shown again once at most, or many short results could each bring a copy of a long one.
    repeatable: dict[str | None, Call] = {}
    waiting: Sequence[Call] = ()
    orphan_ids: list[str] = []
    for is_assistant, group in groupby(messages, key=lambda message: message.role == "assistant"):
        run = list(group)
        if is_assistant:
            placed += _with_calls_last(run)
            waiting = placed[-1].calls
            known_ids.update(call.id for call in waiting)
            repeatable.update((call.id, call) for call in waiting)
            continue
        answering = _answering(run, waiting, known_ids)
        placed += [message for position, message in enumerate(run) if position in answering]
        for position, message in enumerate(run):
            if position in answering:
                continue
            if message.role == "tool":
                made_up = Call(message.call_id or "", message.name or _UNKNOWN_TOOL, "{}")
                placed.append(Message("assistant", calls=(repeatable.pop(message.call_id, made_up),)))
                orphan_ids.append(made_up.id)
            placed.append(message)
    if orphan_ids:
        warnings.append(
            f"messages: the result for '{orphan_ids[0][:128]}' answers no call of the turn before it, "
            "so the model is shown a call ahead of each such result"
        )
    return tuple(placed)


def _with_calls_last(run: list[Message]) -> Iterator[Message]:
    """Of the assistant's messages in a row, those from the first call on are one turn."""
    first = next((position for position, message in enumerate(run) if message.calls), len(run) - 1)
    yield from run[:first]
    yield merged(run[first:])


def _answering(run: list[Message], waiting: Sequence[Call], known_ids: set[str | None]) -> set[int]:
    """The positions of the results that answer a waiting call.

    Some clients mangle ids, so a result takes a spare call by its order, unless it is clearly another's.
    """
    unanswered = Counter[str | None](call.id for call in waiting)
    names = {None, *(call.name for call in waiting)}
    by_id: list[int] = []
    by_order: list[int] = []
    for position, message in enumerate(run):
        if message.role != "tool":
            continue
        if unanswered[message.call_id]:
            unanswered[message.call_id] -= 1
            by_id.append(position)
        elif message.call_id not in known_ids and (message.call_id or message.name in names):
            by_order.append(position)
    return {*by_id, *by_order[: unanswered.total()]}
