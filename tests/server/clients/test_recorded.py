"""The Messages and Responses bodies that real clients were recorded sending, on K3 with the noise engine."""

import json

import pytest
from jsonschema import validate

from tests.support.agents import read_message, read_response
from tests.support.public import DATA, read_lines
from tests.support.serving import client, noise_service

RECORDED = {
    f"{line}-{record['client']}": record
    for line, record in enumerate(read_lines(DATA / "clients" / "requests.jsonl"), 1)
    if record["route"].startswith(("/v1/messages", "/v1/responses"))
}


def needs_state(body):
    return "thread" in body or "previous_response_id" in body or '"item_reference"' in json.dumps(body)


@pytest.fixture(scope="module")
def http():
    with client(noise_service()) as http:
        yield http


@pytest.mark.parametrize("name", [name for name in RECORDED if not needs_state(RECORDED[name]["body"])])
def test_a_self_contained_body_gets_a_valid_reply(http, name):
    route, body = RECORDED[name]["route"], RECORDED[name]["body"]
    reply = http.post(route, json=body, headers=RECORDED[name].get("headers"))
    schemas = {tool["name"]: tool.get("input_schema") or tool["parameters"] for tool in body.get("tools", ())}
    if "count_tokens" in route:
        assert reply.json()["input_tokens"] > 0
    elif route == "/v1/responses":
        response = read_response(reply)
        assert response["status"] == "completed"
        for call in (item for item in response["output"] if item["type"] == "function_call"):
            validate(json.loads(call["arguments"]), schemas[call["name"]])
    else:
        for use in (block for block in read_message(reply)["content"] if block["type"] == "tool_use"):
            validate(use["input"], schemas[use["name"]])


@pytest.mark.parametrize("name", [name for name in RECORDED if needs_state(RECORDED[name]["body"])])
def test_a_body_that_leans_on_another_servers_state_is_told_to_send_it_all(http, name):
    reply = http.post(RECORDED[name]["route"], json=RECORDED[name]["body"])
    assert reply.status_code in (400, 404)
    assert "Send the whole conversation" in reply.json()["error"]["message"]
