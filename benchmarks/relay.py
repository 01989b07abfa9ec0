"""256 streams from a fast stand-in engine: through one turnrail worker, and read directly.

The stand-in, the worker and the readers are three processes. Like an engine, the stand-in gives every stream
one token a step, each in its own event and write. A token's delay runs from the start of its step to its
arrival at the reader.
"""

import asyncio
import multiprocessing
import re
import statistics
import time
from dataclasses import dataclass
from urllib.parse import urlsplit

import numpy as np
import orjson
import psutil
import uvloop

from tests.support import folders
from tests.support.serving import live
from tests.support.standin import GENERATE, StandIn
from turnrail.runtime.engines.remote.engine import RemoteEngine
from turnrail.runtime.service import Service

STREAMS = 256
STEPS = 400
ROUNDS = 3
RATES = (10_000, 20_000, None)
"""Tokens a second that the stand-in offers. None is as fast as it can."""
WORD = " tide"

_NOTE = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
REQUEST = {
    "model": "kimi_k3",
    "messages": [{"role": "user", "content": "Take a note."}],
    "tools": [{"type": "function", "function": {"name": "note", "parameters": _NOTE}}],
    "thinking": {"type": "disabled"},
    "max_tokens": 1000,
    "stream": True,
}
# What the engine writes before and after the words.
REPLIES = {
    "text": ("Noted:", "<|close|>response<|sep|><|close|>message<|sep|><|end_of_msg|>"),
    "a call's argument": (
        '<|close|>response<|sep|><|open|>tools<|sep|><|open|>call tool="note" index="1"<|sep|>'
        '<|open|>argument key="text" type="string"<|sep|>Noted:',
        "<|close|>argument<|sep|><|close|>call<|sep|><|close|>tools<|sep|><|close|>message<|sep|><|end_of_msg|>",
    ),
}


def run_standin(pipe):
    """Serve a batch for each order. Report when each step began, and the worker's CPU time before them."""

    async def serve():
        model = folders.model("kimi_k3")
        (word,) = model.vocabulary.encode(WORD)
        waiting = asyncio.Queue()
        async with StandIn("vllm", model, context_length=8192) as standin:
            standin.reply = waiting.put
            pipe.send((standin.url, word))
            while order := await asyncio.to_thread(pipe.recv):
                reply, rate, worker = order
                head, tail = map(model.vocabulary.encode_markup, REPLIES[reply])
                batch = [await waiting.get() for _ in range(STREAMS)]
                for exchange in batch:
                    exchange.tokens(head)
                await asyncio.sleep(1)  # Admitting requests is not what is measured here.
                cpu = cpu_seconds(worker)
                began = await write_steps(batch, word, rate)
                await asyncio.sleep(1)  # Nor is finishing them.
                for exchange in batch:
                    exchange.tokens(tail, "stop")
                pipe.send((began, cpu))
                standin.jobs.clear()

    uvloop.run(serve())


async def write_steps(batch, word, rate):
    event = b"data: %b\n\n" % orjson.dumps(batch[0].event([word]))
    began = []
    for step in range(STEPS):
        due = began[0] + step * STREAMS / rate if began and rate else 0
        await asyncio.sleep(max(0, due - time.monotonic()))
        began.append(time.monotonic())
        for exchange in batch:
            exchange.write(event)
    return began


def cpu_seconds(pid):
    spent = psutil.Process(pid).cpu_times()
    return spent.user + spent.system


def run_worker(pipe, engine_url):
    model = folders.model("kimi_k3")
    with live(Service(model, RemoteEngine("vllm", engine_url, model))) as url:
        pipe.send(url)
        pipe.recv()


class Reader(asyncio.Protocol):
    """Notes when bytes arrive, and leaves their parsing until the clock has stopped."""

    def __init__(self):
        self.pieces, self.times = [], []
        self.ended = asyncio.get_running_loop().create_future()

    def data_received(self, data):
        self.times.append(time.monotonic())
        self.pieces.append(data)
        if b"".join(self.pieces[-2:]).endswith(b"\r\n0\r\n\r\n"):
            self.ended.set_result(None)

    def arrivals(self, needle):
        whole = b"".join(self.pieces)
        ends = [found.end() for found in re.finditer(re.escape(needle), whole)]
        assert len(ends) == STEPS, whole[-500:]
        assert b"data: [DONE]" in whole, whole[-500:]
        return np.array(self.times)[np.searchsorted(np.cumsum(list(map(len, self.pieces))), ends)]


async def read_streams(url, body):
    address, content = urlsplit(url), orjson.dumps(body)
    head = (
        f"POST {address.path} HTTP/1.1\r\nhost: {address.netloc}\r\n"
        f"content-type: application/json\r\ncontent-length: {len(content)}\r\n\r\n"
    )
    connect = asyncio.get_running_loop().create_connection
    connections = [await connect(Reader, address.hostname, address.port) for _ in range(STREAMS)]
    for transport, _ in connections:
        transport.write(head.encode() + content)
    async with asyncio.timeout(300):
        await asyncio.gather(*(reader.ended for _, reader in connections))
    for transport, _ in connections:
        transport.close()
    return [reader for _, reader in connections]


@dataclass
class Run:
    tokens_a_second: float
    p99_ms: float
    tokens_a_read: float
    worker_cpu_us: float


def measure(standin, reply, rate, worker, url, body, needle):
    standin.send((reply, rate, worker))
    readers = uvloop.run(read_streams(url, body))
    began, cpu_before = standin.recv()
    cpu = cpu_seconds(worker) - cpu_before
    arrivals = np.array([reader.arrivals(needle) for reader in readers])
    return Run(
        arrivals.size / (arrivals.max() - began[0]),
        np.percentile(arrivals - began, 99) * 1e3,
        arrivals.size / sum(len(np.unique(row)) for row in arrivals),
        cpu / arrivals.size * 1e6,
    )


def median(runs):
    return Run(*map(statistics.median, zip(*(vars(run).values() for run in runs), strict=True)))


def spawn(target, *arguments):
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=target, args=(theirs, *arguments), daemon=True)
    process.start()
    theirs.close()
    return ours, process


def main():
    standin, standin_process = spawn(run_standin)
    engine_url, word = standin.recv()
    worker, worker_process = spawn(run_worker, engine_url)
    direct_way = engine_url + GENERATE["vllm"], {"token_ids": [1]}, b"[%d]" % word
    relayed_way = worker.recv() + "/v1/chat/completions", REQUEST, WORD.encode()

    for reply in REPLIES:
        for rate in RATES:
            rounds = [
                [measure(standin, reply, rate, worker_process.pid, *way) for way in (direct_way, relayed_way)]
                for _ in range(ROUNDS)
            ]
            direct, relayed = map(median, zip(*rounds, strict=True))
            delay = (
                f"added p99 delay {relayed.p99_ms - direct.p99_ms:.1f} ms (direct p99 {direct.p99_ms:.1f}), "
            )
            offered = f"{rate:,} tokens/s" if rate else "flat out"
            print(
                f"relay, {STREAMS} streams of {reply}, offered {offered}: "
                f"{relayed.tokens_a_second:,.0f} tokens/s (direct {direct.tokens_a_second:,.0f}), "
                f"{delay if rate else ''}{relayed.tokens_a_read:.1f} tokens a read, "
                f"worker CPU {relayed.worker_cpu_us:.0f} us a token",
                flush=True,
            )

    for pipe, process in ((worker, worker_process), (standin, standin_process)):
        pipe.send(None)
        process.join()


if __name__ == "__main__":
    main()
