"""The model is shown all that the grammar will hold it to, also where a format rewrites the schema."""

import json
import random
import re
from itertools import count

import pytest

from tests.support import folders
from tests.support.prompts import WITH_TOOLS, assistant, call, result, text, tiny_model, tool, user
from tests.support.public import DATA

LIBRARY = json.loads((DATA / "prompts" / "harmony_library.json").read_text(encoding="utf-8"))
REWRITING = ("gpt_oss", "kimi_k2_5", "qwen3_coder")


def declared(parameters, **more):
    function = {"name": "log", "description": "Log it.", "parameters": parameters, **more}
    return {"type": "function", "function": function}


class Schemas:
    """Random schemas in which every name, note, choice and bound holds a number of its own, from 7001 up."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.numbers = count(7001)
        self.definitions = {}

    def parameters(self):
        return self.fields(3) | ({"$defs": self.definitions} if self.definitions else {})

    def word(self):
        return f"w{next(self.numbers)}"

    def some(self, **makers):
        return {keyword: make() for keyword, make in makers.items() if self.rng.random() < 0.15}

    def bounds(self, *keywords):
        return self.some(**dict.fromkeys(keywords, self.numbers.__next__))

    def fields(self, depth):
        properties = {self.word(): self.schema(depth - 1) for _ in range(self.rng.randint(1, 3))}
        return {"type": "object", "properties": properties} | self.some(
            description=self.word,
            required=lambda: [self.word()],
            maxProperties=self.numbers.__next__,
            additionalProperties=lambda: self.schema(depth - 1),
            patternProperties=lambda: {self.word(): self.schema(0)},
            oneOf=lambda: [{"required": [self.word()]}, {"required": [self.word()]}],
        )

    def reference(self, depth):
        name = self.word()
        self.definitions[name] = self.schema(depth - 1)
        return {"$ref": f"#/$defs/{name}"}

    def schema(self, depth):
        def inner():
            return self.schema(depth - 1)

        scalars = [
            lambda: {"type": "string"} | self.some(pattern=self.word, format=self.word, const=self.word),
            lambda: {"type": "string", "enum": [self.word(), self.word()]} | self.bounds("maxLength"),
            lambda: {"type": "integer", "enum": [next(self.numbers)]},
            lambda: {"type": "number"} | self.bounds("minimum", "exclusiveMaximum", "multipleOf"),
            lambda: {"enum": [self.word(), next(self.numbers)]},
            lambda: {"const": self.word()},
        ]
        containers = [
            lambda: self.fields(depth),
            lambda: self.fields(depth),
            lambda: {"type": "array", "items": inner()} | self.bounds("maxItems") | self.some(contains=inner),
            lambda: {"type": "array", "items": self.fields(depth)},
            lambda: {"type": "array", "prefixItems": [inner()]},
            lambda: {"oneOf": [inner(), inner()]},
            lambda: {self.rng.choice(["anyOf", "allOf"]): [inner(), inner()]},
            lambda: self.reference(depth),
        ]
        schema = self.rng.choice(scalars + containers if depth > 0 else scalars)()
        if "type" in schema and self.rng.random() < 0.15:
            schema["type"] = self.rng.choice([[schema["type"], "null"], None])
        schema = {keyword: value for keyword, value in schema.items() if value is not None}
        return schema | self.some(description=self.word, default=self.word)


def assert_all_is_shown(model, seeds):
    for seed in range(seeds):
        parameters = Schemas(seed).parameters()
        written = text(model, user("Hi"), tools=[declared(parameters)])
        numbers = re.findall(r"7\d{3}", json.dumps(parameters))
        assert [number for number in numbers if number not in written] == [], (parameters, written)


@pytest.mark.parametrize("name", WITH_TOOLS)
def test_every_name_note_choice_and_bound_is_shown(name):
    assert_all_is_shown(name, 200 if name in REWRITING else 3)


def test_a_template_that_prints_only_the_fields_is_given_the_rest(tmp_path):
    template = (folders.TEMPLATES / "qwen3_coder_v2.jinja").read_text()
    markers = ["<|im_start|>", "<|im_end|>", "<tool_call>", "</tool_call>"]
    model = tiny_model(tmp_path, template, markers)
    assert model.chat.syntax.format.calls
    assert_all_is_shown(model, 50)
    assert "Parameters also" not in text(model, user("Hi"), tools=[tool("tide")])


@pytest.mark.parametrize("case", LIBRARY["declarations"], ids=lambda case: case["name"])
def test_gpt_oss_sees_nested_fields_as_openais_library_writes_them(case):
    assert case["text"] in text("gpt_oss", user("Hi"), tools=[declared(case["parameters"])])


def test_gpt_oss_sees_a_result_as_openais_library_writes_it():
    turns = [user("Hi"), assistant(None, call("a", "log", {})), result("a", LIBRARY["result"]["content"])]
    assert LIBRARY["result"]["text"] in text("gpt_oss", *turns, tools=[tool("log")])


def test_gpt_oss_sees_the_enums_and_bounds_that_the_library_omits():
    fields = {
        "tags": {"type": "array", "items": {"type": "string", "enum": ["red", "green"]}, "maxItems": 2},
        "level": {"type": "integer", "enum": [7701, 8802], "description": "Deck"},
        "count": {"type": "integer", "minimum": 1, "maximum": 2**53 - 1},
    }
    assert """\
// maxItems: 2
tags?: ("red" | "green")[],
// Deck
level?: 7701 | 8802,
// minimum: 1
count?: number,
""" in text("gpt_oss", user("Hi"), tools=[tool("log", **fields)])


def test_k2_5_sees_a_schema_whose_reference_leaves_its_definitions():
    parameters = {
        "properties": {"crew": {"$ref": "#/components/Crew"}},
        "components": {"Crew": {"const": 7001}},
    }
    assert "7001" in text("kimi_k2_5", user("Hi"), tools=[declared(parameters)])


@pytest.mark.parametrize("name", ["glm5_2", "glm5_3"])
def test_a_deferred_tool_is_shown_since_it_can_be_called(name):
    assert "Log it." in text(name, user("Hi"), tools=[declared({"type": "object"}, defer_loading=True)])


@pytest.mark.parametrize("whole", ['{"port": "Oban"}', "{}"])
@pytest.mark.parametrize("after", ["}", ' {"port": "Mull"}', "\n</tool_call>"])
def test_k3_ignores_what_follows_an_earlier_calls_arguments(whole, after):
    def written(arguments):
        return text("kimi_k3", user("Hi"), assistant(None, call("a", "tide", arguments)), result("a", "2 m"))

    assert written(whole + after) == written(whole)
