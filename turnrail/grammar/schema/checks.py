"""The function of each keyword in the final check.

They are those of `jsonschema`, except where the stock one divides floats, can backtrack without end or take
exponential time, or cannot tell that a format or a pattern is in doubt.
"""

import re
from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction
from typing import Any

from jsonschema import Draft7Validator, Draft202012Validator, ValidationError

from turnrail.grammar.scalars.matching import Verdict, format_verdict, pattern_matches, pattern_verdict
from turnrail.grammar.scalars.multiples import as_written
from turnrail.grammar.schema.document import Keywords, Reference
from turnrail.grammar.schema.judge import Errors, Judge
from turnrail.grammar.schema.nodes import identity
from turnrail.grammar.schema.spec_drafts import REFERENCE_KEYWORDS

_DRAFT_7, _DRAFT_2020 = Draft7Validator.VALIDATORS, Draft202012Validator.VALIDATORS
_ZERO = re.compile(r"-?[0.]+([eE].*)?")


class Numeral(float):
    """A number with a point or an exponent, which remembers how it was written."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text


def _multiple_of(judge: Judge, step: float, value: Any, keywords: Keywords) -> Errors:
    if judge.is_type(value, "number") and not judge.accepts(_is_multiple(value, as_written(step))):
        yield ValidationError(f"{getattr(value, 'text', value)} is not a multiple of {step}")


def _is_multiple(value: float, step: Fraction) -> Verdict:
    """None if the number as written is no multiple, but a client's parser would round it to one."""
    parsed = as_written(value) % step == 0
    if not isinstance(value, Numeral):
        return parsed
    # The exponent of what parses to zero may be too large to work with, as in 1e-999999999.
    if not value:
        return True if _ZERO.fullmatch(value.text) else None
    if Fraction(Decimal(value.text)) % step == 0:
        return True
    return None if parsed else False


def _pattern(judge: Judge, pattern: str, value: Any, keywords: Keywords) -> Errors:
    if isinstance(value, str) and not judge.accepts(pattern_verdict(pattern, value)):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _format(judge: Judge, name: str, value: Any, keywords: Keywords) -> Errors:
    if isinstance(value, str) and not judge.accepts(format_verdict(name, value)):
        yield ValidationError(f"{value!r} is not a valid {name}")


def _any_of(judge: Judge, branches: list[Any], value: Any, keywords: Keywords) -> Errors:
    if not any(judge.passes(value, branch) for branch in branches):
        yield ValidationError("the value matches none of the alternatives")


def _one_of(judge: Judge, branches: list[Any], value: Any, keywords: Keywords) -> Errors:
    verdicts = [judge.verdict(value, branch) for branch in branches]
    if not judge.accepts_count(verdicts, 1, 1):
        matches = len(verdicts) - verdicts.count(False) if True in verdicts else 0
        yield ValidationError(f"the value matches {matches} of the alternatives, not exactly one")


def _not(judge: Judge, unwanted: Any, value: Any, keywords: Keywords) -> Errors:
    if not judge.accepts_count([judge.verdict(value, unwanted)], 0, 0):
        yield ValidationError("the value matches a schema that it must not")


def _if(judge: Judge, condition: Any, value: Any, keywords: Keywords) -> Errors:
    branches = _branches(judge, keywords, value)
    # With the condition in doubt, a lenient judge needs either branch to hold, and a strict one both.
    if not (judge.lenient and any(judge.passes(value, branch) for branch in branches)):
        for branch in branches:
            yield from judge.descend(value, branch)


def _branches(judge: Judge, keywords: Keywords, value: Any) -> list[Any]:
    """The one of `then` and `else` that applies, or both if the condition is in doubt."""
    verdict = judge.verdict(value, keywords["if"])
    then, otherwise = keywords.get("then", True), keywords.get("else", True)
    if verdict is None:
        return [then, otherwise]
    return [then] if verdict else [otherwise]


def _items(judge: Judge, items: Any, value: Any, keywords: Keywords) -> Errors:
    stock = _DRAFT_7 if isinstance(items, list) else _DRAFT_2020
    yield from stock["items"](judge, items, value, keywords)


def _contains(judge: Judge, wanted: Any, value: Any, keywords: Keywords) -> Errors:
    if isinstance(value, list):
        verdicts = [judge.verdict(item, wanted) for item in value]
        least, most = keywords.get("minContains", 1), keywords.get("maxContains", len(value))
        if not judge.accepts_count(verdicts, least, most):
            amount = "few" if verdicts.count(True) < least else "many"
            yield ValidationError(f"too {amount} items match the schema of `contains`")


