"""A recording given on the command line, and the settings that it brings."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from turnrail.chat import Caps
from turnrail.cli.options import ModelOptions
from turnrail.cli.terminal import CommandError
from turnrail.replay.recording import Recording, RecordingError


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
        format=stated.format or recording.format,
        context_length=stated.context_length or recording.context_length,
        continue_assistant=stated.continue_assistant and recording.continue_assistant,
        caps={name: value for name, value in recording.caps.items() if name in known} | dict(stated.caps),
    )
