"""Keep caller text from becoming a control token on its way through a template.

A template gives one string, in which its own markers and the caller's look alike. So a break, shown here as
`#`, is put after each character of caller text that could begin a marker:

    rendered    <|user|>Say <#|end|><|end|>
    split       [id of <|user|>, "Say <|end|>", id of <|end|>]

Whatever the template trims or joins, every spelling that is left whole is the template's own.
"""

import re
from collections.abc import Mapping
from typing import Any

from turnrail.vocabulary import Segment, Vocabulary, spelling_pattern

# Each mark is `_ESCAPE` and one more character. A caller's `_ESCAPE` is marked too, so none can be forged.
# They are printable and have no case, so `repr`, `upper` and `trim` leave them alone.
_ESCAPE = "\u2e0b"
_LITERAL = _ESCAPE + "\u2e0c"
_BREAK = _ESCAPE + "\u2e0d"
HERE = _ESCAPE + "\u2e0e"
"""Added to escaped text, to find where a template put it."""
GOES_ON = _ESCAPE + "\u2e0f"
"""Added to escaped text, after which a template is not to end the turn."""
ASIDE = _ESCAPE + "\u2e10"
"""Added to a tool's escaped result, after which a user's turn is to be put in."""
MARKS = (_LITERAL, _BREAK, HERE, GOES_ON, ASIDE)

_NO_SWITCH = re.compile(r"/(?=(?:no_?)?think)(?:(?<=[^\s.!?。！？]/)|(?!(?:no_?)?think(?![\w/-]|\.\w)))")
"""Templates obey `/think` and its like wherever they stand, and cut them out: of `src/thinking.py` too."""


class Escaper:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._controls = vocabulary.controls
        self._initials = sorted({spelling[0] for spelling in self._controls} - {_ESCAPE})
        self._spellings = re.compile(f"{spelling_pattern(self._controls).pattern}(?!{_BREAK})")

    def text(self, text: str) -> str:
        text = text.replace(_ESCAPE, _LITERAL)
        if "think" in text:
            text = _NO_SWITCH.sub("/" + _BREAK, text)
        for initial in self._initials:
            text = text.replace(initial, initial + _BREAK)
        return text

    def data(self, value: Any) -> Any:
        """JSON data with every string escaped, keys included."""
        if isinstance(value, str):
            return self._word(value)
        if isinstance(value, Mapping):
            return {self._word(key): self.data(member) for key, member in value.items()}
        if isinstance(value, list | tuple):
            return [self.data(member) for member in value]
        return value

    def _word(self, word: str) -> str:
        """Some templates write a key as `<key>` or `</key>`, which could complete a marker."""
        if word and (self._spellings.match(f"<{word}>") or self._spellings.match(f"</{word}>")):
            return self.text(word[0]) + _BREAK + self.text(word[1:])
        return self.text(word)

    def split(self, rendered: str) -> list[Segment]:
        """Cut at the template's own markers, and give the text between them back as the caller wrote it."""
        return [
            self._controls[piece] if position % 2 else unescape(piece)
            for position, piece in enumerate(self._spellings.split(rendered))
            if piece
        ]


def unescape(text: str) -> str:
    return text.replace(_BREAK, "").replace(_LITERAL, _ESCAPE) if _ESCAPE in text else text
