"""Whether `confidence` ranks wrong values below right ones, on the arguments of BFCL's calls.

    python -m benchmarks.confidence --parity odd     the half on which the formula was chosen
    python -m benchmarks.confidence --parity even    the half that is reported

Other formulas are worked out from the traced log probabilities of the same tokens.
"""

import argparse
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial, reduce
from operator import getitem

import numpy as np

from benchmarks.bfcl_cases import cases, right_values
from benchmarks.model_server import add_options, model_server
from benchmarks.ranking import auroc, caught_in_lowest_tenth, print_ranking
from turnrail.model.loading import load_model
from turnrail.protocols.chat.decode import decode_chat
from turnrail.runtime.confidence import written_values
from turnrail.runtime.prepare import Preparer

CATEGORIES = ("simple_python", "multiple", "parallel")
FORMULAS = {
    "product": sum,
    "least": min,
    "geometric mean": np.mean,
    "first token": lambda logprobs: logprobs[0],
}
ASKING = {"tool_choice": "required", "confidence": True, "logprobs": True, "trace": True}


@dataclass(frozen=True)
class Value:
    case: str
    right: bool | None
    """None in a call to a function that is not wanted, where no value is either."""
    probability: float
    logprobs: list[float]


def values_of(server, preparer, case):
    choice = server.chat(case.body | ASKING)
    if choice["finish_reason"] == "length":
        return []
    trace, calls = choice["trace"], [call["function"] for call in choice["message"]["tool_calls"]]
    prepared = preparer.prepare(decode_chat(case.body | ASKING))
    written = list(written_values(prepared, [token["id"] for token in trace]))
    by_path = [(call["name"], {}) for call in calls]
    for value in written:
        arguments = json.loads(calls[value.call]["arguments"])
        by_path[value.call][1][value.leaf.path] = reduce(getitem, value.leaf.path, arguments)
    marks = [
        mark
        for (_, values), marks in zip(by_path, right_values(by_path, case.truth), strict=True)
        for mark in marks or [None] * len(values)
    ]
    chosen = [[trace[at]["logprob"] for at in value.tokens if not trace[at]["forced"]] for value in written]
    return [
        Value(case.id, mark, reported["probability"], logprobs or [0.0])
        for mark, reported, logprobs in zip(marks, choice["confidence"], chosen, strict=True)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_options(parser)
    parser.add_argument("--count", type=int, default=200, help="the most cases from each category")
    parser.add_argument("--parity", choices=["even", "odd"], default="even")
    options = parser.parse_args()
    chosen = [case for name in CATEGORIES for case in cases(name, options.parity, options.count)]
    with model_server(options) as server, ThreadPoolExecutor(options.clients) as pool:
        preparer = Preparer(load_model(server.model))
        found = list(pool.map(partial(values_of, server, preparer), chosen))
    values = [value for of_case in found for value in of_case if value.right is not None]
    print(f"{server}: {len(chosen)} cases, {found.count([])} cut at the limit")
    print(f"Left out: {sum(map(len, found)) - len(values)} values in calls to a function that is not wanted")
    right = np.array([value.right for value in values])
    print_ranking(
        np.array([value.probability for value in values]), right, np.array([v.case for v in values])
    )
    for name, formula in FORMULAS.items():
        scores = np.array([formula(value.logprobs) for value in values])
        caught = caught_in_lowest_tenth(scores, right)
        print(f"{name:15} AUROC {auroc(scores, right):.3f}, with {caught} in the lowest tenth")


if __name__ == "__main__":
    main()
