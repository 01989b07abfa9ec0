import ast
import json
import random
import warnings

import pytest

from tests.codecs.literal_formats import LFM, Tool, rendered, same
from tests.grammar.schema.grammars import INTEGER, STRING, record
from turnrail.codecs.pythonic import Pythonic

TEXT = record(["text"], text=STRING)
BOUNDED_TEXT = record(["text"], text={"type": "string", "minLength": 1, "maxLength": 40})


def evaluated(source):
    with warnings.catch_warnings(action="ignore"):  # Python warns of an escape that it does not know.
        return ast.literal_eval(source)


@pytest.mark.parametrize(
    "template", ["lfm2_v2", "lfm2_2_5", "lfm2_2_5_v3", "lfm2_2_5_v4", "lfm2_2_5_vl_v2", "olmo3_instruct"]
)
@pytest.mark.parametrize(
    "values",
    [
        {},
        {"code": "007", "count": -3, "flag": True, "ratio": 2.5, "tiny": 1e-07, "gone": None, "blank": ""},
        {"max-results": 5, "first name": "Ann\n  Lee), é潮🌊", "from": "]", "$top.n": 1},
        {
            "list": ["a b", "it's", 'a "b"', "\\\n\x00\xa0\U000e0001", None],
            "map": {"deep": [{"n": 1}], "on": False},
        },
        {"empty": [[], {}], "rows": [{"k'": True}]},
    ],
)
def test_what_a_template_writes_is_admitted_and_read_back(template, values):
    assert same(Tool(LFM).read(rendered(template, values)), values)


@pytest.mark.parametrize("schema", [TEXT, BOUNDED_TEXT], ids=["free", "bounded"])
@pytest.mark.parametrize("shielded", [True, False])
def test_any_text_is_read_back_however_it_is_quoted(schema, shielded):
    tool, rng = Tool(LFM, schema, shielded=shielded), random.Random(0)
    for _ in range(60):
        text = "".join(
            rng.choices("a'\"\\/\n\r\t\0\a\x7f\xa0é潮\u2028🌊\U000e0001),nux0", k=rng.randint(1, 9))
        )
        for source in repr(text), ascii(text), json.dumps(text), json.dumps(text, ensure_ascii=False):
            assert tool.read(f"text={source}") == {"text": text}, source


def test_a_string_means_what_it_means_to_python():
    tool, rng, compared = Tool(LFM, TEXT), random.Random(0), 0
    pieces = [
        *"\\\\\\'\"abdnvx0179 é",
        "\\\n",
        r"\x41",
        r"\u00e9",
        r"\U0001F30A",
        r"\N{EM DASH}",
        r"\033",
        "''",
    ]
    for _ in range(1500):
        fence = rng.choice(["'", '"', "'''", '"""'])
        source = rng.choice(["", "", "r"]) + fence + "".join(rng.choices(pieces, k=rng.randint(0, 5))) + fence
        try:
            expected = evaluated(source)
        except (SyntaxError, ValueError):
            continue
        # Python also joins literals that stand side by side.
        if (found := tool.read(f"text={source}")) or fence[0] not in source.lstrip("r")[
            len(fence) : -len(fence)
        ]:
            assert found == {"text": expected}, source
            compared += 1
    assert compared > 900


@pytest.mark.parametrize(
    ("source", "text"),
    [
        (r'"a\/b"', "a/b"),
        (r"'a\/b'", r"a\/b"),
        (r"'\ud83c\udf0a'", "🌊"),
        (r"'C:\Users\Nell\x'", r"C:\Users\Nell\x"),
        (r"'\ud83c \udf0a\U00110000\N{NO SUCH NAME}'", r"\ud83c \udf0a\U00110000\N{NO SUCH NAME}"),
        ("'a\n\tb'", "a\n\tb"),
        ("'''it's\n''fine'' '''", "it's\n''fine'' "),
    ],
)
def test_where_python_and_json_differ_or_both_refuse(source, text):
    assert Tool(LFM, TEXT).read(f"text={source}") == {"text": text}


def test_an_escape_counts_as_the_character_that_it_stands_for():
    tool = Tool(
        LFM, record(pair={"type": "string", "maxLength": 2}, word={"type": "string", "pattern": "^é'$"})
    )
    assert tool.read(r"pair='\xe9\U0001f30a', word='\xe9\''") == {"pair": "é🌊", "word": "é'"}
    assert tool.read("pair='\n\"', word=\"é'\"") == {"pair": '\n"', "word": "é'"}
    for source in r"pair='a\d'", r"pair='a\/'", "pair='abc'", r"word='\xe8\''", "pair='a\"":
        assert tool.read(source) is None, source
    assert tool.grammar.exact


@pytest.mark.parametrize("text", ["it's", 'a "b"', "a\nb\\", "é\xa0", "'\""])
def test_a_constant_takes_each_usual_spelling(text):
    tool = Tool(LFM, record(one={"enum": [text, "other"]}, box=record(**{text: INTEGER})))
    for source in repr(text), json.dumps(text), json.dumps(text, ensure_ascii=False):
        assert tool.read(f"one={source}, box={{{source}: 1}}") == {"one": text, "box": {text: 1}}
    assert tool.read(rendered("lfm2_2_5_v4", {"one": text})) == {"one": text}


@pytest.mark.parametrize("schema", [TEXT, BOUNDED_TEXT, record(text={"const": "<|tool_call_end|>"})])
def test_a_portable_string_quotes_a_control_token_by_escaping_it(schema):
    tool = Tool(LFM, schema, shielded=False)
    assert tool.read(r'text="\u003c|tool_call_end|>"') == {"text": "<|tool_call_end|>"}
    for source in "'%s'", '"%s"', "r'%s'", "'''%s'''", r"'\%s'":
        assert tool.read("text=" + source % "<|tool_call_end|>") is None, source


def test_commas_and_spaces():
    tool = Tool(LFM, record(["a"], a=INTEGER, b={"type": "array"}))
    for source in "a=1, b=[2, {'c': 3}]", "a=1,b=[2,{'c':3}]", "b=[\n  2,\n  {'c': 3,},\n], a=1,":
        assert tool.read(source) == {"a": 1, "b": [2, {"c": 3}]}
    for source in ",a=1", "a=1,,", "a=1 b=[]", "a=1, b=[,]", "1", "a=1, a=1", "a=True", "b=[]", "a=1, c=2":
        assert tool.read(source) is None, source


@pytest.mark.parametrize("key", ["a=b", "", " a", "'a'", ")", ",a"])
def test_a_key_that_cannot_be_bare_is_quoted(key):
    for schema in record([key], **{key: INTEGER}), {"additionalProperties": INTEGER}:
        assert Tool(LFM, schema).read(f"{key!r}=1") == {key: 1}


def test_written_arguments_are_python():
    values = {"text": 'it\'s "a"\n\\ 🌊', "rows": [{"on": True, "off": None}, -1.5e-9]}
    call = ast.parse(f"tide({Pythonic().write(values)})", mode="eval").body
    assert same({keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}, values)
