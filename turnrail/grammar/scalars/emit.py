"""From an automaton to EBNF, in the shapes for which xgrammar fills masks fastest.

xgrammar keeps a mask for each state of each rule, and parses again, at every step, any token that runs past
the end of its rule. So a string's rules end only where the string does. For the automaton of `a[bc]*de`,
`as_regex` gives `a([b-c])*de`, and `as_rules` gives:
    state_0 ::= "a" state_1
    state_1 ::= [b-c] state_1 | "d" "e"
"""

from collections import Counter

from turnrail.grammar.ebnf import EMPTY, Rules, digest, either, literal, sequence
from turnrail.grammar.scalars.automaton import Automaton, TooLarge
from turnrail.grammar.scalars.characters import Chars
from turnrail.grammar.scalars.expression import Choice, Class, Node, Repeat, children
from turnrail.grammar.scalars.spelling import (
    JSON_QUOTES,
    Quotes,
    ebnf_class,
    escape_regex,
    regex_choice,
    regex_class,
    split,
)

_MAX_REGEX = 32_000  # In characters.
_LONGEST_RUN = 64  # Symbols in a row within one rule.
_ENTRY, _EXIT, _BEFORE_HUB = -1, -2, -3  # States that `as_regex` adds to those of the automaton.

_Paths = dict[int, dict[int, list[str]]]
"""By source and target, the alternative regexes that lead from one to the other."""


def regex_rule(rules: Rules, hint: str, source: str) -> str:
    """Use only sequences, choices and stars: xgrammar 0.2.9 admits 1 for `(e1+)?` and aaa for `a|a{1,2}`."""
    return rules.add(hint, f"Regex({literal(source)})")


def spellings(rules: Rules, symbols: Chars, quotes: Quotes | None) -> list[str]:
    """The expressions for one symbol: as it is, and escaped."""
    plain, escaped = split(symbols)
    found = [_plain(plain)] if plain else []
    if quotes and escaped:
        found.append(sequence(literal("\\"), regex_rule(rules, "escape", escape_regex(escaped, quotes))))
    return found


def as_rules(rules: Rules, automaton: Automaton, closer: str = EMPTY, quotes: Quotes | None = None) -> str:
    """A right-recursive rule for each state, but a state with one way in and one way out is inlined."""
    escapes = "" if quotes in (None, JSON_QUOTES) else repr(quotes)
    stem = f"state_{digest(repr(automaton.edges) + repr(sorted(automaton.accepting)) + closer + escapes)}"
    entries = _entries(automaton)
    labels = {chars for row in automaton.edges for chars, _ in row}
    written = {chars: spellings(rules, chars, quotes) for chars in labels}
    named, pending = {0}, [0]

    def onward(state: int) -> str:
        run: list[str] = []
        while row := automaton.edges[state]:
            chars, target = row[0]
            is_link = len(row) == entries[state] == len(written[chars]) == 1
            if not is_link or state in automaton.accepting or state in named or len(run) == _LONGEST_RUN:
                if state not in named:
                    named.add(state)
                    pending.append(state)
                return sequence(*run, f"{stem}_{state}")
            run.append(written[chars][0])
            state = target
        return sequence(*run, closer)

    while pending:
        state = pending.pop()
        ways = [closer] if state in automaton.accepting else []
        for chars, target in automaton.edges[state]:
            rest = onward(target)
            ways += (sequence(first, rest) for first in written[chars])
        rules.define(f"{stem}_{state}", " | ".join(ways))
    return f"{stem}_0"


def as_expression(node: Node) -> str:
    """Plain EBNF, which is quickest to build and good enough where few tokens fit, as in a number."""
    parts = [as_expression(child) for child in children(node)]
    match node:
        case Class(chars, _):
            return _plain(chars)
        case Choice():
            return either(parts)
        case Repeat(_, least, most):
            return repeated(parts[0], least, most)
    return sequence(*parts)


def repeated(expression: str, least: int, most: int | None) -> str:
    if least == most and least < 2:
        return expression if least else EMPTY
    return f"({expression}){{{least},{'' if most is None else most}}}"


def _plain(chars: Chars) -> str:
    return literal(chr(chars[0])) if chars.size() == 1 else ebnf_class(chars)


def as_regex(automaton: Automaton, quotes: Quotes | None = None) -> str:
    """One regex, by eliminating states. It suits an automaton that keeps coming back to one state, its hub.

    xgrammar shares the masks of a regex between grammars, but not those of rules that call each other.
    """
    entries = _entries(automaton)
    hub = max(entries, key=entries.__getitem__, default=0)
    paths = _paths(automaton, hub, quotes)
    remaining = set(paths) - {_ENTRY}
    while remaining:
        state = min(sorted(remaining - {hub}), key=lambda state: _growth(paths, state), default=hub)
        remaining.remove(state)
        onward = paths.pop(state)
        loop = f"({'|'.join(onward.pop(state))})*" if state in onward else ""
        for row in paths.values():
            if heads := row.pop(state, None):
                for target, tails in onward.items():
                    row[target] = [*row.get(target, ()), *_joined(heads, loop, tails)]
                    if _length(row[target]) > _MAX_REGEX:
                        raise TooLarge
    return regex_choice(paths[_ENTRY][_EXIT])


def _joined(heads: list[str], loop: str, tails: list[str]) -> list[str]:
    if loop:
        return [regex_choice(heads) + loop + regex_choice(tails)]
    # An empty alternative can trip xgrammar at the end of a regex, except straight after a star.
    rest = [tail for tail in tails if tail]
    joined = [regex_choice(heads) + regex_choice(rest)] if rest else []
    return joined + heads if "" in tails else joined


def _length(alternatives: list[str]) -> int:
    return sum(map(len, alternatives))


def _entries(automaton: Automaton) -> Counter[int]:
    return Counter(target for row in automaton.edges for _, target in row)


def _paths(automaton: Automaton, hub: int, quotes: Quotes | None) -> _Paths:
    rows = {state: {target: chars for chars, target in row} for state, row in enumerate(automaton.edges)}
    ends = set(automaton.accepting)
    # Most symbols lead to the hub from anywhere. Writing them once keeps Unicode and escapes out of the rest.
    near = {state for state in ends - {hub} if hub in rows[state]}
    if near:
        shared = rows[min(near)][hub]
        for state in near:
            shared &= rows[state][hub]
        for state in near:
            rows[state][hub] -= shared
        rows[_BEFORE_HUB] = {hub: shared}
        ends = (ends - near) | {_BEFORE_HUB}
    paths = {
        state: {target: [_symbol(chars, quotes)] for target, chars in row.items() if chars}
        for state, row in rows.items()
    }
    for state in near:
        paths[state][_BEFORE_HUB] = [""]
    for state in ends:
        paths[state][_EXIT] = [""]
    return paths | {_ENTRY: {0: [""]}}


def _symbol(symbols: Chars, quotes: Quotes | None) -> str:
    plain, escaped = split(symbols)
    found = [regex_class(plain)] if plain else []
    return regex_choice([*found, r"\\" + escape_regex(escaped, quotes)] if quotes and escaped else found)


def _growth(paths: _Paths, state: int) -> int:
    """How many characters the paths gain in all if this state is eliminated."""
    heads = [_length(row[state]) for source, row in paths.items() if state in row and source != state]
    tails = [_length(path) for target, path in paths[state].items() if target != state]
    loop = _length(paths[state].get(state, []))
    return (
        sum(heads) * (len(tails) - 1) + sum(tails) * (len(heads) - 1) + loop * (len(heads) * len(tails) - 1)
    )
