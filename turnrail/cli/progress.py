"""What `turnrail batch` says while it runs, on standard error, and its counts at the end."""

import asyncio
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import click
from tqdm import tqdm

from turnrail.batch.results import Outcome, Result
from turnrail.cli.terminal import escaped, say

_TERMINAL_SECONDS, _LOG_SECONDS = 0.25, 10.0
_FAILURES_SHOWN = 20
_LONGEST_MESSAGE = 300
_CLEAR_LINE = "\r\x1b[K"


class Progress:
    def __init__(self, total: int, kept: Counter[Outcome], output: Path) -> None:
        self._total, self._kept, self._output = total, kept.total(), output
        self._outcomes = kept.copy()
        self._tokens = 0
        self._began = time.monotonic()
        self._in_terminal = sys.stderr.isatty()

    @property
    def left(self) -> int:
        return self._total - self._outcomes.total()

    @property
    def failed(self) -> int:
        return self._outcomes["failed"]

    def add(self, result: Result) -> None:
        self._outcomes[result.outcome] += 1
        self._tokens += result.tokens
        if result.error and self.failed <= _FAILURES_SHOWN:
            self.note(f"Line {result.task.line.number}: {result.error.message[:_LONGEST_MESSAGE]}")
        elif result.error and self.failed == _FAILURES_SHOWN + 1:
            self.note(f"Later failures are in {self._output} alone.")

    def note(self, text: str) -> None:
        self._write(escaped(text), stays=True)

    @asynccontextmanager
    async def shown(self) -> AsyncIterator[None]:
        """A terminal has one line that is drawn again and again. A log gets a new one now and then."""

        async def show() -> None:
            while True:
                await asyncio.sleep(_TERMINAL_SECONDS if self._in_terminal else _LOG_SECONDS)
                self._write(self._state(), stays=not self._in_terminal)

        self._began = time.monotonic()
        showing = asyncio.create_task(show())
        try:
            yield
        finally:
            showing.cancel()
            self._write(self._state(), stays=True)

    def end(self) -> None:
        counts = self._outcomes
        if self._in_terminal:
            self._write("", stays=False)
        say(
            f"{self._total:,} {'line' if self._total == 1 else 'lines'}: {counts['finished']:,} finished, "
            f"{counts['cut']:,} cut at the token limit, {self.failed:,} failed.",
            f" {self._kept:,} had been done by an earlier run." if self._kept else "",
            f" {self.left:,} still to do: run the same command again." if self.left else "",
        )

    def _state(self) -> str:
        done, seconds = self._outcomes.total(), max(time.monotonic() - self._began, 1e-6)
        rate = (done - self._kept) / seconds
        left = tqdm.format_interval(self.left / rate) if rate else "?"
        speed = f"{rate:,.{0 if rate >= 100 else 2}f} lines/s, {self._tokens / seconds:,.0f} tokens/s"
        return f"{done:,}/{self._total:,}, {self.failed:,} failed, {speed}, {left} left"

    def _write(self, text: str, *, stays: bool) -> None:
        click.echo((_CLEAR_LINE if self._in_terminal else "") + text, err=True, nl=stays)
