import pytest

from tests.grammar.schema.grammars import INTEGER, STRING, answer, assert_exact, record, target_of
from turnrail.chat import Caps
from turnrail.formats.kimi_k3 import KIMI_K3


def test_enums_meet_their_siblings():
    assert_exact({"type": "string", "enum": ["a", "abc", 1], "maxLength": 2}, ["a"], ["abc", 1, "b"])
    assert_exact({"enum": [1, 2.5, 4, True], "type": "integer", "minimum": 2}, [4], [1, 2.5, True])
    assert_exact({"enum": [0, 1], "not": {"const": False}}, [0, 1], [False, True])
    assert_exact({"const": None}, [None], [0, False])


def test_a_constant_object_may_be_spaced_or_compact():
    grammar = answer({"const": {"k": [1, "x"]}})
    assert grammar.admits('{"k":[1,"x"]}')
    assert grammar.admits('{\n  "k": [\n 1, "x" ]\n}')
    assert not grammar.admits('{"k":[1]}')


def test_limits_without_a_type_bind_only_their_own_kind():
    assert_exact({"minimum": 3, "maxLength": 1}, [3, "a", None, [], {}], [2, "ab"])


def test_limits_from_several_subschemas_all_hold():
    text = {"allOf": [{"type": "string", "pattern": "^a"}, {"pattern": "z$"}, {"maxLength": 3}]}
    assert_exact(text, ["az", "a-z"], ["a", "z", "a--z"])
    number = {"allOf": [{"type": "number", "minimum": 0}, INTEGER, {"exclusiveMinimum": 0, "multipleOf": 3}]}
    assert_exact({**number, "maximum": 99}, [3, 99], [0, 4, 1.5, 102])


def test_formats_are_enforced_and_unknown_ones_are_notes():
    assert_exact({**STRING, "format": "date"}, ["2024-02-29"], ["2024-13-01", "soon"], oracle=False)
    assert_exact({**STRING, "format": "house-style"}, ["anything"], [1])


def test_escapes_count_as_one_character():
    grammar = answer({**STRING, "maxLength": 2})
    assert grammar.admits(r'"\n\""')
    assert not grammar.admits(r'"\n\"a"')
    assert not grammar.admits('"\t"')


@pytest.mark.parametrize(
    "template",
    ['{_"a":[1,2]}', '{"a":_[1,2]}', '{"a":[_1,2]}', '{"a":[1,_2]}', '{"a":[1,2_]}', '{"a":[_]}', "{_}"],
)
@pytest.mark.parametrize("cap", [0, 3, 24])
def test_a_run_of_whitespace_is_capped(template, cap):
    target = target_of(KIMI_K3, caps=Caps(whitespace=cap))
    grammar = answer(record(a={"type": "array", "items": INTEGER}), target)
    assert grammar.admits(template.replace("_", ("\n\t " * 8)[:cap]))
    assert not grammar.admits(template.replace("_", " " * (cap + 1)))


def test_nothing_surrounds_an_answer():
    grammar = answer(None)
    assert [grammar.admits(text) for text in ("{}", " {}", "{}\n", "")] == [True, False, False, False]


def test_a_portable_literal_does_not_spell_a_control_token():
    grammar = answer({"const": "a<|close|>"}, target_of(KIMI_K3, shielded=False))
    assert not grammar.admits('"a<|close|>"')
    assert grammar.admits(r'"a\u003c|close|>"')
