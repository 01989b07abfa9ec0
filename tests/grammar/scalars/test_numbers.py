import json
import math
import random
import re
from decimal import Decimal
from fractions import Fraction

import pytest

from tests.grammar.scalars.support import Grammar
from tests.support.oracle import oracle_for
from turnrail.grammar.scalars.numbers import NumberLimits, number_fragment

DIGITS = 24
BOUNDS = [
    *(0, 1, -1, 7, 10, 99, 100, -273.15, 0.1, 0.3, 0.001, 1e-05, -1e-07, 2.5, 65535, 123456.789),
    *(
        2**53 - 1,
        1 - 2**53,
        2**53 + 3,
        2**63 - 1,
        1e21,
        1e23,
        10**30 + 7,
        -1e40,
        1e-30,
        1.7976931348623157e308,
    ),
]


def validator(limits):
    schema = {"type": "integer" if limits.integer else "number"}
    if limits.minimum is not None:
        schema["exclusiveMinimum" if limits.exclusive_minimum else "minimum"] = limits.minimum
    if limits.maximum is not None:
        schema["exclusiveMaximum" if limits.exclusive_maximum else "maximum"] = limits.maximum
    if limits.multiples:
        [schema["multipleOf"]] = limits.multiples
    return oracle_for(schema)


def random_limits(seed):
    chance = random.Random(seed)
    low, high = (bound if chance.random() < 0.8 else None for bound in sorted(chance.sample(BOUNDS, 2)))
    return NumberLimits(chance.random() < 0.4, low, high, chance.random() < 0.4, chance.random() < 0.4)


def near(bound):
    real, whole = float(bound), int(bound)
    return [
        real,
        math.nextafter(real, math.inf),
        math.nextafter(real, -math.inf),
        whole - 1,
        whole,
        whole + 1,
    ]


@pytest.mark.parametrize("seed", range(60))
def test_bounds_agree_with_jsonschema(seed):
    limits = random_limits(seed)
    oracle, fragment = validator(limits), number_fragment(limits, DIGITS)
    values = [value for bound in BOUNDS for value in near(bound) if abs(value) != math.inf]
    if limits.integer:
        values = [value for value in values if isinstance(value, int)]
    if fragment is None:
        assert not any(map(oracle.is_valid, values))
        return
    grammar = Grammar(fragment)
    assert grammar.exact
    for value in values:
        if not oracle.is_valid(value):
            assert not grammar.admits(json.dumps(value)), value
        elif 1e-323 < abs(value) < (1e308 if isinstance(value, float) else 2**53):
            assert grammar.admits(json.dumps(value)), value
    for text in grammar.samples(25, "0099.e-"):
        assert oracle.is_valid(json.loads(text)), text
        assert abs(json.loads(text)) != math.inf
        assert limits.minimum is None or Fraction(text) >= Fraction(repr(limits.minimum))
        assert limits.maximum is None or Fraction(text) <= Fraction(repr(limits.maximum))


@pytest.mark.parametrize(
    ("limits", "good", "bad"),
    [
        (NumberLimits(), "0 -0.0 7.0 1e-05 15E3 0.5e+10 1e+300 2.5e-300", "01 1. .5 +1 1e 1e999 2e308 - NaN"),
        (NumberLimits(integer=True), "0 -7 " + "9" * 24, "7.0 1e3 007 " + "9" * 25),
        (NumberLimits(minimum=0, maximum=1), "0 0.0 1 1.0 1.000 0.25 1e-05", "-0.1 1.01 2 1e1 -"),
        (NumberLimits(minimum=0, exclusive_minimum=True), "0.01 1e-300 25e2", "0 0.0 0e5 1e-400 -1"),
        (NumberLimits(maximum=0), "0 0.0 -0.0 -3.5", "0.1 1"),
        (NumberLimits(minimum=0.1, maximum=0.3), "0.1 0.3 0.30 1e-1", "0.09 0.31 0.30000000000000004"),
        (NumberLimits(maximum=1, exclusive_maximum=True), "0.9999", "1 0.99999999999999999999"),
        (NumberLimits(True, 1.5, 3.5), "2 3", "1 4"),
        (NumberLimits(True, 10**40 + 1, 10**40 + 2), f"{10**40 + 1} {10**40 + 2}", f"{10**40} {10**40 + 3}"),
        (NumberLimits(True, multiples=(4, 6)), "0 12 -36 1200000", "4 6 18 1"),
        (NumberLimits(True, 0, 10**6, multiples=(86400,)), "0 950400", "86401 1036800"),
        (NumberLimits(multiples=(2.5,)), "0 5 7.5 -10.0", "1 7.4 7.55"),
        (NumberLimits(minimum=0, multiples=(0.01,)), "0 0.07 19.99 3.5", "0.001 -0.01 19.999"),
        (
            NumberLimits(multiples=(0.01,)),
            f"19.990 -0.00 1e21 1.999e1 1.50E+3 {'9' * 20}.99",
            "19.9901 1e-3 1.999e0",
        ),
        (NumberLimits(multiples=(0.05,)), "19.950 5e-2 1.5e-1 1.23e1 1.0e-1", "19.99 1.2e-1 1.23e0 1e-2"),
        (NumberLimits(True, multiples=(2,)), "12345678901234567890", "12345678901234567891"),
    ],
)
def test_spellings(limits, good, bad):
    grammar = Grammar(number_fragment(limits, DIGITS))
    assert [text for text in good.split() if not grammar.admits(text)] == []
    assert [text for text in bad.split() if grammar.admits(text)] == []