def _unique(judge: Judge, unique: bool, value: Any, keywords: Keywords) -> Errors:
    if unique and isinstance(value, list) and len(set(map(identity, value))) < len(value):
        yield ValidationError("an item is repeated")


def _pattern_properties(judge: Judge, patterns: Keywords, value: Any, keywords: Keywords) -> Errors:
    for key in value if isinstance(value, dict) else ():
        for pattern, child in patterns.items():
            if pattern_matches(pattern, key):
                yield from judge.descend(value[key], child, path=key)


def _additional_properties(judge: Judge, child: Any, value: Any, keywords: Keywords) -> Errors:
    if isinstance(value, dict):
        keys = [key for key in value if not _covers_key(keywords, key)]
        yield from _apply_to_rest(judge, child, value, keys)


def _unevaluated_properties(judge: Judge, child: Any, value: Any, keywords: Keywords) -> Errors:
    if isinstance(value, dict):
        applied = [part for _, part in _passing_subschemas(judge, keywords, value)]
        all_evaluated = any("additionalProperties" in part for part in applied)
        if not all_evaluated and not any("unevaluatedProperties" in part for part in applied[1:]):
            keys = [key for key in value if not any(_covers_key(part, key) for part in applied)]
            yield from _apply_to_rest(judge, child, value, keys)


def _unevaluated_items(judge: Judge, child: Any, value: Any, keywords: Keywords) -> Errors:
    if isinstance(value, list):
        applied = _passing_subschemas(judge, keywords, value)
        if not any("unevaluatedItems" in part for _, part in applied[1:]):
            wanted = [(inner, part["contains"]) for inner, part in applied if "contains" in part]
            places = range(max(_evaluated_prefix(part, len(value)) for _, part in applied), len(value))
            left = [at for at in places if not any(inner.passes(value[at], part) for inner, part in wanted)]
            yield from _apply_to_rest(judge, child, value, left)


def _evaluated_prefix(keywords: Keywords, length: int) -> int:
    """How many of an array's first items a subschema evaluates."""
    if "items" not in keywords:
        return len(keywords.get("prefixItems", ()))
    is_tuple = isinstance(keywords["items"], list) and "additionalItems" not in keywords
    return len(keywords["items"]) if is_tuple else length


def _apply_to_rest(judge: Judge, child: Any, value: Any, places: Iterable[str | int]) -> Errors:
    for place in places:
        if child is False:
            yield ValidationError(f"{place!r} is not allowed here")
        else:
            yield from judge.descend(value[place], child, path=place)


def _covers_key(keywords: Keywords, key: str) -> bool:
    patterns = keywords.get("patternProperties", ())
    return key in keywords.get("properties", ()) or any(pattern_matches(pattern, key) for pattern in patterns)


def _passing_subschemas(judge: Judge, keywords: Keywords, value: Any) -> list[tuple[Judge, Keywords]]:
    """A subschema, followed by those within it that apply to the same value and hold for it."""
    applied = [(judge, keywords)]
    seen = set()
    for outer, part in applied:
        inner = [branch for keyword in ("allOf", "anyOf", "oneOf") for branch in part.get(keyword, ())]
        if "if" in part:
            inner += part["if"], *_branches(outer, part, value)
        for keyword in ("dependentSchemas", "dependencies") if isinstance(value, dict) else ():
            inner += [child for key, child in part.get(keyword, {}).items() if key in value]
        reached = [(outer, child) for child in inner]
        reached += [outer.follow(part[keyword]) for keyword in REFERENCE_KEYWORDS if keyword in part]
        for there, child in reached:
            key = id(child), there.scope
            if isinstance(child, dict) and key not in seen and there.passes(value, child):
                seen.add(key)
                applied.append(there.enter(child, value))
    return applied


def _reference(judge: Judge, reference: Reference, value: Any, keywords: Keywords) -> Errors:
    there, target = judge.follow(reference)
    return there.descend_once(value, target)


FUNCTIONS = {
    **_DRAFT_7,
    **_DRAFT_2020,
    **dict.fromkeys(REFERENCE_KEYWORDS, _reference),
    # Schemas mix up the three keywords for dependencies, and draft 7's function can read them all.
    **dict.fromkeys(("dependentRequired", "dependentSchemas"), _DRAFT_7["dependencies"]),
    "additionalProperties": _additional_properties,
    "anyOf": _any_of,
    "contains": _contains,
    "format": _format,
    "if": _if,
    "items": _items,
    "multipleOf": _multiple_of,
    "not": _not,
    "oneOf": _one_of,
    "pattern": _pattern,
    "patternProperties": _pattern_properties,
    "unevaluatedItems": _unevaluated_items,
    "unevaluatedProperties": _unevaluated_properties,
    "uniqueItems": _unique,
}
