"""Stock `jsonschema`, as the judge of what the server lets through."""

from fractions import Fraction
from functools import cache

import jsonschema
from referencing import Registry


def _decimal_multiple_of(validator, step, value, schema):
    if validator.is_type(value, "number") and Fraction(repr(value)) % Fraction(repr(step)):
        yield jsonschema.ValidationError(f"{value!r} is not a multiple of {step!r}")


@cache
def _with_decimals(stock):
    return jsonschema.validators.extend(stock, {"multipleOf": _decimal_multiple_of})


def oracle_for(schema, *, formats=False):
    """It cannot fetch, and its `multipleOf` is decimal, since floats reject 19.99 under 0.01."""
    stock = jsonschema.validators.validator_for(schema)
    checker = stock.FORMAT_CHECKER if formats else None
    return _with_decimals(stock)(schema, registry=Registry(), format_checker=checker)
