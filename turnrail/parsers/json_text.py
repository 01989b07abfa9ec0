"""Whether a marker of ordinary text could be taken for one end of a JSON answer."""

import regex

_STRING = r'"(?:[^"\\]|\\.)*"'
_MEMBER = rf"\s*{_STRING}\s*:(?&value)"
_ARRAY = r"\[(?:(?&value)(?:,(?&value))*|\s*)\]"
_OBJECT = rf"\{{(?:{_MEMBER}(?:,{_MEMBER})*|\s*)\}}"
_JSON = regex.compile(rf"(?P<value>\s*(?:{_STRING}|-?\d[\d.eE+-]*|true|false|null|{_ARRAY}|{_OBJECT})\s*)")
_OUTSIDE_STRINGS = frozenset("{}[],: \t\n0123456789.eE+-" + "true" + "false" + "null")


def could_begin_json(text: str) -> bool:
    return _JSON.fullmatch(text, partial=True) is not None


def could_end_json(text: str) -> bool:
    """It errs toward yes. An ending without a quote lies outside every string."""
    return '"' in text or _OUTSIDE_STRINGS.issuperset(text)
