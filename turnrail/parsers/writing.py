"""Writing calls from their description, for a template that drops earlier calls."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from turnrail.parsers.description import HOLES, Calls


@dataclass(frozen=True)
class WrittenCall:
    """A call whose texts are already escaped, so that none of them spells a control token."""

    name: str
    arguments: Mapping[str, Any]
    id: str = ""


def write_calls(calls: Calls, written: Sequence[WrittenCall]) -> str:
    """The calls as the model writes them, under the first head and with indexes from zero.

    The result starts with the newlines that pad `open`, which belong there only after text. Where a turn
    holds one call at most, each call gets its own `open` and `close`, on a line of its own.
    """
    texts = [_write_call(calls, call, index) for index, call in enumerate(written)]
    if texts and calls.separator is not None:
        texts = [calls.separator.join(texts)]
    return "\n".join(calls.open + calls.first + text + calls.close for text in texts)


def _write_call(calls: Calls, call: WrittenCall, index: int) -> str:
    fillings = {"name": call.name, "id": call.id or f"call{index:05}", "index": str(index)}

    def filled(marker: str) -> str:
        return HOLES.sub(lambda hole: fillings[hole[1]], marker)

    return filled(calls.heads[0]) + calls.arguments.write(call.arguments) + filled(calls.trailer) + calls.tail
