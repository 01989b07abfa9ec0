from tests.grammar.schema.grammars import (
    INTEGER,
    NULL,
    STRING,
    answer,
    assert_checked_afterwards,
    assert_exact,
)


def array(**keywords):
    return {"type": "array", **keywords}


def test_lengths():
    assert_exact(
        array(items=INTEGER, minItems=2, maxItems=3), [[1, 2], [1, 2, 3]], [[], [1], [1] * 4, [1, ""]]
    )
    assert_exact(array(minItems=1), [[None], [[], {}]], [[]])
    assert_exact(array(maxItems=0), [[]], [[1]])
    assert_exact(
        array(items=INTEGER, minItems=200, maxItems=300), [[1] * 200, [1] * 300], [[1] * 199, [1] * 301]
    )
    assert_exact(array(items=INTEGER, maxItems=10**30), [[1] * 500], [[""]])


def test_tuples():
    assert_exact(array(prefixItems=[STRING, INTEGER]), [[], ["a"], ["a", 1, None]], [[1], ["a", "b"]])
    assert_exact(
        array(prefixItems=[STRING, INTEGER], items=False, minItems=2), [["a", 1]], [["a"], ["a", 1, 1]]
    )
    assert_exact(
        array(prefixItems=[STRING], items=NULL, maxItems=2), [["a", None]], [["a", 1], ["a", None, None]]
    )
    assert_exact(array(prefixItems=[STRING, False]), [["a"]], [["a", 1]])


def test_unique_items_of_a_small_enum_come_in_any_order():
    schema = array(items={"enum": ["r", "g", "b"]}, uniqueItems=True, minItems=2)
    assert_exact(schema, [["b", "r"], ["g", "b", "r"]], [["r"], ["r", "r"], ["r", "g", "r"]])


def test_other_unique_items_are_checked_afterwards():
    assert_checked_afterwards(array(items=STRING, uniqueItems=True), ["a", "b"], ["a", "a"], "uniqueItems")
    assert_checked_afterwards(array(uniqueItems=True), [1, True], [{"k": 1}, {"k": 1.0}], "uniqueItems")


def test_a_set_is_no_longer_than_its_enum():
    grammar = answer(array(items={"enum": list(range(10))}, uniqueItems=True))
    assert grammar.admits_value(list(range(10)))
    assert not grammar.admits_value([*range(10), 0])


def test_contains():
    assert_exact(array(items=INTEGER, contains={"const": 7}), [[7], [1, 7, 7, 2]], [[], [1, 2]])
    counted = array(contains=STRING, minContains=2, maxContains=3)
    assert_exact(counted, [["a", 1, "b"], ["a", "b", "c", None]], [["a", 1], ["a"] * 4])


def test_unevaluated_items():
    schema = array(allOf=[{"prefixItems": [STRING]}], unevaluatedItems=INTEGER)
    assert_exact(schema, [["a", 1, 2]], [["a", "b"]])
