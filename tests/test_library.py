import json
import random
import runpy
import subprocess
import sys
from functools import cache
from pathlib import Path

import jsonschema
import numpy as np
import pytest

import turnrail
from tests.support import folders, pictures, seeing
from tests.support.public import DATA, read_lines
from tests.support.requests import PING, TIDE, VERDICT, answering, named
from tests.support.serving import client, noise_service
from turnrail import library

ASK = {"messages": [{"role": "user", "content": "Ahoy"}]}
CALL = '<tool_call>\n{"name": "tide", "arguments": {"port": "Oban"}}\n</tool_call>'
END = "<|im_end|>"


@cache
def loaded(name):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(library, "load_model", lambda *_: folders.model(name))
        return turnrail.load_format(name)


def qwen(text):
    return folders.model("qwen3").vocabulary.encode_markup(text)


def test_the_public_surface():
    """A name may be added here. None may ever be removed."""
    turn = loaded("qwen3").prepare(ASK)
    call = turnrail.ToolCall(id="", name="", arguments="")
    things = [loaded("qwen3"), turn, turn.mask(), turn.parser(), turn.parse([]), call]
    things += turn.parser().feed(qwen("Hi"))
    shown = {"messages": [{"role": "user", "content": pictures.parts(pictures.noise())}]}
    things += turnrail.load_format(seeing.k3().files).prepare(shown).images
    surface = {type(thing).__name__: [name for name in dir(thing) if name[0] != "_"] for thing in things}
    assert {name: " ".join(members) for name, members in surface.items()} == {
        "ChatFormat": "name prepare",
        "Turn": "expanded_ids images mask max_tokens mode outline parse parser prompt_ids stop_ids "
        "structural_tag warnings",
        "Image": "expanded height open placeholder url width",
        "Mask": "accept allowed",
        "Parser": "done feed finish",
        "Reply": "finish_reason reasoning text tool_calls warnings",
        "ToolCall": "arguments id name",
        "Delta": "call_id kind text",
    }
    assert set(turnrail.__all__) == {*surface, "load_format", "ModelError", "RequestError", "ReplyError"}
    assert all(getattr(turnrail, name).__module__ == "turnrail.library" for name in turnrail.__all__)
    assert not hasattr(turnrail, "decode_mapping")


@pytest.mark.slow
def test_the_library_loads_no_server_and_no_engine():
    script = """
import sys, turnrail
turn = turnrail.load_format(sys.argv[1]).prepare({"messages": [{"role": "user", "content": "Ahoy"}]})
turn.mask().allowed()
assert turn.parse(turn.stop_ids[:1]).finish_reason == "stop"
print(*sys.modules)
"""
    command = [sys.executable, "-c", script, folders.folder("smollm2")]
    modules = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.split()
    assert "turnrail.runtime.prepare" in modules
    unwanted = ("starlette", "prometheus_client", "uvicorn", "turnrail.server", "turnrail.runtime.engines")
    assert [name for name in modules if name.startswith(unwanted)] == []


def test_a_turn_is_what_the_render_route_gives():
    body = ASK | {"tools": [TIDE], "tool_choice": "required", "flavour": "salt"}
    turn = turnrail.load_format(folders.folder("smollm2")).prepare(body)
    with client(noise_service("smollm2")) as http:
        rendered = http.post("/v1/chat/completions/render?explain=true", json=body).json()
    ours = [
        turn.prompt_ids,
        turn.mode,
        turn.structural_tag,
        [*turn.stop_ids],
        [*turn.warnings],
        turn.outline(),
    ]
    fields = ("token_ids", "mode", "structural_tag", "stop_token_ids", "warnings", "outline")
    assert ours == [rendered[field] for field in fields]
    assert turn.max_tokens == 8192 - len(turn.prompt_ids)


@pytest.mark.parametrize("name", ["kimi_k3", "qwen3"])
def test_a_reference_reply_passes_the_mask_and_parses_alike_whole_and_streamed(name):
    reference = next(r for r in read_lines(DATA / "replies" / f"{name}.jsonl") if r["name"] == "one_call")
    turn = loaded(name).prepare(ASK | {"tools": reference["tools"], "tool_choice": "required"})
    ids = folders.model(name).vocabulary.encode_markup(reference["reply"])
    ids += [] if ids[-1] in turn.stop_ids else turn.stop_ids[:1]
    mask, parser, deltas = turn.mask(), turn.parser(), []
    for token in np.array(ids):
        assert mask.allowed()[token]
        assert not parser.done
        mask.accept(token)
        deltas += parser.feed([token])
    assert parser.done
    whole, streamed = turn.parse(ids), parser.finish()
    (call,) = streamed.tool_calls
    assert streamed.finish_reason == whole.finish_reason == "tool_calls"
    (expected,) = reference["expect"]["tool_calls"]
    assert {"name": call.name, "arguments": json.loads(call.arguments)} == expected
    assert call.arguments == whole.tool_calls[0].arguments
    assert call.arguments == "".join(d.text for d in deltas if (d.kind, d.call_id) == ("arguments", call.id))
    assert whole.reasoning == "".join(delta.text for delta in deltas if delta.kind == "reasoning")


