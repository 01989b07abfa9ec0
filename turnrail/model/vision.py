"""Finding out whether a model can be shown images, from its files alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from turnrail.chat import ChatRequest, Image, Message, Refusal
from turnrail.images.picture import Picture
from turnrail.model.binding import BoundFormat
from turnrail.model.folder import processor_settings
from turnrail.model.processor import Processor
from turnrail.model.source import ModelUnusable
from turnrail.prompt.conversation import Source, Unwritable
from turnrail.prompt.images import Gallery, Layout
from turnrail.prompt.renderer import Prompt

_IMAGE_KEYS = ("image_processor", "image_processor_type", "media_proc_cfg")


@dataclass(frozen=True)
class Vision:
    layout: Layout | None = None
    problem: str | None = None
    """Why a model that has an image processor has no layout."""


def find_vision(folder: Path, chat: BoundFormat) -> Vision:
    try:
        settings = processor_settings(folder)
        if not any(key in settings for key in _IMAGE_KEYS):
            return Vision()
        layout = _layout(folder, chat, settings)
        question_about(Picture("trial", b"", b"", "", 640, 480), "What is this?", chat, layout)
    except (ModelUnusable, Unwritable, Refusal) as error:
        return Vision(problem=str(error).removesuffix("."))
    return Vision(layout)


def question_about(picture: Picture, text: str, chat: BoundFormat, layout: Layout) -> Prompt:
    """A prompt with which to try the template or an engine."""
    request = ChatRequest((Message("user", (Image(picture.param), text)),))
    gallery = Gallery(layout, chat.syntax.vocabulary, {picture.param: picture})
    return chat.renderer.render(request, continue_by_default=False, token_limit=1 << 20, gallery=gallery)


def _layout(folder: Path, chat: BoundFormat, settings: Mapping[str, Any]) -> Layout:
    traits, vocabulary = chat.renderer.writer.traits, chat.syntax.vocabulary
    if not traits.images:
        raise Unwritable(f"the format '{chat.name}' has no place for images")
    if traits.own_layout:
        return traits.own_layout(Source(vocabulary), settings)
    try:
        return Processor(folder, vocabulary)
    except Unwritable:
        raise
    except Exception as error:  # transformers raises errors of many kinds, some of many lines.
        reason = " ".join(str(error).split()).partition(". ")[0]
        raise Unwritable(f"its image processor cannot be used: {reason}") from error
