"""What a batch makes of its input."""

import json

import pytest
from anthropic.types import Message
from openai.types import Completion
from openai.types.chat import ChatCompletion
from openai.types.responses import Response

from tests.batch.entries import CHAT, body, entry, labels
from tests.support.serving import noise_service
from turnrail.batch.entries import routes_of
from turnrail.server.app import create_app
from turnrail.server.gateway import Gateway

HI = [{"role": "user", "content": "Hi"}]
LABEL = {"guided_choice": ["cv"], "confidence": True}
BY_ROUTE = {
    CHAT: ({"messages": HI, "stream": True}, ChatCompletion),
    "/v1/completions": ({"prompt": "Hi"}, Completion),
    "/v1/responses": ({"input": "Hi"}, Response),
    "/v1/messages": ({"system": "Be brief.", "messages": HI, "max_tokens": 50}, Message),
}


def test_a_batch_has_every_route_that_generates(monkeypatch):
    paths, real = [], Gateway.generating
    monkeypatch.setattr(Gateway, "generating", lambda *given: paths.append(given[1]) or real(*given))
    service = noise_service("smollm2")
    create_app(service)
    assert {*paths} == routes_of(service).keys() == BY_ROUTE.keys()


def test_each_route_gets_the_reply_that_its_sdk_reads_with_or_without_an_entry_around_it(batch):
    bodies = {url: fields | LABEL for url, (fields, _) in BY_ROUTE.items()}
    entries = [{"custom_id": url, "method": "POST", "url": url, "body": body} for url, body in bodies.items()]
    batch.write(
        *entries, *bodies.values(), {"custom_id": 7, "params": {"messages": HI, "max_tokens": 50} | LABEL}
    )
    ran = batch.run()
    assert (ran.exit_code, ran.stdout) == (0, "9 lines: 9 finished, 0 cut at the token limit, 0 failed.\n")
    assert "9/9, 0 failed, " in ran.stderr and " lines/s, " in ran.stderr and "00:00 left" in ran.stderr
    results = batch.results
    assert [result["custom_id"] for result in results] == [*bodies, *(f"entry-{n}" for n in range(5, 9)), 7]
    for result, model in zip(results, [*[model for _, model in BY_ROUTE.values()] * 2, Message], strict=True):
        assert (result["response"]["status_code"], result["error"]) == (200, None)
        reply = result["response"]["body"]
        assert model.model_validate(reply).id.endswith(result["response"]["request_id"])
        assert reply.get("choices", [reply])[0]["confidence"][0]["pointer"] == ""
        assert not [warning for warning in reply["warnings"] if "noise" not in warning]


BAD_LINES = [
    ('{"custom_id": "x", "body": {', None, "invalid_json", None),
    ("[1]", None, "invalid_json", None),
    (entry("a"), "a", "duplicate_custom_id", "custom_id"),
    (entry("b") | {"url": "/v1/embeddings"}, "b", "invalid_url", "url"),
    (entry("c") | {"method": "GET"}, "c", "invalid_value", "method"),
    (entry("d") | {"body": "Hi"}, "d", "invalid_value", "body"),
    (entry("e") | {"response_format": {"type": "json_object"}}, "e", "unsupported_field", "response_format"),
    (entry("f", temperature="hot"), "f", "invalid_value", "temperature"),
    (entry("g", n=17), "g", "invalid_value", "n"),
    (entry(["h"]), None, "invalid_value", "custom_id"),
    ({"custom_id": "i", "text": "Hi"}, "i", "missing_required_parameter", None),
    ({"custom_id": "j", "prompt": "word " * 600}, "j", "context_length_exceeded", "prompt"),
    ({"custom_id": "k", "prompt": "word " * 2000}, None, "request_too_large", None),
]


def test_a_bad_line_gets_its_own_error_and_the_rest_go_on(batch):
    batch.write(entry("a"), "", *(line for line, *_ in BAD_LINES), entry("z", max_tokens=1))
    with batch.input.open("ab") as file:
        file.write(b'{"prompt": "caf\xe9"}\n')
    ran = batch.run("--context-length", 512, "--max-body-bytes", 5000)
    assert (ran.exit_code, ran.stdout) == (1, "16 lines: 1 finished, 1 cut at the token limit, 14 failed.\n")
    assert "Line 5: custom_id: line 1 has the same one\n" in ran.stderr
    first, *failed, cut, not_utf8 = batch.results
    assert [result["turnrail"]["outcome"] for result in (first, cut)] == ["finished", "cut"]
    for number, (result, (_, custom_id, code, param)) in enumerate(zip(failed, BAD_LINES, strict=True), 3):
        error = result["error"]
        assert (result["custom_id"], error["line"], error["code"], error["param"]) == (
            custom_id,
            number,
            code,
            param,
        )
        assert result["response"]["status_code"] >= 400
        assert result["response"]["body"]["error"]["message"] == error["message"]
    assert "UTF-8" in not_utf8["error"]["message"]


def test_an_internal_error_costs_its_line_alone(batch, monkeypatch):
    monkeypatch.setattr("turnrail.batch.entries._guessed_url", lambda body: 1 / 0)
    batch.write(body(), entry("a"))
    assert batch.run().exit_code == 1
    assert [result["response"]["status_code"] for result in batch.results] == [500, 200]


def test_an_unknown_field_of_an_entry_is_named(batch):
    batch.write(entry("a") | {"source": "a.pdf"})
    batch.run()
    assert batch.results[0]["response"]["body"]["warnings"][0].endswith("does not support: source")


CLEAN = "".join(
    json.dumps(line, ensure_ascii=False) + "\n" for line in (entry("é\u2028"), body(), entry("b"))
)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("\n", "\n\ufeff").encode(),
        f"\n \n{CLEAN}".replace("\n", " \n\t\n").encode(),
        CLEAN.rstrip().encode(),
    ],
    ids=["mark", "crlf", "cr", "utf-16", "joined", "blank lines", "no last newline"],
)
def test_a_file_as_people_save_it_gives_the_same_results(batch, saved):
    batch.input.write_bytes(saved)
    assert batch.run().exit_code == 0
    assert batch.texts == labels("é\u2028", "b") | {"entry-2": "cv"}
    batch.input.write_bytes(CLEAN.encode())
    assert "3 had been done" in batch.run().stdout


def test_standard_input_is_read_and_resumed_like_a_file(batch):
    batch.input = "-"
    assert batch.run(input=CLEAN).exit_code == 0
    assert "3 had been done" in batch.run(input=CLEAN).stdout


@pytest.mark.parametrize(
    ("content", "words"),
    [(None, "cannot be read"), (json.dumps([entry("a")], indent=2), "on one line")],
    ids=["missing", "indented"],
)
def test_a_file_that_is_no_batch_is_refused_with_the_cause(batch, content, words):
    if content:
        batch.input.write_text(content)
    ran = batch.run()
    assert (ran.exit_code, batch.output.exists()) == (2, False)
    assert words in ran.stderr
