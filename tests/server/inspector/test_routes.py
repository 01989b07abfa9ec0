"""What the page needs of the server. No browser runs here."""

import re

import pytest

from tests.support.public import DATA, read_lines
from tests.support.serving import client, noise_service
from turnrail.server.settings import Settings

RECORDED = read_lines(DATA / "clients" / "requests.jsonl")
COUNTING = {"/v1/messages": "count_tokens", "/v1/responses": "input_tokens"}


@pytest.fixture(scope="module")
def http():
    with client(noise_service("qwen3"), Settings(api_key="harbour")) as http:
        yield http


def post(http, path, body):
    return http.post(path, json=body, headers={"x-api-key": "harbour"})


def test_the_page_and_its_files_need_no_key_and_no_inline_code(http):
    page = http.get("/")
    assert "unsafe" not in page.headers["content-security-policy"]
    linked = re.findall(r'"(inspector/[\w.]+)"', page.text)
    types = [http.get(f"/{path}").headers["content-type"].partition(";")[0] for path in linked]
    assert types == ["text/css", "text/javascript"]


@pytest.mark.parametrize("name", ["gone.js", "%2e%2e", "%00"])
def test_no_other_file_is_served(http, name):
    assert http.get(f"/inspector/{name}").status_code == 404


@pytest.mark.parametrize("route", COUNTING)
def test_real_clients_bodies_render_as_their_chat_equivalents_do(http, route):
    compared = 0
    for body in (line["body"] for line in RECORDED if line["route"] == route):
        counted = post(http, f"{route}/{COUNTING[route]}", body)
        reply = post(http, f"{route}/render?explain=true", body)
        if counted.is_error:
            assert (reply.status_code, reply.json()["error"]) == (
                counted.status_code,
                counted.json()["error"],
            )
            continue
        own = reply.raise_for_status().json()
        assert len(own["token_ids"]) == counted.json()["input_tokens"]
        chat = post(http, "/v1/chat/completions/render?explain=true", own["chat_request"]).json()
        for field in ("prompt", "token_ids", "structural_tag", "max_tokens"):
            assert chat[field] == own[field]
        compared += 1
    assert compared > 20
