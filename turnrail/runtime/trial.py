"""Trying a grammar in a process that can be killed. Run as a script, it is that process.

xgrammar's compile cannot be interrupted, and small grammars can make it take quadratic time and memory.
"""

import math
import re
import signal
import sys
import threading
from collections import Counter
from contextlib import suppress
from types import ModuleType

RISKY_SECONDS = 3.0
"""A grammar whose `worst_seconds` is above this gets a trial. It takes over 300 ordinary tools to get there,
and they compile in about a quarter of the estimate."""

_LITERAL = re.compile(r'"(?:[^"\\]|\\.)*"|\[(?:[^\]\\]|\\.)*\]')
_LEADING_CALL = re.compile(r"[=|(] ?([A-Za-z_][\w.-]*)")
_COUNT = re.compile(r"\{([0-9]+),?([0-9]*)\}")
_SHORT_RULE_CHARACTERS = 256
# Past this many states xgrammar leaves a rule's choices unmerged. It compiles, but a mask takes minutes.
_MERGED_STATES = 90_000
_MANY_CHOICES = 1_000
_STACK_BYTES = 2 << 20


def worst_seconds(grammar: str) -> float:
    """Estimate the longest that this EBNF may take to compile. Each factor was measured on a bad case."""
    rules = grammar.split("\n")
    # Time is quadratic in the rules, since each may start with the next one or call back to the first.
    seconds = 1e-6 * len(grammar) + 1e-8 * len(rules) ** 2
    # A count such as `{2,50}` is unrolled, up to 128 times.
    seconds += 4e-5 * sum(min(int((high or low)[:9]), 128) for low, high in _COUNT.findall(grammar))
    leading_calls = Counter(_LEADING_CALL.findall(grammar))
    for rule in rules:
        name, _, body = rule.partition(" ::= ")
        copied_characters = len(body) * leading_calls.get(name, 0)
        if len(body) > _SHORT_RULE_CHARACTERS or copied_characters > 16 * _SHORT_RULE_CHARACTERS:
            seconds += _rule_seconds(body, leading_calls[name])
    return seconds


def _rule_seconds(body: str, leading_calls: int) -> float:
    # Each byte of a literal becomes a dot, so that a `|` or `?` inside one is not taken for syntax.
    shape = _LITERAL.sub(lambda found: "." * len(found[0].encode()), body)
    # Time is quadratic in the optional parts, since each may be followed by any of the others.
    seconds = 6e-8 * shape.count("?") ** 2
    if len(choices := shape.split("|")) > 1:
        if len(choices) > _MANY_CHOICES and len(shape) > _MERGED_STATES:
            return math.inf
        # Each pass over the rule merges one more step of what two choices share.
        shared = sorted(choice.count(".") + choice.count(" ") for choice in choices)[-2]
        seconds += 1e-7 * shared * len(shape)
    # A rule that calls no other is copied to wherever it begins a choice.
    calls_another = "_" in shape or "Regex" in shape
    return seconds if calls_another else seconds + 2e-6 * len(shape) * leading_calls


class _Absent(ModuleType):
    """Stands in for torch and transformers. Compiling needs neither, and they take seconds to import."""

    def __getattr__(self, name: str) -> type:
        if name.startswith("__"):
            raise AttributeError(name)
        return type(name, (), {"__init__": lambda *_, **__: None})


def _compile(tag: str, vocabulary_size: int, seconds: float, memory: int) -> None:
    sys.modules["torch"] = None  # type: ignore[assignment]
    import tvm_ffi  # noqa: F401  # It must find torch missing, and not take the stand-in for torch.

    sys.modules.update({name: _Absent(name) for name in ("torch", "transformers")})
    import xgrammar

    # A lazy compile reads no tokens, and only checks their ids.
    vocabulary = xgrammar.TokenizerInfo([b"a"], vocab_size=vocabulary_size)
    compiler = xgrammar.GrammarCompiler(vocabulary, max_threads=1, enable_dynamic_compilation=True)
    print("ready", flush=True)
    # Where the system has no such limits, the parent's clock still holds.
    with suppress(ImportError, AttributeError, ValueError):
        import resource

        signal.setitimer(signal.ITIMER_PROF, seconds)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))

    def attempt() -> None:
        xgrammar.GrammarMatcher(compiler.compile_structural_tag(tag))
        print("done")

    # With less stack than the parent's threads have, a stack overflow kills the trial and not the server.
    threading.stack_size(_STACK_BYTES)
    thread = threading.Thread(target=attempt)
    thread.start()
    thread.join()


if __name__ == "__main__":
    _compile(sys.stdin.buffer.read().decode(), int(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3]))
