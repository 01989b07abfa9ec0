"""Reasoning that a client sends back inside an assistant's text, as `<think>Tides first.</think>At six.`"""

import re
from collections.abc import Sequence
from dataclasses import replace

from turnrail.chat import Message
from turnrail.prompt.conversation import ThinkMarkers

_USUAL_TAGS = ("<think>", "</think>")
"""Clients write these whatever the model's own markers are."""


def with_think_blocks_read(messages: Sequence[Message], think: ThinkMarkers) -> tuple[Message, ...]:
    own = think.open.strip(), think.close.strip()
    tags = [_USUAL_TAGS, own] if all(own) else [_USUAL_TAGS]
    openers = tuple(opener for opener, _ in tags)
    return tuple(
        _read(message, tags)
        if message.role == "assistant" and message.text.lstrip().startswith(openers)
        else message
        for message in messages
    )


def _read(message: Message, tags: list[tuple[str, str]]) -> Message:
    """Each closed block at the start is taken. One that is never closed stays text."""
    text, thoughts = message.text, [message.reasoning or ""]
    opener, closer = next(pair for pair in tags if text.lstrip().startswith(pair[0]))
    block = re.compile(rf"\s*{re.escape(opener)}(.*?){re.escape(closer)}(?:\s*\n)?", re.DOTALL)
    end = 0
    while found := block.match(text, end):
        thoughts.append(found[1])
        end = found.end()
    if not end:
        return message
    # A client may send the same reasoning in both places.
    reasoning = "\n\n".join(dict.fromkeys(filter(None, map(str.strip, thoughts))))
    return replace(message, content=(text[end:],), reasoning=reasoning or None)
