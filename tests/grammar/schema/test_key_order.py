"""Which orders of an answer's keys the grammar admits, against the rule as the docs state it."""

import json
import random
from itertools import permutations

import pytest

from tests.grammar.schema.grammars import INTEGER, STRING, answer, is_valid, record
from turnrail.grammar.schema.limits import ANY_ORDER


def integers(declared, required=()):
    return record(required, **dict.fromkeys(declared, INTEGER))


def admits(grammar, keys):
    return grammar.admits("{" + ", ".join(f'"{key}": 1' for key in keys) + "}")


def follows_the_rule(keys, declared, required):
    """Every required key is there, and no key stands ahead of a required one that is listed before it."""
    owed = [{other for other in declared[: declared.index(key)] if other in required} for key in keys]
    return set(required) <= set(keys) and all(each <= set(keys[:at]) for at, each in enumerate(owed))


@pytest.mark.parametrize("required", ["", "a", "c", "bd", "e", "abcde"])
def test_every_order_of_a_small_object(required):
    grammar = answer(integers("abcde", required))
    assert grammar.exact
    for keys in (keys for count in range(6) for keys in permutations("abcde", count)):
        assert admits(grammar, keys) == follows_the_rule(keys, "abcde", required), keys
        assert not keys or not admits(grammar, [*keys, keys[0]]), keys


@pytest.mark.parametrize("seed", range(12))
def test_some_orders_of_a_wide_object(seed):
    rng = random.Random(seed)
    declared = [f"k{number}" for number in range(rng.choice([12, 30, 90]))]
    required = rng.sample(declared, rng.randrange(len(declared) // 3))
    grammar, verdicts = answer(integers(declared, required)), set()
    assert grammar.exact
    for _ in range(60):
        keys = [key for key in declared if rng.random() < (0.99 if key in required else 0.7)]
        for _ in range(rng.randrange(4)):
            keys.insert(rng.randrange(len(keys)), keys.pop(rng.randrange(len(keys))))
        verdicts.add(verdict := follows_the_rule(keys, declared, required))
        assert admits(grammar, keys) == verdict, keys
    assert verdicts == {True, not required}


@pytest.mark.parametrize("count", [ANY_ORDER + 1, 8, 33, 100])
def test_a_repeated_key_cannot_loop(count):
    declared = [f"k{number}" for number in range(count)]
    grammar = answer(integers(declared))
    assert admits(grammar, declared[::-1])
    assert not admits(grammar, ["k0"] * (count + 1))


@pytest.mark.parametrize("declared", ["abc", "abcdefghij"])
def test_a_key_stays_writable_after_a_made_up_one(declared):
    grammar = answer({**integers(declared, "b"), "additionalProperties": True})
    assert admits(grammar, ["b", "x", "c", "y", "a"])
    assert not admits(grammar, ["a", "x", "b"])


@pytest.mark.parametrize(
    "condition",
    [
        {"dependentRequired": {"a": ["c"]}},
        {"dependentRequired": {"c": ["a"]}},
        {"if": {"required": ["a"]}, "then": {"required": ["b"]}},
        {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
        {"anyOf": [{"required": ["a", "b"]}, {"required": ["b", "c"]}]},
        {"not": {"required": ["a", "b", "c"]}},
    ],
    ids=json.dumps,
)
def test_a_key_that_only_a_condition_requires_may_come_late(condition):
    schema = {**integers("rabc", "r"), **condition}
    grammar = answer(schema)
    for keys in (keys for count in range(5) for keys in permutations("rabc", count)):
        valid = is_valid(schema, dict.fromkeys(keys, 1))
        assert admits(grammar, keys) == (valid and keys[0] == "r"), keys


def test_each_object_of_a_union_keeps_its_reasoning_first():
    branches = [record(["why", name], why=STRING, **{name: INTEGER}) for name in ("stay", "sail")]
    grammar = answer({"anyOf": [{"$ref": "#/$defs/stay"}, branches[1]], "$defs": {"stay": branches[0]}})
    for name in "stay", "sail":
        assert grammar.admits_value({"why": "", name: 1})
        assert not grammar.admits_value({name: 1, "why": ""})


def test_counts_hold_in_a_wide_object():
    bounded = answer({**integers("abcdefghij"), "minProperties": 1, "maxProperties": 3})
    assert bounded.exact
    assert [admits(bounded, keys) for keys in ("", "j", "jab", "jabc")] == [False, True, True, False]
    # A repeat would count twice, so the final check has the last word here.
    several = answer({**integers("abcdefghij"), "minProperties": 3})
    assert not several.exact
    assert [admits(several, keys) for keys in ("ja", "jab", "jihgfedcba")] == [False, True, True]


def test_ten_times_the_optional_keys_take_about_ten_times_the_rules():
    few, many = (answer(integers([f"k{n:04}" for n in range(count)])).source for count in (200, 2000))
    assert len(many) < 11 * len(few)
    # xgrammar follows each rule that may start apart, so the keys must stand in a few rules.
    assert len(many.splitlines()) < 2 * len(few.splitlines())
