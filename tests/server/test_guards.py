import json

import pytest
from pydantic import ValidationError
from starlette.testclient import TestClient

from tests.protocols.chat.bodies import CHAT, HELLO
from tests.support import serving
from turnrail.protocols.chat.models import ChatBody
from turnrail.server.app import create_app
from turnrail.server.settings import Settings

BODY = {"messages": HELLO, "max_tokens": 4}


@pytest.fixture(scope="module")
def keyed():
    with serving.client(serving.noise_service("smollm2"), Settings(api_key="sesame")) as http:
        yield http


@pytest.fixture(scope="module")
def keyless():
    settings = Settings(allowed_hosts=("Box.example",), max_body_bytes=20_000, max_json_depth=20)
    with serving.client(serving.noise_service("smollm2"), settings) as http:
        yield http


def guarded(http):
    routes = [route for route in http.app.routes if route.path not in ("/", "/inspector/{name}", "/health")]
    assert len(routes) >= 8
    return [(method, route.path) for route in routes for method in route.methods or ["GET"]]


@pytest.mark.parametrize(
    "headers",
    [{}, {"authorization": "Bearer sesam"}, {"authorization": "Basic sesame"}, {"x-api-key": b"\xff"}],
)
def test_the_key_guards_every_route_but_health_and_the_page(keyed, headers):
    for method, path in guarded(keyed):
        assert keyed.request(method, path, json=BODY, headers=headers).status_code == 401
    assert keyed.get("/health", headers=headers).status_code == 200


@pytest.mark.parametrize("headers", [{"authorization": "bearer sesame"}, {"x-api-key": "sesame"}])
def test_the_key_opens_the_server_under_any_name(keyed, headers):
    assert keyed.post(CHAT, json=BODY, headers=headers | {"host": "llm.example"}).status_code == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://site.example"},
        {"origin": "http://127.0.0.1:3000"},
        {"origin": "null"},
        {"host": "rebound.example:8000", "origin": "http://rebound.example:8000"},
        {"host": "localhost.example"},
    ],
)
def test_without_a_key_a_foreign_page_is_refused(keyless, headers):
    for method, path in guarded(keyless):
        assert keyless.request(method, path, json=BODY, headers=headers).status_code == 403


@pytest.mark.parametrize("host", ["localhost:8000", "127.0.0.1:8000", "[::1]:8000", "box.example"])
def test_without_a_key_the_servers_own_page_is_answered(keyless, host):
    assert (
        keyless.post(CHAT, json=BODY, headers={"host": host, "origin": f"http://{host}"}).status_code == 200
    )


@pytest.mark.parametrize(
    ("content", "status", "code"),
    [
        (b"", 400, "invalid_json"),
        (b'{"messages": [', 400, "invalid_json"),
        (b"[]", 400, "invalid_json"),
        (b'{"a": "\xff"}', 400, "invalid_json"),
        (b'{"a": "\\ud83d"}', 400, "invalid_json"),
        (b'{"a": "\xed\xa0\xbd"}', 400, "invalid_json"),
        (b'{"a": NaN}', 400, "invalid_json"),
        (b'{"a": 1e999}', 400, "invalid_json"),
        (b'{"a": ' + b"9" * 5000 + b"}", 400, "invalid_json"),
        (b"[" * 9000 + b"]" * 9000, 400, "invalid_json"),
        (b'{"a": ' + b"[" * 21 + b"]" * 21 + b"}", 400, "json_too_deep"),
        (b" " * 20_001, 413, "request_too_large"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_an_unreadable_body_is_refused(keyless, content, status, code):
    reply = keyless.post(CHAT, content=content)
    assert (reply.status_code, reply.json()["error"]["code"]) == (status, code)


@pytest.mark.parametrize("item, count", [(b"{},", 200_000), (b"1,", 2_000_000)])
def test_a_body_of_too_many_values_is_refused(keyed, item, count):
    reply = keyed.post(
        CHAT, content=b'{"messages": [' + item * count + b"1]}", headers={"x-api-key": "sesame"}
    )
    assert (reply.status_code, reply.json()["error"]["code"]) == (413, "request_too_large")


def test_validation_stops_at_the_first_bad_item():
    with pytest.raises(ValidationError) as caught:
        ChatBody.model_validate({"messages": [{"role": "assistant", "tool_calls": [1] * 100}] * 100})
    assert caught.value.error_count() == 1


def test_a_body_without_a_length_is_bounded_too(keyless):
    assert keyless.post(CHAT, content=iter([b" " * 15_000] * 2)).status_code == 413
    assert keyless.post(CHAT, content=iter([b" " * 15_000, json.dumps(BODY).encode()])).status_code == 200


def test_a_wrong_path_or_method_gets_an_envelope(keyless):
    assert keyless.post("/chat/completions", json=BODY).json()["error"]["code"] == "not_found"
    assert keyless.get(CHAT).json()["error"]["code"] == "method_not_allowed"


def test_only_rendering_works_until_the_engine_is_ready():
    service = serving.noise_service("smollm2")
    service.engine.ready = False
    with TestClient(create_app(service), base_url="http://127.0.0.1") as http:
        for reply in (http.get("/health"), http.post(CHAT, json=BODY)):
            assert (reply.status_code, reply.json()["error"]["code"]) == (503, "not_ready")
            assert reply.headers["retry-after"]
        assert http.post(f"{CHAT}/render", json=BODY).status_code == 200
