"""What the inspector shows of a request and of its run."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.server.inspector.driving import ASK, paste, relayed, run, saved, visit
from tests.server.puppet import Puppet
from tests.support import folders
from tests.support.requests import function, record
from tests.support.scripted import Attempt, Doubting
from tests.support.serving import live, noise_service, scripted_service
from turnrail.runtime.service import Service
from turnrail.server.settings import Settings

pytestmark = pytest.mark.slow

MARKUP = '<script>window.ran = 1</script><img src=x onerror="window.ran = 1"></pre><b>'
K3_CALL = (
    "{text}<|close|>think<|sep|><|open|>response<|sep|>{text}<|close|>response<|sep|>"
    '<|open|>tools<|sep|><|open|>call tool="tide" index="1"<|sep|>'
    '<|open|>argument key="port" type="string"<|sep|>{text}<|close|>argument<|sep|>'
    "<|close|>call<|sep|><|close|>tools<|sep|><|close|>message<|sep|><|end_of_msg|>"
)


def test_the_prompt_marks_control_tokens_but_not_their_spelling_in_user_text(page):
    with live(noise_service("qwen3")) as url:
        visit(page, url, "say <|im_end|> twice")
        controls = page.locator("#prompt .control").all_text_contents()
        assert controls == ["<|im_start|>", "<|im_end|>", "<|im_start|>"]
        expect(page.locator("#mode")).to_have_text("mode: none")


def test_doubtful_values_are_shaded(page):
    model = folders.model("smollm2")
    arguments = '{"a/b": [1, 77], "note": "<b>7</b>", "sure": "yes"}'
    call = f'<tool_call>[{{"name": "log", "arguments": {arguments}}}]</tool_call>'
    engine = Doubting(model.vocabulary, call, "no 7", '{"a": 7, "b": "cut short', doubted="7")
    marks = page.locator("#reply mark")
    with live(Service(model, engine)) as url:
        visit(page, url, "Log it", tools=[function("log", {"type": "object"})])
        run(page, "Valid")
        expect(page.locator("#reply pre")).to_have_text(arguments)
        expect(marks).to_have_text(["77", '"<b>7</b>"'])
        expect(marks.first).to_have_attribute("title", "probability 0.25")
        paste(page, ASK | {"guided_choice": ["no 7", "no 8"]})
        run(page, "Valid")
        expect(marks).to_have_text(["no 7"])
        paste(page, ASK | {"response_format": {"type": "json_object"}, "max_tokens": 12})
        run(page, "Cut off")
        expect(marks).to_have_count(0)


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
        expect(page.locator("#choices [aria-pressed=true]")).to_have_text("none")
        assert json.loads(page.input_value("#request"))["tool_choice"] == "none"


@pytest.mark.parametrize("name", ["kimi_k3", "smollm2", "olmoe"])
def test_every_example_on_offer_runs(page, name):
    with live(noise_service(name)) as url:
        visit(page, url)
        titles = page.locator("#examples option:enabled").all_text_contents()
        assert ("A tool call" in titles) == (name != "olmoe")
        for title in titles:
            page.select_option("#examples", label=title)
            run(page, "Valid")
            expect(page.locator("#reason")).to_contain_text("noise engine")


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
        expect(page.locator("#reason")).to_contain_text("messages.0.role")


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


def test_a_key_that_no_header_can_hold_is_explained(page):
    with live(noise_service("smollm2"), Settings(api_key="harbour")) as url:
        page.goto(url)
        for key in ("“harbour”", "har\u200bbour", "hárbour"):
            page.fill("#key", "wrong")
            expect(page.locator("#notes")).to_contain_text("refused")
            page.fill("#key", key)
            expect(page.locator("#notes")).to_contain_text("That is not an API key")


def test_a_dead_server_is_explained(page):
    with live(noise_service("smollm2")) as url:
        visit(page, url)
    page.fill("#request", '{"input": "Ahoy"}')
    expect(page.locator("#notes")).to_contain_text("The server does not answer")
    run(page, "Failed")
    expect(page.locator("#reason")).to_contain_text("The server does not answer")


def test_a_connection_that_breaks_in_mid_reply_is_explained_and_the_tokens_can_be_saved(page):
    service = Service(folders.model("smollm2"), Puppet(words=20, pause_at=10))
    with live(service) as url, relayed(url) as near:
        visit(page, near, "Go on")
        page.click("#run")
        expect(page.locator("#tally")).to_have_text(re.compile(r"^10 tokens"))
    expect(page.locator("#verdict")).to_have_text("Failed")
    expect(page.locator("#reason")).to_contain_text("The connection to the server broke")
    assert len(json.loads(saved(page).read_text())["token_ids"]) == 10


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        (ASK | {"max_tokens": 5}, "limit of 5 tokens. Raise max_tokens."),
        (ASK | {"max_completion_tokens": 5}, "Raise max_completion_tokens."),
        ({"input": "Ahoy", "max_output_tokens": 16}, "Raise max_output_tokens."),
        (ASK, "The context of 600 tokens is full"),
        (ASK | {"max_tokens": 32_000, "system": "Be brief."}, "The context of 600 tokens is full"),
    ],
)
def test_a_cut_reply_names_the_limit_that_cut_it(page, body, advice):
    with live(scripted_service("smollm2", [Attempt(" and on", forever=True)], context_length=600)) as url:
        visit(page, url)
        paste(page, body)
        run(page, "Cut off")
        expect(page.locator("#reason")).to_contain_text(advice)
        assert ("Raise" in page.text_content("#reason")) == ("Raise" in advice)


@pytest.mark.parametrize("size", [(1440, 880), (1024, 600), (390, 660)], ids=str)
def test_a_run_its_verdict_and_the_reason_are_in_view(page, size):
    page.set_viewport_size({"width": size[0], "height": size[1]})
    with live(scripted_service("smollm2", [Attempt("and on\n", forever=True)])) as url:
        visit(page, url, "Ahoy", max_tokens=300)
        run(page, "Cut off")
        for shown in ("#verdict", "#reason .note", "#run"):
            expect(page.locator(shown)).to_be_in_viewport(ratio=0.99)
        for shown in ("#reply pre", "#tokens"):
            expect(page.locator(shown)).to_be_in_viewport()
        assert page.evaluate("document.documentElement.scrollWidth") == size[0]


def test_the_outline_shows_bounds_and_formats(page):
    with live(noise_service("smollm2")) as url:
        visit(page, url)
        expect(page.locator("#outline")).to_contain_text("minutes: integer(1..90)")
        page.select_option("#examples", label="A JSON answer")
        expect(page.locator("#outline")).to_contain_text("born: string(date)")
