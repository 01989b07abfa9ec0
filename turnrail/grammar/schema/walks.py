"""The orders in which an object's members or an array's items may come, as rules.

A walk is a small automaton whose steps are numbered. It depends on counts and flags alone, so objects of one
outline share it, and writing their rules is one `str.format`.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Generic, TypeVar

from turnrail.grammar.ebnf import Rules, digest

_State = TypeVar("_State", bound=Hashable)
_SMALL_OBJECT = 32


@dataclass
class Moves(Generic[_State]):
    may_end: bool
    steps: list[tuple[int | None, _State]] = field(default_factory=list)
    """A step of None writes nothing."""


@dataclass(frozen=True, eq=False)
class Walk:
    states: Sequence[Moves[int]]
    """The first is the start. From each the end can be reached."""
    templates: dict[bool, tuple[list[str], str]] = field(default_factory=dict)

    @property
    def may_be_empty(self) -> bool:
        return self.states[0].may_end

    def write(self, rules: Rules, steps: Sequence[str], separator: str = "") -> str | None:
        """An expression for one step or more, or None if no step can be taken."""
        if not self.states[0].steps:
            return None
        if (separated := bool(separator)) not in self.templates:
            self.templates[separated] = _template(self, separated=separated)
        labels, template = self.templates[separated]
        stem = "m" + digest("\n".join([template, separator, *steps]))
        lines = template.format(*steps, s=stem, separator=separator).split("\n")
        rules.definitions.update(zip([stem + label for label in labels], lines, strict=True))
        return stem + "a0"


def _template(walk: Walk, *, separated: bool) -> tuple[list[str], str]:
    """Rule `aN` takes at least one step from state N. Rule `bN` is all that may follow on reaching it."""
    bodies: dict[str, str] = {}
    pending = ["a0"]

    def rule(label: str) -> str:
        pending.append(label)
        return "{s}" + label

    def after(number: int) -> str:
        state = walk.states[number]
        if not state.steps:
            return ""
        if state.may_end:
            return " " + rule(f"b{number}")
        return (" {separator} " if separated else " ") + rule(f"a{number}")

    def choices(number: int) -> str:
        return " | ".join(
            rule(f"a{target}") if step is None else f"{{{step}}}{after(target)}"
            for step, target in walk.states[number].steps
        )

    for label in pending:
        if label not in bodies:
            number = int(label[1:])
            if label[0] == "a":
                bodies[label] = choices(number)
            else:
                bodies[label] = '"" | ' + (
                    "{separator} " + rule(f"a{number}") if separated else choices(number)
                )
    return list(bodies), "\n".join(f"{{s}}{label} ::= {body}" for label, body in bodies.items())


@dataclass(frozen=True)
class Tally:
    """Bounds on a count. Without an upper one, counting stops at the lower."""

    least: int = 0
    most: int | None = None

    @property
    def states(self) -> int:
        return 1 + (self.least if self.most is None else self.most)

    def after(self, count: int) -> int | None:
        if self.most is None:
            return min(count + 1, self.least)
        return count + 1 if count < self.most else None


_Builder = Callable[[tuple[bool, ...], bool, Tally], Walk]


def _remembered(build: _Builder) -> _Builder:
    """Keep the walks of small objects, which are the ones that recur."""
    kept = lru_cache(maxsize=256)(build)

    def walk(required: tuple[bool, ...], free: bool, tally: Tally) -> Walk:
        small = len(required) <= _SMALL_OBJECT and tally.states == 1
        return kept(required, free, tally) if small else build(required, free, tally)

    return walk


@_remembered
def any_order(required: tuple[bool, ...], free: bool, tally: Tally) -> Walk:
    """Each step at most once. If `free`, one more step may be taken again and again."""
    needed = sum(1 << step for step, flag in enumerate(required) if flag)

    def moves(state: tuple[int, int]) -> Moves[tuple[int, int]]:
        taken, count = state
        found: Moves[tuple[int, int]] = Moves(taken & needed == needed and count >= tally.least)
        if (more := tally.after(count)) is not None:
            found.steps += [
                (step, (taken | 1 << step, more)) for step in range(len(required)) if not taken >> step & 1
            ]
            found.steps += [(len(required), (taken, more))] * free
        return found

    return _explore((0, 0), moves)


@_remembered
def in_order(required: tuple[bool, ...], free: bool, tally: Tally) -> Walk:
    """The steps in turn, leaving out any that are not required. Then the free step."""
    needed = max((step + 1 for step, flag in enumerate(required) if flag), default=0)

    def moves(state: tuple[int, int]) -> Moves[tuple[int, int]]:
        step, count = state
        found: Moves[tuple[int, int]] = Moves(step >= needed and count >= tally.least)
        if (more := tally.after(count)) is None:
            return found
        if step < len(required):
            found.steps.append((step, (step + 1, more)))
            found.steps += [(None, (step + 1, count))] * (not required[step])
        elif free:
            found.steps.append((step, (step, more)))
        return found

    return _explore((0, 0), moves)


def counting(length: Tally, matches: Tally, usable: tuple[bool, bool]) -> Walk:
    """Items, of which step 0 is counted as a match and step 1 is not."""

    def moves(state: tuple[int, int]) -> Moves[tuple[int, int]]:
        count, matched = state
        found: Moves[tuple[int, int]] = Moves(count >= length.least and matched >= matches.least)
        if (more := length.after(count)) is not None:
            hit = matches.after(matched)
            enough = hit == matched and usable[1]
            if usable[0] and hit is not None and not enough:
                found.steps.append((0, (more, hit)))
            if usable[1]:
                found.steps.append((1, (more, matched)))
        return found

    return _explore((0, 0), moves)


def _explore(start: _State, moves: Callable[[_State], Moves[_State]]) -> Walk:
    found = {start: moves(start)}
    sources: dict[_State, list[tuple[int | None, _State]]] = {start: []}
    order = [start]
    for state in order:
        for step, target in found[state].steps:
            if target not in found:
                found[target], sources[target] = moves(target), []
                order.append(target)
            sources[target].append((step, state))
    # A state is `active` if it can take a step and still end. Only such a state is worth skipping to.
    active: set[_State] = set()
    reached = [(state, False) for state in order if found[state].may_end]
    for state, is_active in reached:
        for step, source in sources[state]:
            if (step is not None or is_active) and source not in active:
                active.add(source)
                reached.append((source, True))
    numbers = {state: number for number, state in enumerate(order)}
    return Walk(
        [
            Moves(
                found[state].may_end,
                [
                    (step, numbers[target])
                    for step, target in found[state].steps
                    if target in active or (step is not None and found[target].may_end)
                ],
            )
            for state in order
        ]
    )
