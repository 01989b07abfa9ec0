"""The rules of keyed arguments. `raw_strings.py` writes those of their strings."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

from turnrail.codecs.python_values import PYTHON_VALUES
from turnrail.codecs.raw_strings import RawStrings
from turnrail.grammar.ebnf import EMPTY, Fragment, either, literal, sequence
from turnrail.grammar.scalars.conditions import StringLimits
from turnrail.grammar.schema.forms import Form, Members, Value, kinds, scalar_kind
from turnrail.grammar.schema.json_rules import JsonRules
from turnrail.grammar.schema.shapes import Constants, Text, lower_of
from turnrail.grammar.target import GrammarTarget
from turnrail.grammar.values import Schema
from turnrail.parsers.description import MAX_HOLE, Kind

if TYPE_CHECKING:
    from turnrail.codecs.keyed import Keyed

MAX_FREE_KEY = 64
"""The longest key that a model may make up. A longer bound makes each mask inside a key slower."""


def keyed_rules(codec: "Keyed", json: JsonRules, schema: Schema) -> list[str]:
    nested = _nested_writer(codec, json, schema)
    writer = _KeyedRules(codec, json, nested)
    ways = [way for form in schema.signatures for way in writer.arguments(form)]
    if nested is not json:
        json.adopt(nested.fragment(EMPTY))
    if codec.whole:
        block = json.named(json.object(form, "block") for form in schema.signatures)
        opener, closer = json.target.marker(codec.whole.open), json.target.marker(codec.whole.close)
        ways.append(sequence(opener, block, closer))
    # Without marks the reader goes by the schema, which cannot always tell "1" from 1.
    json.exact &= bool(codec.type_marks) or schema.signatures_agree_on_strings
    return ways


def _nested_writer(codec: "Keyed", json: JsonRules, schema: Schema) -> JsonRules:
    """What writes arrays and objects. It is `json` itself, unless they differ from plain JSON."""
    syntax = json.target.syntax
    inline = codec.inline_tail(syntax)
    target = inline.for_nested_values(json.target) if inline else json.target
    if target is json.target and not codec.python_literals:
        return json
    also_sorted = bool(syntax.format.calls and syntax.format.calls.sorted_keys)
    nested = JsonRules(target, f"nested_{schema.digest}", also_sorted=also_sorted, in_call=True)
    if codec.python_literals:
        nested.use(PYTHON_VALUES)
    return nested


class _Markup:
    """A codec's head and tail as EBNF."""

    def __init__(self, codec: "Keyed", target: GrammarTarget) -> None:
        before, after = codec.head.split("{key}")
        self.before = target.marker(before)
        self.tail = target.marker(codec.tail)
        self.separator = target.marker(codec.separator)
        marks = dict(codec.type_marks)
        self._after = {kind: target.marker(after.replace("{type}", mark)) for kind, mark in marks.items()}
        self._unmarked = target.marker(after)
        following = target.syntax.pieces(codec.key_end)[0]
        self.key_end = following if isinstance(following, str) else ""
        """The text that ends a key, unless a control token does."""
        # A free key holds nothing that would need an escape.
        unsafe = [self.key_end[:1], "\n", *(plain for plain, _ in codec.escapes)]
        # Nor may its end and the head's together spell a control token, as `<think` and `>` would.
        controls = [word.partition(unsafe[0])[0] if unsafe[0] else word for word in target.forbidden]
        self.key_forbidden = tuple(dict.fromkeys(filter(None, [*controls, *unsafe])))

    def after_key(self, kind: Kind) -> str:
        return self._after.get(kind, self._unmarked)


_markup = lru_cache(maxsize=64)(_Markup)


class _KeyedRules:
    def __init__(self, codec: "Keyed", json: JsonRules, nested: JsonRules) -> None:
        self._json = json
        self._nested = nested
        self._rules = json.rules
        self._target = json.target
        self._markup = _markup(codec, json.target)
        self._codec = codec
        # xgrammar works out a mask for each copy of a text, so all the heads start with one rule.
        self._lead = self._rules.apart("lead", self._markup.before)
        self._raw = RawStrings(json, self._codec)
        self._values: dict[Value, str | None] = {}

    def arguments(self, form: Members) -> list[str]:
        """The ways to write them: none if the format cannot spell what is required."""
        self._json.exact &= not form.loose
        members = {
            key: sequence(spelled, rest)
            for key, value in form.declared.items()
            if (spelled := self._key(key)) and (rest := self._value(value))
        }
        free = [
            sequence(self._free_key(key), rest)
            for key, value in form.free
            if key.min_length <= MAX_FREE_KEY and (rest := self._value(value))
        ]
        if not form.required <= members.keys() or (not free and len(members) < form.least):
            return []
        separator = self._markup.separator
        graphs = self._json.member_orders(
            form, members, free, "arguments", lead=self._lead, separator=separator
        )
        between = separator if self._codec.separator else ""
        ways = [found for graph, steps in graphs if (found := graph.write(self._rules, steps, between))]
        if graphs[0][0].may_be_empty:
            ways += [EMPTY, self._target.marker(self._codec.blank)]
        return ways

    def _key(self, key: str) -> str | None:
        written, end = self._codec.escape(key), self._markup.key_end
        if len(written) > MAX_HOLE or (end and (written + end).index(end) < len(written)):
            return None
        return self._target.verbatim(written, end)

    def _free_key(self, key: StringLimits) -> str:
        bounded = replace(key, max_length=lower_of(key.max_length, MAX_FREE_KEY))
        return self._json.text(bounded, quoted=False, forbidden=self._markup.key_forbidden)

    def _value(self, value: Value) -> str | None:
        if value not in self._values:
            shared = value.shared and self._json.adopt(_shared(self._codec, self._target, value))
            self._values[value] = shared or self.after_key(value)
        return self._values[value]

    def after_key(self, value: Value) -> str | None:
        by_head: dict[str, list[str]] = {}
        strings: list[str] = []
        for form in value.forms:
            self._json.exact &= not form.loose
            if isinstance(form, Text):
                strings += self._raw.with_tail(form.limits)
                continue
            for kind, written in self._spellings(form):
                by_head.setdefault(self._markup.after_key(kind), []).append(written)
        tail = self._markup.tail
        ways = [sequence(head, self._json.named(written), tail) for head, written in by_head.items()]
        if strings:
            ways.append(sequence(self._markup.after_key("string"), either(strings)))
        return self._rules.add("argument", " | ".join(ways)) if ways else None

    def _spellings(self, form: Form) -> Iterator[tuple[Kind, str]]:
        if isinstance(form, Constants):
            for value in form.values.values():
                if not isinstance(value, str):
                    yield scalar_kind(value), self._json.constant(value)
                    if self._codec.python_scalars and scalar_kind(value) != "number":
                        yield scalar_kind(value), literal(repr(value))
                else:
                    for opener, closer in self._raw.wrappings(value):
                        yield "string", sequence(opener, self._target.verbatim(value), closer)
        else:
            yield kinds(form).pop(), self._nested.form(form)


@lru_cache(maxsize=256)
def _shared(codec: "Keyed", target: GrammarTarget, value: Value) -> Fragment:
    """The rules of a value that many tools have, such as any string."""
    writer = JsonRules(target, "", also_sorted=False)
    return writer.fragment(_KeyedRules(codec, writer, writer).after_key(value) or EMPTY)