def test_any_tokens_under_the_mask_give_a_valid_answer():
    schema = {"type": "array", "items": {"enum": ["ebb", "flow"]}, "minItems": 2, "maxItems": 3}
    turn = loaded("smollm2").prepare(ASK | {"response_format": answering(schema)})
    for seed in range(10):
        rng, mask, parser = random.Random(seed), turn.mask(), turn.parser()
        while not parser.done:
            token = rng.choice(np.flatnonzero(mask.allowed()))
            mask.accept(token)
            parser.feed([token])
        jsonschema.validate(json.loads(parser.finish().text), schema)


def test_a_mask_refuses_a_token_and_stays_where_it_was():
    turn = loaded("qwen3").prepare(ASK | {"tools": [TIDE], "tool_choice": "required"})
    mask = turn.mask()
    before = mask.allowed()
    for token in (turn.stop_ids[0], -1, 10**9):
        with pytest.raises(turnrail.ReplyError):
            mask.accept(token)
    assert (mask.allowed() == before).all()


@pytest.mark.parametrize(
    ("fields", "reply"),
    [
        ({"tools": [TIDE], "tool_choice": "required"}, "No."),
        ({"tools": [TIDE], "tool_choice": "none"}, CALL),
        ({"tools": [TIDE, PING], "tool_choice": named("ping")}, CALL),
        ({"tools": [TIDE], "tool_choice": named("tide")}, f"{CALL}\n{CALL}"),
        ({"tools": [TIDE], "parallel_tool_calls": False}, f"{CALL}\n{CALL}"),
        ({"tools": [TIDE]}, CALL.replace('"Oban"', "7")),
        ({"tools": [TIDE]}, CALL[:-20]),
        ({"tools": [TIDE]}, f"{CALL.removesuffix('</tool_call>')[:-2]} {CALL}"),
        ({"response_format": VERDICT}, '{"safe": "yes"}'),
        ({"response_format": VERDICT}, "<think>\nHm"),
        ({"response_format": VERDICT, "tools": [TIDE]}, f"Sure.\n{CALL}"),
        ({}, "Hi<|im_start|>"),
    ],
)
def test_an_engine_that_ignored_the_grammar_cannot_pass(fields, reply):
    parser = loaded("qwen3").prepare(ASK | fields).parser()
    with pytest.raises(turnrail.ReplyError):
        parser.feed(qwen(reply + END))
        parser.finish()
    with pytest.raises(turnrail.ReplyError):
        parser.finish()


def test_ends_other_than_a_stop_token():
    turn = loaded("qwen3").prepare(ASK | {"stop": "port"})
    assert (cut := turn.parse(qwen("Hard to po"))).finish_reason == "length"
    assert cut.text == "Hard to po"
    stopped = turn.parse(qwen("Hard to port, now"))
    assert (stopped.finish_reason, stopped.text) == ("stop", "Hard to ")
    assert turn.parse(qwen(f"Aye{END}<|endoftext|>")).text == "Aye"
    with pytest.raises(turnrail.ReplyError, match="-100 is not in the vocabulary"):
        turn.parse([-100])


@pytest.mark.parametrize(
    ("body", "param"),
    [
        ({}, "messages"),
        (ASK | {"tool_choice": "required"}, "tool_choice"),
        ({"messages": [{"role": "user", "content": "Ahoy " * 140_000}]}, "messages"),
        (ASK | {"close_at_limit": True}, "close_at_limit"),
        (ASK | {"tools": {1, 2}}, None),
        (ASK | {"user": "\ud800"}, None),
        ("Ahoy", None),
    ],
)
def test_a_bad_request_names_its_field(body, param):
    with pytest.raises(turnrail.RequestError) as raised:
        loaded("qwen3").prepare(body)
    assert raised.value.param == param


def test_a_model_that_cannot_be_used(tmp_path):
    with pytest.raises(turnrail.ModelError, match=r"no config\.json"):
        turnrail.load_format(tmp_path)
    with pytest.raises(turnrail.ModelError, match="does not fit"):
        turnrail.load_format(folders.folder("template"), format="kimi_k3")


@pytest.mark.slow
def test_the_transformers_example_makes_a_valid_call(capsys):
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "transformers_loop.py"))
    example["main"](folders.SMOL_135M)
    reason, call = capsys.readouterr().out.split("\n", 1)
    name, arguments = call.split(" ", 1)
    assert (reason, name) == ("tool_calls", "get_weather")
    jsonschema.validate(json.loads(arguments), example["REQUEST"]["tools"][0]["function"]["parameters"])
