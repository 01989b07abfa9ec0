"""A plan on one line, in the manner of a TypeScript type, with each type's limits in brackets after it.

For example: {day: string(date), seats: integer(1..9), tags?: string(/^#/)[](0..3 items, unique)}
"""

import json

from turnrail.grammar.scalars.conditions import StringLimits
from turnrail.grammar.scalars.formats import FORMATS
from turnrail.grammar.scalars.numbers import NumberLimits
from turnrail.grammar.schema.forms import Form, Items, Members, Value
from turnrail.grammar.schema.shapes import Constants, Number, Text

MAX_LENGTH = 320
_MAX_DEPTH = 4
_MAX_PATTERN = 32
_SAFE_INTEGER = 2**53 - 1
"""Zod gives every integer this bound, which tells a reader nothing."""


def summarise(root: Value) -> str:
    text = _Summariser().value(root, ())
    return text if len(text) <= MAX_LENGTH else text[: MAX_LENGTH - 1] + "…"


class _Summariser:
    def __init__(self) -> None:
        self._forms_left = MAX_LENGTH

    def value(self, value: Value, within: tuple[Value, ...]) -> str:
        if not value.term:
            return "any"
        if value in within or len(within) > _MAX_DEPTH or self._forms_left <= 0:
            return "…"
        forms = value.forms[: self._forms_left]
        self._forms_left -= len(forms)
        return " | ".join(dict.fromkeys(self._form(form, (*within, value)) for form in forms))

    def _form(self, form: Form, within: tuple[Value, ...]) -> str:
        match form:
            case Constants():
                spelled = [json.dumps(value, ensure_ascii=False) for value in form.values.values()]
                return "boolean" if spelled == ["true", "false"] else " | ".join(spelled)
            case Text():
                return _limited("string", *_string_limits(form.limits))
            case Number():
                return _limited("integer" if form.limits.integer else "number", *_number_limits(form.limits))
            case Items():
                return _limited(self._items(form, within), *_array_limits(form))
            case Members():
                least = form.least if form.least > len(form.required) else 0
                return _limited(self._members(form, within), _count(least, form.most, "keys"))

    def _items(self, form: Items, within: tuple[Value, ...]) -> str:
        rest = []
        if form.rest:
            item = self.value(form.rest, within)
            repeated = f"({item})[]" if " | " in item and item[0] != "{" else f"{item}[]"
            if not form.prefix:
                return repeated
            rest = ["..." + repeated]
        return f"[{', '.join([self.value(item, within) for item in form.prefix] + rest)}]"

    def _members(self, form: Members, within: tuple[Value, ...]) -> str:
        members = [
            f"{_name(key)}{'' if key in form.required else '?'}: {self.value(value, within)}"
            for key, value in form.declared.items()
        ]
        members += dict.fromkeys(
            f"[{_limited('key', *_string_limits(names))}]: {self.value(value, within)}"
            for names, value in form.free
        )
        return f"{{{', '.join(members)}}}"


def _name(key: str) -> str:
    return key if key.isidentifier() else json.dumps(key, ensure_ascii=False)


def _limited(kind: str, *limits: str) -> str:
    stated = ", ".join(filter(None, limits))
    return f"{kind}({stated})" if stated else kind


def _count(least: int, most: int | None, unit: str) -> str:
    if not least and most is None:
        return ""
    return f"{least} {unit}" if least == most else f"{least}..{'' if most is None else most} {unit}"


def _string_limits(limits: StringLimits) -> list[str]:
    return [
        *(name for name in limits.formats if name in FORMATS),
        _count(limits.min_length, limits.max_length, "chars"),
        *map(_pattern, limits.patterns),
        *(f"not {_pattern(pattern)}" for pattern in limits.unmatched),
        f"{limits.grammar.syntax} grammar" if limits.grammar else "",
    ]


def _pattern(pattern: str) -> str:
    shown = pattern if len(pattern) <= _MAX_PATTERN else pattern[: _MAX_PATTERN - 1] + "…"
    return f"/{''.join(char if char.isprintable() else ascii(char)[1:-1] for char in shown)}/"


def _number_limits(limits: NumberLimits) -> list[str]:
    least = None if limits.minimum == -_SAFE_INTEGER else limits.minimum
    most = None if limits.maximum == _SAFE_INTEGER else limits.maximum
    if None in (least, most) or limits.exclusive_minimum or limits.exclusive_maximum:
        signs = (">" if limits.exclusive_minimum else ">=", "<" if limits.exclusive_maximum else "<=")
        bounds = [
            f"{sign}{bound}" for sign, bound in zip(signs, (least, most), strict=True) if bound is not None
        ]
    else:
        bounds = [f"{least}..{most}"]
    return [*bounds, *(f"multiple of {step}" for step in limits.multiples)]


def _array_limits(form: Items) -> list[str]:
    whole_tuple = form.rest is None and form.least == len(form.prefix)
    return ["" if whole_tuple else _count(form.least, form.most, "items"), "unique" if form.unique else ""]
