"""Free text: reasoning, and a response that has no schema.

Where a format's call may come without its opener, the text must not hold that call's head, or the mask would
let the arguments pass as text too. Such text has two parts. The *body* is as cheap as any other text, and
stops at a line that starts like a head. A *guarded* line is then admitted if it turns out to be something
else, and the body resumes after it:

    Here is one.              body
    {"name": "Ann"}           guarded: the rest differs from a head
    {"name": "tide", "arg...  not text, where `tide` may be called
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import count

from turnrail.grammar import texts
from turnrail.grammar.demand import Demand
from turnrail.grammar.ebnf import EMPTY, Rules, digest, either, literal, optional, sequence
from turnrail.grammar.scalars.characters import Chars
from turnrail.grammar.scalars.spelling import ebnf_class
from turnrail.grammar.target import GrammarTarget
from turnrail.lazy import cached_property
from turnrail.parsers.description import NAME_CHARACTERS, SENTENCE_ENDS, padding
from turnrail.parsers.markers import Place, live_markers, text_markers
from turnrail.parsers.openings import openings_of
from turnrail.parsers.syntax import Syntax
from turnrail.vocabulary import Vocabulary

_NAME = Chars.of(NAME_CHARACTERS)
_NEWLINE = literal("\n")
_FENCE_LANGUAGES = ("", "json", "jsonl", "xml", "html", "text")
"""A code block in one of these may begin by quoting a call."""
_MOST_PREFIXES = 96
"""Each prefix of a tool's name costs a rule. Past this many, names are told apart by their start alone."""


