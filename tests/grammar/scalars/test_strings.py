import itertools
import json
import random
import re

import pytest

from tests.grammar.scalars.support import Grammar
from turnrail.grammar.scalars.conditions import StringLimits
from turnrail.grammar.scalars.matching import pattern_matches
from turnrail.grammar.scalars.strings import string_fragment

K3 = ("<osagent_mode>", "<|", "[BOS]", "[EOT]", "[PAD]", "[UNK]", "[end_header_id]", "[start_header_id]")
GLM = ("/nothink", "</arg_value>", "</think>", "<think>", "<|", "[MASK]", "[gMASK]")
DEEPSEEK = ("</dsml:", "<|", "<｜", "｜DSML｜", "</｜DSML｜parameter>")
QWEN = ("\n</parameter>",)

quoting = pytest.mark.parametrize("quoted", [True, False])


def grammar_of(limits=StringLimits(), quoted=True, forbidden=()):  # noqa: B008
    return Grammar(string_fragment(limits, quoted=quoted, forbidden=forbidden))


def spell(value, quoted):
    return json.dumps(value) if quoted else value


def values(grammar, quoted, count=20, favourites=""):
    return [json.loads(text) if quoted else text for text in grammar.samples(count, favourites)]


@pytest.mark.parametrize("limits", [StringLimits(), StringLimits(1, 40), StringLimits(patterns=("^.+$",))])
@pytest.mark.parametrize("forbidden", [(), K3])
class TestCharacters:
    @quoting
    def test_only_utf8_is_admitted(self, limits, forbidden, quoted):
        grammar, quote = grammar_of(limits, quoted, forbidden), b'"' * quoted
        for point in 0x7F, 0x80, 0x7FF, 0x800, 0x801, 0xD7FF, 0xE000, 0xFFFF, 0x10000, 0x10001, 0x10FFFF:
            assert grammar.admits(quote + chr(point).encode() + quote)
        for bad in "ff00", "80", "c0af", "e09fbf", "eda080", "f08fbfbf", "f4908080", "e4b8":
            assert not grammar.admits(quote + bytes.fromhex(bad) + quote), bad

    def test_escapes_are_json(self, limits, forbidden):
        grammar = grammar_of(limits, True, forbidden)
        for good in r"\"", r"\\", r"\t", r"\/", r"\u00e9", r"\u00E9", r"\ud83d\ude00", r"\u0000":
            assert grammar.admits(f'"{good}"'), good
        for bad in "\t", "\0", '"', r"\x41", r"\u12", r"\ud83d", r"\ude00", r"\ud83d\u0041", "\\":
            assert not grammar.admits(f'"{bad}"'), bad


@quoting
@pytest.mark.parametrize(
    ("least", "most"),
    [
        (0, 0),
        (1, None),
        (2, 3),
        (0, 16),
        (0, 17),
        (5, 33),
        (17, None),
        (20, 20),
        (250, 272),
        (1030, 1300),
        (0, 5000),
    ],
)
def test_lengths_count_characters(quoted, least, most):
    grammar = grammar_of(StringLimits(least, most), quoted)
    assert grammar.exact
    edges = {0, 16, 256, least, most or 0, (most or 0) - 16, (most or 0) - 1024}
    for length in {edge + offset for edge in edges for offset in (-1, 0, 1) if edge + offset >= 0}:
        value = ('a\n😀é"' * length)[:length]
        fits = least <= length and (most is None or length <= most)
        assert grammar.admits(spell(value, quoted)) == fits, length


def test_a_huge_length_takes_few_rules():
    fragment = string_fragment(StringLimits(0, 10**6), quoted=True, forbidden=())
    assert fragment.exact
    assert len(fragment.rules.definitions) < 250


