"""Images on each route, with Kimi K3's prompt and a scripted reply."""

import json
import threading
from contextlib import contextmanager
from functools import partial

import pytest

import turnrail
from tests.support import command, folders, pictures, seeing
from tests.support.pictures import chat_part, messages_part, noise, responses_part
from tests.support.prompts import copy_folder
from tests.support.scripted import ScriptedEngine
from tests.support.serving import client
from turnrail.chat import ImageLimits
from turnrail.cli.recordings import record
from turnrail.images import reader
from turnrail.runtime.service import Service
from turnrail.server.settings import Settings

PHOTO, CHART = noise(280, 140), noise(56, 84)
PADS = 10 * 5 + 2 * 3
CHAT, MESSAGES, RESPONSES = "/v1/chat/completions", "/v1/messages", "/v1/responses"
ROUTES = (CHAT, MESSAGES, RESPONSES)


def body(route, asked=PHOTO, returned=CHART, **fields):
    """One conversation in each protocol: a question with an image, then a tool's result with another."""
    if route == CHAT:
        call = {"id": "c", "type": "function", "function": {"name": "look", "arguments": "{}"}}
        messages = [
            {"role": "user", "content": [chat_part(asked), {"type": "text", "text": "Compare."}]},
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c", "content": [chat_part(returned)]},
        ]
        return {"messages": messages, **fields}
    if route == MESSAGES:
        result = {"type": "tool_result", "tool_use_id": "c", "content": [messages_part(returned)]}
        messages = [
            {"role": "user", "content": [messages_part(asked), {"type": "text", "text": "Compare."}]},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "look", "input": {}}]},
            {"role": "user", "content": [result]},
        ]
        return {"model": "m", "messages": messages, "max_tokens": 50, **fields}
    items = [
        {"role": "user", "content": [responses_part(asked), {"type": "input_text", "text": "Compare."}]},
        {"type": "function_call", "call_id": "c", "name": "look", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": [responses_part(returned)]},
    ]
    return {"input": items, **fields}


@contextmanager
def serving(settings=None, sees=True, **options):
    engine = ScriptedEngine(seeing.k3().vocabulary, "Hm.")
    engine.sees = sees
    with client(Service(seeing.k3(), engine, name="m", **options), settings) as http:
        http.jobs = engine.jobs
        yield http


@pytest.fixture(scope="module")
def http():
    with serving() as http:
        yield http


def shown(job):
    return [image.picture.data for image in job.images.placed]


@pytest.mark.parametrize("route", ROUTES)
def test_each_route_gives_the_engine_the_same_prompt_and_counts_it_expanded(http, route):
    rendered = http.post(f"{CHAT}/render", json=body(CHAT)).json()
    reply = http.post(route, json=body(route)).json()
    job, usage = http.jobs[-1], reply["usage"]
    assert not reply.get("warnings")
    assert shown(job) == [pictures.saved(PHOTO), pictures.saved(CHART)]
    assert job.prompt_ids == rendered["expanded_token_ids"]
    assert job.prompt_ids.count(163605) == PADS
    # Moonshot's count leaves out three tokens of the cue.
    assert usage.get("prompt_tokens", usage.get("input_tokens")) == len(job.prompt_ids) - 3
    assert http.post(f"{route}/render", json=body(route)).json()["images"] == rendered["images"]


def test_every_way_of_counting_agrees(http):
    length = len(http.post(f"{CHAT}/render", json=body(CHAT)).json()["expanded_token_ids"])
    assert http.post("/tokenize", json=body(CHAT)).json()["count"] == length
    assert http.post(f"{MESSAGES}/count_tokens", json=body(MESSAGES)).json()["input_tokens"] == length - 3
    assert http.post(f"{RESPONSES}/input_tokens", json=body(RESPONSES)).json()["input_tokens"] == length - 3


def test_the_context_and_the_default_limit_go_by_the_expanded_length():
    with serving(context_length=400) as http:
        http.post(CHAT, json=body(CHAT))
        assert http.jobs[0].max_tokens == 400 - len(http.jobs[0].prompt_ids)
        refused = http.post(CHAT, json=body(CHAT, noise(560, 560))).json()
        assert refused["error"]["code"] == "context_length_exceeded"
        far_too_many = [{"role": "user", "content": pictures.parts(*[pictures.bomb(3600)] * 9)}]
        refused = http.post(CHAT, json={"messages": far_too_many}).json()
        assert refused["error"]["code"] == "context_length_exceeded"


def test_render_and_the_library_say_where_each_image_stands(http):
    rendered = http.post(f"{CHAT}/render", json=body(CHAT)).json()
    turn = turnrail.load_format(seeing.k3().files).prepare(body(CHAT))
    assert (turn.prompt_ids, turn.expanded_ids) == (rendered["token_ids"], rendered["expanded_token_ids"])
    for listed, image, sent in zip(rendered["images"], turn.images, (PHOTO, CHART), strict=True):
        assert (listed["width"], listed["height"]) == (image.width, image.height) == sent.size
        assert listed["url"] == image.url == pictures.url(sent)
        assert image.open().tobytes() == sent.tobytes()
        assert listed["placeholder"] == {"offset": image.placeholder.start, "length": 8}
        assert listed["expanded"] == {"offset": image.expanded.start, "length": len(image.expanded)}
        placeholder = [turn.prompt_ids[at] for at in image.placeholder]
        assert seeing.k3().vocabulary.decode(placeholder) == "<|kimi_image_placeholder|>"
        assert {turn.expanded_ids[at] for at in image.expanded} == {163605}


@pytest.mark.parametrize(
    ("route", "path"),
    [
        (CHAT, "messages.2.content.0.image_url.url"),
        (MESSAGES, "messages.2.content.0.tool_result.content.0.source.data"),
        (RESPONSES, "input.2.output.0.image_url"),
    ],
)
def test_a_broken_image_is_refused_by_its_path_before_any_stream(http, route, path):
    reply = http.post(route, json=body(route, returned=pictures.saved(CHART)[:-99], stream=True))
    assert reply.status_code == 400
    assert reply.json()["error"]["message"].startswith(f"{path}: the image cannot be read")


ELSEWHERE = "http://127.0.0.1:9/chart.png"


@pytest.mark.parametrize(
    ("route", "part", "field"),
    [
        (CHAT, chat_part(ELSEWHERE), "image_url.url"),
        (CHAT, {"type": "image_url", "image_url": "/tmp/chart.png"}, "image_url"),
        (CHAT, {"type": "image_url"}, "image_url"),
        (MESSAGES, {"type": "image", "source": {"type": "url", "url": ELSEWHERE}}, "source.url"),
        (MESSAGES, {"type": "image", "source": {"type": "file", "file_id": "f"}}, "source.file_id"),
        (RESPONSES, responses_part(ELSEWHERE), "image_url"),
        (RESPONSES, {"type": "input_image", "file_id": "f"}, "file_id"),
    ],
)
def test_an_image_that_is_elsewhere_is_refused_by_name(http, route, part, field):
    turns, limit = ("input", {}) if route == RESPONSES else ("messages", {"max_tokens": 9})
    jobs = len(http.jobs)
    reply = http.post(route, json={"model": "m", turns: [{"role": "user", "content": [part]}], **limit})
    assert (reply.status_code, len(http.jobs)) == (400, jobs)
    assert reply.json()["error"]["message"].startswith(
        f"{turns}.0.content.0.{field}: an image must be sent inline"
    )


def test_a_wish_for_low_detail_is_not_passed_over_in_silence(http):
    part = {"type": "image_url", "image_url": {"url": pictures.url(CHART), "detail": "low", "zoom": 2}}
    warnings = http.post(CHAT, json={"messages": [{"role": "user", "content": [part]}]}).json()["warnings"]
    assert "messages.0.content.0.image_url.zoom" in warnings[0]
    assert warnings[1].startswith("detail: ")


def test_an_image_on_a_part_of_text_is_not_dropped_in_silence(http):
    part = chat_part(CHART) | {"type": "text", "text": "What is this?"}
    [warning] = http.post(CHAT, json={"messages": [{"role": "user", "content": [part]}]}).json()["warnings"]
    assert warning.startswith("messages.0.content.0.image_url: ignored")


def test_a_stored_response_keeps_its_images(http):
    first = http.post(RESPONSES, json=body(RESPONSES)).json()
    http.post(RESPONSES, json={"previous_response_id": first["id"], "input": "And now?"})
    assert shown(http.jobs[-1]) == shown(http.jobs[-2]) == [pictures.saved(PHOTO), pictures.saved(CHART)]


def test_images_are_decoded_off_the_event_loop(http, monkeypatch):
    threads, decode = [], reader._decode
    monkeypatch.setattr(reader, "_decode", lambda data: threads.append(threading.get_ident()) or decode(data))
    http.post(CHAT, json=body(CHAT, noise(seed=77)))
    assert threads
    assert http.portal.call(threading.get_ident) not in threads


@pytest.mark.parametrize(
    ("options", "sees"),
    [({}, True), ({"sees": False}, False), ({"image_limits": ImageLimits(count=0)}, False)],
)
def test_the_model_card_the_refusal_and_the_body_limit_follow_the_engine(options, sees):
    with serving(**options) as http:
        able = http.get("/v1/models").json()["data"][0]["capabilities"]
        assert (able["images"], able["image_input"]["supported"]) == (sees, sees)
        refused = http.post(CHAT, json=body(CHAT, ELSEWHERE)).json()["error"]["message"]
        assert (refused == "Model 'm' does not support image input") != sees
        large = http.post(CHAT, json=body(CHAT, pictures.saved(PHOTO) + bytes(25 << 20)))
        assert large.status_code == (200 if sees else 413)


def test_a_stated_body_limit_holds_for_images_too():
    with serving(Settings(max_body_bytes=2000)) as http:
        assert http.post(CHAT, json=body(CHAT)).status_code == 413


@pytest.mark.parametrize("route", ROUTES)
def test_a_recording_keeps_its_images_and_replays(tmp_path, route):
    service = Service(seeing.k3(), ScriptedEngine(seeing.k3().vocabulary, "Hm."))
    with client(service, Settings(record=partial(record, tmp_path, service))) as http:
        http.post(route, json=body(route))
        [file] = tmp_path.iterdir()
        recording = json.loads(file.read_text())
        http.post(CHAT, json=recording["request"])
    first, again = service.engine.jobs
    assert (again.prompt_ids, shown(again)) == (first.prompt_ids, shown(first))
    assert "\naccepted" in command.turnrail("replay", file).stdout


def test_check_says_whether_and_why_not(tmp_path):
    def row(folder, *flags):
        return " ".join(command.turnrail("check", "--model", folder, *flags).stdout.splitlines()[-1].split())

    assert row(seeing.k3().files) == "images yes"
    assert row(seeing.k3().files, "--max-images", "0") == row(folders.folder("template")) == "images no"
    unusable = copy_folder("template", tmp_path, preprocessor_config_json='{"image_processor_type": "Any"}')
    assert row(unusable) == "images no: transformers has no processor for model type 'llama'"
