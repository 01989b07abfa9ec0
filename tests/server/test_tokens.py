"""`/tokenize` and `/detokenize`, against the model's own tokenizer and the routes that feed the model."""

import json
from functools import cache

import pytest
from tokenizers import SentencePieceBPETokenizer, Tokenizer
from tokenizers.processors import TemplateProcessing

from tests.protocols.chat.bodies import CHAT, HELLO
from tests.support import folders
from tests.support.serving import client, scripted_service
from turnrail.model.loading import load_model
from turnrail.runtime.engines.noise import NoiseEngine
from turnrail.runtime.service import Service
from turnrail.server.routes import tokens

TEXT = "The tide 潮 turns 🦭<|im_end|>\n  at Oban"
TOOLS = [{"type": "function", "function": {"name": "tide", "parameters": {"type": "object"}}}]


@pytest.fixture(scope="module")
def http():
    with client(scripted_service("smollm2", context_length=64)) as http:
        yield http


@cache
def original():
    return Tokenizer.from_file(str(folders.folder("smollm2") / "tokenizer.json"))


def test_vllms_shape(http):
    ids = original().encode(TEXT).ids
    reply = http.post("/tokenize", json={"model": "m", "prompt": TEXT, "return_token_strs": True}).json()
    assert reply == {
        "count": len(ids),
        "max_model_len": 64,
        "tokens": ids,
        "token_strs": [original().decode([token], skip_special_tokens=False) for token in ids],
        "warnings": [],
    }
    assert http.post("/detokenize", json={"model": "m", "tokens": ids}).json()["prompt"] == TEXT


def test_llama_servers_shape(http):
    listed = http.post("/tokenize", json={"content": TEXT, "with_pieces": True}).json()["tokens"]
    ids, pieces = [token["id"] for token in listed], [token["piece"] for token in listed]
    assert ids == original().encode(TEXT).ids
    assert {type(piece) for piece in pieces} == {str, list}
    assert (
        b"".join(piece.encode() if type(piece) is str else bytes(piece) for piece in pieces) == TEXT.encode()
    )
    assert http.post("/detokenize", json={"tokens": ids}).json()["content"] == TEXT


def test_a_control_tokens_spelling_can_stay_text(http):
    ids = http.post("/tokenize", json={"content": TEXT, "parse_special": False}).json()["tokens"]
    assert original().decode(ids, skip_special_tokens=True) == TEXT


def test_each_server_has_its_own_way_with_the_bos_and_the_leading_space(tmp_path):
    maker = SentencePieceBPETokenizer()
    maker.train_from_iterator(
        ["the tide turns"], special_tokens=["<unk>", "<s>", "</s>"], show_progress=False
    )
    maker.post_processor = TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    maker.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "config.json").write_text(json.dumps({"eos_token_id": 2, "max_position_embeddings": 64}))
    model, framed = load_model(tmp_path), maker.encode("the tide").ids
    with client(Service(model, NoiseEngine(model.vocabulary))) as http:
        for body, ids in [
            ({"prompt": "the tide"}, framed),
            ({"prompt": "the tide", "add_special_tokens": False}, framed[1:]),
            ({"content": "the tide"}, framed[1:]),
            ({"content": "the tide", "add_special": True, "parse_special": False}, framed),
        ]:
            assert http.post("/tokenize", json=body).json()["tokens"] == ids
        reply = http.post("/detokenize", json={"tokens": framed[1:]}).json()
    assert (reply["prompt"], reply["content"]) == (maker.decode(framed[1:]), " the tide")


@pytest.mark.parametrize("options", [{}, {"tools": TOOLS, "chat_template_kwargs": {"thinking": False}}])
def test_messages_give_the_ids_that_the_model_is_fed(options):
    service, body = scripted_service("kimi_k3"), {"messages": HELLO, **options}
    with client(service) as http:
        http.post(CHAT, json=body | {"max_tokens": 1})
        reply = http.post("/tokenize", json=body | {"add_special_tokens": False}).json()
    assert (reply["tokens"], reply["warnings"]) == (service.engine.jobs[-1].prompt_ids, [])


def test_an_empty_body_has_no_tokens_and_no_text(http):
    assert http.post("/tokenize", json={}).json()["tokens"] == []
    assert http.post("/detokenize", json={}).json()["content"] == ""


def test_text_may_outgrow_the_context_but_not_the_bound(http, monkeypatch):
    monkeypatch.setattr(tokens, "_MOST_TOKENS", 500)
    monkeypatch.setattr(tokens, "COUNTED_EXCESS", 0)
    assert http.post("/tokenize", json={"prompt": " tide" * 500}).json()["count"] == 500
    for route, body in [
        ("/tokenize", {"prompt": " tide" * 501}),
        ("/tokenize", {"content": " tide" * 501, "parse_special": False}),
        ("/tokenize", {"messages": [{"role": "user", "content": " tide" * 501}]}),
        ("/detokenize", {"tokens": [11] * 501}),
    ]:
        assert http.post(route, json=body).json()["error"]["param"] == next(iter(body))


@pytest.mark.parametrize(
    ("route", "body", "param"),
    [
        ("/tokenize", {"prompt": ["a"]}, "prompt"),
        ("/tokenize", {"text": "a"}, "prompt"),
        ("/tokenize", {"prompt": "a", "content": "b"}, "content"),
        ("/tokenize", {"prompt": "a", "messages": HELLO}, "prompt"),
        ("/tokenize", {"prompt": "a", "add_special": True, "add_special_tokens": False}, "add_special"),
        ("/tokenize", {"messages": [{"role": "narrator"}]}, "messages.0.role"),
        ("/detokenize", {"ids": [11]}, "tokens"),
        ("/detokenize", {"tokens": [11, 49152]}, "tokens.1"),
        ("/detokenize", {"tokens": [-1]}, "tokens.0"),
        ("/detokenize", {"tokens": [11, 12, True]}, "tokens.2"),
    ],
)
def test_bad_input_is_refused_by_name(http, route, body, param):
    reply = http.post(route, json=body)
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, param)
