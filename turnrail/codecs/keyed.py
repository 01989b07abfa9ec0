"""Arguments written one by one, each as a head, a value and a tail. Strings are raw and the rest is JSON.

    <arg_key>port</arg_key><arg_value>Oban</arg_value><arg_key>days</arg_key><arg_value>2</arg_value>

is read as `{"port": "Oban", "days": 2}`. `raw_values.py` has the rules and the reader of one value.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import permutations
from json.encoder import encode_basestring

from turnrail.codecs.json_object import copy_object
from turnrail.codecs.raw_values import LooseTail, RawStrings, read_value
from turnrail.grammar.codec import Codec
from turnrail.grammar.ebnf import EMPTY, Fragment, either, literal, sequence
from turnrail.grammar.scalars.conditions import StringLimits
from turnrail.grammar.schema.forms import Form, Members, Value, kinds, scalar_kind
from turnrail.grammar.schema.json_rules import JsonRules
from turnrail.grammar.schema.shapes import Constants, Text, lower_of
from turnrail.grammar.target import GrammarTarget
from turnrail.grammar.values import Schema
from turnrail.parsers.arguments import OpenCall, Waiting
from turnrail.parsers.description import HOLES, KINDS, MAX_HOLE, Channel, Kind
from turnrail.parsers.syntax import Syntax
from turnrail.vocabulary import Vocabulary

MAX_FREE_KEY = 64
"""The longest key that a model may make up. A longer bound makes each mask inside a key slower."""
_TAG_ON_A_LINE = re.compile(r"\n<.+\n")


@dataclass(frozen=True)
class Keyed(Codec):
    head: str
    tail: str
    type_marks: tuple[tuple[Kind, str], ...] = ()
    """What `{type}` holds for each kind. Without marks, the schema decides what a value is."""
    escapes: tuple[tuple[str, str], ...] = ()
    """Replacements made in a key, in this order."""
    python_scalars: bool = False
    """Whether a whole value may be `True`, `False` or `None`."""
    whole: Channel | None = None
    """A block that holds all the arguments as one JSON object."""
    blank: str = ""
    """What may stand in place of no arguments."""
    loose_tail: LooseTail | None = None
    other_tails: tuple[str, ...] = ()
    """Slips that end a raw value as `tail` does. Each holds a control token. The longest come first."""

    @property
    def key_start(self) -> str:
        """The part of the head that comes before the key."""
        return self.head.partition("{key}")[0]

    @property
    def head_pattern(self) -> str:
        """A regular expression for a whole head, where that is ordinary text."""
        key = f"[^{re.escape(self.key_end)}]{{0,{MAX_HOLE}}}"
        return re.escape(self.key_start) + key + re.escape(self.key_end)

    @property
    def key_end(self) -> str:
        """The fixed part of the head that follows the key."""
        return self.head.partition("{key}")[2].partition("{type}")[0]

    def escape(self, key: str) -> str:
        for plain, escaped in self.escapes:
            key = key.replace(plain, escaped)
        return key

    def unescape(self, key: str) -> str:
        for plain, escaped in reversed(self.escapes):
            key = key.replace(escaped, plain)
        return key

    @property
    def openers(self) -> tuple[str, ...]:
        blank = [self.blank] if self.blank else []
        whole = [self.whole.open] if self.whole else []
        return self.key_start, *blank, *whole

    @property
    def layout(self) -> tuple[str, str]:
        return self.head, self.tail

    @property
    def closers(self) -> tuple[str, ...]:
        return self.tail, self.key_end

    def key_spellings(self, key: str, vocabulary: Vocabulary) -> list[tuple[int, ...]]:
        return [(*vocabulary.encode(self.escape(key)), *vocabulary.encode_markup(self.key_end))]

    def problem(self, syntax: Syntax) -> str | None:
        parts = HOLES.split(self.head)
        if parts[1::2] != (["key", "type"] if self.type_marks else ["key"]) or "" in parts:
            return "head: it needs {key}, then {type} if there are `type_marks`, with markup around each"
        if self.type_marks and dict(self.type_marks).keys() != set(KINDS):
            return f"type_marks: each of {', '.join(KINDS)} needs a mark"
        if not (self.tail.strip() and syntax.format.calls and syntax.format.calls.tail):
            return "tail: both an argument and the call need one"
        if not (syntax.has_control(self.tail) or _TAG_ON_A_LINE.fullmatch(self.tail)):
            return "tail: it must hold a control token or be a tag on its own line, or JSON could spell it"
        if self.loose_tail and (syntax.has_control(self.head + self.tail) or self.key_end[-1] != "\n"):
            return "loose_tail: the head and the tail must be ordinary text, and the head must end its line"
        if not all(map(syntax.has_control, self.other_tails)):
            return "other_tails: each must hold a control token"
        starts = *self.openers, syntax.format.calls.tail
        if any(one.startswith(other) for one, other in permutations(starts, 2)):
            return "head: none of it, `blank`, `whole.open` and the call's tail may be the start of another"
        return None

    def rules(self, json: JsonRules, schema: Schema) -> list[str]:
        writer = _KeyedRules(self, json)
        ways = [way for form in schema.signatures for way in writer.arguments(form)]
        if self.whole:
            block = json.named(json.object(form, "block") for form in schema.signatures)
            opener, closer = json.target.marker(self.whole.open), json.target.marker(self.whole.close)
            ways.append(sequence(opener, block, closer))
        # Without marks the reader goes by the schema, which cannot always tell "1" from 1.
        json.exact &= bool(self.type_marks) or schema.signatures_agree_on_strings
        return ways

    def read(self, call: OpenCall) -> Waiting[bool]:
        whole = self.whole or Channel()
        repeated_tail = self.tail.lstrip("\n") if self.loose_tail else ""
        markers = call.tail, self.head, whole.open, whole.close, self.blank, repeated_tail
        before_key, closing = "{", "{}"
        while found := (yield from call.expect(*markers)):
            marker, holes = found[0], found[1].groupdict()
            if marker == call.tail:
                call.emit(closing)
                return True
            if marker == self.head:
                key = self.unescape(holes["key"])
                call.emit(f"{before_key}{encode_basestring(key)}: ")
                before_key, closing = ", ", "}"
                if not (yield from read_value(self, call, key, holes.get("type"))):
                    return False
            elif marker == whole.open:
                yield from copy_object(call)
                closing = ""
        return False


class _Markup:
    """A codec's head and tail as EBNF."""

    def __init__(self, codec: Keyed, target: GrammarTarget) -> None:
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


class _KeyedRules:
    def __init__(self, codec: Keyed, json: JsonRules) -> None:
        self._json = json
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
        graphs = self._json.member_orders(form, members, free, "arguments", lead=self._lead)
        ways = [found for graph, steps in graphs if (found := graph.write(self._rules, steps))]
        if graphs[0][0].may_be_empty:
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
                elif self._raw.can_hold(value):
                    yield "string", self._verbatim(value)
        else:
            yield kinds(form).pop(), self._json.form(form)


@lru_cache(maxsize=256)
def _shared(codec: Keyed, target: GrammarTarget, value: Value) -> Fragment:
    """The rules of a value that many tools have, such as any string."""
    writer = JsonRules(target, "", also_sorted=False)
    return writer.fragment(_KeyedRules(codec, writer).after_key(value) or EMPTY)