@quoting
@pytest.mark.parametrize("forbidden", [K3, GLM, DEEPSEEK, QWEN, (">", "\n")])
@pytest.mark.parametrize(
    "limits",
    [StringLimits(), StringLimits(1), StringLimits(3, 200), StringLimits(patterns=("^[^:]*:[^:]*$",))],
)
def test_forbidden_words_are_never_written(quoted, forbidden, limits):
    grammar, chance = grammar_of(limits, quoted, forbidden), random.Random(0)
    starts = [word[:cut] for word in forbidden for cut in range(1, len(word) + 1)]
    pieces = [*starts, *(word[cut:] for word in forbidden for cut in range(len(word))), "é", "\\", " "]
    remainders = [word.lstrip()[1:] for word in forbidden if len(word) > 2]
    values = ["xyz:" + "".join(chance.choices(pieces, k=3)).replace(":", "") for _ in range(400)]
    texts = {json.dumps(value, ensure_ascii=False) if quoted else value for value in values}
    bad = {text for text in texts if any(word in text for word in forbidden)}
    good = {text for text in texts - bad if not any(remainder in text for remainder in remainders)}
    assert good
    assert bad or (quoted and forbidden == QWEN)  # JSON escapes the newline that begins this word.
    assert set(filter(grammar.admits, good | bad)) == good


@pytest.mark.parametrize("seed", range(40))
def test_any_words_are_kept_out_exactly(seed):
    """Words that overlap give the regexes on which xgrammar's own simplifier has gone wrong."""
    chance = random.Random(seed)
    words = tuple("".join(chance.choices("xyz", k=chance.randint(2, 4))) for _ in range(chance.randint(1, 3)))
    least, quoted = seed % 2, seed % 4 == 3
    grammar = grammar_of(StringLimits(least), quoted, words)
    for length in range(6):
        for value in map("".join, itertools.product("xyz-", repeat=length)):
            fits = length >= least and not any(word in value for word in words)
            assert grammar.admits(spell(value, quoted)) == fits, (words, value)


def test_a_forbidden_word_can_be_escaped():
    assert grammar_of(forbidden=K3).admits(r'"\u003c|sep|>"')
    assert grammar_of(StringLimits(patterns=("^[<|]+$",)), forbidden=K3).admits(r'"\u003c|"')
    assert not grammar_of(forbidden=GLM).admits(r'"\/nothink"')


def test_a_length_beside_forbidden_words_is_enforced_and_also_checked():
    grammar = grammar_of(StringLimits(0, 30), False, QWEN)
    assert grammar.admits("a\n" * 15)
    assert not grammar.admits("a\n" * 15 + "a")
    assert not grammar.exact


def test_excluded_values_cannot_be_spelled_with_escapes():
    grammar = grammar_of(StringLimits(excluded=("a", "név", "a/b", "")))
    assert grammar.exact
    for bad in "a", r"\u0061", "név", r"n\u00e9v", r"a\/b", "":
        assert not grammar.admits(f'"{bad}"')
    assert all(grammar.admits(json.dumps(good)) for good in ("aa", "né", "b", "névé", "a\n"))


PATTERNS = [
    r"^[a-z][a-z0-9-]{3,30}$",
    r"[A-Za-z]{2}\d+",
    r"^\w+\s\w+$",
    r"^[^\s:]+:\S*$",
    r"^\D\W$",
    r"^.{0,5000}$",
    r"^(\w+\s?){1,50}$",
    r"(a+)+$",
    r"^$|^(0|[1-9]\d*)$",
    r'^["\\/\n]+$',
    r"^[\u4e00-\u9fff😀]{2}$",
    r"(?i)^[^k]s$",
    r"^(?=.*[A-Z])(?=.*\d)(?!.*\.\.).{8,}$",
    r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$",
]


@quoting
@pytest.mark.parametrize("pattern", PATTERNS)
def test_what_a_pattern_admits_matches_in_both_dialects(pattern, quoted):
    grammar = grammar_of(StringLimits(patterns=(pattern,)), quoted)
    assert grammar.exact
    for value in values(grammar, quoted, favourites="aAA1:. "):
        assert re.search(pattern, value), value
        assert pattern_matches(pattern, value), value


def random_pattern(chance, depth):
    if depth == 0:
        return chance.choice(["a", "b", "[ab]", "[^a]", ".", "^", "$", r"\n", "()"])
    first, second = random_pattern(chance, depth - 1), random_pattern(chance, chance.randrange(depth))
    count = chance.choice(["*", "+", "?", "{2}", "{0,2}", "{1,6}", "{0,5}", "{2,}"])
    return chance.choice([first + second, first + second, f"({first}|{second})", f"({first}){count}"])


