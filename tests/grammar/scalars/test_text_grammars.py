import itertools
import json

import lark
import pytest

from tests.grammar.scalars.support import Grammar
from turnrail.chat import TextGrammar
from turnrail.grammar.scalars.conditions import StringLimits
from turnrail.grammar.scalars.expression import BadPattern
from turnrail.grammar.scalars.matching import grammar_matches
from turnrail.grammar.scalars.strings import string_fragment

PATCH = """
start: "*** Begin Patch" LF hunk+ "*** End Patch" LF?
hunk: "*** Add File: " path LF added+
    | "*** Delete File: " path LF

    | "*** Update File: " path LF (context | changed)+  // Blank lines and comments may come between.
path: /(.+)/
added: "+" /(.*)/ LF -> line
context: ("@@" | "@@ " /(.+)/) LF
changed: ("+" | "-" | " ") /(.*)/ LF
%import common.LF
"""
SUMS = """
?start: sum
sum: sum "+" atom | atom
atom: INT | "(" sum ")"
%import common (INT, WS_INLINE)
%ignore WS_INLINE
"""
LISTS = """
start: "[" [item ("," item)*] "]"
item: start | TEXT
TEXT: "'" /[^']*/ "'"
"""

quoting = pytest.mark.parametrize("quoted", [True, False])


@pytest.fixture(autouse=True)
def stopped_clock(monkeypatch):
    """Reading and writing a grammar have deadlines, which a slow machine must not meet here."""
    monkeypatch.setattr("turnrail.grammar.scalars.lark.thread_time", lambda: 0.0)
    monkeypatch.setattr("turnrail.grammar.scalars.context_free.thread_time", lambda: 0.0)


def grammar_of(definition, quoted, forbidden=(), syntax="lark"):
    limits = StringLimits(grammar=TextGrammar(syntax, definition))
    return Grammar(string_fragment(limits, quoted=quoted, forbidden=forbidden))


@quoting
@pytest.mark.parametrize(
    ("syntax", "definition", "good", "bad"),
    [
        ("regex", r"\d{4}|none", "2024", "2024 none"),
        ("regex", r"^[[:alpha:]]+ \w+\r.$", "a é\r\r", "1 é\r\r"),
        (
            "lark",
            PATCH,
            '*** Begin Patch\n*** Update File: é.py\n@@\n-a = "\\"\r\n+</b>[s]\n*** End Patch',
            "*** Begin Patch\n*** Add File: a\n*** End Patch",
        ),
        ("lark", SUMS, "1 + (2+ (3))", "1 + (2"),
        ("lark", 'start: "select"i " " A~2..3 "x"{2} "\\x21"\nA.2: "a".."c"', "SeLect abxx!", "select axx!"),
    ],
)
def test_a_grammar_is_enforced(syntax, definition, good, bad, quoted):
    grammar = grammar_of(definition, quoted, ("<|", "</think>", "[start]"), syntax)
    spell = (lambda text: json.dumps(text, ensure_ascii=False)) if quoted else str
    assert grammar.exact
    assert grammar.admits(spell(good))
    assert not grammar.admits(spell(bad))
    assert grammar_matches(TextGrammar(syntax, definition), good)
    assert not grammar_matches(TextGrammar(syntax, definition), bad)


@pytest.mark.parametrize(("definition", "alphabet"), [(SUMS, "1+() "), (LISTS, "[],'")])
def test_recursive_grammars_agree_with_lark(definition, alphabet):
    parser, raw, quoted = (
        lark.Lark(definition, parser="lalr"),
        *(grammar_of(definition, q) for q in (False, True)),
    )
    for text in ("".join(text) for length in range(6) for text in itertools.product(alphabet, repeat=length)):
        try:
            parser.parse(text)
            fits = not text.startswith(" ")
        except lark.LarkError:
            fits = False
        assert raw.admits(text) == quoted.admits(json.dumps(text)) == fits, text
    for text in raw.samples(20, ")]'1"):
        parser.parse(text)
        assert grammar_matches(TextGrammar("lark", definition), text)


def test_a_recursive_grammar_that_could_spell_a_forbidden_word_is_checked_afterwards():
    grammar = grammar_of(LISTS, False, ("<|",))
    assert not grammar.exact
    assert grammar.admits("[['<'],'|']")
    assert not grammar.admits("['<|']")
    assert not grammar.admits("[a]")
    assert not grammar_matches(TextGrammar("lark", LISTS), "[[]")


@pytest.mark.parametrize(
    ("definition", "problem"),
    [
        ('other: "a"', "does not define 'start'"),
        ("start: missing", "does not define 'missing'"),
        ('start: "a"\nstart: "b"', "line 2: 'start' is defined twice"),
        ('start: ("a"', "line 1: expected '\\)'"),
        ('start: a\na: "x', "line 2: a string is not closed"),
        ("start: /(/", "missing"),
        ("start: /a(?=b)/", "lookaround"),
        ('start: start "a"', "no text can match 'start'"),
        ("start: <[5]>", "expected a name"),
        ('%import os.path\nstart: "a"', "only 'common'"),
        ('start: %json {"type": "object"}', "expected a name"),
        ("start: " + "(" * 5000, "nested"),
        ('start: "(" start{0,100000} ")"', "too costly"),
        ("".join(f'r{n}: "a" r{n + 1}\n' for n in range(2000)) + 'r2000: "a"\nstart: r0', "more than 500"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_grammars(definition, problem):
    with pytest.raises(BadPattern, match=problem):
        grammar_of(definition, True)


def test_checking_an_ambiguous_grammar_gives_up(monkeypatch):
    grammar = TextGrammar("lark", 'start: start start | "a"')
    assert grammar_matches(grammar, "aaa")
    seconds = itertools.count()
    monkeypatch.setattr("turnrail.grammar.scalars.context_free.thread_time", lambda: next(seconds))
    with pytest.raises(BadPattern, match="too long"):
        grammar_matches(grammar, "a" * 100_000)
