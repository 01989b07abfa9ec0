"""The final check: a strict parse, then `jsonschema`.

Keywords are replaced only where the stock ones could fetch, backtrack without end or take exponential time.
"""

import json
import math
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators

from turnrail.grammar.scalars import BadPattern, format_matches, grammar_matches, pattern_matches
from turnrail.grammar.schema.keywords import TEXT_GRAMMAR
from turnrail.grammar.schema.nodes import NOTHING, Node, Term, identity

_MAX_MESSAGE = 300

Errors = Iterator[ValidationError]


@dataclass(frozen=True, slots=True)
class Violation:
    keyword: str
    """The keyword that failed, or `json` if the text is not strict JSON."""
    path: str
    """Where in the value, such as `$.stops[2].name`."""
    message: str


def check_text(term: Term, text: str, *, keys_may_repeat: bool) -> Violation | None:
    try:
        pairs = dict if keys_may_repeat else _distinct_keys
        value = json.loads(text, object_pairs_hook=pairs, parse_float=_finite, parse_constant=_finite)
        json.dumps(value, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        return Violation("json", "$", "a string holds half of a surrogate pair")
    except (ValueError, RecursionError) as error:
        return Violation("json", "$", _shortened(str(error)))
    return check_value(term, value)


def check_value(term: Term, value: Any) -> Violation | None:
    token = _verdicts.set({})
    try:
        error = next((error for node in term for error in _Validator(node).iter_errors(value)), None)
    except BadPattern as problem:
        return Violation("pattern", "$", _shortened(str(problem)))
    except RecursionError:
        return Violation("json", "$", "the value is nested too deeply to be checked")
    finally:
        _verdicts.reset(token)
    if error is None:
        return None
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in error.absolute_path)
    return Violation(str(error.validator), "$" + path, _shortened(error.message))


def _distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"the key {key!r} is written twice")
        members[key] = value
    return members


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number


def _shortened(message: str) -> str:
    half = _MAX_MESSAGE // 2
    return message if len(message) <= _MAX_MESSAGE else f"{message[:half]}…{message[-half:]}"


_verdicts: ContextVar[dict[tuple[Node, int], bool]] = ContextVar("verdicts")
"""Whether a node holds for a piece of the value under check. With it, no union is tried twice."""


def _passes(validator: Any, node: Node, value: Any) -> bool:
    verdicts, key = _verdicts.get(), (node, id(value))
    if key not in verdicts:
        verdicts[key] = next(validator.descend(value, node), None) is None
    return verdicts[key]


def _reference(validator: Any, target: Node, value: Any, node: Node) -> Errors:
    verdicts, key = _verdicts.get(), (target, id(value))
    if not verdicts.get(key):
        error = next(validator.descend(value, target), None)
        verdicts[key] = error is None
        yield from filter(None, [error])


def _any_of(validator: Any, branches: list[Node], value: Any, node: Node) -> Errors:
    if not any(_passes(validator, branch, value) for branch in branches):
        yield ValidationError("the value matches none of the alternatives")


def _one_of(validator: Any, branches: list[Node], value: Any, node: Node) -> Errors:
    matches = sum(_passes(validator, branch, value) for branch in branches)
    if matches != 1:
        yield ValidationError(f"the value matches {matches} of the alternatives, not exactly one")


def _not(validator: Any, unwanted: Node, value: Any, node: Node) -> Errors:
    if _passes(validator, unwanted, value):
        yield ValidationError("the value matches a schema that it must not")


def _if(validator: Any, condition: Node, value: Any, node: Node) -> Errors:
    branch = "then" if _passes(validator, condition, value) else "else"
    if branch in node:
        yield from validator.descend(value, node[branch])


