"""Writing a call's arguments one by one, each as a head, a value and a tail."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from turnrail.grammar.ebnf import EMPTY, Fragment, either, literal, sequence
from turnrail.grammar.scalars import StringLimits
from turnrail.grammar.schema.forms import Form, Items, Members, Value
from turnrail.grammar.schema.json_rules import JsonRules
from turnrail.grammar.schema.raw import RawStrings
from turnrail.grammar.schema.shapes import Constants, Number, Scalar, Text, lower_of
from turnrail.grammar.target import GrammarTarget
from turnrail.parsers.description import MAX_HOLE, Kind

MAX_FREE_KEY = 64
"""A longer bound makes each mask inside a key slower."""


def scalar_kind(value: Scalar) -> Kind:
    if isinstance(value, str):
        return "string"
    return "null" if value is None else "boolean" if isinstance(value, bool) else "number"


def kinds(form: Form) -> set[Kind]:
    if isinstance(form, Constants):
        return set(map(scalar_kind, form.values.values()))
    if isinstance(form, Text | Number):
        return {"string" if isinstance(form, Text) else "number"}
    return {"array" if isinstance(form, Items) else "object"}


class _Markup:
    """A format's heads and tail as expressions."""

    def __init__(self, target: GrammarTarget) -> None:
        calls = target.syntax.format.calls
        assert calls and calls.keyed, "only a keyed format has heads"
        self.codec = codec = calls.keyed
        before, after = codec.head.split("{key}")
        self.before = target.marker(before)
        self.tail = target.marker(codec.tail)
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


class KeyedRules:
    def __init__(self, json: JsonRules) -> None:
        self._json = json
        self._rules = json.rules
        self._target = json.target
        self._markup = _markup(json.target)
        self._codec = self._markup.codec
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
        walks = self._json.walks(form, members, free, "arguments", lead=self._lead)
        ways = [found for walk, steps in walks if (found := walk.write(self._rules, steps))]
        if walks[0][0].may_be_empty:
            ways += [EMPTY, self._target.marker(self._codec.blank)]
        return ways

    def _key(self, key: str) -> str | None:
        written, end = self._codec.escape(key), self._markup.key_end
        if len(written) > MAX_HOLE or (end and (written + end).index(end) < len(written)):
            return None
        return self._verbatim(written, end)

    def _free_key(self, key: StringLimits) -> str:
        bounded = replace(key, max_length=lower_of(key.max_length, MAX_FREE_KEY))
        return self._json.text(bounded, quoted=False, forbidden=self._markup.key_forbidden)

    def _verbatim(self, text: str, following: str = "") -> str:
        if self._target.forbids(text + following):
            # Only its ids tell this text from the control token that it spells.
            return sequence(*(f"Token({token})" for token in self._target.syntax.vocabulary.encode(text)))
        return literal(text)

    def _value(self, value: Value) -> str | None:
        if value not in self._values:
            shared = value.shared and self._json.adopt(_shared(self._target, value))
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
                elif self._raw.can_hold(value):
                    yield "string", self._verbatim(value)
        else:
            yield kinds(form).pop(), self._json.form(form)


@lru_cache(maxsize=256)
def _shared(target: GrammarTarget, value: Value) -> Fragment:
    writer = JsonRules(target, "", also_sorted=False)
    return writer.fragment(KeyedRules(writer).after_key(value) or EMPTY)
