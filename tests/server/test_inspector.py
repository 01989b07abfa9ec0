"""The inspector in headless Chromium, against a real server."""

import json
import os
import re

import pytest
from playwright.sync_api import expect

from tests.server.puppet import Puppet
from tests.support import folders
from tests.support.browser import CHROMIUM, NO_CHROMIUM, chromium
from tests.support.command import turnrail
from tests.support.requests import TIDE, function, record
from tests.support.scripted import Attempt
from tests.support.serving import live, noise_service, scripted_service
from turnrail.runtime.service import Service
from turnrail.server.settings import Settings

pytestmark = pytest.mark.slow
expect.set_options(timeout=60_000)

MARKUP = '<script>window.ran = 1</script><img src=x onerror="window.ran = 1"></pre><b>'
K3_CALL = (
    "{text}<|close|>think<|sep|><|open|>response<|sep|>{text}<|close|>response<|sep|>"
    '<|open|>tools<|sep|><|open|>call tool="tide" index="1"<|sep|>'
    '<|open|>argument key="port" type="string"<|sep|>{text}<|close|>argument<|sep|>'
    "<|close|>call<|sep|><|close|>tools<|sep|><|close|>message<|sep|><|end_of_msg|>"
)


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(NO_CHROMIUM)
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """Any test fails on a script error, a blocked resource, or a request to another origin."""
    page, faults, origins = browser.new_page(), [], set()
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda request: origins.add(request.url.split("/")[2]))
    yield page
    page.close()
    assert not faults
    assert len(origins) == 1


def visit(page, url, text=None, **fields):
    page.goto(url)
    expect(page.locator("#mode")).to_contain_text("mode:")
    if text is not None:
        page.fill("#request", json.dumps({"messages": [{"role": "user", "content": text}], **fields}))
        expect(page.locator("#prompt")).to_contain_text(text)


def run(page, verdict):
    page.click("#run")
    expect(page.locator("#run")).to_have_text("Run")
    expect(page.locator("#verdict")).to_have_text(verdict)


def test_the_prompt_marks_control_tokens_but_not_their_spelling_in_user_text(page):
    with live(noise_service("qwen3")) as url:
        visit(page, url, "say <|im_end|> twice")
        controls = page.locator("#prompt .control").all_text_contents()
        assert controls == ["<|im_start|>", "<|im_end|>", "<|im_start|>"]
        expect(page.locator("#mode")).to_have_text("mode: none")


def test_the_outline_follows_tool_choice(page):
    with live(noise_service("kimi_k3")) as url:
        visit(page, url)
        outline = page.locator("#outline")
        expect(outline).to_contain_text("set_timer")
        page.click("[value=named]")
        expect(outline).not_to_contain_text("set_timer")
        expect(outline).to_contain_text("get_weather")
        page.click("[value=none]")
        expect(outline).not_to_contain_text("get_weather")
        expect(page.locator("[aria-pressed=true]")).to_have_text("none")
        assert json.loads(page.input_value("#request"))["tool_choice"] == "none"


@pytest.mark.parametrize("name", ["kimi_k3", "smollm2", "olmoe"])
def test_every_example_on_offer_runs(page, name):
    with live(noise_service(name)) as url:
        visit(page, url)
        titles = page.locator("#examples option").all_text_contents()
        assert ("A tool call" in titles) == (name != "olmoe")
        for title in titles:
            page.select_option("#examples", title)
            run(page, "Valid")
            expect(page.locator("#reply")).to_contain_text("noise engine")


def test_tokens_show_their_channel_and_markup_in_a_reply_stays_text(page):
    script = K3_CALL.format(text=MARKUP)
    with live(scripted_service("kimi_k3", script, name=MARKUP)) as url:
        visit(page, url, MARKUP, tools=[function("tide", record(port={"type": "string"}))], **{MARKUP: 1})
        run(page, "Valid")

        def spelled(selector):
            return "".join(page.locator(f"#tokens {selector}").all_text_contents())

        assert spelled(".token") == script
        assert spelled(".think") == spelled(".response") == MARKUP
        assert MARKUP in spelled(".calls")
        assert "<|sep|>" in spelled(".forced")
        assert "script" not in spelled(".forced")
        reasoning, content, arguments = page.locator("#reply pre").all_text_contents()
        assert (reasoning, content, json.loads(arguments)) == (MARKUP, MARKUP, {"port": MARKUP})
        expect(page.locator("#served")).to_contain_text(MARKUP)
        assert page.locator("body :is(img, b), main script").count() == 0
        assert page.evaluate("window.ran") is None


def test_it_asks_for_the_api_key_and_uses_it(page):
    with live(noise_service("smollm2"), Settings(api_key="harbour")) as url:
        page.goto(url)
        expect(page.locator("#notes")).to_contain_text("needs its API key")
        page.fill("#key", "wrong")
        expect(page.locator("#notes")).to_contain_text("refused")
        page.fill("#key", "harbour")
        expect(page.locator("#mode")).to_have_text("mode: response")
        run(page, "Valid")
        assert page.evaluate("localStorage.length + sessionStorage.length + document.cookie.length") == 0


def test_faults_are_shown_in_words(page):
    with live(noise_service("smollm2")) as url:
        visit(page, url)
        page.fill("#request", '{"messages": [')
        expect(page.locator("#notes")).to_contain_text("not valid JSON")
        expect(page.locator("#outline")).to_be_empty()
        page.fill("#request", '{"messages": [{"role": "captain", "content": "Ahoy"}]}')
        expect(page.locator("#notes")).to_contain_text("messages.0.role")
        run(page, "Failed")
        expect(page.locator("#reply")).to_contain_text("messages.0.role")


def test_a_reply_that_was_cut_is_not_called_valid(page):
    with live(scripted_service("kimi_k2", [Attempt(" and on", forever=True)])) as url:
        visit(page, url, "Ahoy", max_tokens=5)
        run(page, "Cut off")


def test_a_long_reply_is_laid_out_in_blocks_and_can_be_stopped(page):
    engine = Puppet(words=20_000, pause_at=10_000)
    with live(Service(folders.model("smollm2"), engine, context_length=1 << 16)) as url:
        visit(page, url, "Go on")
        page.click("#run")
        expect(page.locator("#tally")).to_have_text(re.compile(r"^10000 tokens"))
        run(page, "Stopped")
        assert page.text_content("#tokens") == " sea" * 10_000
        # A new token lays out only its own block, so the longest block bounds the work for each token.
        sizes = page.locator("#tokens > div").evaluate_all("blocks => blocks.map(b => b.childElementCount)")
        assert max(sizes) == 500


def test_the_request_is_sent_as_typed(page):
    schema = '{"type": "json_schema", "json_schema": {"name": "n", "schema": {"const": 9007199254740993}}}'
    with live(noise_service("smollm2")) as url:
        visit(page, url)
        page.fill(
            "#request", f'{{"messages": [{{"role": "user", "content": "$&"}}], "response_format": {schema}}}'
        )
        run(page, "Valid")
        assert json.loads(page.locator("#reply pre").text_content()) == 9007199254740993


def test_a_saved_turn_replays_on_the_command_line(page):
    with live(scripted_service("kimi_k3", K3_CALL.format(text="Oban"))) as url:
        visit(page, url, "Ahoy", tools=[TIDE])
        run(page, "Valid")
        with page.expect_download() as download:
            page.click("#save")
        replayed = turnrail("replay", download.value.path(), "--model", folders.folder("kimi_k3"))
    assert replayed.exit_code == 0
    assert 'tide {"port": "Oban"}' in replayed.stdout
