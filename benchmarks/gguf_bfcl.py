"""BFCL's held-out cases on one GGUF file, through turnrail and through `llama-server`.

python -m benchmarks.gguf_bfcl [--file FILE.gguf] [--count 25]
"""

import argparse
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

from benchmarks.bfcl import Outcome, calls_in, print_table
from benchmarks.bfcl_cases import CATEGORIES, cases, is_right
from benchmarks.llama_server import THREADS, llama_server, turnrail
from tests.support import ggufs


def outcome(contender, case):
    try:
        [choice] = contender.chat(case.body | {"max_tokens": 400})["choices"]
    except httpx.HTTPStatusError as error:
        return Outcome(False, error.response.text)
    calls = [call["function"] for call in choice["message"].get("tool_calls") or []]
    written = json.dumps([{"name": call["name"], "arguments": call["arguments"]} for call in calls])
    reply = f"{choice['message']['content'] or ''} {written}"
    return Outcome(is_right(calls_in(written), case.truth), reply, choice["finish_reason"] == "length")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--file", type=Path, help="the default is Granite at Q8_0")
    parser.add_argument("--count", type=int, default=25, help="cases from each category")
    options = parser.parse_args()
    file = options.file or ggufs.real("granite")
    chosen = [case for name in CATEGORIES for case in cases(name, "odd", options.count)]
    threads = max(1, THREADS // 2)  # Nothing is timed, so the two work at once.
    with llama_server(file, threads) as theirs, turnrail(file, threads) as ours, ThreadPoolExecutor() as pool:
        columns = pool.map(lambda contender: [outcome(contender, case) for case in chosen], (theirs, ours))
        rows = zip(chosen, *columns, strict=True)
        results = [(case, {"llama.cpp": other, "turnrail": mine}) for case, other, mine in rows]
    print_table(results, ["llama.cpp", "turnrail"])
    lead = 0
    for case, outcomes in results:
        if difference := outcomes["turnrail"].right - outcomes["llama.cpp"].right:
            lead += difference
            print(f"\n{case.id}", *(f"  {name}: {each}" for name, each in outcomes.items()), sep="\n")
    sys.exit(lead < 0)


if __name__ == "__main__":
    main()
