"""Whether the grammar ever spoils a right answer: BFCL's cases, beside unconstrained decoding.

    python -m benchmarks.bfcl --model ibm-granite/granite-4.0-350m --count 25

Mode `raw` is the baseline. It has the same prompt ids as `auto` and no grammar, and its calls are read
leniently, which suits models that write a call as `{"name": ..., "arguments": ...}`. The other modes are
values of `tool_choice`. The run fails if a case is right in `raw` and wrong in another mode.
"""

import argparse
import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from benchmarks.bfcl_cases import CATEGORIES, cases, is_right
from benchmarks.model_server import ServerError, add_options, model_server

CHOICES = ("auto", "required")


@dataclass(frozen=True)
class Outcome:
    right: bool
    reply: str
    cut: bool = False
    """Whether it reached the token limit."""


def calls_in(text):
    """Every JSON object after the reasoning that opens with a name. Tags may be missing or broken."""
    text = text.rpartition("</think>")[2]
    calls, end = [], 0
    for match in re.finditer(r'\{\s*"name"', text):
        with suppress(ValueError):
            if match.start() >= end:
                call, end = json.JSONDecoder().raw_decode(text, match.start())
                calls.append(_with_arguments_read(call))
    return calls


def _with_arguments_read(call):
    arguments = call.get("arguments")
    return call | {"arguments": json.loads(arguments)} if isinstance(arguments, str) else call


def unconstrained(server, case):
    choice = server.unconstrained(case.body)
    right = is_right(calls_in(choice["text"]), case.truth)
    return Outcome(right, choice["text"], choice["finish_reason"] == "length")


def constrained(server, case, tool_choice):
    try:
        choice = server.chat(case.body | {"tool_choice": tool_choice})
    except ServerError as error:
        return Outcome(False, str(error))
    written = json.dumps([call["function"] for call in choice["message"].get("tool_calls") or []])
    reply = f"{choice['message']['content'] or ''} {written}"
    return Outcome(is_right(calls_in(written), case.truth), reply, choice["finish_reason"] == "length")


def outcomes_of(server, choices, case):
    """One client takes a case through every mode, so that its prompt is read once."""
    outcomes = {"raw": unconstrained(server, case)}
    for tool_choice in choices:
        if case.truth or tool_choice != "required":
            outcomes[tool_choice] = constrained(server, case, tool_choice)
    return outcomes


def spoiled(results):
    """Each case and mode that is wrong although the unconstrained reply is right."""
    return [
        (case, mode, outcomes)
        for case, outcomes in results
        for mode, outcome in outcomes.items()
        if outcomes["raw"].right and not outcome.right
    ]


def print_table(results, modes):
    def row(label, chosen, mark):
        columns = [[mark(outcomes[mode]) for outcomes in chosen if mode in outcomes] for mode in modes]
        print(f"{label:18}", *(f"{f'{sum(marks)}/{len(marks)}' if marks else '':>9}" for marks in columns))

    print(" " * 18, *(f"{mode:>9}" for mode in modes))
    for category in dict.fromkeys(case.category for case, _ in results):
        row(category, [each for case, each in results if case.category == category], lambda one: one.right)
    everything = [outcomes for _, outcomes in results]
    row("right", everything, lambda one: one.right)
    row("cut at the limit", everything, lambda one: one.cut)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_options(parser)
    parser.add_argument("--categories", nargs="+", choices=CATEGORIES, default=CATEGORIES)
    parser.add_argument("--modes", nargs="+", choices=CHOICES, default=CHOICES, help="those beside raw")
    parser.add_argument("--count", type=int, default=25, help="cases from each category")
    parser.add_argument(
        "--parity", choices=["even", "odd"], default="even", help="the odd cases are held out from tuning"
    )
    options = parser.parse_args()
    chosen = [case for name in options.categories for case in cases(name, options.parity, options.count)]
    with model_server(options) as server, ThreadPoolExecutor(options.clients) as pool:
        results = list(
            zip(chosen, pool.map(partial(outcomes_of, server, options.modes), chosen), strict=True)
        )
    print(server)
    print_table(results, ["raw", *options.modes])
    losses = spoiled(results)
    for case, mode, outcomes in losses:
        print(f"\n{case.id}\n  raw: {outcomes['raw'].reply!r}\n  {mode}: {outcomes[mode].reply!r}")
    print(f"\nRight unconstrained and wrong through turnrail: {len(losses)}")
    sys.exit(bool(losses))


if __name__ == "__main__":
    main()