@pytest.mark.parametrize("step", [1, 1.0, 3, 7, 10, 33, 1000, 0.5, 0.25, 2.5])
@pytest.mark.parametrize(
    ("integer", "low", "high"), [(True, None, None), (False, -20.5, 5000), (False, 3, None)]
)
def test_multiples_agree_with_jsonschema(step, integer, low, high):
    limits = NumberLimits(integer, low, high, exclusive_minimum=True, multiples=(step,))
    grammar, oracle = Grammar(number_fragment(limits, DIGITS)), validator(limits)
    assert grammar.exact
    values = range(-40, 2100) if integer else [quarters / 4 for quarters in range(-100, 300)]
    assert [value for value in values if grammar.admits(json.dumps(value)) != oracle.is_valid(value)] == []
    assert all(oracle.is_valid(json.loads(text)) for text in grammar.samples(10))


@pytest.fixture(scope="module")
def spelled_values():
    """Random values, each with the ways of writing it that a grammar must judge alike."""
    chance, found = random.Random(0), []
    for _ in range(150):
        value = Decimal(chance.randint(-400, 400)).scaleb(chance.randint(-9, 22))
        spellings = [f"{value:.3E}"]
        if abs(value) < 1e12:
            spellings += f"{value:e}", json.dumps(float(value))
        if abs(value) < 1e7:
            spellings.append(f"{value:.12f}")
        if value:
            found.append((float(value), spellings))
    return found


@pytest.mark.parametrize("step", [0.01, 0.1, 0.05, 0.3, 0.125, 1e-5, 5e-8, 2.5e-7, 3, 1000])
@pytest.mark.parametrize(("low", "high"), [(None, None), (0, 1e25), (-12.5, 0.0301), (1.2e-6, 3.05e22)])
def test_a_decimal_step_is_exact_in_every_spelling(step, low, high, spelled_values):
    limits = NumberLimits(minimum=low, maximum=high, multiples=(step,))
    grammar, oracle = Grammar(number_fragment(limits, DIGITS)), validator(limits)
    assert grammar.exact
    for value, spellings in spelled_values:
        is_valid = oracle.is_valid(value)
        for text in spellings:
            assert grammar.admits(text) == is_valid, text
    for text in grammar.samples(20, "0055.e-"):
        assert oracle.is_valid(json.loads(text)) and Fraction(text) % Fraction(repr(step)) == 0, text


def test_a_step_with_too_many_remainders_is_checked_afterwards():
    grammar = Grammar(number_fragment(NumberLimits(multiples=(999.91,)), DIGITS))
    assert not grammar.exact
    assert grammar.admits("1999.820")


@pytest.mark.parametrize(
    "limits",
    [
        NumberLimits(minimum=2, maximum=1),
        NumberLimits(minimum=0, maximum=0, exclusive_maximum=True),
        NumberLimits(minimum=1, maximum=1, exclusive_minimum=True),
        NumberLimits(True, 0.2, 0.8),
        NumberLimits(True, 1, 6, multiples=(7,)),
    ],
)
def test_nothing_fits(limits):
    assert number_fragment(limits, DIGITS) is None


def test_digit_runs_are_capped_unless_the_bounds_need_more():
    for text in Grammar(number_fragment(NumberLimits(), 5)).samples(100, "123."):
        assert max(map(len, re.findall("[0-9]+", text))) <= 5
    assert Grammar(number_fragment(NumberLimits(True, 10**9), 5)).admits(str(10**9))
    assert Grammar(number_fragment(NumberLimits(False, 0.123456781, 0.123456782), 5)).admits("0.123456781")
