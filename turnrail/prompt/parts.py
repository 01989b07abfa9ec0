"""Content that a template is handed as a list of parts, as any with an image must be."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from turnrail.chat import Image, Message
from turnrail.prompt.conversation import paired

IMAGE_PART = {"type": "image"}

_IMAGE_FOLLOWS = "[image shown after the results]"
_IMAGES_OF_RESULTS = "The images in these tool results:\n"


def last_text(fields: dict[str, Any]) -> str:
    """The text that ends a message, whether its content is a string or parts."""
    content = fields["content"] or ""
    return content if isinstance(content, str) else content[-1].get("text", "")


def with_text_added(fields: dict[str, Any], text: str, *, trimming: bool = False) -> dict[str, Any]:
    content, last = fields["content"] or "", last_text(fields)
    ending = (last.rstrip() if trimming else last) + text
    if isinstance(content, str):
        return fields | {"content": ending}
    before = content[:-1] if "text" in content[-1] else content
    return fields | {"content": [*before, {"type": "text", "text": ending}]}


def with_images_after_results(messages: Sequence[Message]) -> Iterator[Message]:
    """Each result says where its images went, and they keep their order."""
    for is_result, group in groupby((message for message, _ in paired(messages)), lambda m: m.role == "tool"):
        run = list(group)
        images = [part for message in run for part in message.content if isinstance(part, Image)]
        if not (is_result and images):
            yield from run
            continue
        for result in run:
            parts = (part if isinstance(part, str) else _IMAGE_FOLLOWS for part in result.content)
            yield replace(result, content=tuple(parts))
        yield Message("user", (_IMAGES_OF_RESULTS, *images), beside_results=True)
