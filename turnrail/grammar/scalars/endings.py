"""Short texts that finish a patterned string, for closing a value that a limit has cut."""

import string
from collections import defaultdict

from turnrail.grammar.scalars.automaton import Automaton
from turnrail.grammar.scalars.characters import Chars

_MOST = 8
_READABLE = tuple(map(Chars.of, (string.ascii_lowercase, "123456789", string.printable[:95])))


def endings(automaton: Automaton) -> list[str]:
    """The shortest way to an end from the first state, and from the states in which a text can linger."""
    incoming = defaultdict(list)
    for source, row in enumerate(automaton.edges):
        for chars, target in row:
            incoming[target].append((source, chars))
    reached = sorted(automaton.accepting)
    ways = dict.fromkeys(reached, "")
    for state in reached:
        for source, chars in incoming[state]:
            if source not in ways:
                ways[source] = _example(chars) + ways[state]
                reached.append(source)
    looping = [state for state, row in enumerate(automaton.edges) if any(to == state for _, to in row)]
    return list(dict.fromkeys(ways[state] for state in (0, *looping) if ways.get(state)))[:_MOST]


def _example(chars: Chars) -> str:
    return chr(next(filter(None, (chars & readable for readable in _READABLE)), chars)[0])
