"""With real logits a reply must be right as well as valid. Each question is easy, and has one answer."""

import json

import pytest
from pydantic import BaseModel

from tests.support.prompts import assistant, result, user
from tests.support.requests import named
from tests.weights.asking import TOOLS, ask, calls_of, settings

pytestmark = pytest.mark.slow

LISBON = user("What is the weather in Lisbon?")
TWO_CITIES = user("What is the weather in Lisbon, and in Oslo?")


def weather_in(*cities):
    return [("get_weather", {"city": city}) for city in cities]


@pytest.mark.parametrize(
    "tool_choice", ["auto", "required", named("get_weather")], ids=["auto", "required", "named"]
)
def test_a_call(client, tool_choice):
    choice = ask(client, LISBON, tools=TOOLS, tool_choice=tool_choice)
    assert (choice.finish_reason, calls_of(choice)) == ("tool_calls", weather_in("Lisbon"))


def test_arguments_keep_their_types(client):
    choice = ask(client, user("Book a table for 4 guests, outdoors."), tools=TOOLS)
    assert calls_of(choice) == [("book_table", {"guests": 4, "outdoors": True})]


def test_parallel_calls_stream(client):
    with client.chat.completions.stream(messages=[TWO_CITIES], **settings(tools=TOOLS)) as stream:
        [choice] = stream.get_final_completion().choices
    assert (choice.finish_reason, calls_of(choice)) == ("tool_calls", weather_in("Lisbon", "Oslo"))


def test_parallel_calls_can_be_forbidden(client):
    choice = ask(client, TWO_CITIES, tools=TOOLS, parallel_tool_calls=False)
    assert (choice.finish_reason, calls_of(choice)) == ("tool_calls", weather_in("Lisbon"))


@pytest.mark.parametrize("question", [LISBON, TWO_CITIES], ids=["one result", "two results"])
def test_a_tool_loop_ends_in_an_answer_from_its_results(client, question):
    degrees = {"Lisbon": 27, "Oslo": 13}
    turn = ask(client, question, tools=TOOLS).message
    cities = {call.id: json.loads(call.function.arguments)["city"] for call in turn.tool_calls}
    results = [
        result(id, json.dumps({"city": city, "celsius": degrees[city]})) for id, city in cities.items()
    ]

    choice = ask(client, question, turn, *results, tools=TOOLS)

    assert (choice.finish_reason, calls_of(choice)) == ("stop", [])
    assert [city for city in cities.values() if str(degrees[city]) not in choice.message.content] == []


def test_a_forbidden_call_is_not_written_as_text(client):
    choice = ask(client, LISBON, tools=TOOLS, tool_choice="none", max_tokens=16)
    assert calls_of(choice) == []
    assert "{" not in choice.message.content


def test_a_json_answer(client):
    class Person(BaseModel):
        name: str
        age: int
        languages: list[str]

    question = user("Ada is 36 and speaks English and French. Extract her details.")
    [choice] = client.chat.completions.parse(
        messages=[question], response_format=Person, **settings()
    ).choices
    assert choice.message.parsed == Person(name="Ada", age=36, languages=["English", "French"])


def test_a_turn_is_continued(client):
    choice = ask(client, user("What is the capital of Norway?"), assistant("The capital is"), max_tokens=4)
    assert choice.message.content.startswith(" Oslo")


def test_the_grammar_leaves_free_text_as_the_model_writes_it(client, http):
    question = user("Name three fish, separated by commas.")
    body = {"messages": [question], "chat_template_kwargs": {"enable_thinking": False}}
    prompt = http.post("/v1/chat/completions/render", json=body).json()["token_ids"]
    free = http.post("/v1/completions", json={"prompt": prompt, "temperature": 0, "max_tokens": 12}).json()
    assert ask(client, question, max_tokens=12).message.content == free["choices"][0]["text"]
