"""A request's schemas: what their values may be, and the check of what was written."""

import json
import threading
from hashlib import blake2b
from operator import attrgetter
from typing import Any

import orjson
from cachetools import LRUCache, cached

from turnrail.chat import Answer, Refusal, TextGrammar, Tool
from turnrail.grammar.scalars.conditions import StringLimits
from turnrail.grammar.scalars.expression import BadPattern
from turnrail.grammar.scalars.strings import string_fragment
from turnrail.grammar.schema import limits
from turnrail.grammar.schema.document import Document
from turnrail.grammar.schema.forms import Members, Value
from turnrail.grammar.schema.keywords import TEXT_GRAMMAR
from turnrail.grammar.schema.limits import BadSchema
from turnrail.grammar.schema.lookup import admits, kinds_of, member_values, object_forms
from turnrail.grammar.schema.nodes import Node, both
from turnrail.grammar.schema.plan import Plan, make_plan
from turnrail.grammar.schema.reader import OF_TYPE, read
from turnrail.grammar.schema.summary import summarise
from turnrail.grammar.schema.validator import Violation, check_arguments, check_value, parsed
from turnrail.lazy import cached_property
from turnrail.parsers.description import Kind

_CACHE_BYTES = 64 << 20
_BYTES_PER_SOURCE_BYTE = 12
_BYTES_PER_STEP = 250
_NO_ARGUMENTS = {"type": "object", "additionalProperties": False}
_BARE_KEYWORDS = {"type", "properties", "required", "title", "description", "$schema"}


class Schema:
    """A schema that has been read and can be satisfied. Its plan leaves out what `unwanted` admits."""

    def __init__(
        self, source: bytes, is_tool: bool, grammar: TextGrammar | None, unwanted: bytes = b""
    ) -> None:
        self._source, self._is_tool, self._grammar = source, is_tool, grammar
        self.digest = blake2b(
            source + repr((is_tool, grammar)).encode() + unwanted, digest_size=12
        ).hexdigest()
        self.plan = _plan(json.loads(source), is_tool, grammar, json.loads(unwanted or b"[]"))
        self.size = _BYTES_PER_SOURCE_BYTE * len(source) + _BYTES_PER_STEP * self.plan.steps
        """An estimate of the bytes that the schema holds in memory, by which the cache weighs it."""

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """The declared property names, those of the top level first."""
        return tuple(dict.fromkeys(key for form in self._objects for key in form.declared))

    @cached_property
    def unforced_keys(self) -> tuple[str, ...]:
        """Required keys beside free ones or many optional ones. The mask never narrows down to these."""
        wide = (form for form in self._objects if form.free or len(form.declared) > limits.ANY_ORDER)
        return tuple(key for form in wide for key in form.declared if key in form.required)

    def without(self, schemas: list[dict[str, Any]]) -> "Schema":
        """The values that none of `schemas` admits. Raises `BadSchema` if there are none."""
        return _schema(self._source, self._is_tool, self._grammar, _serialised(schemas))

    def summary(self) -> str:
        return summarise(self.plan.root)

    def violation(self, text: str) -> Violation | None:
        """Why a JSON text is not a valid value, if it is not.

        No grammar can keep a model from making up the same key twice. So that objects with free keys can
        stream, a schema that has them lets a key repeat, and the last value counts, as in JSON parsers.
        """
        value = parsed(text, keys_may_repeat=self._has_free_keys)
        if isinstance(value, Violation):
            return value
        violation = check_arguments(value, self._grammar) if self._is_tool else None
        return violation or check_value(self._document, value)

    def argument_kinds(self, key: str) -> frozenset[Kind]:
        return kinds_of(self._argument(key))

    def admits_argument(self, key: str, value: Any) -> bool:
        """Whether a value could be this argument's. It guides the parser, and is not the final check."""
        return admits(self._argument(key), value)

    @cached_property
    def signatures(self) -> list[Members]:
        """The objects that the whole value may be."""
        return object_forms([self.plan.root])

    @property
    def signatures_agree_on_strings(self) -> bool:
        """Whether all signatures agree on which keys hold strings, so a parser needs no type marks."""
        if len(self.signatures) == 1:
            return True
        free = [value for form in self.signatures for _, value in form.free]
        keys = {key for form in self.signatures for key in form.declared}
        return all(_read_alike(values) for values in [free, *map(self._argument, keys)])

    def _argument(self, key: str) -> list[Value]:
        """The values that a key may have, across all signatures."""
        return member_values([self.plan.root], key)

    @cached_property
    def _document(self) -> Document:
        return Document(json.loads(self._source))

    @cached_property
    def _objects(self) -> list[Members]:
        return object_forms(self.plan.values)

    @cached_property
    def _has_free_keys(self) -> bool:
        return any(form.free for form in self._objects)


