"""One turn as a file: a chat body, the generated ids, and all else that decides the grammar.

Every release must open every earlier version. A field may be added if it has a default and older releases can
do without it; any other change takes a new version, and a reader for the old one.
"""

import json
import os
import tempfile
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, ValidationError

from turnrail.formats import description_file
from turnrail.runtime.service import Service

VERSION = 2
_SINCE_VERSION_2 = ("format_description", "chat_template")


class RecordingError(Exception):
    """A recording cannot be read."""


class Recording(BaseModel):
    """With only `request` and `token_ids`, it is what the replay route takes."""

    model_config = ConfigDict(strict=True, frozen=True)

    version: PositiveInt = VERSION
    model: str | None = None
    """A hub name, a folder or a GGUF file."""
    format: str | None = None
    format_description: dict[str, Any] | None = None
    """What a description file would hold, where the format's name does not tell it."""
    chat_template: str | None = None
    """The template that was given in place of the model's own."""
    context_length: PositiveInt | None = None
    caps: dict[str, Annotated[int, Field(ge=0, le=65536)]] = {}
    continue_assistant: bool = True
    portable: bool = False
    """Whether the engine enforced the portable tag, and not the grammar of turnrail's own engines."""
    engine: str | None = None
    terminated: bool = True
    """False if a limit, a stop string, a fault or a cancellation ended the turn before a stop token."""
    request: dict[str, Any]
    token_ids: Annotated[list[NonNegativeInt], Field(fail_fast=True)]
    text: str | None = None
    """What the ids spell. People can search it, and it gives away a replay with another tokenizer."""

    @classmethod
    def read(cls, stored: dict[str, Any]) -> Self:
        version = stored.get("version", 1)
        if isinstance(version, int) and version > VERSION:
            raise RecordingError(
                f"it is a recording of version {version}, and this turnrail reads up to version {VERSION}; "
                "upgrade turnrail"
            )
        if version == 1:
            # In version 1 these names were free for people's notes.
            stored = {name: value for name, value in stored.items() if name not in _SINCE_VERSION_2}
        try:
            return cls.model_validate(stored | {"version": version})
        except ValidationError as error:
            first = error.errors()[0]
            raise RecordingError(
                f"{'.'.join(map(str, first['loc']))}: {first['msg']}; "
                'a recording holds a chat body under "request" and a list of ids under "token_ids"'
            ) from None

    def save(self, folder: Path, name: str) -> Path:
        """Only its owner can read the file, and it appears whole or not at all."""
        path = folder / f"{datetime.now(UTC):%Y%m%dT%H%M%S}Z-{name}.json"
        stated = {field: value for field, value in self if value is not None}
        lines = (f'  "{field}": {json.dumps(value, ensure_ascii=False)}' for field, value in stated.items())
        descriptor, draft = tempfile.mkstemp(dir=folder, prefix=".")
        try:
            with os.fdopen(descriptor, "w", encoding="utf-8", newline="\n") as file:
                file.write("{\n" + ",\n".join(lines) + "\n}\n")
            return Path(draft).replace(path)
        finally:
            Path(draft).unlink(missing_ok=True)


def settings_fields(service: Service) -> dict[str, Any]:
    """The fields that bring a server's grammar back, with no other file and with nothing derived again.

    Clients are given these, so a model is named only if it is on the hub, and never by its folder.
    """
    model, chat = service.model, service.model.chat
    assert chat, "only a model with a chat format admits a chat request"
    fields: dict[str, Any] = {"version": VERSION}
    if model.hub_name:
        fields["model"] = model.hub_name
    fields["format"] = chat.name
    if chat.description and chat.origin != "known":
        fields["format_description"] = description_file.to_object(chat.description)
    if model.given_template:
        fields["chat_template"] = model.given_template.text
    return fields | {
        "context_length": service.context_length,
        "caps": asdict(service.caps),
        "continue_assistant": service.continue_assistant,
        "portable": not service.engine.shielded,
        "engine": service.engine.name,
    }
