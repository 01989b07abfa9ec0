"""Counting the characters of a string, for lengths that are too long to give each position a state.

A state costs a pass over the vocabulary, and xgrammar's own counters cost far more. Here one rule, `step`,
reads every character, and others count its calls in base 16. "At most 50" is 2 blocks of 16 steps, 2 steps,
and 16 last positions that do get states. With `end` for the quote, and `few` for up to 15 steps and `end`:
    few | block (few | block (end | step (end | step last_positions)))

A lookahead tells xgrammar what may follow a step, so that one cached mask serves every position. It must
promise no more characters than the limit allows, so the steps near the limit have a shorter lookahead.
"""

from turnrail.grammar.ebnf import EMPTY, Rules, literal, sequence
from turnrail.grammar.scalars.automaton import Automaton, TooLarge, explore, leaving
from turnrail.grammar.scalars.characters import ASCII, NONE, Chars
from turnrail.grammar.scalars.emit import as_regex, as_rules, regex_rule, spellings
from turnrail.grammar.scalars.spelling import Quotes, regex_class, split

LONGEST_TOKEN = 1024
"""In characters: well above that of any known vocabulary."""
LAST_POSITIONS = 16

_BASE = 16


def counted(
    rules: Rules, text: Automaton, ending: Automaton, least: int, most: int | None, quotes: Quotes | None
) -> str:
    """From `least` to `most` steps of `text`, with the closing quote if there is one.

    `text` accepts in every state. A step leads from its first state back there: one character, or a detour
    through the start of a forbidden word. `ending` reads the last positions, so it must have few states.
    """
    counter = _Counter(rules, text, quotes)
    if most is None:
        rest = rules.add("text", _body(rules, text, quotes, closed=True))
        return sequence(counter.exactly(counter.step(None), least), rest)
    end = max(most - LAST_POSITIONS, 0)
    expression = as_rules(rules, ending.within(max(least - end, 0), most - end), counter.closer, quotes)
    # Working backwards: the stretch where a token could pass the limit, then the stretch where none can.
    for reach, start in (LAST_POSITIONS, max(most - LONGEST_TOKEN, 0)), (None, 0):
        if start < end:
            step = counter.step(reach)
            required = min(max(least, start), end) - start
            optional = counter.up_to(step, end - start - required, expression)
            expression = sequence(counter.exactly(step, required), optional)
            end = start
    return expression


class _Counter:
    def __init__(self, rules: Rules, text: Automaton, quotes: Quotes | None) -> None:
        self._rules = rules
        self._quotes = quotes
        self.closer = literal(quotes.mark) if quotes else EMPTY
        self._single = next((chars for chars, target in text.edges[0] if target == 0), NONE)
        self._plain, _ = split(self._single)
        self._detour = _detours(text, finished=True)
        self._stop = self.closer
        if unfinished := _detours(text, finished=False):
            ending = rules.add("text", _body(rules, unfinished, quotes, closed=True))
            self._stop = rules.add("stop", f"{self.closer} | {ending}")
        # The lookahead ends at the first character that is not plain, and the parser judges the rest.
        # That character must be one byte long or be allowed, since a token that stops inside it is admitted.
        allowed, _ = split(leaving(text.edges[0]))
        one_byte = Chars.of(quotes.mark + "\\") if quotes else ASCII
        self._lookahead_end = (allowed | one_byte) - self._plain
        if not self._lookahead_end:
            self._lookahead_end = Chars.of("\0")  # Every character is plain, but a class cannot be empty.

    def step(self, reach: int | None) -> str:
        """One step, after which `reach` more are sure to be allowed. None means more than any token holds."""
        ways = spellings(self._rules, self._single - self._plain, self._quotes)
        detours = [_body(self._rules, self._detour, self._quotes, closed=False)] if self._detour else []
        if not self._plain:
            ways += [self._rules.add("text", body) for body in detours]
            return self._rules.add("step", " | ".join(ways))
        plain, end = regex_class(self._plain), regex_class(self._lookahead_end)
        ahead = f"({end}|{plain}" * reach + ")" * reach if reach else f"{plain}*{end}"
        lookahead = regex_rule(self._rules, "ahead", ahead)
        for body in f"Regex({literal(plain)})", *detours:
            read = self._rules.add("read", f"{body} (= {lookahead})")
            # xgrammar trusts a rule's lookahead only if the rule has one caller, where something follows it.
            ways.append(self._rules.apart("once", read))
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
        fewer = self._stop  # Fewer characters than one `step` holds, and the end. Both grow with each digit.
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
    """The texts that leave the first state. A finished one ends on coming back, and the others never do."""

    def step(state: int | None) -> list[tuple[Chars, int | None]]:
        if state is None:  # Nothing has been read, whereas state 0 means that the text has come back.
            return [(chars, target) for chars, target in text.edges[0] if target != 0]
        return list(text.edges[state]) if state else []

    return explore(None, step, lambda state: state is not None and (state == 0) == finished)


def _body(rules: Rules, automaton: Automaton, quotes: Quotes | None, *, closed: bool) -> str:
    closer = quotes.mark if quotes and closed else ""
    try:
        source = as_regex(automaton, quotes) + closer
    except TooLarge:
        return as_rules(rules, automaton, literal(closer), quotes)
    return f"Regex({literal(source)})"
