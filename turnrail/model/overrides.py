"""What a user gives in place of a model's own format or template.

A file is read once, into a value that is cheap to import and can be sent to a worker process. So every worker
gets the same text, even one that starts after the file has changed.
"""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path

from turnrail.files import read_object, read_text

_JINJA = ("{{", "{%")


@dataclass(frozen=True)
class GivenDescription:
    source: str
    """Where it came from, for errors."""
    json: str = field(repr=False)
    prove: bool = True
    """False for a recording's, which was served as it is, whatever this release's probes make of it."""

    @classmethod
    def read(cls, path: Path, error: type[Exception]) -> "GivenDescription":
        return cls(str(path), json.dumps(read_object(path, error)))


@dataclass(frozen=True)
class GivenTemplate:
    source: str
    text: str = field(repr=False)


def given_format(value: str | os.PathLike[str], error: type[Exception]) -> str | GivenDescription:
    """A format's name as it is, or what the file holds. A bare word is a name, whatever files there are."""
    if isinstance(value, str) and not _is_path(value):
        return value
    return GivenDescription.read(_path(value), error)


def given_template(value: str | os.PathLike[str], error: type[Exception]) -> GivenTemplate:
    """A Jinja file. As in vLLM, the template's own text is taken too."""
    if isinstance(value, str) and any(tag in value for tag in _JINJA):
        return GivenTemplate("the given template", value)
    path = _path(value)
    text = read_text(path, error).replace("\r\n", "\n")
    if path.suffix == ".json" or not any(tag in text for tag in _JINJA):
        raise error(f"{path} is not a Jinja template; give a file such as a model's chat_template.jinja.")
    return GivenTemplate(str(path), text)


def _path(value: str | os.PathLike[str]) -> Path:
    try:
        return Path(value).expanduser()
    except RuntimeError:  # There is no such user, so it is a file whose name starts with a tilde.
        return Path(value)


def _is_path(value: str) -> bool:
    if "/" in value or os.sep in value or value.lower().endswith(".json"):
        return True
    # A dot alone may be a slip in a name, such as qwen3.5.
    return "." in value and os.access(value, os.F_OK)
