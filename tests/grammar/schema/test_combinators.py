from itertools import combinations

from tests.grammar.schema.grammars import (
    INTEGER,
    NULL,
    STRING,
    answer,
    assert_checked_afterwards,
    assert_exact,
    record,
)


def having(*key_sets):
    return [dict.fromkeys(keys, 1) for keys in key_sets]


def test_all_of_merges_properties_in_the_order_written():
    schema = {"allOf": [record(["b"], b=INTEGER)], **record(["a"], a=STRING, b={"minimum": 1})}
    assert_exact(schema, [{"b": 1, "a": ""}], [{"b": 0, "a": ""}, {"b": 1}, {"a": ""}])


def test_a_closed_part_of_all_of_shuts_out_the_others():
    schema = {"allOf": [{**record(a=INTEGER), "additionalProperties": False}, record(b=INTEGER)]}
    assert_exact(schema, [{"a": 1}], [{"b": 1}])


def test_any_of_meets_its_siblings():
    schema = {**record(a=INTEGER, b=INTEGER), "anyOf": [{"required": ["a"]}, {"required": ["b"]}]}
    assert_exact(schema, having("a", "b", "ab"), [{}, {"a": ""}])
    assert_exact({**STRING, "anyOf": [{"maxLength": 1}, NULL]}, ["a"], ["ab", None])


def test_one_of_with_a_discriminator():
    cat = record(["kind"], kind={"const": "cat"}, lives=INTEGER)
    dog = record(["kind"], kind={"const": "dog"}, lives=STRING)
    good = [{"kind": "cat", "lives": 9}, {"kind": "dog"}]
    assert_exact({"oneOf": [cat, dog]}, good, [{"kind": "dog", "lives": 9}, {"lives": 9}])


def test_one_of_with_required_sets():
    branches = [{"required": ["a"]}, {"required": ["b", "c"]}, {"required": ["c", "d"]}]
    schema = {**record(**dict.fromkeys("abcd", INTEGER)), "oneOf": branches}
    subsets = ["".join(keys) for count in range(5) for keys in combinations("abcd", count)]
    good = ["a", "ab", "ac", "ad", "bc", "cd", "abd"]
    assert_exact(schema, having(*good), having(*(keys for keys in subsets if keys not in good)))


def test_one_of_with_overlapping_branches():
    assert_exact({"oneOf": [{"enum": [1, 2]}, {"enum": [2, 3]}]}, [1, 3], [2])
    assert_exact({**INTEGER, "oneOf": [{"minimum": 5}, {"maximum": 7}]}, [4, 8], [5, 7])
    assert_exact({"oneOf": [STRING, {"const": "auto"}]}, ["other"], ["auto"])
    lists = [{"type": "array", "items": STRING}, {"type": "array", "items": INTEGER}]
    assert_exact({"oneOf": lists}, [["a"], [1, 2]], [[], ["a", 1]])


def test_a_long_enum_written_as_one_of():
    assert_exact(
        {"oneOf": [{"const": code, "title": f"Code {code}"} for code in range(2000)]}, [0, 1999], [2000]
    )


def test_not():
    assert_exact({"not": {"type": ["string", "null"]}}, [1, [], False], ["", None])
    assert_exact({**STRING, "not": {"enum": ["root", ""]}}, ["roo", "roots"], ["root", ""])
    assert_exact({**STRING, "not": {"pattern": "^_"}}, ["a_"], ["_a"])
    assert_exact({**INTEGER, "not": {"const": 0}}, [-1, 1], [0])
    assert_exact(
        {**record(a=INTEGER, b=INTEGER), "not": {"required": ["a", "b"]}}, having("", "a", "b"), having("ab")
    )
    assert_exact({"not": {"not": STRING}}, [""], [1])


def test_if_then_else():
    schema = {
        **record(["unit"], unit={"enum": ["m", "ft"]}, height=INTEGER, datum=STRING),
        "if": {"properties": {"unit": {"const": "m"}}},
        "then": {"properties": {"height": {"maximum": 10}}},
        "else": {"required": ["datum"]},
    }
    good = [{"unit": "m", "height": 10}, {"unit": "ft", "height": 30, "datum": "LAT"}]
    assert_exact(schema, good, [{"unit": "m", "height": 11}, {"unit": "ft"}])


def test_many_conditions_on_one_key():
    names = [f"k{number}" for number in range(12)]
    conditions = [
        {"if": {"properties": {"op": {"const": name}}}, "then": {"required": [name]}} for name in names
    ]
    schema = {**record(["op"], op={"enum": names}, **dict.fromkeys(names, INTEGER)), "allOf": conditions}
    assert_exact(schema, [{"op": "k3", "k3": 1}, {"op": "k11", "k2": 1, "k11": 1}], [{"op": "k3", "k4": 1}])


def test_dependencies():
    base = record(a=INTEGER, b=INTEGER, c=INTEGER)
    assert_exact({**base, "dependentRequired": {"c": ["a"]}}, having("", "a", "ac", "b"), having("c", "bc"))
    schema = {**base, "dependentSchemas": {"a": {"properties": {"b": {"const": 2}}}}}
    assert_exact(schema, [{"b": 1}, {"a": 1, "b": 2}], having("ab"))


def test_what_has_no_grammar_is_checked_afterwards():
    assert_checked_afterwards({"oneOf": [INTEGER, {"type": "number"}]}, 0.5, 1, "oneOf")
    assert_checked_afterwards({**INTEGER, "not": {"multipleOf": 3}}, 4, 6, "not")


def test_too_many_combinations_keep_their_properties():
    pairs = {f"k{number}": [f"v{number}"] for number in range(12)}
    keys = [key for pair in pairs.items() for key in (pair[0], *pair[1])]
    schema = {**record(**dict.fromkeys(keys, INTEGER)), "dependentRequired": pairs}
    assert_checked_afterwards(schema, dict.fromkeys(keys, 1), {"k11": 1}, "dependentRequired")
    assert not answer(schema).admits_value({"k11": "text"})
