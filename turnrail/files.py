"""Reading the files that people write. Each reader raises the caller's kind of `error`, with the cause."""

import json
import sys
from pathlib import Path
from typing import Any


def read_text(path: Path, error: type[Exception]) -> str:
    """Text as editors save it: UTF-8, 16 or 32, with or without a byte order mark. `-` is standard input."""
    try:
        data = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
        return data.decode(json.detect_encoding(data))
    except OSError as fault:
        raise error(f"{path} cannot be read: {fault.strerror}.") from None
    except UnicodeDecodeError as fault:
        raise error(f"{path} is not UTF-8 (byte {fault.start}); save it as UTF-8.") from None


def read_object(path: Path, error: type[Exception]) -> dict[str, Any]:
    text = read_text(path, error)
    if not text.strip():
        raise error(f"{path} is empty; it must hold one JSON object.")
    if text.startswith("version https://git-lfs"):
        raise error(f"{path} is a Git LFS pointer; run `git lfs pull` in that folder.")
    try:
        value = json.loads(text)
    except json.JSONDecodeError as fault:
        near = text[fault.pos :].partition("\n")[0][:20]
        raise error(
            f"{path} is not valid JSON at line {fault.lineno}, column {fault.colno}, near {near!r}: "
            f"{fault.msg.removesuffix(' at')}; it must hold one object, with no comments or trailing commas."
        ) from None
    except (RecursionError, ValueError):
        raise error(f"{path} holds JSON that is nested too deeply, or a number that is too long.") from None
    if not isinstance(value, dict):
        raise error(f"{path} must hold one JSON object.")
    return value
