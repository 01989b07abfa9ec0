"""Minimal deterministic automata over sets of characters. Every state can reach an accepting one.

`avoiding(["ab"], Chars.of("abc"))` admits the texts without "ab". Both of its states accept:
    0: a -> 1, [bc] -> 0
    1: a -> 1, c -> 0      (b has no edge here, which is how a text is rejected)
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from turnrail.grammar.scalars import effort
from turnrail.grammar.scalars.characters import ANY, NONE, Chars

MAX_STATES = 2_500
_EFFORT_PER_STEP = 3
_LETTERS = Chars.between(ord("a"), ord("z"))

State = TypeVar("State", bound=Hashable)
Edges = tuple[tuple[Chars, int], ...]


class TooLarge(Exception):
    """An automaton would take too many states or too much work. The caller settles for a looser one."""


@dataclass(frozen=True, slots=True)
class Automaton:
    """`edges[state]` lists the edges that leave a state, and 0 is the start. One with no states is false."""

    edges: tuple[Edges, ...]
    accepting: frozenset[int]

    def __bool__(self) -> bool:
        return bool(self.edges)

    def __and__(self, other: "Automaton") -> "Automaton":
        if not self or other == ANYTHING:
            return self
        if not other or self == ANYTHING:
            return other

        def step(pair: tuple[int, int]) -> Iterable[tuple[Chars, tuple[int, int]]]:
            for chars, target in self.edges[pair[0]]:
                for other_chars, other_target in other.edges[pair[1]]:
                    yield chars & other_chars, (target, other_target)

        return explore((0, 0), step, lambda pair: pair[0] in self.accepting and pair[1] in other.accepting)

    def __invert__(self) -> "Automaton":
        # None is the state of a text that this automaton has already rejected.
        def step(state: int | None) -> Iterable[tuple[Chars, int | None]]:
            edges = () if state is None else self.edges[state]
            return [*edges, (ANY - leaving(edges), None)]

        return explore(0 if self else None, step, lambda state: state not in self.accepting)

    def matches(self, text: str) -> bool:
        state = 0 if self else None
        for point in map(ord, text):
            if state is None:
                break
            state = next((target for chars, target in self.edges[state] if chars.has(point)), None)
        return state in self.accepting

    def breadth(self) -> int:
        """How many states admit most small letters. The mask of each takes a pass over the vocabulary."""
        return sum(1 for row in self.edges if (leaving(row) & _LETTERS).size() > 16)

    def shortest(self) -> int:
        """The length of the shortest text. The automaton must admit at least one."""
        seen, frontier, length = {0}, {0}, 0
        while self.accepting.isdisjoint(frontier):
            frontier = {target for state in frontier for _, target in self.edges[state]} - seen
            seen |= frontier
            length += 1
        return length

    def within(self, least: int, most: int | None) -> "Automaton":
        """The texts of `least` to `most` characters. Without `most`, states count only up to `least`."""
        if not self or (least == 0 and most is None):
            return self

        def step(at: tuple[int, int]) -> Iterable[tuple[Chars, tuple[int, int]]]:
            state, length = at
            following = min(length + 1, least) if most is None else length + 1
            return [(chars, (target, following)) for chars, target in self.edges[state] if length != most]

        return explore((0, 0), step, lambda at: at[0] in self.accepting and at[1] >= least)


def any_run_of(chars: Chars) -> Automaton:
    return Automaton((((chars, 0),) if chars else (),), frozenset([0]))


ANYTHING = any_run_of(ANY)
NOTHING = Automaton((), frozenset())


def leaving(edges: Edges) -> Chars:
    chars = NONE
    for edge_chars, _ in edges:
        chars |= edge_chars
    return chars


def none_of(texts: Iterable[str]) -> Automaton:
    """Any text but these."""
    whole = set(texts)
    if sum(map(len, whole)) > 4 * MAX_STATES:
        raise TooLarge
    following = _continuations(whole)

    def step(text: str) -> Iterable[tuple[Chars, str]]:
        return [(Chars.of(character), text + character) for character in following[text]]

    return ~explore("", step, whole.__contains__)


def avoiding(words: Iterable[str], alphabet: Chars) -> Automaton:
    """Any text that holds none of the words. A state is the longest start of a word that the text ends in."""
    whole = tuple(words)
    following = _continuations(whole)

    def step(text: str) -> Iterable[tuple[Chars, str]]:
        targets = {
            character: text[cut:] + character
            for cut in range(len(text), -1, -1)
            for character in following.get(text[cut:], ())
        }
        yield alphabet - Chars.of(targets), ""
        for character, target in targets.items():
            if not target.endswith(whole):
                yield Chars.of(character) & alphabet, target

    return explore("", step, lambda _: True)


def _continuations(texts: Iterable[str]) -> dict[str, set[str]]:
    """For each prefix of a text, the characters that may come next."""
    following = defaultdict(set)
    for text in texts:
        for cut, character in enumerate(text):
            following[text[:cut]].add(character)
    return following


def explore(
    start: State, step: Callable[[State], Iterable[tuple[Chars, State]]], accepts: Callable[[State], bool]
) -> Automaton:
    """The minimal automaton of the states that `step` reaches. A state's edges must share no character."""
    numbers, states = {start: 0}, [start]
    incoming: list[list[tuple[Chars, int]]] = [[]]
    for source, state in enumerate(states):
        steps = list(step(state))
        effort.spend(_EFFORT_PER_STEP * (1 + len(steps)))
        for chars, target in steps:
            if not chars:
                continue
            if target not in numbers:
                if len(states) == MAX_STATES:
                    raise TooLarge
                numbers[target] = len(states)
                states.append(target)
                incoming.append([])
            incoming[numbers[target]].append((chars, source))
    accepting = {number for number, state in enumerate(states) if accepts(state)}
    return _minimal(incoming, accepting)


