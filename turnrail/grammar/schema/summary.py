"""A plan on one line, in the manner of a TypeScript type."""

import json

from turnrail.grammar.schema.forms import Form, Items, Members, Value
from turnrail.grammar.schema.shapes import Constants, Number, Text

MAX_LENGTH = 240
_MAX_DEPTH = 4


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
                return "string"
            case Number():
                return "integer" if form.limits.integer else "number"
            case Items():
                rest = []
                if form.rest:
                    item = self.value(form.rest, within)
                    repeated = f"({item})[]" if " | " in item and item[0] != "{" else f"{item}[]"
                    if not form.prefix:
                        return repeated
                    rest = ["..." + repeated]
                return f"[{', '.join([self.value(item, within) for item in form.prefix] + rest)}]"
            case Members():
                members = [
                    f"{_name(key)}{'' if key in form.required else '?'}: {self.value(value, within)}"
                    for key, value in form.declared.items()
                ]
                members += dict.fromkeys(f"[key]: {self.value(value, within)}" for _, value in form.free)
                return f"{{{', '.join(members)}}}"


def _name(key: str) -> str:
    return key if key.isidentifier() else json.dumps(key, ensure_ascii=False)
