"""The values that a model may write, as a graph, and which of them can be finished."""

from dataclasses import dataclass, field

from turnrail.grammar.scalars.conditions import StringLimits
from turnrail.grammar.schema.nodes import Term
from turnrail.grammar.schema.shapes import Constants, Number, Scalar, Text, lower_of
from turnrail.parsers.description import Kind


@dataclass(eq=False, slots=True)
class Value:
    term: Term
    forms: "list[Form]" = field(default_factory=list)
    """The ways to write the value. Once the plan is made, each of them can be finished."""
    possible: bool = False
    """Whether some form can be finished. `prune` works it out."""
    shared: bool = False
    """Whether this is a scalar with no limits. All plans share such values, and their rules."""


@dataclass(eq=False, slots=True)
class Items:
    """The form of an array. `rest` is each item after the prefix, or None if there may be none."""

    prefix: list[Value]
    rest: Value | None
    least: int
    most: int | None
    unique: bool
    loose: bool
    counted: "Counted | None" = None


@dataclass(eq=False, slots=True)
class Counted:
    """An array's items split by whether they match its `contains`."""

    matching: Value
    other: Value
    least: int
    most: int | None


@dataclass(eq=False, slots=True)
class Members:
    """The form of an object."""

    declared: dict[str, Value]
    required: frozenset[str]
    free: list[tuple[StringLimits, Value]]
    """Keys that the model makes up, and their values."""
    least: int
    most: int | None
    loose: bool
    conditional: frozenset[str] = frozenset()
    """Keys that this form requires although the schema has them as optional, such as those of a `then`."""


Form = Constants | Text | Number | Items | Members


def scalar_kind(value: Scalar) -> Kind:
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "boolean"
    return "string" if isinstance(value, str) else "number"


def kinds(form: Form) -> set[Kind]:
    """The JSON types of a form's values. Only constants can have more than one."""
    if isinstance(form, Constants):
        return set(map(scalar_kind, form.values.values()))
    if isinstance(form, Text | Number):
        return {"string" if isinstance(form, Text) else "number"}
    return {"array" if isinstance(form, Items) else "object"}


def prune(values: list[Value], root: Value) -> None:
    """Keep only what can be finished, so that the grammar has no dead end."""
    waiting = values[::-1]  # Children first. Only a cycle or a shared child needs another round.
    while waiting:
        for value in waiting:
            value.possible = any(map(_can_finish, value.forms))
        if not any(value.possible for value in waiting):
            break
        waiting = [value for value in waiting if not value.possible]
    if root.possible:  # Otherwise `impossible_path` needs the forms, to tell where the fault is.
        for value in values:
            value.forms = [_trimmed(form) for form in value.forms if _can_finish(form)]


def as_constants(value: Value) -> Constants | None:
    """The scalars that a value can be, or None if it can be anything else too."""
    constants = [form for form in value.forms if isinstance(form, Constants)]
    if len(constants) < len(value.forms):
        return None
    return Constants.merged(constants, loose=any(form.loose for form in constants))


def _longest(items: Items) -> int | None:
    """The most items that can be written."""
    for index, value in enumerate(items.prefix):
        if not value.possible:
            return index
    if items.rest is None or not items.rest.possible:
        return len(items.prefix)
    most = items.most
    if items.counted and not items.counted.other.possible:
        most = lower_of(most, items.counted.most if items.counted.matching.possible else 0)
    if items.unique and (finite := as_constants(items.rest)):
        most = lower_of(most, len(items.prefix) + len(finite.values))
    return most


def _can_finish(form: Form) -> bool:
    if isinstance(form, Items):
        counted = form.counted
        if counted and counted.least:
            matches_fit = counted.matching.possible and _fits(counted.least, counted.most)
            return matches_fit and _fits(form.least, _longest(form))
        return _fits(form.least, _longest(form))
    if isinstance(form, Members):
        if not all(key in form.declared and form.declared[key].possible for key in form.required):
            return False
        if not _fits(max(form.least, len(form.required)), form.most):
            return False
        if form.least > len(form.required) and not any(value.possible for _, value in form.free):
            return form.least <= len([value for value in form.declared.values() if value.possible])
    return True


def _fits(least: int, most: int | None) -> bool:
    return most is None or least <= most


def _trimmed(form: Form) -> Form:
    if isinstance(form, Items):
        form.most = _longest(form)
        form.prefix = form.prefix[: form.most]
        if form.most == len(form.prefix):
            form.rest = form.counted = None
    elif isinstance(form, Members):
        form.declared = {key: value for key, value in form.declared.items() if value.possible}
        form.free = [(key, value) for key, value in form.free if value.possible]
    return form


def impossible_path(value: Value) -> str:
    """The path of the innermost value that is demanded and impossible."""
    path, seen = "$", {value}
    while value.forms:
        form = value.forms[0]
        children: dict[str, Value] = {}
        if isinstance(form, Members):
            children = {f".{key}": child for key, child in form.declared.items() if key in form.required}
        elif isinstance(form, Items):
            demanded = [*form.prefix, *filter(None, [form.rest])][: form.least]
            children = {f"[{index}]": child for index, child in enumerate(demanded)}
        step = next((step for step, child in children.items() if not child.possible), None)
        if step is None or children[step] in seen:
            return path + (step or "")
        path, value = path + step, children[step]
        seen.add(value)
    return path
