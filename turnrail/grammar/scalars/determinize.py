"""From an expression to an automaton, within a budget of work.

`ab|ac` first becomes a graph with a position for each of its four letters. A state is the set of positions
that may be read next, so the start holds both `a`s, and the state after it holds `b` and `c`. The result is:
    0: a -> 1      1: [bc] -> 2      2: accepts
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping
from functools import lru_cache
from itertools import pairwise

from turnrail.grammar.scalars import effort
from turnrail.grammar.scalars.automaton import Automaton, TooLarge, explore
from turnrail.grammar.scalars.characters import ANY, Chars
from turnrail.grammar.scalars.expression import (
    END,
    START,
    Anchor,
    Backreference,
    Capture,
    Choice,
    Class,
    Node,
    Repeat,
    Rule,
    Sequence,
    one_of,
)

_MAX_POSITIONS = 12_000
_MAX_WORK = 250_000  # In the units of `effort`.
_MAX_DEPTH = 200  # Nested nodes. Python's own limit would vary with the depth of the caller's stack.
_SMALL_COUNT = 4

_ANY_TEXT = Repeat(one_of(ANY), 0, None)
_NEWLINE = Chars.of("\n")

Dialect = Callable[[Class], Chars]
_State = tuple[frozenset[int], bool]  # The positions that may come next, and whether nothing has been read.


def ecma(found: Class) -> Chars:
    return found.ecma


def python(found: Class) -> Chars:
    return found.python


def in_both(found: Class) -> Chars:
    """For a pattern that must match, whichever dialect checks it."""
    return found.ecma & found.python


def in_either(found: Class) -> Chars:
    """For a pattern that must not match. `$` then also matches before a last newline, as Python's does."""
    return found.ecma | found.python


def determinize(
    node: Node,
    dialect: Dialect,
    *,
    search: bool,
    loose: bool = False,
    rules: Mapping[str, Node] = {},
    recursive: Container[str] = (),
) -> tuple[Automaton, bool]:
    """An automaton that admits every matching text, and whether it admits only those.

    It admits more where it ignores an assertion other than an anchor, takes any text for a backreference, or
    lets a `recursive` rule return to any of its callers. With `loose` it also ignores large counts.
    """
    graph = _Graph(dialect, loose, rules, recursive)
    return graph.automaton(Sequence((_ANY_TEXT, node)) if search else node, search), graph.exact


