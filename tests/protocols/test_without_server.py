"""Every generating route can be decoded, run and encoded by a program that never imports the server."""

import json
import subprocess
import sys

import pytest

from tests.support import folders

SCRIPT = """
import asyncio, json, sys
from turnrail.model.loading import load_model
from turnrail.protocols.chat import decode as chat
from turnrail.protocols.completions import decode as completions
from turnrail.protocols.messages import decode as messages
from turnrail.protocols.protocol import ReplyInfo
from turnrail.protocols.responses import decode as responses
from turnrail.protocols.responses.store import ResponseStore
from turnrail.runtime.engines.noise import NoiseEngine
from turnrail.runtime.runner import Runner
from turnrail.runtime.service import Service

model = load_model(sys.argv[1])
service = Service(model, NoiseEngine(model.vocabulary))
ask = {"messages": [{"role": "user", "content": "Ahoy"}], "max_tokens": 8}
requests = [
    chat.decode(ask | {"n": 2}, model.vocabulary),
    completions.decode({"prompt": "Ahoy"}, model.vocabulary),
    messages.decode(ask),
    responses.decode({"input": "Ahoy", "max_output_tokens": 8}, model.vocabulary, ResponseStore(0), 0),
]

async def answer(decoded):
    run = await service.admit(decoded.request)
    choices = [[] for _ in range(decoded.choices)]

    async def take(choice, event):
        choices[choice].append(event)

    await Runner(1).generate(run, decoded.choices, take)
    return decoded.encoder(ReplyInfo("1", 0, "m", run.warnings)).buffered(choices)

print(json.dumps([[asyncio.run(answer(decoded)) for decoded in requests], list(sys.modules)]))
"""


@pytest.mark.slow
def test_every_generating_route_is_answered_without_the_server():
    command = [sys.executable, "-c", SCRIPT, folders.folder("smollm2")]
    replies, modules = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    assert [reply["id"] for reply in replies] == ["chatcmpl-1", "cmpl-1", "msg_1", "resp_1"]
    assert len(replies[0]["choices"]) == 2
    assert all(reply["usage"] for reply in replies)
    unwanted = ("starlette", "prometheus_client", "turnrail.server")
    assert [name for name in modules if name.startswith(unwanted)] == []
