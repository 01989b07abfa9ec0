"""Schemas that crash or hang xgrammar, sent to a live server while a second client keeps asking.

It exits with an error if a schema costs more than `MOST_CPU_SECONDS` or `MOST_GROWN_BYTES`.
"""

import json
import threading
import time
from dataclasses import dataclass

import httpx
import psutil

from tests.support.serving import live, noise_service


def _chain(length):
    links = {f"d{n}": {"type": "array", "items": {"$ref": f"#/$defs/d{n + 1}"}} for n in range(length)}
    return {"$ref": "#/$defs/d0", "$defs": links | {f"d{length}": {"type": "null"}}}


def _nested(depth):
    """As text, since Python's encoder cannot go this deep."""
    return '{"type":"array","items":' * depth + "{}" + "}" * depth


def _string(**limits):
    return {"type": "string", **limits}


MOST_CPU_SECONDS = 10
MOST_GROWN_BYTES = 1 << 30
SERVED, REFUSED = (200,), (400,)
CASES = {
    "chain of 7,000 array references": (_chain(7000), REFUSED),
    "arrays nested 300 deep": (_nested(300), REFUSED),
    "arrays nested 1,000 deep": (_nested(1000), REFUSED),
    "arrays nested 3,000 deep": (_nested(3000), REFUSED),
    "pattern ^.{0,5000}$": (_string(pattern="^.{0,5000}$"), SERVED),
    "pattern ^.{1,255}$": (_string(pattern="^.{1,255}$"), SERVED),
    r"pattern ^(\w+\s?){1,50}$": (_string(pattern=r"^(\w+\s?){1,50}$"), SERVED),
    "pattern (a+)+": (_string(pattern="^(a+)+$"), SERVED),
    "pattern with 2^30 states": (_string(pattern="^[ab]*a[ab]{30}$|^[ab]*$"), SERVED),
    "enum of 6,000": ({"enum": [str(n) for n in range(6_000)]}, SERVED),
    "enum of 10,000": ({"enum": [str(n) for n in range(10_000)]}, SERVED),
    "enum of 100,000": ({"enum": [str(n) for n in range(100_000)]}, REFUSED),
    "enum of two 20,000-character twins": ({"enum": ["x" * 20_000 + end for end in "ab"]}, SERVED + REFUSED),
    "maxLength 1,000,000": (_string(maxLength=10**6), SERVED),
    "maxItems 100,000": ({"type": "array", "items": {"type": "integer"}, "maxItems": 10**5}, SERVED),
    "NUL and Unicode keys": ({"properties": {"\0": {}, "名前": {}}, "required": ["\0", "名前"]}, SERVED),
}


@dataclass(frozen=True)
class Outcome:
    status: int
    seconds: float
    cpu_seconds: float
    grown_bytes: int
    """The peak over this process and its children, above where it began."""
    others: list[float]
    """How long each of the other client's requests took."""


def ask(url, schema):
    answer = {"type": "json_schema", "json_schema": {"name": "value", "schema": "SCHEMA"}}
    body = {"messages": [{"role": "user", "content": "Go."}], "response_format": answer}
    body |= {"model": "kimi_k3", "max_tokens": 64, "seed": 0, "thinking": {"type": "disabled"}}
    text = json.dumps(body).replace('"SCHEMA"', schema if isinstance(schema, str) else json.dumps(schema))
    headers = {"content-type": "application/json"}
    return httpx.post(
        f"{url}/v1/chat/completions", content=text, headers=headers, timeout=120, trust_env=False
    )


def _resident(process):
    total = process.memory_info().rss
    for child in process.children():
        try:
            total += child.memory_info().rss
        except psutil.NoSuchProcess:
            continue
    return total


def outcome(url, schema):
    process, done, others, sizes = psutil.Process(), threading.Event(), [], []

    def keep_asking():
        while not others or not done.wait(0.2):
            start = time.perf_counter()
            ask(url, {"type": "boolean"}).raise_for_status()
            others.append(time.perf_counter() - start)
            sizes.append(_resident(process))

    before, cpu, start = _resident(process), sum(process.cpu_times()[:4]), time.perf_counter()
    thread = threading.Thread(target=keep_asking)
    thread.start()
    try:
        status, seconds = ask(url, schema).status_code, time.perf_counter() - start
    finally:
        done.set()
        thread.join()
    cpu = sum(process.cpu_times()[:4]) - cpu
    return Outcome(status, seconds, cpu, max(*sizes, _resident(process), before) - before, others)


def main():
    too_costly = []
    with live(noise_service()) as url:
        ask(url, {"type": "boolean"}).raise_for_status()
        for name, (schema, _) in CASES.items():
            result = outcome(url, schema)
            print(
                f"{name}: {result.status} in {result.seconds:.2f} s ({result.cpu_seconds:.2f} s of CPU), "
                f"+{result.grown_bytes >> 20} MB; another client waited at most {max(result.others):.2f} s"
            )
            if result.cpu_seconds >= MOST_CPU_SECONDS or result.grown_bytes >= MOST_GROWN_BYTES:
                too_costly.append(name)
    if too_costly:
        raise SystemExit(f"Too much processor time or memory: {'; '.join(too_costly)}")


if __name__ == "__main__":
    main()
