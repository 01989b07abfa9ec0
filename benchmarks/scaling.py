"""Time and memory at the usual size and at ten times it. Linear growth is a ratio near 10."""

import os
import random
import time
import tracemalloc
from itertools import count

import numpy as np

from benchmarks.workload import sentence, tools_and_calls
from tests.support.replies import WRITERS
from tests.support.requests import chat, function, record, service_for
from turnrail.runtime.reply import CheckedReply

ROUNDS = 3
SEEDS = count(1000)


def long_prompt(service, tokens):
    rng = random.Random(next(SEEDS))
    roles = ["user", "assistant"] * (tokens // 1000) + ["user"]
    messages = [{"role": role, "content": sentence(rng, 480)} for role in roles]

    def render():
        assert len(service.prepare(chat(messages=messages)).prompt_ids) > 0.9 * tokens
        return 0

    return render


def many_tools(service, tools):
    declared, _ = tools_and_calls(tools, next(SEEDS))

    def first_mask():
        constraint = service.compile(service.prepare(chat(tools=declared)))
        constraint.matcher().bitmask()
        return constraint.compiled.memory_size_bytes

    return first_mask


def optional_properties(service, properties):
    """To the first mask, and on through a call that writes the last key and then the first."""
    salt, writer = next(SEEDS), WRITERS[service.model.chat.name]
    keys = [f"key_{number}_{salt}" for number in range(properties)]
    schema = {"type": "object", "properties": {key: {"type": "string"} for key in keys}}
    reply = writer.think() + writer.calls(("save", {keys[-1]: "last", keys[0]: "first"}))
    ids = service.model.vocabulary.encode_markup(reply)

    def call():
        constraint = service.compile(service.prepare(chat(tools=[function("save", schema)])))
        matcher = constraint.matcher()
        for token in ids:
            matcher.bitmask()
            assert matcher.accept(token)
        return constraint.compiled.memory_size_bytes

    return call


def long_argument(service, tokens):
    writer = WRITERS[service.model.chat.name]
    call = ("save", {"text": sentence(random.Random(0), tokens)})
    ids = service.model.vocabulary.encode_markup(writer.think() + writer.calls(call))
    prepared = service.prepare(chat(tools=[function("save", record(text={"type": "string"}))]))
    constraint = service.compile(prepared)

    def stream():
        matcher, reply = constraint.matcher(), CheckedReply(prepared)
        for token in ids:
            matcher.bitmask()
            assert matcher.accept(token)
            reply.take(token)
            assert not reply.unchecked or reply.check() is None
            reply.drain()
        return 0

    return stream


def seconds(work):
    """Processor time here, and in the process that first tries a large grammar."""
    start, children = time.process_time(), sum(os.times()[2:4])
    work()
    return time.process_time() - start, sum(os.times()[2:4]) - children


def peak_bytes(work):
    """Python's peak, and what the work says that xgrammar's compiled grammar holds."""
    tracemalloc.start()
    native = work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak + native


def compare(label, name, make, usual):
    service = service_for(name, context_length=1 << 21)
    make(service, usual)()
    sizes = (usual, 10 * usual)
    rounds = [[seconds(make(service, size)) for size in sizes] for _ in range(ROUNDS)]
    (small, _), (large, trial) = np.median(rounds, axis=0)
    less, more = (peak_bytes(make(service, size)) for size in sizes)
    print(f"{label}, {name}: {large:.2f} s = {large / small:.1f}x the time", end="")
    print(f" and {more / 1e6:.0f} MB = {more / less:.1f}x the memory of a tenth of it", end="")
    print(f"; {trial:.1f} s more for a trial compile" if trial else "", flush=True)


def main():
    for name in ("kimi_k3", "qwen3"):
        compare("A 1M-token prompt", name, long_prompt, 100_000)
        compare("1,000 tools to first mask", name, many_tools, 100)
        compare("2,000 optional properties to first mask and through a call", name, optional_properties, 200)
        compare("A 100k-token argument through mask and parser", name, long_argument, 10_000)


if __name__ == "__main__":
    main()
