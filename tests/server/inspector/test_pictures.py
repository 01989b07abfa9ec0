"""Seeing a request's pictures on the page, and adding one."""

import json

import pytest
from playwright.sync_api import expect

from tests.server.inspector.driving import ASK, paste, run, saved, visit
from tests.support import pictures, seeing
from tests.support.scripted import ScriptedEngine
from tests.support.serving import live, scripted_service
from turnrail.runtime.service import Service

pytestmark = pytest.mark.slow

PHOTO, CHART = pictures.noise(280, 140), pictures.noise(56, 84)
QUESTION = [{"role": "user", "content": [{"type": "text", "text": "Ahoy, [a]"}]}]


@pytest.fixture(scope="module")
def served():
    engine = ScriptedEngine(seeing.k3().vocabulary, "Hm.")
    with live(Service(seeing.k3(), engine)) as url:
        yield url, engine


def add(page, *files):
    with page.expect_file_chooser() as chooser:
        page.click("#add-picture")
    chooser.value.set_files([{"name": "a.png", "mimeType": "image/png", "buffer": file} for file in files])


@pytest.mark.parametrize(
    "body",
    [
        ASK,
        {"messages": [*QUESTION, {"role": "assistant", "content": "Aye."}]},
        {"model": "m", "system": "Be brief.", "messages": QUESTION, "max_tokens": 99},
        {"input": "Ahoy"},
    ],
    ids=["chat", "after an answer", "messages", "responses"],
)
def test_added_pictures_are_shown_sent_and_saved(page, served, body):
    url, engine = served
    visit(page, url)
    paste(page, json.dumps(body)[:-1] + ', "seed": 9007199254740993}')
    files = [pictures.saved(PHOTO), pictures.saved(CHART)]
    add(page, *files)
    expect(page.locator("#pictures figcaption")).to_have_text(["280×140, 50 tokens", "56×84, 6 tokens"])
    page.wait_for_function("() => document.querySelector('#pictures img').naturalWidth === 280")
    assert "9007199254740993" in page.input_value("#request")
    assert len(page.input_value("#request")) < 600
    run(page, "Valid")
    job = engine.jobs[-1]
    assert [image.picture.data for image in job.images.placed] == files
    expect(page.locator("#prompt")).to_contain_text("Ahoy")
    expect(page.locator("#prompt-size")).to_have_text(f"{len(job.prompt_ids)} tokens")
    assert pictures.url(CHART) in saved(page).read_text()
    page.click("#undo")
    expect(page.locator("#pictures img")).to_have_count(0)


def test_a_copied_request_has_the_pictures_data(page, served):
    visit(page, served[0], "Ahoy")
    add(page, pictures.saved(CHART))
    expect(page.locator("#pictures img")).to_have_count(1)
    for keys in ("a", "x", "v"):
        page.locator("#request").press(f"Control+{keys}")
    assert pictures.url(CHART) in page.input_value("#request")


def test_a_file_that_is_no_picture_gets_the_servers_reason(page, served):
    visit(page, served[0], "Ahoy")
    add(page, b"%PDF-1.7")
    expect(page.locator("#notes")).to_contain_text("not a PNG, JPEG, WebP or GIF")


def test_a_model_that_cannot_see_offers_no_picture(page):
    with live(scripted_service("smollm2")) as url:
        visit(page, url)
        expect(page.locator("#add-picture")).to_be_hidden()
