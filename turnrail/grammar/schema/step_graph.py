"""The sequences in which an object's members or an array's items may come, as a small graph and as rules.

A *step* writes a member or an item, and is known here only by its number. For a required member A (step 0)
and an optional B (step 1) that may come before or after it, `Layout(ordered=1, tracked=((0, False),))` gives:

    a0 ::= A b1 | B "," A        b1 ::= "" | "," a1        a1 ::= B

A graph depends on counts and flags alone, so similar objects share it. Their rules take one `str.format`.
"""

from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Generic, NamedTuple, TypeVar

from turnrail.grammar.ebnf import Rules, digest

_State = TypeVar("_State", bound=Hashable)
_SMALL_OBJECT = 32  # The graph of an object with more ordered members is too large to cache.


@dataclass
class Moves(Generic[_State]):
    may_end: bool
    steps: list[tuple[int, _State]] = field(default_factory=list)
    """Each step that can be taken from a state, and the state that it leads to."""


@dataclass(frozen=True, eq=False)
class StepGraph:
    states: Sequence[Moves[int]]
    """The first is the start. No step leads to a state from which the end cannot be reached."""
    templates: dict[bool, tuple[list[str], str]] = field(default_factory=dict)
    """The labels of the rules and their format string, with and without a separator."""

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


def _template(graph: StepGraph, *, separated: bool) -> tuple[list[str], str]:
    """Rule `aN` takes at least one step from state N. Rule `bN` is all that may follow on reaching it."""
    bodies: dict[str, str] = {}
    pending = ["a0"]

    def rule(label: str) -> str:
        pending.append(label)
        return "{s}" + label

    def after(number: int, *, inline: bool = True) -> str:
        state = graph.states[number]
        if not state.steps:
            return ""
        if state.may_end:
            return " " + rule(f"b{number}")
        gap = " {separator} " if separated else " "
        # Every rule adds to the time to compile, so a state with one way on is written in place.
        if inline and len(state.steps) == 1:
            [(step, target)] = state.steps
            return f"{gap}{{{step}}}{after(target, inline=False)}"
        return gap + rule(f"a{number}")

    def choices(number: int) -> str:
        return " | ".join(f"{{{step}}}{after(target)}" for step, target in graph.states[number].steps)

    for label in pending:
        if label not in bodies:
            number = int(label[1:])
            if label[0] == "a":
                bodies[label] = choices(number)
            else:
                more = "{separator} " + rule(f"a{number}") if separated else choices(number)
                bodies[label] = f'"" | {more}'
    return list(bodies), "\n".join(f"{{s}}{label} ::= {body}" for label, body in bodies.items())


@dataclass(frozen=True)
class CountBounds:
    """Bounds on a count. Without an upper one, counting stops at the lower."""

    least: int = 0
    most: int | None = None

    @property
    def states(self) -> int:
        return 1 + (self.least if self.most is None else self.most)

    def after(self, count: int) -> int | None:
        """The count after one more, or None if no more are allowed."""
        if self.most is None:
            return min(count + 1, self.least)
        return count + 1 if count < self.most else None


@dataclass(frozen=True)
class Layout:
    """A `KeyOrder` without the names of its keys. The steps are numbered in the order of these fields."""

    ordered: int = 0
    """How many members come first to last, each exactly once."""
    tracked: tuple[tuple[int, bool], ...] = ()
    """The gate of each member that may come at any later point but only once, and whether it is required."""
    pools: tuple[int, ...] = ()
    """The gates, ascending, at which more pooled members become writable. Each has two steps: any one of the
    members that are writable by then, and a *run* of several of them."""
    free: int | None = None
    """The gate of the step that writes a made-up key, if there is one."""
    bounds: CountBounds = CountBounds()


class _Progress(NamedTuple):
    place: int = 0
    """How many ordered members are written."""
    taken: int = 0
    """One bit for each tracked member that is written."""
    members: int = 0
    """How many members are written, as far as the bounds need them counted."""
    after_run: bool = False
    """A run never follows a run, or its bound would mean nothing."""


def member_graph(layout: Layout) -> StepGraph:
    small = layout.ordered <= _SMALL_OBJECT and layout.bounds.states == 1
    return _cached_member_graph(layout) if small else _member_graph(layout)


def _member_graph(layout: Layout) -> StepGraph:
    ordered, bounds = layout.ordered, layout.bounds
    needed = sum(1 << bit for bit, (_, required) in enumerate(layout.tracked) if required)
    first_pool = ordered + len(layout.tracked)
    free_step = first_pool + 2 * len(layout.pools)

    def steps(state: _Progress, members: int) -> Iterator[tuple[int, _Progress]]:
        place, taken = state.place, state.taken
        if place < ordered:
            yield place, _Progress(place + 1, taken, members)
        for bit, (gate, _) in enumerate(layout.tracked):
            if gate <= place and not taken & (1 << bit):
                yield ordered + bit, _Progress(place, taken | (1 << bit), members)
        if not state.after_run and (open_pools := bisect_right(layout.pools, place)):
            # The members of a run cannot be counted, so they come one by one while the count matters.
            as_run = bounds.most is None and members == state.members
            single = first_pool + 2 * (open_pools - 1)
            yield single + 1 if as_run else single, _Progress(place, taken, members, as_run)
        if layout.free is not None and layout.free <= place:
            yield free_step, _Progress(place, taken, members)

    def moves(state: _Progress) -> Moves[_Progress]:
        complete = state.place == ordered and (state.taken & needed) == needed
        members = bounds.after(state.members)
        onward = [] if members is None else list(steps(state, members))
        return Moves(complete and state.members >= bounds.least, onward)

    return _explore(_Progress(), moves)


_cached_member_graph = lru_cache(maxsize=512)(_member_graph)


def contains_graph(length: CountBounds, matches: CountBounds, can_match: bool, can_skip: bool) -> StepGraph:
    """An array with `contains`. Step 0 writes an item that counts as a match, and step 1 any other."""

    def moves(state: tuple[int, int]) -> Moves[tuple[int, int]]:
        count, matched = state
        found: Moves[tuple[int, int]] = Moves(count >= length.least and matched >= matches.least)
        if (more := length.after(count)) is not None:
            one_more = matches.after(matched)
            redundant = one_more == matched and can_skip  # Counting has stopped, and step 1 takes any item.
            if can_match and one_more is not None and not redundant:
                found.steps.append((0, (more, one_more)))
            if can_skip:
                found.steps.append((1, (more, matched)))
        return found

    return _explore((0, 0), moves)


def _explore(start: _State, moves: Callable[[_State], Moves[_State]]) -> StepGraph:
    """Number the states that `moves` reaches, and leave out the steps after which no end can be reached."""
    found = {start: moves(start)}
    sources: dict[_State, list[_State]] = {start: []}
    order = [start]
    for state in order:
        for _, target in found[state].steps:
            if target not in found:
                found[target], sources[target] = moves(target), []
                order.append(target)
            sources[target].append(state)
    pending = [state for state in order if found[state].may_end]
    can_end = set(pending)
    while pending:
        earlier = set(sources[pending.pop()]) - can_end
        can_end |= earlier
        pending += earlier
    numbers = {state: number for number, state in enumerate(order)}
    states = [
        Moves(each.may_end, [(step, numbers[target]) for step, target in each.steps if target in can_end])
        for each in found.values()
    ]
    return StepGraph(states)
