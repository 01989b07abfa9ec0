"""The final check: a strict parse, then the caller's own schema under its declared draft."""

import json
import math
from dataclasses import dataclass
from typing import Any

from referencing.exceptions import Unresolvable

from turnrail.chat import TextGrammar
from turnrail.grammar.scalars.expression import BadPattern
from turnrail.grammar.scalars.matching import grammar_matches
from turnrail.grammar.schema.checks import FUNCTIONS, Numeral
from turnrail.grammar.schema.document import Document
from turnrail.grammar.schema.judge import Check, Judge
from turnrail.grammar.schema.keywords import TEXT_GRAMMAR

_MAX_MESSAGE = 300  # In characters. A message may quote a value of any length.


@dataclass(frozen=True, slots=True)
class Violation:
    keyword: str
    """The keyword that failed, or `json` if the text is not strict JSON."""
    path: str
    """Where in the value, such as `$.stops[2].name`."""
    message: str


def parsed(text: str, *, keys_may_repeat: bool) -> Any | Violation:
    """The value of a text, or why it is not strict JSON."""
    try:
        pairs = dict if keys_may_repeat else _distinct_keys
        value = json.loads(text, object_pairs_hook=pairs, parse_float=_finite, parse_constant=_finite)
        json.dumps(value, ensure_ascii=False).encode()  # This fails on half of a surrogate pair.
    except UnicodeEncodeError:
        return Violation("json", "$", "a string holds half of a surrogate pair")
    except (ValueError, RecursionError) as error:
        return Violation("json", "$", _shortened(str(error)))
    return value


def check_value(document: Document, value: Any) -> Violation | None:
    """A keyword from another draft than the declared one holds too, but can never excuse a value."""
    check = Check(document, FUNCTIONS)
    violation = _first_violation(check, value)
    if violation is None and check.met_foreign:
        return _first_violation(Check(document, FUNCTIONS, declared_only=True), value)
    return violation


def check_arguments(value: Any, grammar: TextGrammar | None) -> Violation | None:
    """What a call must meet beside its schema. `grammar` is for the input of a free-text tool."""
    if not isinstance(value, dict):
        return Violation("type", "$", "the arguments are not an object")
    text = value.get("input")
    return check_text(text, grammar, "$.input") if grammar and isinstance(text, str) else None


def check_text(text: str, grammar: TextGrammar, path: str) -> Violation | None:
    try:
        if grammar_matches(grammar, text):
            return None
        problem = f"{text!r} does not follow the {grammar.syntax} grammar"
    except BadPattern as error:
        problem = str(error)
    return Violation(TEXT_GRAMMAR, path, _shortened(problem))


def _first_violation(check: Check, value: Any) -> Violation | None:
    try:
        error = next(Judge(check).descend(value, check.document.root), None)
    except BadPattern as problem:
        return Violation("pattern", "$", _shortened(str(problem)))
    except Unresolvable as problem:
        return Violation("$ref", "$", _shortened(f"{problem.ref!r} names nothing in this schema"))
    except RecursionError:
        return Violation("json", "$", "the value is nested too deeply to be checked")
    if error is None:
        return None
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in error.path)
    keyword = error.validator if isinstance(error.validator, str) else "false"
    return Violation(keyword, "$" + path, _shortened(error.message))


def _distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"the key {key!r} is written twice")
        members[key] = value
    return members


def _finite(text: str) -> float:
    if not math.isfinite(number := Numeral(text)):
        raise ValueError(f"{text} is not a finite number")
    return number


def _shortened(message: str) -> str:
    half = _MAX_MESSAGE // 2
    return message if len(message) <= _MAX_MESSAGE else f"{message[:half]}…{message[-half:]}"
