"""Grammars that are slow to follow, and matchers that stop where a test tells them to."""

import threading
from dataclasses import dataclass, field, fields

from turnrail.grammar import budget
from turnrail.grammar.matcher import Constraint

AMBIGUOUS_EBNF = 'root ::= s "~"\ns ::= s s | [a-z ]+'
_AMBIGUOUS_LARK = {"syntax": "lark", "definition": 'start: s "~"\ns: s s | /[a-z ]+/'}
AMBIGUOUS_TOOL = {
    "tools": [
        {"type": "custom", "custom": {"name": "f", "format": {"type": "grammar", "grammar": _AMBIGUOUS_LARK}}}
    ],
    "tool_choice": {"type": "custom", "custom": {"name": "f"}},
}


def long_call(words):
    """SmolLM2's call to the ambiguous tool. Each word costs more than the one before."""
    return '<tool_call>[{"name": "f", "arguments": {"input": "' + " word" * words + '~"}}]</tool_call>'


def shrink_budget(monkeypatch):
    """An ambiguous grammar passes any budget in the end. A small one gets a test there sooner."""
    monkeypatch.setattr(budget, "RESERVE_SECONDS", 0.1)
    monkeypatch.setattr(budget, "SECONDS_A_TOKEN", 0.001)


@dataclass
class Gate:
    """Lets `free` calls through, then holds each until it is opened."""

    free: int = 0
    reached: threading.Event = field(default_factory=threading.Event)
    opened: threading.Event = field(default_factory=threading.Event)

    def guard(self, call):
        def guarded(*arguments, **keywords):
            self.free -= 1
            if self.free < 0:
                self.reached.set()
                assert self.opened.wait(120)
            return call(*arguments, **keywords)

        return guarded


def gated(constraint, gate):
    """The same grammar, with the gate ahead of each mask."""

    class Gated(Constraint):
        def matcher(self):
            matcher = super().matcher()
            matcher.bitmask = gate.guard(matcher.bitmask)
            return matcher

    return Gated(*(getattr(constraint, each.name) for each in fields(constraint)))