def _minimal(incoming: list[list[tuple[Chars, int]]], accepting: set[int]) -> Automaton:
    """Drop the states that cannot reach an accepting one, and merge each block of equivalent states."""
    live, pending = set(accepting), list(accepting)
    while pending:
        sources = {source for _, source in incoming[pending.pop()]} - live
        live |= sources
        pending += sources
    if 0 not in live:
        return NOTHING
    block_of = _equivalence(incoming, [set(accepting), live - accepting])
    merged: dict[int, dict[int, Chars]] = defaultdict(dict)
    for target in live:
        for chars, source in incoming[target]:
            row = merged[block_of[source]]
            row[block_of[target]] = row.get(block_of[target], NONE) | chars
    # Numbering in a fixed order makes equal languages equal values, and so the same rules.
    order, numbers, edges = [block_of[0]], {block_of[0]: 0}, []
    for block in order:
        ordered = sorted((chars, target) for target, chars in merged[block].items())
        for _, target in ordered:
            if target not in numbers:
                numbers[target] = len(order)
                order.append(target)
        edges.append(tuple((chars, numbers[target]) for chars, target in ordered))
    return Automaton(tuple(edges), frozenset(numbers[block_of[state]] for state in accepting))


def _equivalence(incoming: list[list[tuple[Chars, int]]], blocks: list[set[int]]) -> dict[int, int]:
    """Each state's block, by Hopcroft's method: split states that enter a block on different characters."""
    block_of = {state: number for number, block in enumerate(blocks) for state in block}
    splitters = list(range(len(blocks)))
    while splitters:
        entering: dict[int, Chars] = {}
        for target in blocks[splitters.pop()]:
            for chars, source in incoming[target]:
                entering[source] = entering.get(source, NONE) | chars
        touched: dict[int, dict[Chars, set[int]]] = defaultdict(lambda: defaultdict(set))
        for source, chars in entering.items():
            touched[block_of[source]][chars].add(source)
        for number, groups in touched.items():
            for group in groups.values():
                blocks[number] -= group
            # The largest part keeps the block's number, so only the smaller parts need to become splitters.
            *parts, blocks[number] = sorted(filter(None, [blocks[number], *groups.values()]), key=len)
            for part in parts:
                block_of.update(dict.fromkeys(part, len(blocks)))
                splitters.append(len(blocks))
                blocks.append(part)
    return block_of
