"""A server's settings into a recording, and a recording's settings into a command's options."""

import json
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from turnrail.chat import Caps, ChatRequest
from turnrail.cli.options import ModelOptions
from turnrail.cli.terminal import CommandError
from turnrail.model.overrides import GivenDescription, GivenTemplate
from turnrail.protocols.chat.to_body import chat_body
from turnrail.replay.recording import Recording, RecordingError, settings_fields
from turnrail.runtime.service import Service


def as_recording(path: Path, stored: dict[str, Any]) -> Recording:
    try:
        return Recording.read(stored)
    except RecordingError as error:
        raise CommandError(f"{path}: {error}.") from None


def with_recorded_settings(stated: ModelOptions, recording: Recording) -> ModelOptions:
    """The flags that were given, and the recording's settings for the rest."""
    known = {cap.name for cap in fields(Caps)}
    return ModelOptions(
        model=recording.model if stated.model is None else stated.model,
        format=stated.format or _format(recording),
        template=stated.template or _template(recording),
        context_length=stated.context_length or recording.context_length,
        continue_assistant=stated.continue_assistant and recording.continue_assistant,
        exact_max_tokens=stated.exact_max_tokens,
        caps={name: value for name, value in recording.caps.items() if name in known} | dict(stated.caps),
        image_limits=stated.image_limits,
    )


def _format(recording: Recording) -> str | GivenDescription | None:
    if recording.format_description is None:
        return recording.format
    return GivenDescription("format_description", json.dumps(recording.format_description), prove=False)


def _template(recording: Recording) -> GivenTemplate | None:
    text = recording.chat_template
    return None if text is None else GivenTemplate("the recorded chat_template", text)


def record(folder: Path, service: Service, name: str, request: ChatRequest, token_ids: Sequence[int]) -> None:
    model = service.model
    assert model.chat, "only a model with a chat format admits a chat request"
    settings = settings_fields(service)
    if isinstance(model.files, Path):
        settings.setdefault("model", str(model.files.absolute()))
    recording = Recording(
        request=chat_body(request),
        token_ids=list(token_ids),
        terminated=bool(token_ids) and token_ids[-1] in model.chat.syntax.stop_ids,
        text=model.vocabulary.decode(token_ids),
        **settings,
    )
    recording.save(folder, name)
