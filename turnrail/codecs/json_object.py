"""Arguments as one JSON object: `{"port": "Oban", "days": 2}`."""

from collections.abc import Mapping
from dataclasses import dataclass
from json import dumps
from typing import Any

from turnrail.grammar.codec import Codec
from turnrail.grammar.schema.json_rules import JsonRules
from turnrail.grammar.values import Schema
from turnrail.parsers.alphabet import FIRST_CONTROL, LAST_CONTROL
from turnrail.parsers.arguments import OpenCall, Waiting


@dataclass(frozen=True)
class JsonObject(Codec):
    openers = ("{",)
    is_json = True

    def rules(self, json: JsonRules, schema: Schema) -> list[str]:
        return [json.object(form, "arguments") for form in schema.signatures]

    def write(self, arguments: Mapping[str, Any]) -> str:
        return dumps(dict(arguments), ensure_ascii=False)

    def read(self, call: OpenCall) -> Waiting[bool]:
        yield from copy_object(call)
        endings = (call.tail, call.trailer + call.tail) if call.trailer else (call.tail,)
        return not call.tail or (yield from call.expect(*endings)) is not None


def copy_object(call: OpenCall) -> Waiting[None]:
    """Emit a JSON object as it arrives, without parsing it. A control token cuts it short."""
    scanner, depth, in_string, escaped = call.scanner, 0, False, False
    while True:
        for position, character in enumerate(scanner.unread):
            if FIRST_CONTROL <= character <= LAST_CONTROL:
                return call.emit(scanner.take(position))
            if escaped:
                escaped = False
            elif character == '"':
                in_string = not in_string
            elif in_string:
                escaped = character == "\\"
            elif character in "{[":
                depth += 1
            elif character in "}]":
                depth -= 1
                if depth <= 0:
                    return call.emit(scanner.take(position + 1))
        text, scanner.unread = scanner.unread, ""
        call.emit(text)
        yield
