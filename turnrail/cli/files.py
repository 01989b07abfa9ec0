"""Reading requests and recordings, and the settings that they bring."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from turnrail.chat import Caps
from turnrail.cli.options import ModelOptions
from turnrail.cli.terminal import CommandError
from turnrail.replay.recording import Recording, RecordingError


def read_object(path: Path) -> dict[str, Any]:
    """Given bytes, `json` also takes a byte order mark and UTF-16, as Windows tools write them."""
    try:
        with click.open_file(path, "rb") as file:
            value = json.loads(file.read())
    except OSError as error:
        raise CommandError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise CommandError(f"{path} is not UTF-8 (byte {error.start}); save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        raise CommandError(f"{path} {_json_fault(error)}.") from None
    except (RecursionError, ValueError):
        raise CommandError(
            f"{path} holds JSON that is nested too deeply, or a number that is too long."
        ) from None
    if not isinstance(value, dict):
        raise CommandError(f"{path} must hold one JSON object.")
    return value


def _json_fault(error: json.JSONDecodeError) -> str:
    if not error.doc.strip():
        return "is empty; it must hold one JSON object"
    found = error.doc[error.pos :].partition("\n")[0][:20]
    return (
        f"is not valid JSON at line {error.lineno}, column {error.colno}, near {found!r}: "
        f"{error.msg.removesuffix(' at')}; it must hold one object, with no comments or trailing commas"
    )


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
