"""What the advice of docs/extraction.md is worth: one set of made-up invoices under several schemas.

python -m benchmarks.extraction
python -m benchmarks.extraction --model HuggingFaceTB/SmolLM3-3B --count 12 --ways nullable --thinking on
"""

import argparse
import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from benchmarks.invoices import invoice
from benchmarks.model_server import add_options, model_server
from benchmarks.ranking import print_ranking
from tests.support.requests import answering, record

STRING, DATE = {"type": "string"}, {"type": "string", "format": "date"}
REQUIRED = {
    "seller": STRING,
    "invoice_number": STRING,
    "issue_date": DATE,
    "due_date": DATE,
    "purchase_order": STRING,
    "total": {"type": "number"},
}
MAY_BE_ABSENT = ("due_date", "purchase_order")
NULLABLE = REQUIRED | {name: {"anyOf": [REQUIRED[name], {"type": "null"}]} for name in MAY_BE_ABSENT}
NOTES = {"type": "string", "description": "Which of the fields the invoice states, and in which words"}
PRINTED = {"type": "string", "pattern": r"^[0-9][0-9,]*\.[0-9]{2}$"}
ASK = "Extract this invoice."
ASK_FOR_NULL = f"{ASK} Use null for what it does not state."
WAYS = {
    "required": (REQUIRED, ASK),
    "nullable-untold": (NULLABLE, ASK),
    "nullable": (NULLABLE, ASK_FOR_NULL),
    "notes-first": ({"notes": NOTES} | NULLABLE, ASK_FOR_NULL),
    "as-printed": (NULLABLE | {"total": PRINTED}, ASK_FOR_NULL),
}


def request(text, way):
    properties, ask = WAYS[way]
    messages = [{"role": "user", "content": f"{ask}\n\n{text}"}]
    return {"messages": messages, "response_format": answering(record(**properties)), "confidence": True}


def judged(server, way, seed):
    """For each field: its invoice and name, whether it is absent there and is right, and its confidence."""
    text, truth = invoice(seed)
    choice = server.chat(request(text, way))
    written = json.loads(choice["message"]["content"]) if choice["finish_reason"] == "stop" else {}
    if isinstance(written.get("total"), str):
        written["total"] = float(written["total"].replace(",", ""))
    scores = {value["pointer"]: value["probability"] for value in choice["confidence"]} if written else {}
    return [
        (seed, name, value is None, name in written and written[name] == value, scores.get(f"/{name}", 0))
        for name, value in truth.items()
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_options(parser)
    parser.add_argument("--count", type=int, default=60)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    options = parser.parse_args()
    with model_server(options) as server, ThreadPoolExecutor(options.clients) as pool:
        for way in options.ways:
            found = list(pool.map(partial(judged, server, way), range(options.count)))
            seeds, names, absent, right, scores = map(
                np.array, zip(*(f for of in found for f in of), strict=True)
            )
            whole = sum(right[seeds == seed].all() for seed in range(options.count))
            print(f"\n== {way}, {server}: {whole} of {options.count} records are right")
            print(f"Stated values that are right: {right[~absent].sum()} of {(~absent).sum()}")
            print(f"Totals that are right: {right[names == 'total'].sum()} of {options.count}")
            print(f"Absent values that are null: {right[absent].sum()} of {absent.sum()}")
            if not right.all():
                print_ranking(scores, right, seeds)


if __name__ == "__main__":
    main()
