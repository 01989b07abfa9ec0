"""The variable whose configuration opencode lays over its files. The user may have one already."""

import json
import os
import re
from typing import Any

from turnrail.cli.terminal import CommandError

VARIABLE = "OPENCODE_CONFIG_CONTENT"

# opencode's JSON may have comments and trailing commas. A string is matched first, so that it is kept whole.
_STRING = r'("(?:\\.|[^"\\])*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])")


def config_with(settings: dict[str, Any]) -> str:
    text = os.environ.get(VARIABLE, "").strip() or "{}"
    try:
        theirs = json.loads(_TRAILING_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text)))
    except ValueError:
        theirs = None
    if not isinstance(theirs, dict):
        raise CommandError(f"{VARIABLE} is not a JSON object, so nothing can be added; mend it or unset it.")
    theirs.pop("provider", None)  # None of them is used, and `--print` would show their keys.
    return json.dumps(_merged(theirs, settings), ensure_ascii=False)


def _merged(under: Any, over: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {name: _merged(under.get(name), value) for name, value in over.items()}