class Prose:
    """The free text at one place. It spells no marker that is live there, and no bare call to one of `names`.

    `follower` is the marker that comes after it. The text takes in the newlines that pad that marker.

    Where it can, the portable grammar writes text *by token*: as any tokens but control tokens. The text may
    then quote a marker, but no token can run on into what follows it. This calls for care: where xgrammar
    0.2.9 takes a token of several bytes both by id and as text, it loses track of the rules that begin after
    the id. So all that runs beside such text is written in ids too, or starts with a token that it excludes.
    """

    def __init__(
        self, target: GrammarTarget, rules: Rules, place: Place, demand: Demand, follower: str
    ) -> None:
        syntax = target.syntax
        live = text_markers(syntax, place, tools=demand.declared)
        forbidden = target.forbidden + tuple(marker.text for marker in live if not marker.has_holes)
        self._not_within = tuple(marker.text_pattern() for marker in live if marker.has_holes)
        live_at_start = []
        if place is Place.RESPONSE and not syntax.format.response.open:
            live_at_start = text_markers(syntax, Place.BETWEEN_CHANNELS, tools=demand.declared)
        only_at_start = (marker for marker in live_at_start if all(marker.text != one.text for one in live))
        self._not_first = tuple(marker.text_pattern() for marker in only_at_start)
        runs_into_text = follower and not syntax.starts_with_control(follower)
        runs_into_text = runs_into_text or _has_markup_beside(syntax, place, tools=bool(demand.tools))
        self._by_token = not (target.shielded or runs_into_text or live or self._not_first)
        names = demand.tools if place is Place.RESPONSE else {}
        calls = syntax.format.calls
        self._target = target
        self._vocabulary = syntax.vocabulary
        self._rules = rules
        self._forbidden = forbidden
        self._on_line = texts.stems(forbidden)
        self._names = names
        self._bare_heads = calls.bare_heads if calls and names else []
        # A head that ends with the name is known by the control token after it, which no text can hold.
        self._heads = [(lead, rest) for lead, rest in self._bare_heads if rest]
        self._leads = tuple(lead for lead, _ in self._heads)

    def text(self, *, visible: bool) -> str:
        """With `visible`, whitespace alone is not enough."""
        if not self._heads:
            return self._body(visible)
        aside = self._aside
        body = sequence(self._body(False), optional(aside))
        whole = self._rules.define(self._name, f"{body} | {self._guarded}")
        if not visible:
            return whole
        ways = [sequence(self._body(True), optional(aside)), sequence(self.blank(), aside)]
        return self._rules.add("text", " | ".join([*ways, self._guarded]))

    def blank(self) -> str:
        """Whitespace or nothing."""
        if not self._by_token:
            return texts.blank(self._rules)
        return self._rules.add("blank", _one_of(_blank_tokens(self._vocabulary)) + "*")

    def bare_opening(self, *, first: bool) -> str:
        """What leads to the name in a call without its opener: after some text or, if `first`, after none."""
        if first:
            breaks = [EMPTY, _NEWLINE]
        elif self._by_token:
            newline = self._vocabulary.encode("\n")
            ends = [*newline, *_ending_tokens(self._vocabulary, tuple(SENTENCE_ENDS))]
            whole = _ending_tokens(self._vocabulary, tuple(f"{end}\n" for end in SENTENCE_ENDS + "\n"))
            breaks = [sequence(_one_of(ends), _one_of(newline)), *([_one_of(whole)] if whole else [])]
        else:
            breaks = [sequence(ebnf_class(Chars.of(SENTENCE_ENDS + "\n")), _NEWLINE)]
        ways = (sequence(before, literal(lead)) for before in breaks for lead, _ in self._bare_heads)
        return self._rules.add("opening", " | ".join(ways))

    def bare_name(self, name: str) -> str:
        return self.beside_body(name) if not self._leads else literal(name)

    def beside_body(self, text: str) -> str:
        """Text that the body may be reading at the same time."""
        if not self._by_token:
            return literal(text)
        return sequence(*(_one_of([token]) for token in self._vocabulary.encode(text)))

    def _body(self, visible: bool) -> str:
        if not self._by_token:
            forbidden = self._forbidden + (self._target.forbidden_stops if visible else ())
            return texts.lines(
                self._rules,
                forbidden,
                starts=self._leads,
                visible=visible,
                unless_first=self._not_first,
                unless_within=self._not_within,
            )
        starts = _starting_tokens(self._vocabulary, self._leads)
        rest = self._target.any_tokens(self._rules, starts)
        if not visible:
            return rest
        first = self._target.any_token(starts + _blank_tokens(self._vocabulary))
        return self._rules.add("visible", sequence(self.blank(), first, rest))

    @cached_property
    def _name(self) -> str:
        """The name of the rule for the whole text, which refers to itself."""
        return f"prose_{digest(repr((self._forbidden, self._by_token, list(self._names))))}"

    @cached_property
    def _aside(self) -> str:
        """All that follows the body: a guarded line, or a call quoted in a code block, then more text."""
        leads = either(map(literal, self._leads))
        fence = either(self.beside_body(f"```{language}\n") for language in _FENCE_LANGUAGES)
        quoted = sequence(fence, leads, self._rest_of_line, self._onward)
        return self._rules.add("aside", f"{self._begun()} | {quoted}")

    def _begun(self) -> str:
        """What follows a body that stopped because a head may have begun."""
        if not self._by_token:
            return sequence(_NEWLINE, self._guarded)
        # The body stops at any token that may begin a head, and resumes with the first that departs from it.
        ways = [self._guarded]
        for lead in self._leads:
            for cut in range(1, len(lead)):
                departs = self._target.any_token(_continuing_tokens(self._vocabulary, lead[cut:]))
                ways.append(sequence(literal(lead[:cut]), optional(sequence(departs, self._name))))
        return self._rules.add("begun", " | ".join(ways))

    @cached_property
    def _guarded(self) -> str:
        """A line that starts like a call and is none, and all that follows it."""
        ways, name = [], f"[{re.escape(NAME_CHARACTERS)}]+"
        for lead, rest in self._heads:
            on_line = rest.removesuffix("\n")
            head = name + re.escape(on_line) + ("" if rest.endswith("\n") else ".*")
            unlike = texts.one_line(self._rules, self._on_line, unless=head)
            unknown = sequence(self._other_name(), literal(on_line), self._rest_of_line)
            ways.append(sequence(literal(lead), either([unlike, unknown])))
        return self._rules.add("guarded", sequence(either(ways), self._onward))

    @cached_property
    def _rest_of_line(self) -> str:
        return texts.one_line(self._rules, self._on_line)

    @cached_property
    def _onward(self) -> str:
        # A token may hold several newlines, and a body of tokens cannot start within one.
        return optional(sequence(f"{_NEWLINE}+" if self._by_token else _NEWLINE, self._name))

    def _other_name(self) -> str:
        """A name that is no tool's: a prefix of one, then the end or a letter that no tool has there."""
        prefixes = {""}
        for length in count(1):
            longer = {name[:length] for name in self._names if len(name) >= length}
            if not longer or len(prefixes) + len(longer) > _MOST_PREFIXES:
                break
            prefixes |= longer
        departures = []
        for prefix in sorted(prefixes):
            longer = {name for name in self._names if name.startswith(prefix) and name != prefix}
            if unused := _NAME - Chars.of(name[len(prefix)] for name in longer):
                departures.append(sequence(literal(prefix), ebnf_class(unused)))
        ways = [literal(prefix) for prefix in sorted(prefixes) if prefix and prefix not in self._names]
        return self._rules.add("name", " | ".join([*ways, f"{either(departures)} {ebnf_class(_NAME)}*"]))


