"""`turnrail batch`: how it grows with its file, and its speed beside clients of a server.

    python -m benchmarks.batch growth    10,000 and 100,000 lines on the noise engine
    python -m benchmarks.batch speed     64 extractions on Granite

A batch is timed from its start to its exit, and the same command on one tiny request is taken off, since a
server's clients do not wait for its model to load either.
"""

import argparse
import json
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.invoices import invoice
from tests.support.command import MODULE, serving
from tests.support.requests import answering, record
from turnrail.cli.options import DEFAULT_MODEL

TINY = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
STRING, NUMBER = {"type": "string"}, {"type": "number"}
ITEMS = {"type": "array", "items": record(name=STRING, count=NUMBER, price=NUMBER), "maxItems": 3}
SCHEMA = answering(record(seller=STRING, buyer=STRING, number=STRING, items=ITEMS, total=NUMBER))


@dataclass(frozen=True)
class Run:
    seconds: float
    resident_bytes: int
    """The most in the last quarter of the run. The peak of loading the model would hide any growth."""
    prompt_tokens: int
    tokens: int


def extraction(seed):
    messages = [{"role": "user", "content": f"Extract this invoice.\n\n{invoice(seed)[0]}"}]
    return {"messages": messages, "response_format": SCHEMA, "temperature": 0, "max_tokens": 400}


def labelling(seed):
    messages = [{"role": "user", "content": f"What is this?\n\n{invoice(seed)[0]}"}]
    return {"messages": messages, "structured_outputs": {"choice": ["invoice", "cv"]}, "confidence": True}


def batch(bodies, *flags):
    with tempfile.TemporaryDirectory() as folder:
        source, results = Path(folder, "in.jsonl"), Path(folder, "out.jsonl")
        with source.open("w") as file:
            file.writelines(json.dumps(body) + "\n" for body in bodies)
        start, command = time.perf_counter(), [*MODULE, "batch", source, "-o", results, *flags]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        watched, resident = psutil.Process(process.pid), []
        while process.poll() is None:
            resident.append(watched.memory_info().rss)
            time.sleep(0.1)
        seconds = time.perf_counter() - start
        assert process.returncode == 0, command
        with results.open() as file:
            replies = (json.loads(line)["response"]["body"] for line in file)
            return _run(seconds, replies, max(resident[-len(resident) // 4 :]))


def served(bodies, clients):
    """On a server of its own, whose caches start as cold as a batch's."""
    with serving() as server:
        server.ready()
        with server.client() as http, ThreadPoolExecutor(clients) as pool:

            def ask(body):
                return http.post("/v1/chat/completions", json=body).raise_for_status().json()

            ask(TINY)
            start = time.perf_counter()
            replies = list(pool.map(ask, bodies))
            return _run(time.perf_counter() - start, replies)


def _run(seconds, replies, resident_bytes=0):
    prompt_tokens = tokens = 0
    for usage in (reply["usage"] for reply in replies):
        prompt_tokens += usage["prompt_tokens"] - usage["prompt_tokens_details"]["cached_tokens"]
        tokens += usage["completion_tokens"]
    return Run(seconds, resident_bytes, prompt_tokens, tokens)


def growth():
    flags = ("--engine", "noise", "--model", DEFAULT_MODEL)
    start_up = batch([TINY], *flags).seconds
    small, large = (batch(map(labelling, range(count)), *flags) for count in (10_000, 100_000))
    print(f"Start-up: {start_up:.1f} s")
    for name, run in ("10,000", small), ("100,000", large):
        print(f"{name} lines: {run.seconds - start_up:.1f} s, {run.resident_bytes / 1e6:.0f} MB near the end")
    time_ratio = (large.seconds - start_up) / (small.seconds - start_up)
    print(f"Time {time_ratio:.1f}x, memory {large.resident_bytes / small.resident_bytes:.2f}x")


def speed(rounds):
    """The two fast ways take turns, since a machine's speed drifts."""
    bodies = list(map(extraction, range(64)))

    def show(name, run, start_up=0.0):
        seconds = run.seconds - start_up
        print(
            f"{name}: {seconds:.1f} s, {run.prompt_tokens} tokens read and {run.tokens} written", flush=True
        )
        return seconds

    in_batches = by_clients = 0
    for _ in range(rounds):
        in_batches += show("batch", batch(bodies), batch([TINY]).seconds) / rounds
        by_clients += show("16 clients", served(bodies, 16)) / rounds
    alone = show("1 client", served(bodies, 1))
    print(f"The batch is {by_clients / in_batches:.2f}x as fast as 16 clients, {alone / in_batches:.2f}x one")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", nargs="?", choices=["growth", "speed"], help="the default is both")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if options.part != "speed":
        growth()
    if options.part != "growth":
        speed(options.rounds)


if __name__ == "__main__":
    main()
