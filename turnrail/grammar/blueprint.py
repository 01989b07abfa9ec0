"""The grammar of one whole generation, as a structural tag."""

from dataclasses import dataclass
from threading import Lock
from typing import Any

import orjson
from cachetools import LRUCache, cached

from turnrail.grammar.demand import Budgets, Demand, Start
from turnrail.grammar.ebnf import Rules, either, optional, sequence
from turnrail.grammar.outline import outline
from turnrail.grammar.target import GrammarTarget
from turnrail.grammar.topology import Topology
from turnrail.grammar.tree import Choice, Leaf, Marker, Named, Node, Repeat, Sequence
from turnrail.lazy import cached_property

_CACHE_CHARACTERS = 32 << 20
_ENTRY_OVERHEAD = 4096


@dataclass(frozen=True)
class Blueprint:
    target: GrammarTarget
    demand: Demand
    root: Node
    ebnf: str
    endings: tuple[str, ...]
    loose: frozenset[str | None]
    """The tools, and None for the answer, whose grammar admits more than their schema."""
    repeatable: frozenset[str]
    """Declared keys that the grammar lets a model write twice in one object."""

    @property
    def tag(self) -> dict[str, Any]:
        # One EBNF node, since only there can tools share rules and markers be tokens within a value.
        return {"type": "structural_tag", "format": {"type": "grammar", "grammar": self.ebnf}}

    @cached_property
    def tag_text(self) -> str:
        return orjson.dumps(self.tag).decode()

    @cached_property
    def hints(self) -> tuple[str, ...]:
        keys = (key for schema in self.demand.schemas for key in schema.keys)
        return tuple(dict.fromkeys([*self.demand.tools, *keys]))

    @cached_property
    def unforced_keys(self) -> tuple[tuple[int, ...], ...]:
        keys = dict.fromkeys(key for schema in self.demand.schemas for key in schema.unforced_keys)
        return tuple(ids for key in keys for ids in self.target.syntax.key_spellings(key))

    def outline(self) -> str:
        return outline(self.root, self.demand, self.target.syntax.format.calls, self.loose)


def _key(
    target: GrammarTarget, start: Start, demand: Demand, budgets: Budgets, continued: bool = False
) -> tuple[object, ...]:
    return target, start, demand.key, budgets, continued


@cached(LRUCache(_CACHE_CHARACTERS, lambda blueprint: len(blueprint.ebnf) + _ENTRY_OVERHEAD), _key, Lock())
def build(
    target: GrammarTarget, start: Start, demand: Demand, budgets: Budgets, continued: bool = False
) -> Blueprint:
    """`continued` says that the prompt already holds the start of the turn."""
    builder = Topology(target, demand, budgets, continued=continued)
    root = builder.turn(start)
    ebnf = builder.rules.source(_expression(root, target, builder.rules))
    endings, repeatable = tuple(sorted(builder.rules.endings)), frozenset(builder.rules.repeatable)
    return Blueprint(target, demand, root, ebnf, endings, frozenset(builder.loose), repeatable)


def _expression(node: Node, target: GrammarTarget, rules: Rules) -> str:
    match node:
        case Marker(text):
            return target.marker(text)
        case Leaf(_, expression):
            return expression
        case Named(name, item):
            return rules.add(name, _expression(item, target, rules))
        case Sequence(items):
            return sequence(*(_expression(item, target, rules) for item in items))
        case Choice(items):
            return either(_expression(item, target, rules) for item in items)
        case Repeat(item, None):
            return f"({_expression(item, target, rules)})*"
        case Repeat(item, most):
            once = _expression(item, target, rules)
            return optional(once) if most == 1 else f"({once}){{0,{most}}}"
