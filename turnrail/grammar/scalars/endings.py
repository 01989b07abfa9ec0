"""Short texts that finish a patterned string, for closing a value that a limit has cut."""

import string
from collections import defaultdict

from turnrail.grammar.scalars.automaton import Automaton
from turnrail.grammar.scalars.characters import Chars
from turnrail.grammar.scalars.spelling import Quotes

_MAX_ENDINGS = 8
_PREFERRED = Chars.of(string.ascii_lowercase), Chars.of("123456789"), Chars.between(ord(" "), ord("~"))


def endings(automaton: Automaton, quotes: Quotes | None) -> list[str]:
    """The shortest way to an end, as it is written, from the first state and from each state with a loop."""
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
    texts = list(dict.fromkeys(ways[state] for state in (0, *looping) if ways.get(state)))[:_MAX_ENDINGS]
    return list(map(quotes.escape, texts)) if quotes else texts


def _example(chars: Chars) -> str:
    candidates = next((chars & preferred for preferred in _PREFERRED if chars & preferred), chars)
    return chr(candidates[0])
