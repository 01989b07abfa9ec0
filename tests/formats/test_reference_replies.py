"""Replies rendered by the makers' own templates must be admitted, and parse to what was rendered."""

import pytest

from tests.support.public import DATA, PUBLIC, needs_public, read_lines
from tests.support.requests import calls_of, chat, named, shared_service
from turnrail.chat import fold
from turnrail.replay.tokens import replay_blocking

REPLIES = [
    pytest.param(path.stem, reply, id=f"{path.stem}-{reply['name']}")
    for path in sorted((DATA / "replies").glob("*.jsonl"))
    for reply in read_lines(path)
]
SEQUENCES = read_lines(PUBLIC / "vllm-replay" / "generations.jsonl")
FORMAT_OF_VOCABULARY = {"glm": "glm5_2"}


def request_for(name, tools, thinking, **fields):
    if shared_service(name).model.chat.syntax.format.think:
        fields["chat_template_kwargs"] = {"thinking": thinking}
    return chat(tools=tools or None, **fields)


def read(completion):
    calls = [{"name": name, "arguments": arguments} for name, arguments in calls_of(completion)]
    return {"reasoning": completion.reasoning, "content": completion.text, "tool_calls": calls}


def without_ids(expect):
    """The one deliberate difference. K2 numbers its own calls and can repeat a number, which makes agents
    abort, so every call gets a fresh id. The prompt gives the model back ids in its own form."""
    calls = [{"name": call["name"], "arguments": call["arguments"]} for call in expect["tool_calls"]]
    return expect | {"tool_calls": calls}


@pytest.mark.parametrize(
    "portable", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["local", "portable"]
)
@pytest.mark.parametrize(("name", "reply"), REPLIES)
def test_reference_reply(name, reply, portable):
    service = shared_service(name)
    request = request_for(name, reply["tools"], reply["options"]["thinking"])
    ids = reply.get("ids") or service.model.vocabulary.encode_markup(reply["reply"])
    if not reply["stop"]:
        ids = [*ids, service.model.chat.syntax.stop_ids[0]]

    replayed = replay_blocking(service, request, ids, portable=portable)

    assert replayed.problem is None
    assert replayed.terminated
    assert read(replayed.completion) == without_ids(reply["expect"])
    assert read(fold(replayed.prepared.parser().feed(ids))) == without_ids(reply["expect"])


@needs_public
@pytest.mark.parametrize(
    "sequence", SEQUENCES, ids=lambda sequence: f"{sequence['tokenizer']}-{sequence['case']}"
)
def test_vllm_sequence(sequence):
    name = FORMAT_OF_VOCABULARY.get(sequence["tokenizer"], sequence["tokenizer"])
    choice = named("get_weather") if sequence["case"] == "named" else sequence["case"]
    request = request_for(name, sequence["tools"], True, tool_choice=choice)

    replayed = replay_blocking(shared_service(name), request, sequence["generation_token_ids"])

    assert replayed.problem is None
    assert replayed.terminated
    assert read(replayed.completion) == sequence["expect"]
