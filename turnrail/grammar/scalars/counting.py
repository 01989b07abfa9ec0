"""Counting the characters of a string, for lengths that are too long to give each position a state.

A state costs a pass over the vocabulary, and xgrammar's own counters cost far more. Here one rule reads every
character, and rules that read nothing count its calls in base 16. A lookahead tells xgrammar what may follow
that character, so that one cached mask serves every position. It must promise no more than is true, so it
shortens as the limit nears, and the last few positions do get states.
"""

from turnrail.grammar.ebnf import EMPTY, Rules, literal, sequence
from turnrail.grammar.scalars.automaton import Automaton, TooLarge, explore, leaving
from turnrail.grammar.scalars.characters import ASCII, NONE, Chars
from turnrail.grammar.scalars.emit import as_regex, as_rules, regex_rule, spellings
from turnrail.grammar.scalars.spelling import regex_class, split

LONGEST_TOKEN = 1024
"""In characters: well above that of any known vocabulary."""
LAST_POSITIONS = 16

_BASE = 16


def counted(
    rules: Rules, text: Automaton, ending: Automaton, least: int, most: int | None, *, quoted: bool
) -> str:
    """From `least` to `most` steps of `text`, with the closing quote if there is one.

    `text` accepts in every state. A step is a way from its first state back to it: one character, unless it
    begins like a forbidden word. `ending` takes over for the last positions, so it must have few states.
    """
    counter = _Counter(rules, text, quoted)
    if most is None:
        rest = _rule(rules, _body(rules, text, counter.closer))
        return sequence(counter.exactly(counter.step(None), least), rest)
    end = max(most - LAST_POSITIONS, 0)
    expression = as_rules(rules, ending.within(max(least - end, 0), most - end), counter.closer)
    for reach, start in (LAST_POSITIONS, max(most - LONGEST_TOKEN, 0)), (None, 0):
        if start < end:
            step, split_at = counter.step(reach), min(max(least, start), end)
            optional = counter.up_to(step, end - split_at, expression)
            expression, end = sequence(counter.exactly(step, split_at - start), optional), start
    return expression


class _Counter:
    def __init__(self, rules: Rules, text: Automaton, quoted: bool) -> None:
        self._rules = rules
        self.closer = literal('"') if quoted else EMPTY
        self._single = next((chars for chars, target in text.edges[0] if target == 0), NONE)
        self._plain, _ = split(self._single)
        self._detour = _detours(text, finished=True)
        self._stop = self.closer
        if unfinished := _detours(text, finished=False):
            ending = _rule(rules, _body(rules, unfinished, self.closer))
            self._stop = rules.add("stop", f"{self.closer} | {ending}")
        # Any other character that may come ends the lookahead, which leaves the token to the parser. It must
        # be one byte or else be allowed, since a token that stops part of the way through it is admitted.
        following = split(leaving(text.edges[0]))[0] | (Chars.of('"\\') if quoted else ASCII)
        self._special = following - self._plain or Chars.of("\0")

    def step(self, reach: int | None) -> str:
        """One step, after which at least `reach` more are allowed, or more than any token holds."""
        ways = spellings(self._rules, self._single - self._plain)
        bodies = [_body(self._rules, self._detour)] if self._detour else []
        if not self._plain:
            return self._rules.add(
                "step", " | ".join([*ways, *(_rule(self._rules, body) for body in bodies)])
            )
        plain, special = regex_class(self._plain), regex_class(self._special)
        ahead = f"({special}|{plain}" * reach + ")" * reach if reach else f"{plain}*{special}"
        lookahead = regex_rule(self._rules, "ahead", ahead)
        for body in f"Regex({literal(plain)})", *bodies:
            read = self._rules.add("read", f"{body} (= {lookahead})")
            # xgrammar trusts the lookahead of a rule that is called in one place, and not last there.
            ways.append(self._rules.add("once", f"{read} {self._rules.add('nothing', EMPTY)}"))
        return self._rules.add("step", " | ".join(ways))

    def exactly(self, step: str, count: int) -> str:
        parts: list[str] = []
        while count:
            count, digit = divmod(count, _BASE)
            parts += [step] * digit
            step = self._block(step) if count else step
        return sequence(*parts)

    def up_to(self, step: str, count: int, then: str) -> str:
        """Fewer than `count` steps and the end, or `count` steps and `then`."""
        fewer = self._stop
        while count:
            count, digit = divmod(count, _BASE)
            then = self._chain(fewer, step, digit, then)
            if count:
                fewer, step = self._chain(fewer, step, _BASE - 1, fewer), self._block(step)
        return then

    def _chain(self, fewer: str, step: str, links: int, then: str) -> str:
        for _ in range(links):
            then = self._rules.add("count", f"{fewer} | {sequence(step, then)}")
        return then

    def _block(self, step: str) -> str:
        return self._rules.add("block", sequence(*[step] * _BASE))


def _detours(text: Automaton, *, finished: bool) -> Automaton:
    """The texts that leave the first state and either end on coming back, or do not come back."""

    def step(state: int | None) -> list[tuple[Chars, int | None]]:
        if state is None:
            return [(chars, target) for chars, target in text.edges[0] if target != 0]
        return list(text.edges[state]) if state else []

    return explore(None, step, lambda state: state is not None and (state == 0) == finished)


def _body(rules: Rules, automaton: Automaton, closer: str = EMPTY) -> str:
    try:
        source = as_regex(automaton) + ("" if closer == EMPTY else '"')
    except TooLarge:
        return as_rules(rules, automaton, closer)
    return f"Regex({literal(source)})"


def _rule(rules: Rules, body: str) -> str:
    return rules.add("text", body)
