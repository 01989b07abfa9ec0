"""The JSON Schema Test Suite (json-schema-org/JSON-Schema-Test-Suite) against grammar and final check.

    python -m benchmarks.schema_suite FOLDER [--drafts draft7 draft2020-12] [--part required] [--verbose]

An instance finishes if the grammar of an answer admits it and it passes the final check. The order of keys
is not what the suite tests, so every order is tried. The labels are the suite's.
"""

import argparse
import json
from collections import Counter
from itertools import islice, permutations, product
from pathlib import Path

from tests.grammar.schema.grammars import answer
from turnrail.chat import Refusal

DRAFTS = {
    "draft4": "http://json-schema.org/draft-04/schema#",
    "draft6": "http://json-schema.org/draft-06/schema#",
    "draft7": "http://json-schema.org/draft-07/schema#",
    "draft2019-09": "https://json-schema.org/draft/2019-09/schema",
    "draft2020-12": "https://json-schema.org/draft/2020-12/schema",
}
PARTS = {"required": "*.json", "optional": "optional/*.json", "formats": "optional/format/*.json"}
MOST_ORDERS = 200


def orders(value):
    """The value with its keys in each order, at every depth."""
    if isinstance(value, list):
        return [list(items) for items in islice(product(*map(orders, value)), MOST_ORDERS)]
    if not isinstance(value, dict):
        return [value]
    found = (
        dict(zip(keys, members, strict=True))
        for keys in permutations(value)
        for members in product(*(orders(value[key]) for key in keys))
    )
    return list(islice(found, MOST_ORDERS))


def outcome(grammar, data):
    if grammar is None:
        return "under a refused schema"
    text = json.dumps(data, ensure_ascii=False)
    passes = grammar.schema.violation(text) is None
    spellings = (json.dumps(value, ensure_ascii=False).encode(errors="replace") for value in orders(data))
    if not any(map(grammar.admits_tokens, spellings)):
        return "masked, though the check would pass them" if passes else "masked, and the check agrees"
    if passes:
        return "finish"
    return "streamed, then fail the check" if grammar.exact else "held back, then fail the check"


def groups(folder, draft, part):
    for path in sorted((folder / "tests" / draft).glob(PARTS[part])):
        # This file expects formats to be notes. They are always enforced here.
        if path.name != "format.json":
            for group in json.loads(path.read_text()):
                yield f"{draft}/{path.name}: {group['description']}", group


def measure(folder, drafts, part, report):
    counts = Counter()
    for draft in drafts:
        for name, group in groups(folder, draft, part):
            schema = group["schema"]
            try:
                grammar = answer({"$schema": DRAFTS[draft], **schema} if isinstance(schema, dict) else schema)
            except Refusal:
                grammar = None
            for test in group["tests"]:
                label, found = "valid" if test["valid"] else "invalid", outcome(grammar, test["data"])
                counts[label, found] += 1
                if test["valid"] != (found == "finish"):
                    report(f"{label}, {found}: {name}: {json.dumps(test['data'])[:100]}")
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="a checkout of the suite")
    parser.add_argument("--drafts", nargs="+", choices=DRAFTS, default=["draft7", "draft2020-12"])
    parser.add_argument("--part", choices=PARTS, default="required")
    parser.add_argument("--verbose", action="store_true", help="name each instance that goes the wrong way")
    options = parser.parse_args()
    counts = measure(
        options.folder, options.drafts, options.part, print if options.verbose else lambda _: None
    )
    if not counts:
        parser.error(f"{options.folder} holds no tests")
    for label in ("invalid", "valid"):
        found = {name: count for (kind, name), count in sorted(counts.items()) if kind == label}
        print(f"{sum(found.values())} {label} instances, of which {found.pop('finish', 0)} finish")
        for name, count in found.items():
            print(f"  {count} {name}")


if __name__ == "__main__":
    main()
