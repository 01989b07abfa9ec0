import pytest

from tests.grammar.schema.grammars import INTEGER, STRING, answer, arguments, record, target_of
from turnrail.chat import Answer, Refusal, TextGrammar, Tool
from turnrail.formats.kimi_k3 import KIMI_K3
from turnrail.grammar.fragments import answer_fragment
from turnrail.grammar.schema import limits
from turnrail.grammar.values import answer_schema, tool_schema


@pytest.fixture(autouse=True)
def stopped_clock(monkeypatch):
    """Only counted work may refuse a schema here, however slow the machine is."""
    monkeypatch.setattr(limits, "thread_time", lambda: 0.0)


def nested(depth):
    schema = INTEGER
    for _ in range(depth):
        schema = {"type": "array", "items": schema}
    return schema


def chain(length, link):
    definitions = {str(step): link({"$ref": f"#/$defs/{step + 1}"}) for step in range(length)}
    return {"$ref": "#/$defs/0", "$defs": {**definitions, str(length): INTEGER}}


def wide(count, child):
    return record(**{f"k{number}": child(number) for number in range(count)})


REFUSED = {
    "not a schema": (record(a="string"), "#/properties/a: a schema must be"),
    "unknown type": (record(a={"type": "float"}), "#/properties/a/type: 'float' is not one of"),
    "required of the wrong type": ({"required": "a"}, "#/required: must be an array of strings"),
    "negative length": ({"minLength": -1}, "#/minLength"),
    "bound of the wrong type": ({"maximum": "5"}, "#/maximum"),
    "zero step": ({"multipleOf": 0}, "#/multipleOf"),
    "bad pattern": (record(a={"pattern": "("}), "#/properties/a/pattern"),
    "lone surrogate": ({"const": "\ud800"}, "not JSON"),
    "remote reference": (record(a={"$ref": "https://example.com/a"}), "#/properties/a/$ref: 'https"),
    "file reference": ({"$ref": "other.json#/a"}, "never fetched"),
    "dangling reference": ({"$ref": "#/$defs/gone"}, "names nothing"),
    "reference to itself": ({"$ref": "#"}, "lead back to itself"),
    "loop through a union": (record(a={"anyOf": [INTEGER, {"$ref": "#/properties/a"}]}), "lead back"),
    "false": (False, "at $: no value"),
    "empty union": ({"anyOf": []}, "no value"),
    "empty enum": (record(["a"], a=record(["b"], b={"enum": []})), "at $.a.b: no value"),
    "crossed bounds": (record(["a"], a={**INTEGER, "minimum": 0.2, "maximum": 0.8}), "at $.a: no value"),
    "pattern without a match": ({**STRING, "pattern": r"^a[^\s\S]$"}, "no value"),
    "required but forbidden": ({**record(["b"], a=INTEGER), "additionalProperties": False}, "at $.b"),
    "endless value": (record(["next"], next={"$ref": "#"}), "at $.next: no value"),
    "small set": (
        {"type": "array", "items": {"type": "boolean"}, "uniqueItems": True, "minItems": 3},
        "no value",
    ),
    "size": ({"description": "x" * limits.MAX_BYTES}, "bytes"),
    "depth": (nested(limits.MAX_DEPTH), "nested more than"),
    "depth past the parsers": (nested(3000), "nested more than"),
    "chain of arrays": (chain(7000, lambda link: {"type": "array", "items": link}), "references lead here"),
    "chain in place": (chain(100, lambda link: {"allOf": [link]}), "chained more than"),
    "enum": ({"enum": list(range(100_000))}, "#/enum: the schema's enums"),
    "subschemas": (wide(limits.MAX_SUBSCHEMAS, lambda number: {}), "subschemas"),
    "work": (
        {**wide(2000, lambda _: {}), "patternProperties": {f"^k{n}x": {} for n in range(200)}},
        "too many ways",
    ),
    "patterns": (wide(limits.MAX_PATTERNS + 1, lambda number: {"pattern": f"^{number}"}), "patterns"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_the_field_and_the_path(name):
    schema, words = REFUSED[name]
    with pytest.raises(Refusal) as caught:
        answer_schema(Answer(schema, param="text.format"))
    assert (caught.value.status, caught.value.param) == (400, "text.format")
    assert words in caught.value.message


@pytest.mark.parametrize(
    ("parameters", "grammar"), [(STRING, None), ([], None), (record(input=STRING), TextGrammar("regex", "("))]
)
def test_a_refusal_names_the_tool(parameters, grammar):
    with pytest.raises(Refusal, match="'tide'") as caught:
        tool_schema(Tool("tide", parameters, {}, "tools.3", input_grammar=grammar))
    assert caught.value.param == "tools.3.parameters"


def cycles(*lengths):
    """Chains that come round after different lengths. Their intersection has the product of their states."""
    definitions = {
        f"{length}-{step}": record(next={"$ref": f"#/$defs/{length}-{(step + 1) % length}"})
        for length in lengths
        for step in range(length)
    }
    return {"allOf": [{"$ref": f"#/$defs/{length}-0"} for length in lengths], "$defs": definitions}


def either_key(combinator, number):
    return {combinator: [{"required": [f"a{number}"]}, {"required": [f"b{number}"]}]}


COSTLY = {
    "product of unions": {"allOf": [either_key("anyOf", number) for number in range(500)]},
    "product of exclusive unions": {"allOf": [either_key("oneOf", number) for number in range(500)]},
    "product of cycles": cycles(7, 11, 13, 17, 19, 23),
    "wide exclusive union": {"oneOf": [wide(3, lambda _, n=n: {"minimum": n}) for n in range(3000)]},
    "doubling unions": chain(20, lambda link: {"oneOf": [{"allOf": [link, {"minimum": 0}]}, {"not": link}]}),
    "wide object in a wide union": {
        **wide(5000, lambda _: {}),
        "anyOf": [{"required": [f"k{n}"]} for n in range(5000)],
    },
    "wide counted object": {**wide(5000, lambda _: {}), "minProperties": 2000},
    "many ranges": wide(10_000, lambda n: {"type": "number", "minimum": n / 7, "maximum": n * 1e9 + 1}),
    "many lengths": wide(10_000, lambda n: {**STRING, "minLength": n, "maxLength": 2 * n}),
    "huge counts": {"type": "array", "minItems": 10**12, "contains": {**STRING, "maxLength": 10**12}},
}


@pytest.mark.parametrize("name", [pytest.param(name, marks=pytest.mark.slow) for name in COSTLY])
def test_a_costly_schema_gets_a_grammar_of_bounded_size(name):
    fragment = answer_fragment(answer_schema(Answer(COSTLY[name])), target_of(KIMI_K3))
    assert len(fragment.rules.source(fragment.expression)) < 16 << 20


def test_past_the_budget_the_grammar_is_looser_and_the_check_still_decides(monkeypatch):
    monkeypatch.setattr(limits, "STEPS_BUDGET", 500)
    grammar = answer(cycles(3, 5, 7, 11))
    assert not grammar.exact
    assert grammar.admits_value({"next": {"next": {}}})
    assert grammar.schema.violation('{"next": 1}').keyword == "type"


@pytest.mark.parametrize(
    "text",
    [
        "{}",
        pytest.param("a long shared prefix, as in a list of paths or model names {}", marks=pytest.mark.slow),
    ],
)
def test_a_long_enum_is_split_into_rules_that_xgrammar_can_merge(text):
    values = [text.format(number) for number in range(3000)]
    grammar = answer({"enum": values})
    for source in grammar.source, arguments(record(code={"enum": values}), KIMI_K3).source:
        assert max(map(len, source.splitlines())) < 20_000
    assert all(map(grammar.admits_value, values[::499]))
    assert not grammar.admits_value(text.format(3000))


def test_schemas_just_within_the_limits_are_served():
    assert answer(nested(limits.MAX_DEPTH - 1)).admits("[[[]]]")
    assert answer(chain(limits.MAX_REFERENCE_CHAIN - 1, lambda link: record(n=link))).admits('{"n":{"n":{}}}')
    assert answer(chain(30, lambda link: {"oneOf": [link, {"const": "x"}], "minimum": 1})).admits("1")
    assert answer({"enum": [f"v{number}" for number in range(5000)]}).admits('"v4999"')