def _has_markup_beside(syntax: Syntax, place: Place, *, tools: bool) -> bool:
    """Whether the grammar could take one token of several bytes both as this text and as a marker's."""
    format, table = syntax.format, live_markers(syntax, tools=tools)
    markers = [marker.text for marker in table[place]]
    if place is Place.RESPONSE:
        markers += [format.end, "\n" * padding(format.response.open)[2]]
    if place is Place.RESPONSE and not format.response.open:
        markers += [format.lead, *(marker.text for marker in table[Place.BETWEEN_CHANNELS])]
        if tools and not openings_of(syntax).after_text:
            return True
    starts = (syntax.pieces(marker)[0] for marker in markers if marker)
    return any(isinstance(start, str) and (len(start) > 1 or start.isspace()) for start in starts)


def _one_of(tokens: Iterable[int]) -> str:
    return f"Token({', '.join(map(str, tokens))})"


@lru_cache(maxsize=32)
def _blank_tokens(vocabulary: Vocabulary) -> tuple[int, ...]:
    decoded = (data.decode(errors="replace") for data in vocabulary.tokens)
    return tuple(token for token, text in enumerate(decoded) if text.isspace())


@lru_cache(maxsize=32)
def _ending_tokens(vocabulary: Vocabulary, endings: tuple[str, ...]) -> tuple[int, ...]:
    ends = tuple(ending.encode() for ending in endings)
    found = (token for token, data in enumerate(vocabulary.tokens) if data.endswith(ends))
    return tuple(token for token in found if token not in vocabulary.control_ids)


@lru_cache(maxsize=32)
def _starting_tokens(vocabulary: Vocabulary, leads: tuple[str, ...]) -> tuple[int, ...]:
    """The tokens in which a line may begin to spell one of `leads`."""
    return tuple(
        token
        for lead in map(str.encode, leads)
        for token, data in enumerate(vocabulary.tokens)
        if lead[0] in data and _agree(data.rpartition(b"\n")[2], lead)
    )


@lru_cache(maxsize=256)
def _continuing_tokens(vocabulary: Vocabulary, rest: str) -> tuple[int, ...]:
    wanted = rest.encode()
    first = wanted[:1]
    return tuple(
        token for token, data in enumerate(vocabulary.tokens) if data[:1] == first and _agree(data, wanted)
    )


def _agree(data: bytes, wanted: bytes) -> bool:
    return bool(data) and (wanted.startswith(data) or data.startswith(wanted))
