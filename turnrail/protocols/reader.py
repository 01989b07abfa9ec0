"""No field of a request is lost: each is read, harmless, refused or named in a warning."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import repeat
from typing import Any, TypeVar, get_args

from turnrail.protocols.body import Json
from turnrail.protocols.constraints import misplaced
from turnrail.protocols.validation import BodyModel, unsupported, validate

_MOST_LISTED = 20
"""How many ignored fields are named, and how many other warnings are given."""
_MOST_GUESSED = 100
"""How many unknown names are checked for being a misspelt constraint. No one mistypes more."""
_ALREADY_OFF = frozenset({"background", "store", "disable_additional_properties", "disable_any_whitespace"})
"""Features that a route lacks, so that `false` asks for what happens anyway."""

Model = TypeVar("Model", bound=BodyModel)


@dataclass(frozen=True, slots=True)
class _Layout:
    """The keys that a body model expects, and the models under them."""

    model: type[BodyModel]
    read: frozenset[str]
    expected: frozenset[str]
    nested: dict[str, "_Layout"]


class BodyReader:
    """Validates the parts of one request, and gathers their warnings."""

    def __init__(self) -> None:
        self._warnings: dict[str, None] = {}
        self._ignored: dict[tuple[type[BodyModel], str], str] = {}
        """The first path of each unknown field. One that is on every message is named once."""

    def read(self, model: type[Model], value: Any, path: str = "") -> Model:
        """Validate `value`, which stands at `path`, and account for every field that `model` leaves out."""
        stated = validate(model, value, path)
        layout = _layout(model)
        if not (_all_expected(layout, [value]) if layout.nested else layout.expected.issuperset(value)):
            self._check_fields(layout, value, f"{path}." if path else "")
        return stated

    def warn(self, warning: str) -> None:
        self._warnings[warning] = None

    @property
    def warnings(self) -> tuple[str, ...]:
        paths, others = list(self._ignored.values()), list(self._warnings)
        if len(others) > _MOST_LISTED:
            others[_MOST_LISTED:] = [f"{len(others) - _MOST_LISTED} more warnings are not listed"]
        if not paths:
            return tuple(others)
        more = f" and {len(paths) - _MOST_LISTED} more" if len(paths) > _MOST_LISTED else ""
        listed = ", ".join(path[-200:] for path in paths[:_MOST_LISTED])
        return (f"Ignored fields that this server does not support: {listed}{more}", *others)

    def _check_fields(self, layout: _Layout, holder: Json, prefix: str) -> None:
        for name, value in holder.items():
            if name not in layout.expected:
                self._check_unread(layout, holder, name, prefix)
            elif inner := layout.nested.get(name):
                if isinstance(value, dict):
                    self._check_fields(inner, value, f"{prefix}{name}.")
                elif isinstance(value, list):
                    for index, item in enumerate(value):
                        self._check_fields(inner, item, f"{prefix}{name}.{index}.")

    def _check_unread(self, layout: _Layout, holder: Json, name: str, prefix: str) -> None:
        value, model = holder[name], layout.model
        if value is None or value == [] or (value is False and name in _ALREADY_OFF):
            return
        if value and name in model.REFUSED:
            raise unsupported(prefix + name, model.REFUSED[name])
        if model.INSTEAD and name not in model.LOOKALIKES:
            guess = len(self._ignored) < _MOST_GUESSED
            if found := misplaced(holder, name, model.INSTEAD, layout.read, guess=guess):
                path, advice = found
                raise unsupported(prefix + path[:128], f"this constraint would not be enforced; {advice}")
        self._ignored.setdefault((model, name), prefix + name[:64])


def _all_expected(layout: _Layout, holders: list[Json]) -> bool:
    """The usual case, checked for all the messages of a conversation at once and with no paths built."""
    keys = set().union(*holders)
    if not keys <= layout.expected:
        return False
    for name, inner in layout.nested.items():
        if name in keys:
            below = []
            for value in filter(None, map(dict.get, holders, repeat(name))):
                if type(value) is list:
                    below += value
                elif type(value) is dict:
                    below.append(value)
            if not _all_expected(inner, below):
                return False
    return True


@cache
def _layout(model: type[BodyModel]) -> _Layout:
    fields = {field.alias or name: field.annotation for name, field in model.model_fields.items()}
    nested = {name: _layout(inner) for name, annotation in fields.items() for inner in _models(annotation)}
    return _Layout(model, frozenset(fields), model.HARMLESS.union(fields), nested)


def _models(annotation: Any) -> Iterator[type[BodyModel]]:
    if arguments := get_args(annotation):
        for argument in arguments:
            yield from _models(argument)
    elif isinstance(annotation, type) and issubclass(annotation, BodyModel):
        yield annotation
