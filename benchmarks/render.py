"""`/render` over HTTP beside `vllm-rs render`, on Kimi K3's real vocabulary.

The peer is the binary inside the vLLM wheel, which `make test-engines` installs. `VLLM_RS` names another.
"""

import os
import random
import socket
import subprocess
import sys
import sysconfig
import time
from contextlib import ExitStack, contextmanager
from functools import cache
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

import orjson

from benchmarks.workload import sentence, tools_and_calls
from tests.support import folders

ROUNDS = 101
PATH = "/v1/chat/completions/render"
ENGINE = Path(__file__).parents[1] / ".cache" / "engines" / "vllm"


@cache
def source_code():
    """What a coding agent's tools return."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return "".join(file.read_text(errors="replace") for file in files)


class Agent:
    """A conversation that grows by one call and its result at a time."""

    def __init__(self, tokens, tool_count, seed):
        self.rng = random.Random(seed)
        self.tools, self.calls = tools_and_calls(tool_count, seed)
        self.messages = [{"role": role, "content": sentence(self.rng, 300)} for role in ("system", "user")]
        encode = folders.model("kimi_k3").vocabulary.encode
        size = 700 + len(encode(orjson.dumps(self.tools).decode()))
        while size < tokens:
            size += 220 + len(encode(self.exchange()))

    def exchange(self):
        name, arguments = self.rng.choice(self.calls)
        function = {"name": name, "arguments": orjson.dumps(arguments).decode()}
        call = {"id": f"call_{len(self.messages)}", "type": "function", "function": function}
        start = self.rng.randrange(len(source_code()) - 2000)
        output = source_code()[start : start + 2000]
        self.messages += [
            {"role": "assistant", "reasoning_content": sentence(self.rng, 40), "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": output},
        ]
        return output

    def body(self):
        return orjson.dumps(
            {"model": "m", "messages": self.messages, "tools": self.tools, "max_tokens": 1024}
        )


def next_turns(tokens, tool_count):
    """Pairs of the turn before, which is not timed, and the turn with one more exchange."""
    agent = Agent(tokens, tool_count, seed=tokens)
    before = agent.body()
    for _ in range(ROUNDS):
        agent.exchange()
        yield before, agent.body()
        del agent.messages[-2:]


def new_conversations(tokens, tool_count):
    for seed in range(ROUNDS):
        yield None, Agent(tokens, tool_count, seed).body()


@contextmanager
def serving(*command):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "VLLM_NO_USAGE_STATS": "1"}
    address = ["--served-model-name", "m", "--host", "127.0.0.1", "--port", str(port)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*map(str, command), *address], env=environment, **quiet) as process:
        try:
            while not answers(port):
                if process.poll() is not None:
                    sys.exit(f"{command[0]} ended with status {process.returncode}")
                time.sleep(0.2)
            yield port
        finally:
            process.terminate()


def answers(port):
    try:
        post(port, orjson.dumps({"model": "m", "messages": [{"role": "user", "content": "Hi"}]}))
    except OSError:
        return False
    return True


def post(port, body):
    """Seconds from the first byte sent to the last byte received, and the prompt's ids."""
    connection = HTTPConnection("127.0.0.1", port)
    try:
        connection.connect()
        start = time.perf_counter()
        connection.request("POST", PATH, body, {"content-type": "application/json"})
        response = connection.getresponse()
        content = response.read()
        spent = time.perf_counter() - start
    finally:
        connection.close()
    if response.status != 200:
        raise OSError(f"{response.status}: {content[:300]!r}")
    return spent, orjson.loads(content)["token_ids"]


def compare(label, target, turns, ours, peer):
    times, same = {ours: [], peer: []}, True
    for round_number, (before, body) in enumerate(turns):
        ids = {}
        for port in (ours, peer) if round_number % 2 else (peer, ours):
            if before:
                post(port, before)
            spent, ids[port] = post(port, body)
            times[port].append(spent * 1000)
        same &= ids[ours] == ids[peer]
    mine, theirs = median(times[ours]), median(times[peer])
    print(
        f"/render, {label} ({len(ids[ours]):,} tokens, {'the same' if same else 'other'} ids): "
        f"{mine:.1f} ms = {mine / theirs:.2f}x vllm-rs's {theirs:.1f} ms (target: at most {target}x)"
    )


def main():
    peer = os.environ.get("VLLM_RS") or next(ENGINE.glob("lib/*/site-packages/vllm/vllm-rs"), None)
    if not peer:
        print("/render beside vllm-rs: skipped; run `make test-engines` or set VLLM_RS")
        return
    k3 = folders.folder("kimi_k3")
    parsers = [
        "--tokenizer-mode",
        "kimi_k3",
        "--tool-call-parser",
        "kimi_k3",
        "--reasoning-parser",
        "kimi_k3",
    ]
    with ExitStack() as stack:
        turnrail = Path(sys.executable).with_name("turnrail")
        ports = (
            stack.enter_context(serving(turnrail, "serve", "--model", k3, "--engine", "noise")),
            stack.enter_context(serving(peer, "render", k3, "--language-model-only", *parsers)),
        )
        compare("an agent's next turn, 20 tools", 0.25, next_turns(30_000, 20), *ports)
        compare("an agent's next turn, 100 tools", 0.25, next_turns(100_000, 100), *ports)
        compare("everything new, 20 tools", 1, new_conversations(30_000, 20), *ports)


if __name__ == "__main__":
    main()
