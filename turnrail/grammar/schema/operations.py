"""Operations on shapes that need no look into their children: widening, intersecting, testing a scalar."""

from collections import Counter
from dataclasses import replace
from typing import Any, TypeVar

from turnrail.grammar.scalars.conditions import StringLimits
from turnrail.grammar.scalars.matching import Verdict, format_verdict, grammar_matches, pattern_verdict
from turnrail.grammar.scalars.multiples import is_multiple
from turnrail.grammar.scalars.numbers import NumberLimits
from turnrail.grammar.schema.nodes import both, identity
from turnrail.grammar.schema.shapes import Array, Constants, Number, Object, Shape, Text, Union, lower_of

_Item = TypeVar("_Item")


def loosened(shape: Shape) -> Shape:
    return replace(shape, loose=True)


def size(shape: Shape) -> int:
    """The steps of work that it takes to look at each part of a shape."""
    if isinstance(shape, Object):
        patterns = sum(len(others.patterns) for others in shape.others)
        return (len(shape.properties) + 4 * len(shape.required)) * (1 + patterns)
    if isinstance(shape, Constants):
        return len(shape.values)
    return len(shape.prefix) if isinstance(shape, Array) else 0


def covering(union: Union) -> Union:
    """At most one shape of each class, which holds all that the union's shapes of that class hold."""
    by_class: dict[type, list[Shape]] = {}
    for shape in union:
        by_class.setdefault(type(shape), []).append(shape)
    return [shapes[0] if len(shapes) == 1 else loosened(_cover(shapes)) for shapes in by_class.values()]


def _cover(shapes: list[Shape]) -> Shape:
    if constants := [shape for shape in shapes if isinstance(shape, Constants)]:
        return Constants.merged(constants)
    if objects := [shape for shape in shapes if isinstance(shape, Object)]:
        counts = Counter(key for shape in objects for key in shape.required)
        required = tuple(key for key, count in counts.items() if count == len(objects))
        keys = {key: () for shape in objects for key in shape.keys}
        return Object(keys, required, listed=any(not shape.takes_other_keys for shape in objects))
    return next(whole for whole in (Text(), Number(), Array()) if type(whole) is type(shapes[0]))


def intersect(first: Shape, second: Shape) -> Shape | None:
    """The values in both, or None if it is plain that there are none."""
    common: Shape | None = None
    if isinstance(first, Constants):
        common = _constants(first, second)
    elif isinstance(second, Constants):
        common = _constants(second, first)
    elif isinstance(first, Text) and isinstance(second, Text):
        common = _text(first.limits, second.limits)
    elif isinstance(first, Number) and isinstance(second, Number):
        common = _number(first.limits, second.limits)
    elif isinstance(first, Array) and isinstance(second, Array):
        common = _array(first, second)
    elif isinstance(first, Object) and isinstance(second, Object):
        common = _object(first, second)
    if common and (first.loose or second.loose or first.without or second.without):
        loose = common.loose or first.loose or second.loose
        return replace(common, loose=loose, without=both(first.without, second.without))
    return common


def holds(shape: Shape, value: Any) -> bool:
    """Whether a scalar is surely in the shape, leaving `without` aside."""
    return verdict(shape, value) is True


def verdict(shape: Shape, value: Any) -> Verdict:
    """Whether a scalar is in the shape, or None if validators disagree on that."""
    if isinstance(shape, Constants):
        return identity(value) in shape.values
    if isinstance(shape, Text):
        return isinstance(value, str) and _text_verdict(shape.limits, value)
    return isinstance(shape, Number) and type(value) in (int, float) and _number_holds(shape.limits, value)


