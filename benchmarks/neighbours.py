"""What one client's costly request does to another's, on a real `turnrail serve`.

Each figure is printed with the bound that it must keep. The exit status says whether all did.
"""

import asyncio
import http.client
import json
import random
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import islice, pairwise
from urllib.parse import urlsplit

import psutil

from tests.support import folders
from tests.support.command import serving
from tests.support.requests import TIDE
from tests.support.slowness import AMBIGUOUS_TOOL, long_call
from tests.support.standin import StandIn

CHAT = "/v1/chat/completions"
missed = []


def report(what, figure, unit, bound, why):
    print(f"{what}: {figure:,.1f} {unit} (must be under {bound:,.1f}, {why})", flush=True)
    if figure >= bound:
        missed.append(what)


def saying(text, **fields):
    return {"model": "m", "messages": [{"role": "user", "content": text}], **fields}


def send(server, path, body=None):
    """Closing the result hangs up."""
    connection = http.client.HTTPConnection(urlsplit(server.url).netloc, timeout=300)
    connection.request("POST" if body else "GET", path, body and json.dumps(body))
    return closing(connection)


def ask(server, path, body=None):
    with send(server, path, body) as connection:
        return json.load(connection.getresponse())


def milliseconds(server, path, body=None):
    start = time.perf_counter()
    ask(server, path, body)
    return (time.perf_counter() - start) * 1e3


def cpu_seconds(server):
    return sum(psutil.Process(server.process.pid).cpu_times()[:2])


def hex_words(characters):
    return random.randbytes(characters * 3 // 7).hex(" ", 3)


@contextmanager
def started(*arguments):
    with serving(*arguments) as server:
        server.ready()
        yield server


def counting(server):
    process, text = psutil.Process(server.process.pid), hex_words(2_000_000)
    before = peak = process.memory_info().rss
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(ask, server, "/v1/messages/count_tokens", saying(text))
        while not reply.done():
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
    assert reply.result()["input_tokens"] > len(text) / 2
    report(
        "Memory to count 2 MB of text", (peak - before) / 1e6, "MB", 50 * len(text) / 1e6, "50 times the text"
    )

    costs = []
    for text in (hex_words(3_000_000), " " * 3_000_000):
        before = cpu_seconds(server)
        assert ask(server, "/v1/responses/input_tokens", {"model": "m", "input": text})["input_tokens"]
        costs.append(cpu_seconds(server) - before)
    report("Counting 3 MB of spaces", costs[1], "CPU s", 2 * costs[0], "twice 3 MB of words")

    with send(server, "/v1/messages/count_tokens", saying(hex_words(8_000_000))):
        time.sleep(0.5)
    before = cpu_seconds(server)
    time.sleep(3)
    report(
        "Work on a count after its client left", cpu_seconds(server) - before, "CPU s", 0.5, "a few pieces"
    )


def small_call(server):
    small = saying("hi", tools=[TIDE], tool_choice="required", max_tokens=8)
    ask(server, CHAT, small)
    bodies = [saying(hex_words(350_000), max_tokens=1) for _ in range(12)]
    with ThreadPoolExecutor(len(bodies)) as pool:
        long = pool.map(lambda body: milliseconds(server, CHAT, body), bodies)
        time.sleep(0.1)
        waited = milliseconds(server, CHAT, small)
        report(
            "A small call beside 12 over-long prompts",
            waited,
            "ms",
            min(long) / 2,
            "half the quickest of them",
        )


def ambiguous(max_tokens):
    return saying("hi", **AMBIGUOUS_TOOL, temperature=0, max_tokens=max_tokens)


def stream_beside_slow_grammar():
    with started("--model", folders.SMOL_135M) as server:
        ask(server, CHAT, ambiguous(20))
        body = {"prompt": "1, 2, 3, 4, 5,", "max_tokens": 400, "temperature": 0, "stream": True}
        with send(server, "/v1/completions", body) as stream:
            ticks = (time.perf_counter() for line in stream.getresponse() if line.startswith(b"data"))
            gaps = ((later - earlier) * 1e3 for earlier, later in pairwise(ticks))
            usual = statistics.median(islice(gaps, 10))
            with send(server, CHAT, ambiguous(200)):
                worst = max(islice(gaps, 200))
        report("A stream's longest gap beside a slow grammar", worst, "ms", 10 * usual, "10 usual gaps")
        start = time.perf_counter()
        server.process.terminate()
        assert server.wait() == 0
        report("Stopping just afterwards", time.perf_counter() - start, "s", 10, "a container's grace")


def poll_health(*arguments):
    with started(*arguments) as server, ThreadPoolExecutor(1) as pool:
        reply, worst = pool.submit(milliseconds, server, CHAT, ambiguous(400)), 0
        while not reply.done():
            worst = max(worst, milliseconds(server, "/health"))
            time.sleep(0.02)
    report(
        "/health while a slow grammar is relayed", worst, "ms", reply.result() / 4, "a quarter of that reply"
    )


async def health_beside_slow_grammar():
    model = folders.model("smollm2")

    async def reply(exchange):
        exchange.tokens(
            [*model.vocabulary.encode(long_call(45)), exchange.sampling["stop_token_ids"][0]], "stop"
        )

    async with StandIn("vllm", model) as standin:
        standin.reply = reply
        remote = "--engine", "vllm", "--engine-url", standin.url
        await asyncio.to_thread(poll_health, "--model", folders.folder("smollm2"), *remote)


def main():
    with started("--model", folders.folder("qwen3"), "--engine", "noise") as server:
        counting(server)
        small_call(server)
    asyncio.run(health_beside_slow_grammar())
    stream_beside_slow_grammar()
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
