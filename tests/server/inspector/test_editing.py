"""How the inspector reads a request of each protocol, and what its controls do to the text."""

import json
import random

import httpx
import pytest
from playwright.sync_api import expect

from tests.server.inspector.driving import ASK, paste, run, saved, visit
from tests.support.public import DATA, read_lines
from tests.support.requests import record
from tests.support.serving import live, noise_service, scripted_service

pytestmark = pytest.mark.slow

# A browser would round the bound, drop the ".0", and move the key "2" to the front.
SCHEMA = (
    '{"type": "object",  "properties": {"z": {"const": 9007199254740993}, "2": {"const": 1.0}},\n'
    '"required": ["z", "2"], "description": "a \\"tool_choice\\": {,"}'
)
TURN = '"messages": [{"role": "user", "content": "Ahoy"}]'
FUNCTION = f'"name": "f", "parameters": {SCHEMA}'
BODIES = {
    "Chat": f'{{{TURN}, "tools": [{{"type": "function", "function": {{{FUNCTION}}}}}]}}',
    "Messages": f'{{"max_tokens": 500, {TURN}, "tools": [{{"name": "f", "input_schema": {SCHEMA}}}]}}',
    "Responses": f'{{"input": "Ahoy", "tools": [{{"type": "function", {FUNCTION}}}]}}',
}
CHOICES = {
    "Chat": ["required", {"type": "function", "function": {"name": "f"}}, "none", "auto"],
    "Messages": [{"type": "any"}, {"type": "tool", "name": "f"}, {"type": "none"}, {"type": "auto"}],
    "Responses": ["required", {"type": "function", "name": "f"}, "none", "auto"],
}
ROUTES = {"/v1/chat/completions": "chat", "/v1/messages": "messages", "/v1/responses": "responses"}


@pytest.fixture(scope="module")
def url():
    with live(noise_service("qwen3")) as url:
        yield url


def read_as(page):
    return page.locator("#protocols [aria-pressed=true]")


@pytest.mark.parametrize(
    ("route", "title", "body"),
    [
        ("/v1/messages", "Messages", ASK | {"system": "Speak Scots.", "max_tokens": 50}),
        (
            "/v1/messages",
            "Messages",
            ASK | {"tools": [{"name": "tide", "input_schema": record()}], "max_tokens": 50},
        ),
        (
            "/v1/responses",
            "Responses",
            {"instructions": "Speak Scots.", "input": "Ahoy", "cache_salt": "sea"},
        ),
    ],
)
def test_a_body_runs_as_it_would_on_its_own_route(page, route, title, body):
    service = scripted_service("qwen3", "Aye.<|im_end|>")
    with live(service) as url:
        httpx.post(url + route, json=body, timeout=60).raise_for_status()
        visit(page, url)
        paste(page, body)
        expect(read_as(page)).to_have_text(title)
        run(page, "Valid")
        direct, inspected = service.engine.jobs
        prompt = service.model.vocabulary.decode(direct.prompt_ids)
        expect(page.locator("#prompt")).to_have_text(prompt)
    assert list(inspected.prompt_ids) == list(direct.prompt_ids)
    assert (inspected.max_tokens, inspected.cache_salt) == (direct.max_tokens, direct.cache_salt)
    assert inspected.constraint.tag == direct.constraint.tag


def test_a_stored_response_can_be_followed(page, url):
    first = httpx.post(f"{url}/v1/responses", json={"input": "Tide at Oban?"}, timeout=60).json()
    visit(page, url)
    paste(page, {"previous_response_id": first["id"], "input": "And at Brest?"})
    run(page, "Valid")
    expect(page.locator("#prompt")).to_contain_text("Tide at Oban?")
    assert "Tide at Oban?" in saved(page).read_text()


def test_real_clients_bodies_are_told_apart(page, url):
    lines = [line for line in read_lines(DATA / "clients" / "requests.jsonl") if line["route"] in ROUTES]
    visit(page, url)
    found = page.evaluate(
        "async (bodies) => bodies.map((await import('./inspector/protocols.js')).detect)",
        [line["body"] for line in lines],
    )
    for line, detected in zip(lines, found, strict=True):
        assert ROUTES[line["route"]] in detected["candidates"]
        if line["body"].keys() & {"system", "instructions", "tools"}:
            assert detected["candidates"] == [ROUTES[line["route"]]]


def test_the_user_settles_a_body_that_could_be_either_and_the_pick_does_not_outlast_it(page, url):
    visit(page, url)
    paste(page, ASK | {"max_tokens": 50})
    expect(page.locator("#detected")).to_have_text("It could be Chat or Messages.")
    with page.expect_request("**/v1/messages/render*"):
        page.click("[value=messages]")
    expect(read_as(page)).to_have_text("Messages")
    page.click("[value=chat]")
    paste(page, ASK | {"max_tokens": 50, "system": "Speak Scots."})
    expect(read_as(page)).to_have_text("Messages")
    expect(page.locator("#prompt")).to_contain_text("Speak Scots.")


