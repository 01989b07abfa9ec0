"""Writing to a terminal. Text from a model, a request or a file never gets to control it."""

import os
import re
import sys
from typing import Any

import click

# Control characters but tab and newline, those that reorder a line, and halves of surrogate pairs.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class CommandError(click.ClickException):
    """A command cannot do its work. The message is one sentence, with the fix."""

    exit_code = 2

    def __init__(self, message: str) -> None:
        super().__init__(escaped(message))


def escaped(text: str) -> str:
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def styled(text: str, **style: Any) -> str:
    return click.style(escaped(text), **style) if style else escaped(text)


def say(*pieces: str) -> None:
    """Print a line of `styled` pieces, which lose their colour unless it goes to a terminal."""
    encoding = sys.stdout.encoding or "utf-8"
    line = "".join(pieces).encode(encoding, "backslashreplace").decode(encoding)
    click.echo(line, color=False if os.environ.get("NO_COLOR") else None)


def warn(message: str) -> None:
    click.echo(f"Warning: {escaped(message)}", err=True)
