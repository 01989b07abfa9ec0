"""The rules of arguments as nested XML. Each value of the plan has one rule, for what its element holds."""

from collections.abc import Iterator
from dataclasses import replace

from turnrail.codecs.keyed_rules import MAX_FREE_KEY
from turnrail.grammar.ebnf import EMPTY, literal, optional, sequence
from turnrail.grammar.scalars.conditions import StringLimits
from turnrail.grammar.schema.forms import Form, Items, Members, Value
from turnrail.grammar.schema.json_rules import MOST_REPEATS, JsonRules
from turnrail.grammar.schema.key_order import Setting
from turnrail.grammar.schema.shapes import Constants, Text, lower_of
from turnrail.grammar.values import Schema
from turnrail.parsers.description import MAX_HOLE

ITEM = "item"
"""The key of each element of an array."""


class _Unspellable(Exception):
    """An object needs a key that no tag can hold."""


def xml_rules(mark: str, json: JsonRules, schema: Schema) -> list[str]:
    try:
        return _XmlRules(mark, json, f"xml_{schema.digest}").arguments(schema.signatures)
    except _Unspellable:
        return []


class _XmlRules:
    def __init__(self, mark: str, json: JsonRules, stem: str) -> None:
        self._json = json
        self._rules = json.rules
        self._target = json.target
        self._stem = stem
        self._opening = self._rules.apart("lead", self._target.marker(mark + "<"))
        self._closing = self._target.marker(mark + "</")
        self._names: dict[Value, str] = {}
        self._pending: list[Value] = []

    def arguments(self, signatures: list[Members]) -> list[str]:
        self._json.exact &= len(signatures) == 1
        ways = [way for form in signatures for way in self._members(form, "arguments", taken=())]
        while self._pending:
            value = self._pending.pop()
            self._rules.define(self._names[value], self._json.named(self._contents(value)))
        return ways

    def _name(self, value: Value) -> str:
        if value not in self._names:
            self._names[value] = f"{self._stem}_{len(self._names)}"
            self._pending.append(value)
        return self._names[value]

    def _contents(self, value: Value) -> Iterator[str]:
        arrays, objects = (sum(isinstance(form, kind) for form in value.forms) for kind in (Items, Members))
        # The reader follows all arrays or all objects of a union at once, so it may take "1" for 1.
        self._json.exact &= max(arrays, objects) <= 1
        for form in value.forms:
            if isinstance(form, Members):
                yield from self._members(form, "call", taken=(ITEM,) if arrays else ())
            else:
                yield from self._content(form)

    def _content(self, form: Form) -> Iterator[str]:
        self._json.exact &= not form.loose
        if isinstance(form, Items):
            yield self._items(form)
        elif isinstance(form, Constants):
            for value in form.values.values():
                yield self._target.verbatim(value) if isinstance(value, str) else self._json.constant(value)
            if None in form.values.values():
                yield EMPTY
        elif not isinstance(form, Text):
            yield self._json.form(form)
        elif form.limits == StringLimits() and not self._target.shielded:
            yield self._target.any_tokens(self._rules)
        else:
            yield self._json.text(form.limits, quoted=False, forbidden=self._target.forbidden)

    def _element(self, key: str, value: Value) -> str:
        """From past the `<` of the opening tag."""
        return sequence(key, literal(">"), self._name(value), self._closing, key, literal(">"))

    def _items(self, form: Items) -> str:
        self._json.exact &= not form.counted and not (form.unique and form.most != 1)

        def item(value: Value) -> str:
            return self._rules.add("item", sequence(self._opening, self._element(literal(ITEM), value)))

        items, least = EMPTY, max(form.least - len(form.prefix), 0)
        if form.rest:
            self._json.exact &= least <= MOST_REPEATS
            most = "" if form.most is None else min(form.most - len(form.prefix), MOST_REPEATS)
            repeats = "*" if (least, most) == (0, "") else f"{{{min(least, MOST_REPEATS)},{most}}}"
            items = item(form.rest) + repeats
        for index in reversed(range(len(form.prefix))):
            items = self._rules.add("items", sequence(item(form.prefix[index]), items))
            items = items if index < form.least else optional(items)
        return items

    def _members(self, form: Members, setting: Setting, *, taken: tuple[str, ...]) -> list[str]:
        """`taken` holds the keys that would be read as something else here."""
        self._json.exact &= not form.loose
        members = {
            key: self._element(self._target.verbatim(key, ">"), value)
            for key, value in form.declared.items()
            if not (">" in key or key.startswith("/") or len(key) > MAX_HOLE or key in taken)
        }
        free = [
            self._free_member(replace(key, excluded=key.excluded + taken), value)
            for key, value in form.free
            if key.min_length <= MAX_FREE_KEY
        ]
        if not form.required <= members.keys() or (not free and len(members) < form.least):
            raise _Unspellable
        graphs = self._json.member_orders(form, members, free, setting, lead=self._opening)
        ways = [found for graph, steps in graphs if (found := graph.write(self._rules, steps))]
        return [*ways, EMPTY] if graphs[0][0].may_be_empty else ways

    def _free_member(self, key: StringLimits, value: Value) -> str:
        # Nor may the key and its `>` together spell a control token.
        controls = filter(None, (word.partition(">")[0] for word in self._target.forbidden))
        forbidden = (*controls, ">", "\n")
        bounded = replace(key, max_length=lower_of(key.max_length, MAX_FREE_KEY))
        # A key such as `src/a.py` holds a slash, but one that started with it would read as a closing tag.
        opening = self._json.text(
            replace(bounded, unmatched=(*key.unmatched, "^/")), quoted=False, forbidden=forbidden
        )
        closing = self._json.text(StringLimits(max_length=MAX_FREE_KEY), quoted=False, forbidden=forbidden)
        return sequence(opening, literal(">"), self._name(value), self._closing, closing, literal(">"))
