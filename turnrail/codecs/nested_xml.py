"""Arguments as XML elements at every depth, with a control token before each tag. Here it is shown as `§`.

    §<port>007§</port>§<days>§<item>1§</item>§<item>2§</item>§</days>

is read as `{"port": "007", "days": [1, 2]}`. Nothing marks a type, so the reader follows the schema down the
elements. An empty one is the first of `""`, `[]`, `{}` and null that the schema admits.

Limits: a key cannot hold `>` or start with `/`. Where a value may be an array, an object has no key `item`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from json import dumps
from json.encoder import encode_basestring
from typing import Any

from turnrail.codecs.nested_xml_rules import ITEM, xml_rules
from turnrail.codecs.raw_values import ValueText
from turnrail.grammar.codec import Codec
from turnrail.grammar.schema.forms import Value
from turnrail.grammar.schema.json_rules import JsonRules
from turnrail.grammar.schema.lookup import admits, item_values, kinds_of, member_values
from turnrail.grammar.values import Schema
from turnrail.parsers.alphabet import CONTROLS, Alphabet, has_control
from turnrail.parsers.arguments import OpenCall, Waiting
from turnrail.parsers.description import MAX_HOLE
from turnrail.parsers.scanner import Patterns
from turnrail.parsers.syntax import Syntax
from turnrail.vocabulary import Vocabulary

_ANY_CONTROL = Patterns([(f"[{CONTROLS}]", None)])
_EMPTY_VALUES: tuple[Any, ...] = "", [], {}, None


@dataclass(frozen=True)
class NestedXml(Codec):
    mark: str
    """The control token that stands before every tag."""

    @property
    def openers(self) -> tuple[str, ...]:
        return (self.mark + "<",)

    @property
    def layout(self) -> tuple[str, str]:
        return self.mark + "<{key}>", self.mark + "</{key}>"

    @property
    def closers(self) -> tuple[str, ...]:
        return self.mark + "</", self.mark + "<", ">"

    def key_spellings(self, key: str, vocabulary: Vocabulary) -> list[tuple[int, ...]]:
        return [(*vocabulary.encode(key), *vocabulary.encode(">"))]

    def problem(self, syntax: Syntax) -> str | None:
        if self.mark not in syntax.controls:
            return "mark: it must be one control token, or a string could spell a tag"
        if not (syntax.format.calls and syntax.format.calls.tail.startswith(self.mark + "</")):
            return "mark: the call's tail must be a closing tag that starts with it"
        return None

    def rules(self, json: JsonRules, schema: Schema) -> list[str]:
        return xml_rules(self.mark, json, schema)

    def write(self, arguments: Mapping[str, Any]) -> str:
        return self._content(arguments)

    def _content(self, value: Any) -> str:
        if isinstance(value, Mapping | list):
            children = value.items() if isinstance(value, Mapping) else [(ITEM, item) for item in value]
            mark = self.mark
            return "".join(f"{mark}<{key}>{self._content(child)}{mark}</{key}>" for key, child in children)
        return value if isinstance(value, str) else dumps(value)

    def read(self, call: OpenCall) -> Waiting[bool]:
        opening_tag = partial(_opening_tag, call, _opening_pattern(call.alphabet, self.mark))
        root = [call.types.plan.root] if isinstance(call.types, Schema) else []
        parents = [_Parent(call, root, is_array=False)]
        key = yield from opening_tag()
        while True:
            if key is None:
                parents.pop().close()
                if not parents:
                    return (yield from call.expect(call.tail)) is not None
            elif (values := parents[-1].enter(key)) is None:
                return False
            elif (key := (yield from opening_tag())) is not None:
                may_be_array = not values or "array" in kinds_of(values)
                parents.append(_Parent(call, values, is_array=key == ITEM and may_be_array))
                continue
            else:
                yield from _read_text(call, values)
            # No grammar can make a made-up key's two tags agree, so the closing one's name is not read.
            if not (yield from call.expect(self.mark + "</{key}>")):
                return False
            key = yield from opening_tag()


class _Parent:
    """An array or an object that is open, with the values that the schema allows it to be."""

    def __init__(self, call: OpenCall, values: list[Value], *, is_array: bool) -> None:
        self._emit = call.emit
        self._values = values
        self._is_array = is_array
        self._children = 0
        self._emit("[" if is_array else "{")

    def enter(self, key: str) -> list[Value] | None:
        """Begin a child, and give what it may be. None if it is no item of this array."""
        if self._is_array and key != ITEM:
            return None
        if self._children:
            self._emit(", ")
        if self._is_array:
            found = item_values(self._values, self._children)
        else:
            self._emit(f"{encode_basestring(key)}: ")
            found = member_values(self._values, key)
        self._children += 1
        return found

    def close(self) -> None:
        self._emit("]" if self._is_array else "}")


@lru_cache(maxsize=64)
def _opening_pattern(alphabet: Alphabet, mark: str) -> Patterns[None]:
    key = f"([^/>{CONTROLS}][^>{CONTROLS}]{{0,{MAX_HOLE}}})?"
    return Patterns([(f"{alphabet.pattern(mark)}<(?P<key>{key})>", None)])


def _opening_tag(call: OpenCall, pattern: Patterns[None]) -> Waiting[str | None]:
    """Pass an opening tag if one comes next, and give its key."""
    found = yield from call.match(pattern)
    return found["key"] if found else None


def _read_text(call: OpenCall, values: list[Value]) -> Waiting[None]:
    """Emit the value of an element that has no children."""
    is_admitted = partial(admits, values)
    if has_control(call.scanner.unread[:1]):
        return call.emit(dumps(next(filter(is_admitted, _EMPTY_VALUES), "")))
    value = ValueText(kinds_of(values) - {"array", "object"}, is_admitted)
    while True:
        text, found = call.scanner.take_until(_ANY_CONTROL)
        call.emit(value.add(text))
        if found:
            return call.emit(value.close())
        yield
