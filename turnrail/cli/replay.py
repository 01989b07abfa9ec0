"""`turnrail replay`: recorded tokens, by channel, with the verdict of the grammar and the final check."""

import codecs
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from turnrail.chat import ChatError, Completion
from turnrail.cli.options import ModelOptions
from turnrail.cli.recordings import as_recording, with_recorded_settings
from turnrail.cli.services import open_preparer
from turnrail.cli.terminal import CommandError, say, styled
from turnrail.files import read_object
from turnrail.protocols.chat.decode import decode_mapping
from turnrail.replay.recording import Recording
from turnrail.replay.tokens import Replay, replay_blocking
from turnrail.runtime.prepare import Preparer
from turnrail.vocabulary import Vocabulary

_STYLES: Mapping[str, Mapping[str, Any]] = {
    "think": {"fg": "magenta"},
    "response": {"fg": "green"},
    "calls": {"fg": "cyan"},
    "markup": {"fg": "yellow"},
    "rejected": {"fg": "red", "reverse": True},
    "unread": {"dim": True},
}
_LABEL_WIDTH = 11

# Recordings from one server have the same settings, and most of their grammars, in common.
_open_once = lru_cache(maxsize=1)(open_preparer)


def run(paths: Sequence[Path], options: ModelOptions) -> int:
    """Every file is replayed, and the worst exit status is returned."""
    statuses = []
    for position, path in enumerate(paths):
        if position:
            say()
        try:
            statuses.append(0 if _replay(path, options) else 1)
        except CommandError as error:
            error.show()
            statuses.append(error.exit_code)
    if len(paths) > 1:
        say(styled(f"\n{statuses.count(0)} of {len(paths)} accepted", bold=True))
    return max(statuses)


def _replay(path: Path, options: ModelOptions) -> bool:
    recording = as_recording(path, read_object(path, CommandError))
    preparer, ids = _preparer(path, recording, options), recording.token_ids
    try:
        request = replace(decode_mapping(recording.request), trace=True)
        outcome = replay_blocking(preparer, request, ids, portable=recording.portable)
    except ChatError as error:
        raise CommandError(f"{path}: {error.message}") from None

    prepared = outcome.prepared
    say(styled(f"{path}: format {prepared.format}, mode {prepared.mode}, {len(ids)} tokens\n", bold=True))
    runs = groupby(_spelled(ids, outcome, preparer.model.vocabulary), key=itemgetter(0))
    say(*(styled("".join(text for _, text in run), **_STYLES[kind]) for kind, run in runs), "\n")
    for label, channel, text in _parts(outcome.completion):
        indented = textwrap.indent(text, " " * _LABEL_WIDTH)
        say(label.ljust(_LABEL_WIDTH), styled(indented.removeprefix(" " * _LABEL_WIDTH), **_STYLES[channel]))
    passed, word, reason = _verdict(outcome, recording)
    say(styled(word.ljust(_LABEL_WIDTH), fg="green" if passed else "red", bold=True), styled(reason))
    return passed


def _preparer(path: Path, recording: Recording, stated: ModelOptions) -> Preparer:
    try:
        preparer = _open_once(with_recorded_settings(stated, recording))
    except CommandError as error:
        hint = ""
        if stated.model is None and recording.model:
            hint = " The recording names the model; --model overrides that."
        elif stated.model is None:
            hint = " The recording names no model, so the default was tried; give its own with --model."
        raise CommandError(f"{path}: {error.message}{hint}") from None
    vocabulary, ids = preparer.model.vocabulary, recording.token_ids
    if recording.text is not None and (
        max(ids, default=0) >= len(vocabulary) or vocabulary.decode(ids) != recording.text
    ):
        raise CommandError(
            f"{path}: with the tokenizer of {preparer.name} the ids do not spell the recorded text; "
            'give the --model that made them, or remove "text" if you changed them.'
        )
    return preparer


def _spelled(ids: Sequence[int], outcome: Replay, vocabulary: Vocabulary) -> Iterator[tuple[str, str]]:
    """Each token's style and text. A character that spans tokens goes with the last of them."""
    channels = [token.channel for token in outcome.completion.tokens]
    utf8 = codecs.getincrementaldecoder("utf-8")("replace")
    for position, token in enumerate(ids):
        data = vocabulary.tokens[token] if token < len(vocabulary) else f"id {token}".encode()
        if position == outcome.rejected_at:
            yield "rejected", f">>>{utf8.decode(data, final=True)}<<<"
        else:
            text = utf8.decode(data, final=position == len(ids) - 1)
            yield channels[position] if position < len(channels) else "unread", text


def _parts(completion: Completion) -> Iterator[tuple[str, str, str]]:
    if completion.reasoning:
        yield "reasoning", "think", completion.reasoning
    if completion.text:
        yield "text", "response", completion.text
    for call in completion.calls:
        yield "call" if call.complete else "open call", "calls", f"{call.name} {call.arguments}"


def _verdict(outcome: Replay, recording: Recording) -> tuple[bool, str, str]:
    if outcome.problem:
        return False, "rejected", outcome.problem
    if outcome.terminated:
        return True, "accepted", "Every token is allowed, and the reply is complete and valid."
    if not recording.terminated:
        return True, "accepted", "Every token is allowed. As recorded, the turn ends before a stop token."
    return False, "unfinished", "Every token is allowed, but the ids end before a stop token."
