import re

import pytest

from turnrail.grammar.scalars.expression import BadPattern
from turnrail.grammar.scalars.matching import pattern_matches, pattern_verdict


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        ("b", "abc", "ac"),
        (r"^\p{L}+$", "Ñandú", "a1"),
        (r"^\P{Lu}\p{Script=Greek}$", "aλ", "Aλ"),
        (r"^\u{1F600}\ud83d\ude00\x41\cJ\0$", "😀😀A\n\0", "😀"),
        ("^.$", "😀", "\u2028"),
        ("^[^]$", "\n", ""),
        ("^[^]]+$", "ab", "a]"),
        (r"^[\w-.]+$", "a-.", "a,"),
        ("^[a-c-e]+$", "b-e", "d"),
        ("^a{,2}b{$", "aab{", "aaab{"),
        (r"^(?<x>a|b)\k<x>(?P<y>c)(?P=y)$", "bbcc", "abcc"),
        (r"^(a)?\1b$", "b", "ab"),
        (r"\bx", "éx", "ax"),
        (r"(?<![a-z])1(?=2)", "A12", "a12"),
        (r"\Aa(?i:é)c\Z", "aÉc", "aÉC"),
        ("(?m)^b$", "a\nb\nc", "ab"),
        ("(?sx) ^ a . # anything \n b", "a\nb", "a  b"),
    ],
)
def test_syntax(pattern, good, bad):
    assert pattern_matches(pattern, good)
    assert not pattern_matches(pattern, bad)


@pytest.mark.parametrize(
    "pattern",
    [
        *("(", ")", "[a", "*a", "a**", "a{2,1}", "[z-a]", "\\", r"\2", r"\k<x>", "(?#", r"\p{Nonsense}"),
        *(r"\u{110000}", "a{99999999999}", "((a{1000}){1000}){1000}", "(" * 100 + ")" * 100, "a" * 20_000),
    ],
    ids=lambda pattern: pattern[:24],
)
def test_bad_patterns(pattern):
    with pytest.raises(BadPattern):
        pattern_matches(pattern, "")


@pytest.mark.parametrize("pattern", [r"\ba", r"a\B", r"^\w+$", r"^\D", r"\s", "^.+$", r"(?<!\w)a", "a$"])
def test_a_verdict_needs_both_dialects(pattern):
    for text in ["a", "éa", "aé", "²a", "e\u0301a", "٣", "\x1c", "\ufeff", "a\r", "a\n", "b a"]:
        in_ecma, in_python = pattern_matches(pattern, text), bool(re.search(pattern, text))
        assert pattern_verdict(pattern, text) is (in_ecma if in_ecma == in_python else None), text


@pytest.mark.parametrize("pattern", ["^(a+)+$", "^(a|aa)+$", r"^(\w+\s?){1,50}$", "(.*a){20}$"])
def test_backtracking_cannot_hang(pattern, monkeypatch):
    monkeypatch.setattr("turnrail.grammar.scalars.matching._QUICK_SECONDS", 0.001)
    assert not pattern_matches(pattern, "a" * 5000 + "!")
    assert pattern_matches(pattern, "a" * 50)


def test_a_slow_pattern_that_is_not_regular_gives_up(monkeypatch):
    """The search has over 10**40 paths, so it runs out of time on any machine."""
    monkeypatch.setattr("turnrail.grammar.scalars.matching._SECONDS", 0.01)
    with pytest.raises(BadPattern, match="too long"):
        pattern_matches(r"^(a|aa)+\1$", "a" * 200 + "!")
