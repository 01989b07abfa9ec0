"""A GGUF file's speed and memory beside `llama-server`, over HTTP.

    python -m benchmarks.gguf [--model granite] [--quant Q8_0] [--file FILE.gguf] [--tuning]

The two take turns at each request, and neither is asked anything twice. One client's reply is timed after the
server has read its prompt. Eight clients' are timed with their prompts. The calls are BFCL's odd cases, on
which nothing is tuned.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path
from statistics import median
from time import perf_counter

from benchmarks.bfcl_cases import cases
from benchmarks.llama_server import CLIENTS, THREADS, llama_server, turnrail
from tests.support import ggufs

FORMS = (
    *("Write an essay about", "Tell a child about", "Give the history of", "List ten facts about"),
    *("Write a poem about", "Make up a story about", "Set a quiz on", "Plan a lesson on"),
)
TOPICS = (
    *("lighthouses", "cheese", "volcanoes", "chess", "owls", "railways", "paper", "coral reefs"),
    *("clocks", "deserts", "tea", "kites", "whales", "glass", "canals", "mushrooms"),
)
TUNING_TOPICS = ("tides", "glaciers", "bread", "violins", "bridges", "bees", "comets", "maps", *"ABCDEFGH")
PLAIN_TOKENS = 32


@dataclass(frozen=True)
class Timing:
    tokens: int
    seconds: float
    prompt_seconds: float
    called: bool


def timed(contender, bodies):
    """All the requests at once."""
    with ThreadPoolExecutor(len(bodies)) as clients:
        start = perf_counter()
        # llama-server would not keep a crowd's prompts for the clients that sent them.
        if len(bodies) == 1:
            contender.read_prompt(*bodies)
        read = perf_counter()
        replies = list(clients.map(contender.chat, bodies))
        end = perf_counter()
    tokens = sum(reply["usage"]["completion_tokens"] for reply in replies)
    called = all(reply["choices"][0]["finish_reason"] == "tool_calls" for reply in replies)
    return Timing(tokens, end - read, read - start, called)


def in_turns(ours, theirs, rounds):
    """Our timing and theirs for each round. They swap places, so that neither always goes first."""
    pairs = []
    for number, bodies in enumerate(rounds):
        order = -1 if number % 2 else 1
        pairs.append([timed(contender, bodies) for contender in (ours, theirs)[::order]][::order])
    return pairs


def report(what, pairs, target, seconds=lambda timing: timing.seconds):
    ours, theirs = (
        sum(t.tokens for t in side) / sum(map(seconds, side)) for side in zip(*pairs, strict=True)
    )
    ratios = [mine.tokens / seconds(mine) * seconds(other) / other.tokens for mine, other in pairs]
    print(
        f"{what}: {ours:.1f} tokens/s; llama-server: {theirs:.1f}; {ours / theirs:.2f}x ({target}); "
        f"{len(pairs)} rounds from {min(ratios):.2f} to {max(ratios):.2f}, median {median(ratios):.2f}",
        flush=True,
    )


def essays(topics):
    for form, topic in product(FORMS, topics):
        messages = [{"role": "user", "content": f"{form} {topic}."}]
        yield {"messages": messages, "max_tokens": PLAIN_TOKENS, "ignore_eos": True}


def call_requests(parity):
    chosen = [case for name in ("simple_python", "multiple", "parallel") for case in cases(name, parity, 22)]
    return [case.body | {"max_tokens": 300} for case in chosen]


def measure(ours, theirs, tuning):
    def compare(bodies, clients, rounds):
        return in_turns(ours, theirs, (list(islice(bodies, clients)) for _ in range(rounds)))

    unasked, calls = essays(TUNING_TOPICS if tuning else TOPICS), call_requests("even" if tuning else "odd")
    compare(unasked, 1, 1)  # The first request pays for imports and for paging in.
    report("Plain decoding", compare(unasked, 1, 40), "target at least 0.9x")
    if called := [pair for pair in compare(iter(calls[::2]), 1, 33) if all(each.called for each in pair)]:
        report("Tool calls", called, "target at least 1.7x")
        report("Tool calls with their prompts", called, "no target", lambda t: t.seconds + t.prompt_seconds)
    report(f"{CLIENTS} clients, plain", compare(unasked, CLIENTS, 10), "target at least 1x")
    report(f"{CLIENTS} clients, tool calls", compare(iter(calls[1::2]), CLIENTS, 4), "target at least 1x")
    mine, other = ours.peak_megabytes, theirs.peak_megabytes
    print(f"Peak memory: {mine:.0f} MB; llama-server: {other:.0f} MB; {mine - other:+.0f} MB (at most +600)")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", choices=ggufs.HUB_NAMES, default="granite")
    parser.add_argument("--quant", default="Q8_0")
    parser.add_argument("--file", type=Path, help="any GGUF file, in place of those two")
    parser.add_argument("--tuning", action="store_true", help="use the requests that are kept for tuning")
    options = parser.parse_args()
    file = options.file or ggufs.real(options.model, options.quant)
    print(f"{file.name}, {THREADS} threads")
    with llama_server(file) as theirs, turnrail(file) as ours:
        measure(ours, theirs, options.tuning)


if __name__ == "__main__":
    main()
