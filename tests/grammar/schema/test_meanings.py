"""Values are judged as a schema's author meant: steps in decimals, and formats on both sides of a `not`."""

import json

import pytest

from tests.grammar.schema.grammars import STRING, answer, assert_exact
from tests.support.oracle import oracle_for
from turnrail.chat import Answer
from turnrail.grammar.values import answer_schema

URI, EMAIL = ({**STRING, "format": name} for name in ("uri", "email"))


def passes(schema, text):
    return answer_schema(Answer(schema)).violation(text) is None


def test_every_price_passes_and_streams():
    grammar = answer({"type": "number", "multipleOf": 0.01})
    prices = [f"{cents // 100}.{cents % 100:02}" for cents in range(1, 10_001)]
    assert grammar.exact
    assert [price for price in prices if grammar.schema.violation(price)] == []
    assert [price for price in prices[::37] if not grammar.admits(price)] == []


@pytest.mark.parametrize(
    ("step", "good", "bad"),
    [
        (0.1, "0.3 0.30 3e-1 -0.7 0.0 1e308", "0.35 0.30000000000000004 0.30000000000000001 3e-2"),
        (0.01, "19.99 19.990 1999e-2 1.999E+1 0e-999999999999999999999", "19.999 1e-999999999999999999999"),
        (3, f"3.0 3e30 {3 * 10**400}", f"1e30 {10**400} 4.5"),
        (1e-8, "12391239123 1.5e-7", "1e-9"),
        (0.123456789, "0.246913578", "1e308"),
    ],
)
def test_multiples_are_decimal(step, good, bad):
    assert [text for text in good.split() if not passes({"multipleOf": step}, text)] == []
    assert [text for text in bad.split() if passes({"multipleOf": step}, text)] == []


def test_a_number_that_rounds_to_a_multiple_is_not_outside_the_multiples():
    schema = {"type": "number", "not": {"multipleOf": 0.1}}
    texts = "0.35", "0.3", "0.30000000000000001"
    assert [passes(schema, text) for text in texts] == [True, False, False]


def test_an_enum_keeps_its_true_multiples():
    assert_exact({"enum": [19.99, 0.07, 0.005], "multipleOf": 0.01}, [19.99, 0.07], [0.005])
    assert_exact({"enum": [0.3, 0.35], "not": {"multipleOf": 0.1}}, [0.35], [0.3])


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"oneOf": [URI, EMAIL]}, ["https://example.com", "a@b.com"], ["mailto:a@b.com", "neither"]),
        ({**STRING, "not": {"format": "email"}}, ["nobody"], ["a@b", "a@b.com"]),
        ({**STRING, "not": {"format": "hostname"}}, ["a b"], ["example.com."]),
        ({"not": {"not": EMAIL}}, ["a@b.com"], ["nobody"]),
        ({**STRING, "if": EMAIL, "then": {"maxLength": 2}}, ["nobody"], ["a@b"]),
        ({**STRING, "if": EMAIL, "then": {"maxLength": 3}, "else": {"minLength": 3}}, ["a@b"], ["ab@c"]),
        ({"contains": EMAIL, "maxContains": 1}, [["a@b.com", "c"]], [["a@b.com", "a@b"]]),
        ({"enum": ["a@b", "c"], "not": EMAIL}, ["c"], ["a@b"]),
        ({**STRING, "not": {"enum": ["a@b"], "format": "email"}}, ["c"], ["a@b"]),
        ({**STRING, "pattern": r"\bfoo\b"}, ["é foo", "e\u0301foo"], ["éfoo", "afoo"]),
        ({**STRING, "not": {"pattern": r"\bé"}}, ["aa"], [" é"]),
        ({**STRING, "not": {"pattern": r"^(\w)\1$"}}, ["éa"], ["éé", "aa\n"]),
        ({**STRING, "format": "idn-email"}, ["용@실례.테스트"], ["not valid"]),
        ({**STRING, "format": "idn-hostname"}, ["bücher.example"], ["not valid", "a·l.example"]),
        ({**STRING, "format": "regex"}, [r"^\w+$"], [r"\p{L}", "(?<n>a)", "[^]"]),
    ],
)
def test_what_finishes_is_valid_to_stock_jsonschema(schema, good, bad):
    grammar, oracle = answer(schema), oracle_for(schema, formats=True)
    for value in good:
        assert oracle.is_valid(value) and grammar.admits_value(value), value
        assert grammar.schema.violation(json.dumps(value)) is None, value
    for value in bad:
        assert not oracle.is_valid(value) and grammar.schema.violation(json.dumps(value)), value
        assert not (grammar.exact and grammar.admits_value(value)), value


def test_a_value_in_doubt_passes_neither_side():
    assert not any(passes(schema, '"a@b"') for schema in (EMAIL, {"not": EMAIL}, {"not": {"not": EMAIL}}))