def _read_alike(values: list[Value]) -> bool:
    found = kinds_of(values)
    return len(set(values)) < 2 or "string" not in found or len(found) == 1


def tool_schema(tool: Tool) -> Schema:
    parameters = _NO_ARGUMENTS if _takes_nothing(tool.parameters) else tool.parameters
    try:
        return _schema(_serialised(parameters), True, tool.input_grammar)
    except (BadSchema, BadPattern) as error:
        raise Refusal(f"{tool.param}: invalid schema for tool '{tool.name}': {error}", tool.param) from None


def answer_schema(answer: Answer) -> Schema:
    document = {"type": "object"} if answer.schema is None else answer.schema
    try:
        return _schema(_serialised(document), False, None)
    except (BadSchema, BadPattern) as error:
        raise Refusal(f"{answer.param}: invalid schema: {error}", answer.param) from None


def _takes_nothing(parameters: Any) -> bool:
    """An empty `properties` is how most clients declare a function without arguments."""
    if not isinstance(parameters, dict):
        return parameters is None
    lists_none = parameters.get("properties") in ({}, []) and not parameters.get("required")
    return lists_none and parameters.get("type", "object") == "object" and parameters.keys() <= _BARE_KEYWORDS


def _serialised(document: Any) -> bytes:
    try:
        source = orjson.dumps(document)
    except TypeError:
        # orjson takes neither integers past 64 bits nor deep nesting.
        try:
            source = json.dumps(document, allow_nan=False, ensure_ascii=False).encode()
        except RecursionError:
            raise BadSchema("#", f"subschemas are nested more than {limits.MAX_DEPTH} deep") from None
        except (TypeError, ValueError) as error:
            raise BadSchema("#", f"it is not JSON: {error}") from None
    if len(source) > limits.MAX_BYTES:
        raise BadSchema("#", f"it takes more than {limits.MAX_BYTES} bytes")
    return source


@cached(LRUCache(_CACHE_BYTES, attrgetter("size")), lock=threading.Lock())
def _schema(source: bytes, is_tool: bool, grammar: TextGrammar | None, unwanted: bytes = b"") -> Schema:
    return Schema(source, is_tool, grammar, unwanted)


def _plan(document: Any, is_tool: bool, grammar: TextGrammar | None, unwanted: list[Any]) -> Plan:
    term, foreign = read(document)
    for schema in unwanted:
        term = both(term, read({"not": schema})[0])
    if is_tool and not (term and term[0].get("type") == ["object"]):
        term = both(term, (OF_TYPE["object"],))
    if grammar:
        string_fragment(StringLimits(grammar=grammar), quoted=True, forbidden=())  # Raises for a bad grammar.
        term += (Node(properties={"input": Node({TEXT_GRAMMAR: grammar})}),)
    try:
        return make_plan(term)
    except RecursionError:
        raise BadSchema("#", "its combinators are nested too deeply") from None
    except BadSchema as error:
        if not foreign:
            raise
        keywords = " or ".join(foreign)
        problem = f"this draft has no {keywords}, so the schema is also read without. Then, {error}"
        raise BadSchema("#/$schema", problem) from None
