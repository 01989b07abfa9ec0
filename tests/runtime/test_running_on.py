"""`ignore_eos` and `min_tokens`, by which a benchmark fixes the length of each reply."""

import pytest

from tests.support import derived, folders
from tests.support.routes import CHAT, TEXT
from tests.support.serving import client, events, scripted_service
from tests.support.thinning import thinned
from turnrail.protocols.chat.decode import decode_chat
from turnrail.protocols.chat.to_body import chat_body
from turnrail.replay.tokens import replay_blocking
from turnrail.runtime.engines.noise import NoiseEngine
from turnrail.runtime.service import Service

QUESTION = {"messages": [{"role": "user", "content": "Ahoy"}]}
BODIES = {CHAT: QUESTION, TEXT: {"prompt": "Ahoy"}}
TOOLS = [{"type": "function", "function": {"name": "tide"}}]
QUICK = ("kimi_k3", "gpt_oss", "granite3_3", "qwen3_5")
NAMES = [
    pytest.param(name, marks=() if name in QUICK else pytest.mark.slow)
    for name in (*folders.FORMATS, *folders.VARIANTS, *derived.SHAPES)
]


def text_of(choice):
    return choice["text"] if "text" in choice else choice["message"]["content"]


@pytest.fixture(scope="module")
def terse():
    with client(scripted_service("smollm2", "Aye. Aye. Aye. Aye.<|im_end|>", context_length=256)) as http:
        yield lambda route, **fields: http.post(route, json=BODIES[route] | {"max_tokens": 40} | fields)


@pytest.mark.parametrize("shielded", [True, False], ids=["shielded", "portable"])
@pytest.mark.parametrize("name", NAMES)
def test_every_format_runs_on_to_the_limit_with_no_markup_in_its_text(name, shielded):
    model = derived.model(name) if name in derived.SHAPES else thinned(name, markup=True)
    service = Service(model, NoiseEngine(model.vocabulary, shielded=shielded))
    body = QUESTION | {"max_tokens": 90, "ignore_eos": True, "trace": True}
    format = model.chat.syntax.format
    markers = [*model.vocabulary.controls, format.response.open, format.response.close, format.end]
    with client(service) as http:
        for seed in range(3):
            reply = http.post(CHAT, json=body | {"seed": seed}).json()
            (choice,) = reply["choices"]
            assert (reply["usage"]["completion_tokens"], choice["finish_reason"]) == (90, "length")
            said = choice["message"]["content"] + choice["message"].get("reasoning", "")
            assert not [marker for marker in markers if marker.strip() and marker.strip() in said]

            recorded = decode_chat(chat_body(decode_chat(body)))
            ids = [token["id"] for token in choice["trace"]]
            replayed = replay_blocking(service, recorded, ids, portable=not shielded)
            assert (replayed.problem, replayed.completion.text) == (None, choice["message"]["content"])


def test_a_model_that_has_closed_its_response_opens_another():
    opener, closer = "<|open|>response<|sep|>", "<|close|>response<|sep|><|close|>message<|sep|>"
    script = f"Hm.<|close|>think<|sep|>{opener}Aye.{closer}{opener} And nay.{closer}<|end_of_msg|>"
    with client(scripted_service("kimi_k3", script)) as http:
        (choice,) = http.post(CHAT, json=QUESTION | {"min_tokens": 20}).json()["choices"]
    said = choice["message"]
    assert (said["reasoning"], said["content"], choice["finish_reason"]) == ("Hm.", "Aye. And nay.", "stop")


@pytest.mark.parametrize("route", BODIES)
def test_the_stop_token_comes_only_after_the_minimum(terse, route):
    natural = terse(route).json()["usage"]["completion_tokens"]
    for least, length in {0: natural, natural - 1: natural, natural: natural + 1, 30: 31}.items():
        reply = terse(route, min_tokens=least).json()
        assert (reply["usage"]["completion_tokens"], reply["warnings"]) == (length, [])
        assert reply["choices"][0]["finish_reason"] == "stop"


@pytest.mark.parametrize("route", BODIES)
@pytest.mark.parametrize("fields", [{"ignore_eos": True}, {"min_tokens": 40}])
def test_a_stream_can_be_held_to_its_limit(terse, route, fields):
    last = events(terse(route, stream=True, **fields).text)[-1]
    assert (last["usage"]["completion_tokens"], last["choices"][0]["finish_reason"]) == (40, "length")


@pytest.mark.parametrize("route", BODIES)
def test_stop_strings_wait_for_the_minimum_but_outlast_ignore_eos(terse, route):
    assert text_of(terse(route, stop=".", ignore_eos=True).json()["choices"][0]) == "Aye"
    assert text_of(terse(route, stop=".", min_tokens=3).json()["choices"][0]) == "Aye. Aye"


@pytest.mark.parametrize("route", BODIES)
@pytest.mark.parametrize(
    "fields", [{"min_tokens": 41}, {"min_tokens": -1}, {"min_tokens": 300, "max_tokens": 300}]
)
def test_a_minimum_that_cannot_be_reached_is_refused(terse, route, fields):
    reply = terse(route, **fields)
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, "min_tokens")


@pytest.mark.parametrize(("name", "value"), [("ignore_eos", True), ("min_tokens", 5)])
def test_a_call_or_an_answer_cannot_run_on(name, value):
    body = QUESTION | {"max_tokens": 8, name: value}
    with client(scripted_service("kimi_k3")) as http:
        for demand in ({"tools": TOOLS}, {"response_format": {"type": "json_object"}}):
            reply = http.post(CHAT, json=body | demand)
            assert (reply.status_code, reply.json()["error"]["param"]) == (400, name)
            assert http.post(CHAT, json=body | demand | {name: type(value)()}).status_code == 200
        assert http.post(CHAT, json=body | {"tools": TOOLS, "tool_choice": "none"}).status_code == 200
