"""Pieces of JSON text: those that readers emit, and markers that could be taken for such."""

from json.encoder import encode_basestring

import regex

PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}

_STRING = r'"(?:[^"\\]|\\.)*"'
_MEMBER = rf"\s*{_STRING}\s*:(?&value)"
_ARRAY = r"\[(?:(?&value)(?:,(?&value))*|\s*)\]"
_OBJECT = rf"\{{(?:{_MEMBER}(?:,{_MEMBER})*|\s*)\}}"
_JSON = regex.compile(rf"(?P<value>\s*(?:{_STRING}|-?\d[\d.eE+-]*|true|false|null|{_ARRAY}|{_OBJECT})\s*)")
_PIECE = regex.compile(rf"{_STRING}|\{{index\}}|[\w.+-]+|\S")
_OUTSIDE_STRINGS = frozenset("{}[],: \t\n0123456789.eE+-" + "true" + "false" + "null")


def escaped(text: str) -> str:
    """The text as part of a JSON string."""
    return encode_basestring(text)[1:-1]


def numbered(head: str) -> str:
    """A head with a number for its id and its index."""
    return head.replace("{id}", "0").replace("{index}", "0")


def could_begin_json(marker: str) -> bool:
    return _JSON.fullmatch(numbered(marker), partial=True) is not None


def json_pieces(marker: str) -> list[str]:
    """The strings, words and punctuation of a marker that begins JSON. Whitespace may stand between them."""
    return _PIECE.findall(marker)


def could_end_json(text: str) -> bool:
    """It errs toward yes. An ending without a quote lies outside every string."""
    return '"' in text or _OUTSIDE_STRINGS.issuperset(text)