def test_a_body_of_two_protocols_is_not_run_without_a_part(page, url):
    visit(page, url)
    paste(page, json.loads(BODIES["Chat"]) | {"max_tokens": 50, "system": "Speak Scots."})
    expect(page.locator("#detected")).to_contain_text('"system", as in Messages, but also "tools[].function"')
    run(page, "Failed")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "null",
        "[]",
        "{}",
        '{"messages": 1, "tools": [null, 1, {"type": {}}], "tool_choice": 1}',
        '{"input": 1}',
    ],
)
def test_a_body_of_any_shape_gets_a_message(page, url, text):
    visit(page, url)
    paste(page, text)
    expect(page.locator("#notes .bad")).to_be_visible()
    run(page, "Failed")
    assert page.text_content("#reason") == page.text_content("#notes")


@pytest.mark.parametrize("title", BODIES)
def test_the_buttons_change_tool_choice_and_no_other_character(page, url, title):
    visit(page, url)
    paste(page, BODIES[title])
    for button, choice in zip(("required", "named", "none", "auto"), CHOICES[title], strict=True):
        spelled = json.dumps(choice)
        with page.expect_response(lambda reply, sent=spelled: sent in reply.request.post_data) as asked:
            page.click(f"[value={button}]")
        assert asked.value.ok
        assert page.input_value("#request") == f'{BODIES[title][:-1]}, "tool_choice": {spelled}}}'
        expect(page.locator("#choices [aria-pressed=true]")).to_have_text(button)


@pytest.mark.parametrize("title", BODIES)
def test_numbers_and_key_order_survive_a_run_and_its_file(page, url, title):
    visit(page, url)
    paste(page, BODIES[title])
    page.click("[value=named]")
    run(page, "Valid")
    assert json.loads(page.locator("#reply .calls pre").first.text_content())["z"] == 9007199254740993
    [tool] = json.loads(saved(page).read_text())["request"]["tools"]
    assert json.dumps(tool["function"]["parameters"]) == json.dumps(json.loads(SCHEMA))


def test_setting_a_member_agrees_with_a_json_parser(page, url):
    rng = random.Random(0)
    names = ["k", "tool_choice", 'a"b', "\\", "{:,}", "2"]

    def value(depth):
        kinds = [rng.choice(names), 10**30 + 1, None, -0.5]
        return rng.choice([*kinds, members(depth - 1), [value(depth - 1)], []] if depth else kinds)

    def members(depth):
        return {name: value(depth) for name in rng.sample(names, rng.randrange(4))}

    bodies = [members(2) for _ in range(300)]
    texts = [f" {json.dumps(body, indent=rng.choice([None, 0, 2]))}\n" for body in bodies]
    visit(page, url)
    changed = page.evaluate(
        """async (texts) => {
            const { withMembers } = await import('./inspector/json.js');
            return texts.map((text) => withMembers(text, { tool_choice: '"$&"' }));
        }""",
        texts,
    )
    expected = [json.dumps(body | {"tool_choice": "$&"}) for body in bodies]
    assert [json.dumps(json.loads(text)) for text in changed] == expected


def test_a_pasted_request_comes_back_after_examples(page, url):
    box = page.locator("#request")
    visit(page, url)
    expect(page.locator("#undo")).to_be_disabled()
    paste(page, BODIES["Messages"])
    page.select_option("#examples", label="A tool call")
    page.select_option("#examples", label="Plain chat")
    box.press("Control+z")
    expect(box).to_have_value(BODIES["Messages"])

    page.select_option("#examples", label="Plain chat")
    paste(page, BODIES["Responses"])
    page.click("#undo")
    expect(box).to_have_value(BODIES["Messages"])
    page.click("#redo")
    expect(box).to_have_value(BODIES["Responses"])


@pytest.mark.parametrize(
    "change",
    [
        lambda page: page.locator("#request").press_sequentially(" "),
        lambda page: page.click("[value=none]"),
        lambda page: page.click("[value=messages]"),
        lambda page: page.select_option("#examples", label="Plain chat"),
    ],
    ids=["typing", "tool_choice", "protocol", "example"],
)
def test_a_verdict_and_its_file_are_only_for_the_request_that_was_run(page, url, change):
    visit(page, url)
    text = page.input_value("#request")
    run(page, "Valid")
    change(page)
    expect(page.locator("#verdict")).to_have_text("Out of date")
    expect(page.locator(".good")).to_have_count(0)
    expect(page.locator("#save")).to_be_disabled()
    paste(page, text)
    page.click("[value=chat]")
    expect(page.locator("#verdict")).to_have_text("Valid")
    expect(page.locator("#save")).to_be_enabled()


def test_a_request_that_changes_while_it_runs_gets_no_verdict(page, url):
    visit(page, url)
    held = []
    page.route("**/replay", lambda route: held.append(route))
    with page.expect_request("**/replay"):
        page.click("#run")
    paste(page, ASK)
    while not held:  # Playwright runs the route's handler only while it is being called.
        page.wait_for_timeout(10)
    held[0].continue_()
    expect(page.locator("#verdict")).to_have_text("Out of date")
    expect(page.locator("#save")).to_be_disabled()