def _pattern(validator: Any, pattern: str, value: Any, node: Node) -> Errors:
    if isinstance(value, str) and not pattern_matches(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _format(validator: Any, name: str, value: Any, node: Node) -> Errors:
    if isinstance(value, str) and not format_matches(name, value):
        yield ValidationError(f"{value!r} is not a valid {name}")


def _text_grammar(validator: Any, grammar: Any, value: Any, node: Node) -> Errors:
    if isinstance(value, str) and not grammar_matches(grammar, value):
        yield ValidationError(f"{value!r} does not follow the tool's {grammar.syntax} grammar")


def _unique(validator: Any, unique: bool, value: Any, node: Node) -> Errors:
    if unique and isinstance(value, list) and len(set(map(identity, value))) < len(value):
        yield ValidationError("an item is repeated")


def _pattern_properties(validator: Any, patterns: dict[str, Node], value: Any, node: Node) -> Errors:
    for key in value if isinstance(value, dict) else ():
        for pattern, child in patterns.items():
            if pattern_matches(pattern, key):
                yield from validator.descend(value[key], child, path=key)


def _additional_properties(validator: Any, child: Node, value: Any, node: Node) -> Errors:
    if isinstance(value, dict):
        yield from _leftovers(validator, child, value, [key for key in value if not _names(node, key)])


def _unevaluated_properties(validator: Any, child: Node, value: Any, node: Node) -> Errors:
    if isinstance(value, dict):
        applied = _applied(validator, node, value)
        if not _covers_all(applied, "additionalProperties", "unevaluatedProperties"):
            keys = [key for key in value if not any(_names(part, key) for part in applied)]
            yield from _leftovers(validator, child, value, keys)


def _unevaluated_items(validator: Any, child: Node, value: Any, node: Node) -> Errors:
    if isinstance(value, list):
        applied = _applied(validator, node, value)
        if not _covers_all(applied, "items", "unevaluatedItems"):
            wanted = [part["contains"] for part in applied if "contains" in part]
            places = range(max(len(part.get("prefixItems", ())) for part in applied), len(value))
            left = [at for at in places if not any(_passes(validator, part, value[at]) for part in wanted)]
            yield from _leftovers(validator, child, value, left)


def _leftovers(validator: Any, child: Node, value: Any, places: Iterable[str | int]) -> Errors:
    for place in places:
        if child is NOTHING:
            yield ValidationError(f"{place!r} is not allowed here")
        else:
            yield from validator.descend(value[place], child, path=place)


def _names(node: Node, key: str) -> bool:
    patterns = node.get("patternProperties", ())
    return key in node.get("properties", ()) or any(pattern_matches(pattern, key) for pattern in patterns)


def _covers_all(applied: list[Node], additional: str, unevaluated: str) -> bool:
    return any(additional in part for part in applied) or any(unevaluated in part for part in applied[1:])


def _applied(validator: Any, node: Node, value: Any) -> list[Node]:
    """The node, and the subschemas that evaluate the same value and hold."""
    applied = [node]
    seen = {node}
    for part in applied:
        inner = [part[keyword] for keyword in ("$ref", "if") if keyword in part]
        inner += [branch for keyword in ("allOf", "anyOf", "oneOf") for branch in part.get(keyword, ())]
        if "if" in part and (branch := "then" if _passes(validator, part["if"], value) else "else") in part:
            inner.append(part[branch])
        if isinstance(value, dict):
            inner += [child for key, child in part.get("dependentSchemas", {}).items() if key in value]
        for child in inner:
            if child not in seen and _passes(validator, child, value):
                seen.add(child)
                applied.append(child)
    return applied


_Validator = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator,
    {
        "$ref": _reference,
        "additionalProperties": _additional_properties,
        "anyOf": _any_of,
        "format": _format,
        "if": _if,
        "not": _not,
        "oneOf": _one_of,
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "unevaluatedItems": _unevaluated_items,
        "unevaluatedProperties": _unevaluated_properties,
        "uniqueItems": _unique,
        TEXT_GRAMMAR: _text_grammar,
    },
)