class _Graph:
    """A nondeterministic automaton. A position reads a character, tests an anchor, or only leads on."""

    def __init__(
        self, dialect: Dialect, loose: bool, rules: Mapping[str, Node], recursive: Container[str]
    ) -> None:
        self.exact = True
        self._dialect = dialect
        self._loose = loose
        self._rules = rules
        self._recursive = recursive
        self._labels: list[Chars | Anchor | None] = []
        self._targets: list[list[int]] = []
        self._calls: dict[str, tuple[int, int]] = {}  # The entry and the exit of each recursive rule.
        self._unbuilt: list[str] = []
        self._copy_of: dict[int, tuple[int, int]] = {}
        """For a position in a counted repeat: which repeat, and where in its item. All copies share that."""
        self._work = 0
        self._depth = 0
        self._final = self._add(None)
        self._matched = self._add(ANY)  # Reads the rest of the text once a search has succeeded.
        self._targets[self._matched] += self._matched, self._final

    def automaton(self, node: Node, search: bool) -> Automaton:
        entry = self._build(node, self._add(None, self._matched, self._final) if search else self._final)
        while self._unbuilt:
            name = self._unbuilt.pop()
            call, back = self._calls[name]
            self._targets[call].append(self._build(self._rules[name], back))
        start = self._closure([entry], (START,)), True
        return explore(start, self._step, lambda state: self._final in self._at_end(*state))

    def _add(self, label: Chars | Anchor | None, *targets: int) -> int:
        if len(self._labels) == _MAX_POSITIONS:
            raise TooLarge
        self._labels.append(label)
        self._targets.append(list(targets))
        return len(self._labels) - 1

    def _build(self, node: Node, then: int) -> int:
        """The position from which the node is read, with `then` to follow."""
        self._spend(1)
        if self._depth == _MAX_DEPTH:
            raise TooLarge
        self._depth += 1
        entry = self._entry(node, then)
        self._depth -= 1
        return entry

    def _entry(self, node: Node, then: int) -> int:
        match node:
            case Class():
                return self._add(self._dialect(node), then)
            case Anchor():
                return self._add(node, then)
            case Sequence(items):
                for item in reversed(items):
                    then = self._build(item, then)
                return then
            case Choice(items):
                return self._add(None, *(self._build(item, then) for item in items))
            case Capture(item):
                return self._build(item, then)
            case Repeat():
                return self._repeat(node, then)
            case Rule(name) if name not in self._recursive:
                return self._build(self._rules[name], then)
        self.exact = False
        if isinstance(node, Rule):
            if node.name not in self._calls:
                self._calls[node.name] = self._add(None), self._add(None)
                self._unbuilt.append(node.name)
            call, back = self._calls[node.name]
            self._targets[back].append(then)
            return call
        return self._build(_ANY_TEXT, then) if isinstance(node, Backreference) else then

    def _repeat(self, node: Repeat, then: int) -> int:
        least, most = node.least, node.most
        if self._loose and max(least, most or 0) > _SMALL_COUNT:
            least, most = min(least, _SMALL_COUNT), None
            self.exact = False
        # Copies are built from last to first. Both branches include one required copy, if there is any.
        if most is None:
            loop = self._add(None, then)
            body = self._build(node.item, loop)
            self._targets[loop].append(body)
            entry = body if least else loop
        else:
            entry, repeat_id = then, len(self._labels)
            for copy in range(most, max(least, 1) - 1, -1):
                first = len(self._labels)
                entry = self._build(node.item, entry)
                if most - least > _SMALL_COUNT:
                    self._copy_of |= {at: (repeat_id, at - first) for at in range(first, len(self._labels))}
                if copy > least:
                    entry = self._add(None, entry, then)
        for _ in range(least - 1):
            entry = self._build(node.item, entry)
        return entry

    def _spend(self, work: int) -> None:
        self._work += work
        effort.spend(work)
        if self._work > _MAX_WORK:
            raise TooLarge

    def _closure(self, positions: Iterable[int], anchors: tuple[Anchor, ...] = ()) -> frozenset[int]:
        """Where these positions lead without reading a character, given the `anchors` that hold here."""
        labels, targets = self._labels, self._targets
        seen, kept = set(positions), []
        pending = list(seen)
        while pending:
            position = pending.pop()
            label = labels[position]
            if label is None or (anchors and label in anchors):
                for target in targets[position]:
                    if target not in seen:
                        seen.add(target)
                        pending.append(target)
            elif label is not START:
                kept.append(position)
        self._spend(len(seen))
        if self._matched in seen:
            kept = [self._matched]
        if self._copy_of:
            # The earliest copy, which has the highest number, can do all that a later one can. Keeping it
            # alone makes the states of `(\w+\s?){1,50}` linear in the count.
            earliest = {self._copy_of.get(position, position): position for position in sorted(kept)}
            kept = list(earliest.values())
        return frozenset([*kept, self._final] if self._final in seen else kept)

    def _at_end(self, positions: frozenset[int], at_start: bool) -> frozenset[int]:
        return self._closure(positions, (START, END) if at_start else (END,))

    def _moves(self, positions: Iterable[int]) -> dict[Chars, list[int]]:
        moves: dict[Chars, list[int]] = defaultdict(list)
        for position in positions:
            if isinstance(label := self._labels[position], Chars):
                moves[label] += self._targets[position]
        return moves

    def _step(self, state: _State) -> Iterable[tuple[Chars, _State]]:
        moves = self._moves(state[0])
        if self._dialect is in_either and self._ends_after_newline(*state):
            moves[_NEWLINE].append(self._final)
        sets = tuple(sorted(moves))
        self._spend(len(sets) ** 2 + sum(map(len, sets)) // 16)  # An estimate of the work in `_partition`.
        for chars, members in _partition(sets):
            yield chars, (self._closure(target for member in members for target in moves[member]), False)

    def _ends_after_newline(self, positions: frozenset[int], at_start: bool) -> bool:
        moves = self._moves(self._at_end(positions, at_start))
        after = (target for chars, targets in moves.items() if chars & _NEWLINE for target in targets)
        return self._final in self._closure(after, (END,))


@lru_cache(maxsize=512)
def _partition(sets: tuple[Chars, ...]) -> list[tuple[Chars, frozenset[Chars]]]:
    """The characters, grouped by the sets that hold them: `[a-c]` and `[b-d]` give a, [bc] and d."""
    flips = defaultdict(list)
    for index, chars in enumerate(sets):
        for point in chars:
            flips[point].append(index)
    spans: dict[int, list[int]] = defaultdict(list)
    holders = 0  # One bit for each set that holds the current point.
    for point, following in pairwise(sorted(flips)):
        holders ^= sum(1 << index for index in flips[point])
        if holders:
            spans[holders] += point, following
    return [
        (Chars(bounds), frozenset(chars for index, chars in enumerate(sets) if holders >> index & 1))
        for holders, bounds in spans.items()
    ]