SHORT_VALUES = ["".join(text) for length in range(5) for text in itertools.product("abc\n", repeat=length)]


@pytest.mark.parametrize("seed", range(150))
def test_random_patterns_agree_with_re(seed):
    chance = random.Random(seed)
    wanted, unwanted = (chance.choice(["{}", "^{}$"]).format(random_pattern(chance, 3)) for _ in range(2))
    least, most, quoted = chance.choice([0, 2]), chance.choice([None, 3]), seed % 2
    limits = StringLimits(least, most, (wanted,), unmatched=(unwanted,) * (seed % 3 == 0))
    fragment = string_fragment(limits, quoted=quoted, forbidden=())
    grammar = fragment and Grammar(fragment)
    assert not fragment or fragment.exact
    search = re.compile(wanted.replace("$", r"\Z")).search
    for value in SHORT_VALUES:
        matches = bool(search(value))
        assert pattern_matches(wanted, value) == matches, value
        fits = matches and least <= len(value) <= (most or 9)
        fits = fits and not any(re.search(pattern, value) for pattern in limits.unmatched)
        assert bool(grammar and grammar.admits(spell(value, quoted))) == fits, (limits, value)


@pytest.mark.parametrize(
    ("pattern", "value"),
    [
        (r"^\d$", "٣"),
        (r"^\w$", "é"),
        (r"^\W$", "é"),
        (r"^\s$", "\x1c"),
        (r"^\s$", "\ufeff"),
        ("^.$", "\r"),
        ("^a$", "a\n"),
    ],
)
def test_where_the_dialects_differ_the_value_is_neither_matched_nor_unmatched(pattern, value):
    assert bool(re.search(pattern, value)) != pattern_matches(pattern, value)
    assert not grammar_of(StringLimits(patterns=(pattern,)), False).admits(value)
    assert not grammar_of(StringLimits(unmatched=(pattern,)), False).admits(value)


@pytest.mark.parametrize(
    ("limits", "good", "bad"),
    [
        (StringLimits(patterns=(r"^(\d)-\1$",)), "1-1", "a-a"),
        (StringLimits(patterns=(r"^\d+\b(?<!0)x?$",)), "12", "x"),
        (StringLimits(patterns=(r"^[ab]*a[ab]{30}$",)), "a" * 31, "c" * 31),
        (StringLimits(patterns=(r"^(\S+\s+){0,999}\S+$",)), "a b", "a "),
        (StringLimits(1, 2083, formats=("uri",)), "https://example.com/a?b=c", "not a uri"),
    ],
)
def test_what_is_too_hard_gets_a_tight_superset(limits, good, bad):
    grammar = grammar_of(limits)
    assert not grammar.exact
    assert grammar.admits(json.dumps(good))
    assert not grammar.admits(json.dumps(bad))


@pytest.mark.parametrize(
    "limits",
    [
        StringLimits(3, 2),
        StringLimits(patterns=(r"^a[^\s\S]$",)),
        StringLimits(patterns=("^a", "^b")),
        StringLimits(0, 9, formats=("date",)),
        StringLimits(11, formats=("date",)),
        StringLimits(patterns=("^a$",), excluded=("a",)),
        StringLimits(1, patterns=("^[]*$",)),
        StringLimits(unmatched=("",)),
    ],
)
@quoting
def test_nothing_fits(limits, quoted):
    assert string_fragment(limits, quoted=quoted, forbidden=()) is None


@quoting
@pytest.mark.parametrize(("pattern", "start"), [("material", "so "), (".+@.+", "x"), (r'^a+"\d{2}$', "aa")])
def test_an_ending_finishes_a_patterned_string(pattern, start, quoted):
    fragment = string_fragment(StringLimits(patterns=(pattern,)), quoted=quoted, forbidden=())
    grammar, quote = Grammar(fragment), '"' * quoted
    assert any(grammar.admits(quote + start + ending + quote) for ending in fragment.rules.endings)
