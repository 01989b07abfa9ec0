"""What it costs the grammar to forbid a repeat among keys in any order. It sets the count for that."""

import json
import statistics
import time
from itertools import count
from unittest.mock import patch

from tests.support.folders import model
from turnrail.chat import Caps, Tool
from turnrail.grammar.ebnf import Rules, either
from turnrail.grammar.fragments import arguments_fragment
from turnrail.grammar.schema import limits
from turnrail.grammar.target import GrammarTarget
from turnrail.grammar.values import tool_schema
from turnrail.runtime.compiler import Compiler

TOOLS, ROUNDS = 100, 5
TYPES = [
    {"type": "string"},
    {"type": "integer"},
    {"type": "string", "enum": ["m", "ft"]},
    {"type": "boolean"},
]
_fresh = count()


def new_tool(arguments):
    properties = {f"key_{next(_fresh)}": TYPES[index % len(TYPES)] for index in range(arguments)}
    return Tool("tide", {"type": "object", "properties": properties, "required": list(properties)[:1]}, {})


def seconds(target, compiler, arguments, any_order):
    """To read and lower new tools, and then to reach their first mask."""
    tools, rules = [new_tool(arguments) for _ in range(TOOLS)], Rules()
    started = time.perf_counter()
    with patch.multiple(limits, ANY_ORDER=any_order, ANY_ORDER_STATES=1 << any_order):
        fragments = [arguments_fragment(tool_schema(tool), target) for tool in tools]
    lowered = time.perf_counter()
    for fragment in fragments:
        rules.merge(fragment.rules)
    calls = either(f'"{number}:" {fragment.expression}' for number, fragment in enumerate(fragments))
    tag = {"type": "structural_tag", "format": {"type": "grammar", "grammar": rules.source(calls)}}
    compiler.compile(json.dumps(tag), "tools").matcher().bitmask()
    return lowered - started, time.perf_counter() - started


def main():
    syntax = model("kimi_k3").chat.syntax
    target = GrammarTarget(syntax, Caps(), shielded=True)
    compiler = Compiler(syntax.vocabulary, syntax.stop_ids, shielded=True)
    for arguments in (2, 4, 5, 6, 7, 8):
        rounds = [
            [seconds(target, compiler, arguments, most) for most in (arguments, 0)] for _ in range(ROUNDS)
        ]
        lowering = statistics.median(free[0] for free, _ in rounds)
        free, fixed = (statistics.median(pair[side][1] for pair in rounds) for side in (0, 1))
        print(
            f"{TOOLS} new tools of {arguments} arguments to the first mask: "
            f"{free * 1000:.0f} ms with repeats forbidden ({lowering * 1000:.0f} ms of it lowering), "
            f"{fixed * 1000:.0f} ms with the optional keys pooled, {free / fixed:.1f}x"
        )
    compiler.close()


if __name__ == "__main__":
    main()
