"""A custom tool's input, read as plain text out of `{"input": "..."}` while that is being written."""

import json
import re

_HEAD = re.compile(r'[^:]*:\s*"')
# The first half of a surrogate pair waits for what follows it.
_WHOLE_CHARACTERS = re.compile(
    r"""(?: [^"\\]+
          | \\[^u]
          | \\u(?!d[89ab])[0-9a-f]{4}
          | \\ud[89ab][0-9a-f]{2} (?: \\ud[c-f][0-9a-f]{2} | (?=[^\\]|\\[^u]|\\u(?!d[c-f])[0-9a-f]{4}) )
        )*+""",
    re.VERBOSE | re.IGNORECASE,
)
_LONE_SURROGATE = re.compile(r"[\ud800-\udfff]")


class FreeText:
    """Reads one call. If the call is cut short, the text is what it had reached."""

    def __init__(self) -> None:
        self._unread = ""
        self._inside = False

    def feed(self, arguments: str) -> str:
        """The text that this piece of the arguments completes."""
        self._unread += arguments
        if not self._inside:
            head = _HEAD.match(self._unread)
            if head is None:
                return ""
            self._unread, self._inside = self._unread[head.end() :], True
        whole = _WHOLE_CHARACTERS.match(self._unread)
        assert whole is not None
        self._unread = self._unread[whole.end() :]
        return _LONE_SURROGATE.sub("\ufffd", json.loads(f'"{whole[0]}"', strict=False))
