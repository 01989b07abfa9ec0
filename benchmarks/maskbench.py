"""How closely the grammar of a Kimi K3 answer follows real schemas, on a sample of MaskBench.

MaskBench is part of JSONSchemaBench (Geng et al., arXiv 2501.10868), and the labels are that project's.
An answer's keys follow the schema's order, so each instance is written in that order, which is read off the
caller's schema here and not off the grammar. The figures for the order of the file are printed too.
"""

import argparse
import json
import re
import time
from collections import Counter

from tests.support.folders import model
from tests.support.oracle import oracle_for
from tests.support.public import PUBLIC, read_lines
from turnrail.chat import Answer, Caps, Refusal
from turnrail.grammar.fragments import answer_fragment
from turnrail.grammar.schema.references import References
from turnrail.grammar.target import GrammarTarget
from turnrail.grammar.values import answer_schema
from turnrail.runtime.compiler import Compiler


class Arranger:
    """Puts an instance's keys in the order in which the schema declares them."""

    def __init__(self, schema):
        self._schema = schema
        self._validator = oracle_for(schema)
        self._references = References(schema)

    def arrange(self, value):
        """The value in order, and whether it has a key that a list of properties leaves out."""
        self._undeclared = False
        return self._arranged(value, [self._schema]), self._undeclared

    def _arranged(self, value, schemas):
        parts = [part for schema in schemas for part in self._parts(schema, value)]
        if isinstance(value, list):
            return [self._arranged(item, self._item(parts, index)) for index, item in enumerate(value)]
        if not isinstance(value, dict):
            return value
        declared = [key for part in parts for key in part.get("properties", ())]
        patterns = [pattern for part in parts for pattern in part.get("patternProperties", ())]
        closed = (declared or patterns) and not any("additionalProperties" in part for part in parts)
        declared += [
            key for part in parts if isinstance(part.get("required"), list) for key in part["required"]
        ]
        others = [
            key for key in value if key not in declared and not any(re.search(p, key) for p in patterns)
        ]
        self._undeclared |= bool(closed and others)
        keys = dict.fromkeys([*declared, *value])
        return {key: self._arranged(value[key], self._member(parts, key)) for key in keys if key in value}

    def _parts(self, schema, value):
        """The subschemas that apply to a value, in the order in which they are written."""
        if not isinstance(schema, dict):
            return
        if "properties" not in schema:
            yield schema
        late = []
        for keyword, content in schema.items():
            if keyword == "properties":
                yield schema
            elif keyword == "$ref":
                yield from self._parts(self._references.target(schema, "$ref", "#")[0], value)
            elif keyword == "allOf":
                yield from (part for branch in content for part in self._parts(branch, value))
            elif keyword in ("anyOf", "oneOf"):
                branches = [branch for branch in content if self._holds(branch, value)] or content
                yield from (part for branch in branches for part in self._parts(branch, value))
            elif keyword == "if":
                late += [content, schema.get("then")] if self._holds(content, value) else [schema.get("else")]
            elif keyword in ("dependencies", "dependentSchemas") and isinstance(value, dict):
                late += [dependent for key, dependent in content.items() if key in value]
        yield from (part for branch in late for part in self._parts(branch, value))

    def _holds(self, schema, value):
        return self._validator.evolve(schema=schema).is_valid(value)

    @staticmethod
    def _item(parts, index):
        found = []
        for part in parts:
            items, rest = part.get("prefixItems", []), part.get("items")
            if isinstance(rest, list):
                items, rest = rest, part.get("additionalItems")
            found.append(items[index] if index < len(items) else rest)
        return found

    @staticmethod
    def _member(parts, key):
        found = []
        for part in parts:
            own = [child for p, child in part.get("patternProperties", {}).items() if re.search(p, key)]
            own = [part["properties"][key], *own] if key in part.get("properties", ()) else own
            found += own or [part.get("additionalProperties")]
        return found


def admits(constraint, vocabulary, text):
    matcher = constraint.matcher()
    return all(map(matcher.accept, vocabulary.encode(text))) and matcher.complete


def measure(cases, report):
    syntax = model("kimi_k3").chat.syntax
    target = GrammarTarget(syntax, Caps(), shielded=True)
    compiler = Compiler(syntax.vocabulary, syntax.stop_ids, shielded=True)
    counts, slowest = Counter(), 0.0

    def count(name, happened, detail=""):
        counts[name, "of"] += 1
        counts[name] += happened
        if happened:
            report(f"{name}: {case['name']} {detail}")

    for case in cases:
        try:
            started = time.process_time()
            schema = answer_schema(Answer(case["schema"]))
            fragment = answer_fragment(schema, target)
            slowest = max(slowest, time.process_time() - started)
            grammar = {"type": "grammar", "grammar": fragment.rules.source(fragment.expression)}
            constraint = compiler.compile(json.dumps({"type": "structural_tag", "format": grammar}), "schema")
        except Refusal as refusal:
            count("schemas refused", True, refusal.message)
            continue
        count("schemas refused", False)
        count("schemas whose values are held back for the check", not fragment.exact)
        arranger, validator = Arranger(case["schema"]), oracle_for(case["schema"])
        for test in case["tests"]:
            arranged, undeclared = arranger.arrange(test["data"])
            text = json.dumps(arranged, ensure_ascii=False)
            admitted = admits(constraint, syntax.vocabulary, text)
            through = admitted and schema.violation(text) is None
            if not test["valid"]:
                count("invalid instances admitted by the grammar alone", admitted, schema.violation(text))
                count("invalid instances that also pass the final check", through, text)
            elif not undeclared:
                count("valid instances rejected by the grammar", not admitted, text)
                as_filed = admits(constraint, syntax.vocabulary, json.dumps(test["data"], ensure_ascii=False))
                count("valid instances rejected with keys in the file's order", not as_filed)
            if test["valid"]:
                count("valid instances left out for undeclared keys", undeclared)
            if not validator.is_valid(arranged):
                count("instances that jsonschema rejects and that get through", through, text)
    compiler.close()
    return counts, slowest


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--half", type=int, choices=(0, 1), help="only the even or the odd lines")
    parser.add_argument("--verbose", action="store_true", help="name each case that is counted")
    options = parser.parse_args()
    cases = read_lines(PUBLIC / "maskbench" / "sample.jsonl")
    if not cases:
        print("maskbench: skipped, the public sample is absent")
        return
    cases = cases if options.half is None else cases[options.half :: 2]
    counts, slowest = measure(cases, print if options.verbose else lambda line: None)
    for name in sorted(name for name in counts if isinstance(name, str)):
        print(f"{name}: {counts[name]} of {counts[name, 'of']} ({counts[name] / counts[name, 'of']:.2%})")
    print(f"slowest schema to read and lower: {slowest * 1000:.0f} ms")


if __name__ == "__main__":
    main()
