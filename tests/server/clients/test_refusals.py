"""The conformance vectors of refusals, through the chat and Messages routes.

A vector holds a model's capabilities, a Messages request, its chat translation, and each route's answer.
Its token counts are those that transformers gives for the maker's template. The answers are those under
`--exact-max-tokens`. They hold by default too, unless the vector is then served with its `lowered_to`.
"""

import shutil
from contextlib import ExitStack

import pytest

from tests.support import folders
from tests.support.public import DATA, read_lines
from tests.support.scripted import ScriptedEngine
from tests.support.serving import client
from turnrail.model.loading import load_model
from turnrail.runtime.service import Service

VECTORS = read_lines(DATA / "refusals.jsonl")
ROUTES = {"chat": "/v1/chat/completions", "messages": "/v1/messages"}


@pytest.fixture(scope="module")
def serve(tmp_path_factory):
    """Gives a client and the service behind it for a vector's model. The engine sets the context length."""
    bare = tmp_path_factory.mktemp("bare") / "model"
    shutil.copytree(folders.folder("chat_json"), bare, ignore=shutil.ignore_patterns("chat.json"))
    served = {}

    def serve(capabilities, exact=False):
        name = capabilities["format"]
        model = folders.model(name) if name else load_model(str(bare))
        engine = ScriptedEngine(model.vocabulary)
        engine.context_length = capabilities["context_length"]
        if (name, exact) not in served:
            service = Service(model, engine, name=capabilities["id"], exact_max_tokens=exact)
            served[name, exact] = stack.enter_context(client(service)), service
        http, service = served[name, exact]
        service.engine = engine
        http.portal.call(engine.start)
        return http, service

    with ExitStack() as stack:
        yield serve


@pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: vector["name"])
@pytest.mark.parametrize("exact", [True, False], ids=["exact", "default"])
def test_both_routes_answer_as_the_vector_says(serve, vector, exact):
    http, service = serve(vector["model"], exact)
    described = service.model.chat and service.model.chat.syntax.format
    assert bool(described and described.calls) == vector["model"]["tools"]
    assert bool(described and described.think) == vector["model"]["reasoning"]
    for route, path in ROUTES.items():
        for stream in (False, True):
            service.engine.jobs.clear()
            reply = http.post(path, json=vector[f"{route}_request"] | {"stream": stream})
            expected = vector[f"{route}_answer"]
            if "lowered_to" in vector and not exact:
                expected = {"status": 200}
                assert f"was lowered to {vector['lowered_to']}," in reply.text
                assert service.engine.jobs[0].max_tokens == vector["lowered_to"]
            assert reply.status_code == expected["status"], reply.text
            assert bool(service.engine.jobs) == (expected["status"] == 200)
            if "body" in expected:
                assert (reply.headers["content-type"], reply.json()) == ("application/json", expected["body"])


def test_a_prompt_that_is_too_long_can_still_be_counted(serve):
    vector = next(vector for vector in VECTORS if vector["name"] == "a tool loop: one token too long")
    http, _ = serve(vector["model"])
    counted = http.post("/v1/messages/count_tokens", json=vector["messages_request"]).json()
    assert counted["input_tokens"] == vector["model"]["context_length"] + 1