def _text_verdict(limits: StringLimits, text: str) -> Verdict:
    fits = _ordered(limits.min_length, len(text)) and _ordered(len(text), limits.max_length)
    if not fits or text in limits.excluded or (limits.grammar and not grammar_matches(limits.grammar, text)):
        return False
    wanted = [pattern_verdict(pattern, text) for pattern in limits.patterns]
    wanted += [format_verdict(name, text) for name in limits.formats]
    unwanted = [pattern_verdict(pattern, text) for pattern in limits.unmatched]
    if False in wanted or True in unwanted:
        return False
    return None if None in wanted or None in unwanted else True


def _number_holds(limits: NumberLimits, value: float) -> bool:
    return (
        (not limits.integer or value == int(value))
        and _ordered(limits.minimum, value, strictly=limits.exclusive_minimum)
        and _ordered(value, limits.maximum, strictly=limits.exclusive_maximum)
        and all(is_multiple(value, step) for step in limits.multiples)
    )


def _constants(constants: Constants, other: Shape) -> Constants | None:
    # A value on which validators disagree must stay, since this shape may later be subtracted from another.
    verdicts = [(value, verdict(other, value)) for value in constants.values.values()]
    values: list[Any] = [value for value, found in verdicts if found is not False]
    if isinstance(other, Number) and other.limits.integer:
        values = [int(value) for value in values]
    if not values:
        return None
    common = Constants.of(values)
    return replace(common, loose=True) if any(found is None for _, found in verdicts) else common


def _text(a: StringLimits, b: StringLimits) -> Text | None:
    limits = StringLimits(
        min_length=max(a.min_length, b.min_length),
        max_length=lower_of(a.max_length, b.max_length),
        patterns=_joined(a.patterns, b.patterns),
        formats=_joined(a.formats, b.formats),
        excluded=_joined(a.excluded, b.excluded),
        unmatched=_joined(a.unmatched, b.unmatched),
        grammar=a.grammar or b.grammar,
    )
    possible = _ordered(limits.min_length, limits.max_length) and not {*limits.patterns} & {*limits.unmatched}
    return Text(limits) if possible else None


def _number(a: NumberLimits, b: NumberLimits) -> Number | None:
    lows = [(side.minimum, side.exclusive_minimum) for side in (a, b) if side.minimum is not None]
    highs = [(side.maximum, not side.exclusive_maximum) for side in (a, b) if side.maximum is not None]
    # The flags are such that, of two equal bounds, the exclusive one is chosen.
    low, excludes_low = max(lows) if lows else (None, False)
    high, includes_high = min(highs) if highs else (None, True)
    if not _ordered(low, high, strictly=excludes_low or not includes_high):
        return None
    multiples = _joined(a.multiples, b.multiples)
    return Number(NumberLimits(a.integer or b.integer, low, high, excludes_low, not includes_high, multiples))


def _array(a: Array, b: Array) -> Array | None:
    least, most = max(a.least, b.least), lower_of(a.most, b.most)
    if not _ordered(least, most):
        return None
    width = max(len(a.prefix), len(b.prefix))
    prefix = tuple(both(a.term_at(index), b.term_at(index)) for index in range(width))
    rest = None if a.rest is None and b.rest is None else both(a.rest or (), b.rest or ())
    return Array(prefix, rest, least, most, a.unique or b.unique, _joined(a.contains, b.contains))


def _object(a: Object, b: Object) -> Object | None:
    required = _joined(a.required, b.required)
    least, most = max(a.least, b.least), lower_of(a.most, b.most)
    if not _ordered(max(least, len(required)), most):
        return None
    properties = dict(a.properties)
    for key, term in b.properties.items():
        properties[key] = both(properties.get(key, ()), term)
    others, names = _joined(a.others, b.others), both(a.names, b.names)
    return Object(properties, required, others, names, least, most, a.listed or b.listed)


def _ordered(low: float | None, high: float | None, *, strictly: bool = False) -> bool:
    return low is None or high is None or (low < high if strictly else low <= high)


def _joined(first: tuple[_Item, ...], second: tuple[_Item, ...]) -> tuple[_Item, ...]:
    return tuple(dict.fromkeys(first + second))
