"""What the server does to a reply on its own account is valid, and is named in `warnings`."""

import json

import jsonschema
import pytest

from tests.support.replies import WRITERS
from tests.support.requests import answering, chat, function, record, run, service_for
from tests.support.serving import client, scripted_service
from turnrail.chat import Refusal

CREW = record(crew={"type": "array", "items": {"type": "string"}, "uniqueItems": True})
TWICE, ONCE = '{"crew": ["Ann", "Ann"]}', '{"crew": ["Ann", "Bo"]}'
USER = [{"role": "user", "content": "Who?"}]


def test_each_resample_is_named_with_its_cause_and_its_sampling_values():
    completion = run(
        scripted_service("smollm2", TWICE, TWICE, ONCE), chat(response_format=answering(CREW), temperature=0)
    )
    first, second = completion.finished.warnings
    assert completion.text == ONCE
    assert all(
        words in first for words in ("Resample 1", "`uniqueItems`", "crew", "temperature 0.8", "top_p")
    )
    assert all(words in second for words in ("Resample 2", "temperature 1.1"))


@pytest.mark.parametrize("stream", [False, True], ids=["buffered", "streamed"])
@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/chat/completions", {"messages": USER, "response_format": answering(CREW)}),
        (
            "/v1/responses",
            {"input": USER, "text": {"format": {"type": "json_schema", "name": "a", "schema": CREW}}},
        ),
        (
            "/v1/messages",
            {
                "messages": USER,
                "max_tokens": 99,
                "output_config": {"format": {"type": "json_schema", "schema": CREW}},
            },
        ),
    ],
)
def test_every_protocol_carries_the_warning_of_a_resample(path, body, stream):
    with client(scripted_service("smollm2", TWICE, ONCE)) as http:
        assert "Resample 1" in http.post(path, json={"model": "m", "stream": stream, **body}).text


@pytest.mark.parametrize("as_call", [False, True], ids=["answer", "call"])
@pytest.mark.parametrize(
    "value",
    [
        {"type": "array", "items": {"type": "string"}, "minItems": 3, "uniqueItems": True},
        {"type": "integer", "multipleOf": 3600, "minimum": 1},
        {"oneOf": [{"type": "integer"}, {"type": "number"}]},
    ],
    ids=["uniqueItems", "multipleOf", "oneOf"],
)
def test_a_closing_is_valid_and_announced_or_is_not_sent(value, as_call):
    schema, service = record(a=value), service_for("smollm2")
    fields = {"response_format": answering(schema)}
    if as_call:
        fields = {"tools": [function("f", schema)], "tool_choice": "required"}
    cut, closed = (
        run(service, chat(**fields, max_tokens=2, seed=1, close_at_limit=close)) for close in (False, True)
    )
    if closed.finished.reason == "length":
        assert (closed.text, closed.finished.token_ids) == (cut.text, cut.finished.token_ids)
        assert "no valid way" in closed.finished.warnings[-1]
    else:
        jsonschema.validate(json.loads(closed.calls[0].arguments if as_call else closed.text), schema)
        assert "the server closed it" in closed.finished.warnings[-1]


def test_a_cut_value_that_nothing_can_fix_ends_as_it_was_cut():
    script = WRITERS["smollm2"].calls(("muster", {"crew": ["Ann", "Ann", "Bo " * 99]}))
    fields = {"tools": [function("muster", CREW)], "max_tokens": 40}
    cut, closed = (
        run(scripted_service("smollm2", script), chat(**fields, close_at_limit=close))
        for close in (False, True)
    )
    assert (closed.finished.reason, closed.calls[0].complete) == ("length", False)
    assert closed.calls[0].arguments == cut.calls[0].arguments
    assert "no valid way" in closed.finished.warnings[-1]


def continuing(begun):
    messages = [*USER, {"role": "assistant", "content": begun}]
    return chat(messages=messages, response_format=answering(record(a={"type": "integer"})))


@pytest.mark.parametrize("space", "\xa0\x1c\u3000\x0b\x0c\x85\u2028\ufeff")
def test_a_continued_answer_cannot_start_with_space_that_json_forbids(space):
    with pytest.raises(Refusal, match="not the start of any JSON"):
        run(service_for("smollm2"), continuing(space + '{"a":'))


def test_a_continued_answer_may_start_with_the_space_that_json_allows():
    begun = ' \t\r\n{"a":'
    assert json.loads(begun + run(scripted_service("smollm2", "7}"), continuing(begun)).text) == {"a": 7}
