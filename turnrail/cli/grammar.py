"""`turnrail grammar`: the grammar that a request gets."""

import json
from pathlib import Path

from turnrail.chat import Refusal
from turnrail.cli.options import ModelOptions
from turnrail.cli.recordings import as_recording, with_recorded_settings
from turnrail.cli.services import open_preparer
from turnrail.cli.terminal import CommandError, say, styled, warn
from turnrail.files import read_object
from turnrail.protocols.chat.decode import decode_mapping


def run(path: Path, options: ModelOptions, *, as_json: bool) -> None:
    body, portable = read_object(path, CommandError), True
    if "request" in body and "messages" not in body:
        recording = as_recording(path, body)
        body, options = recording.request, with_recorded_settings(options, recording)
        portable = as_json or recording.portable
    try:
        request = decode_mapping(body)
        prepared = open_preparer(options).prepare(request, portable=portable)
    except Refusal as refusal:
        raise CommandError(f"{path}: {refusal.message}") from None
    for warning in prepared.warnings:
        warn(warning)
    if as_json:
        say(json.dumps(prepared.blueprint.tag))
        return
    say(styled(f"format: {prepared.format}\nmode: {prepared.mode}\n", bold=True))
    say(styled(prepared.blueprint.outline()))
