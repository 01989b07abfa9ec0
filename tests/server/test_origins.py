"""CORS, for the origins that the operator names and for no other."""

import httpx
import pytest

from tests.protocols.chat.bodies import CHAT, HELLO
from tests.support import serving
from tests.support.browser import CHROMIUM, NO_CHROMIUM, chromium
from turnrail.cli.listener import listen, not_ready, url_of
from turnrail.server.origins import canonical_origin
from turnrail.server.settings import Settings

SITE, STRANGER = "https://app.example", "https://other.example"
BODY = {"messages": HELLO, "max_tokens": 4}
ALLOWED = "access-control-allow-origin"
SDK_HEADERS = {
    "authorization": "Bearer sesame",
    "x-api-key": "sesame",
    "content-type": "application/json",
    "anthropic-version": "2023-06-01",
    "anthropic-dangerous-direct-browser-access": "true",
    "x-stainless-retry-count": "0",
}
PREFLIGHT = {"access-control-request-method": "POST", "access-control-request-headers": ",".join(SDK_HEADERS)}


def served(**settings):
    return serving.client(serving.noise_service("smollm2"), Settings(**settings))


@pytest.mark.parametrize("key", [None, "sesame"])
def test_by_default_no_page_may_read_a_reply(key):
    with served(api_key=key) as http:
        assert ALLOWED not in http.options(CHAT, headers=PREFLIGHT | {"origin": SITE}).headers
        assert ALLOWED not in http.post(CHAT, json=BODY, headers=SDK_HEADERS | {"origin": SITE}).headers


@pytest.mark.parametrize("key", [None, "sesame"])
def test_a_named_origin_may_read_replies_streams_and_errors(key):
    with served(api_key=key, allowed_origins=(SITE,)) as http:
        preflight = http.options(CHAT, headers=PREFLIGHT | {"origin": SITE})
        assert (preflight.status_code, preflight.headers[ALLOWED]) == (200, SITE)
        assert preflight.headers["access-control-allow-headers"] == ",".join(SDK_HEADERS)
        for route, body, headers, status in [
            (CHAT, BODY, SDK_HEADERS, 200),
            (CHAT, BODY | {"stream": True}, SDK_HEADERS, 200),
            (CHAT, {}, SDK_HEADERS, 400),
            ("/v1/nothing", {}, SDK_HEADERS, 404),
            (CHAT, BODY, {}, 401 if key else 200),
            (CHAT, BODY, SDK_HEADERS | {"host": "rebound.example"}, 200 if key else 403),
        ]:
            reply = http.post(route, json=body, headers=headers | {"origin": SITE})
            assert (reply.status_code, reply.headers.get_list(ALLOWED)) == (status, [SITE])

        assert http.options(CHAT, headers=PREFLIGHT | {"origin": STRANGER}).status_code == 400
        # A form's POST needs no preflight.
        stranger = http.post(CHAT, json=BODY, headers={"origin": STRANGER})
        assert (stranger.status_code, ALLOWED in stranger.headers) == (401 if key else 403, False)


def test_a_star_allows_every_origin():
    with served(allowed_origins=("*",)) as http:
        reply = http.post(CHAT, json=BODY, headers={"origin": STRANGER})
    assert (reply.status_code, reply.headers[ALLOWED]) == (200, "*")


def test_a_page_can_tell_that_the_model_is_loading():
    with (
        listen("127.0.0.1", 0) as listener,
        not_ready(listener, Settings(allowed_origins=(SITE,))),
        httpx.Client(base_url=url_of(listener), trust_env=False) as http,
    ):
        assert http.options(CHAT, headers=PREFLIGHT | {"origin": SITE}).status_code == 200
        replies = [http.post(CHAT, headers={"origin": origin}) for origin in (SITE, STRANGER)]
    assert [(each.status_code, each.headers.get(ALLOWED)) for each in replies] == [(503, SITE), (503, None)]


@pytest.mark.parametrize(
    ("typed", "sent"),
    [
        ("HTTPS://App.Example:443/", SITE),
        ("http://localhost:80", "http://localhost"),
        ("http://localhost:443", "http://localhost:443"),
        (" http://[0:0::1]:03000/", "http://[::1]:3000"),
        ("chrome-extension://abcdef", "chrome-extension://abcdef"),
        ("*", "*"),
    ],
)
def test_an_origin_is_written_as_browsers_send_it(typed, sent):
    assert canonical_origin(typed) == sent


@pytest.mark.parametrize(
    "typed", ["localhost:3000", "null", f"{SITE}/chat", f"{SITE}:70000", "https://*.example", "https://a@b"]
)
def test_what_is_no_origin_is_refused(typed):
    with pytest.raises(ValueError, match="is not an origin such as"):
        canonical_origin(typed)


FETCH = """async ([url, headers, body]) => {
    try {
        const reply = await fetch(url, {method: "POST", headers, body: JSON.stringify(body)});
        return [reply.status, reply.headers.get("x-request-id"), await reply.text()];
    } catch (error) {
        return error.name;
    }
}"""


@pytest.mark.slow
@pytest.mark.skipif(CHROMIUM is None, reason=NO_CHROMIUM)
@pytest.mark.parametrize("key", [None, "sesame"])
def test_in_a_browser(key):
    service = serving.noise_service
    with serving.live(service("smollm2")) as site, serving.live(service("smollm2")) as stranger:
        settings = Settings(api_key=key, allowed_origins=(canonical_origin(f"{site.upper()}/"),))
        with serving.live(service("smollm2"), settings) as url, chromium() as browser:
            page, request = browser.new_page(), [url + CHAT, SDK_HEADERS, BODY | {"stream": True}]
            page.goto(f"{site}/health")
            status, request_id, text = page.evaluate(FETCH, request)
            page.goto(f"{stranger}/health")
            assert page.evaluate(FETCH, request) == "TypeError"
    assert (status, serving.events(text)[-1]["id"]) == (200, f"chatcmpl-{request_id}")
