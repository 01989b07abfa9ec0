"""The rules of a turn's calls, from their opener to their closer."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from turnrail.chat import Refusal
from turnrail.grammar.demand import Demand
from turnrail.grammar.ebnf import Fragment, Rules, either, literal, optional, sequence
from turnrail.grammar.prose import Prose
from turnrail.grammar.scalars.characters import Chars
from turnrail.grammar.scalars.spelling import ebnf_class
from turnrail.grammar.target import GrammarTarget
from turnrail.grammar.tree import NOTHING, Leaf, Named, Node, maybe, some_of, then, up_to
from turnrail.lazy import cached_property
from turnrail.parsers.clashes import reserved_names
from turnrail.parsers.description import FILLINGS, MAX_ID, WHITESPACE, Calls
from turnrail.parsers.json_text import json_pieces
from turnrail.parsers.openings import openings_of

_INDEX = "[0-9] [0-9]? [0-9]? [0-9]?"
_ID = f"{ebnf_class(Chars.of(FILLINGS['id']))}{{1,{MAX_ID}}}"
_SPACE = "{space}"
_OPEN_HOLES = re.compile(r"\{(id|index|space)\}")


class CallRules:
    """`arguments` has the rules of each tool that may be called."""

    def __init__(
        self,
        calls: Calls,
        target: GrammarTarget,
        rules: Rules,
        arguments: Mapping[str, Fragment],
        demand: Demand,
    ) -> None:
        for name, marker in reserved_names(target.syntax).items():
            if name in arguments:
                problem = f"a call to '{name}' would be read as this format's marker {marker!r}"
                raise Refusal(f"tools: {problem}, so the tool needs another name", "tools")
        self.description = calls
        self.opener = calls.open.lstrip(WHITESPACE)
        self._target = target
        self._rules = rules
        self._arguments = arguments
        self._most = demand.most_calls
        self._openings = openings_of(target.syntax)
        # Where nothing but a call may come, the usual spacing is forced, which saves passes.
        self._any_spacing = self._openings.any_spacing and not demand.required

    @cached_property
    def opened(self) -> Node:
        if self._any_spacing and not self._openings.opener:
            return Named("tools", self._respaced)
        return Named("tools", then(self.opener, self._all))

    @cached_property
    def unopened(self) -> Node:
        return Named("unopened", self._respaced if self._any_spacing else self._all)

    @property
    def declined(self) -> Node:
        return then(self.opener, self.description.first, self.description.close)

    def bare(self, prose: Prose, *, first: bool) -> Node:
        """Calls without their opener, after a break in the text or, if `first`, with no text."""
        rests = [rest for _, rest in self.description.bare_heads]
        named = either(
            sequence(prose.bare_name(name), self._after_name(name, rests)) for name in self._arguments
        )
        call = Leaf("call", self._rules.add("call", sequence(named, self._ending)))
        rest = Named("bare", then(call, self._after_call(1)))
        return then(Leaf("start" if first else "break", prose.bare_opening(first=first)), rest)

    def from_arguments(self, name: str, calls_before: int) -> Node:
        calls = self.description
        arguments = Leaf(f"arguments of {name}", self._rules.use(self._arguments[name]))
        trailer = maybe(Leaf("trailer", self._filled(calls.trailer))) if calls.trailer else NOTHING
        return then(arguments, trailer, calls.tail, self._after_call(calls_before + 1))

    @property
    def _all(self) -> Node:
        return then(self.description.first, self._call, self._after_call(1))

    @property
    def _respaced(self) -> Node:
        """Calls whose JSON has any whitespace up to the first arguments."""
        heads = (_SPACE.join(json_pieces(head)) + _SPACE for head in self._openings.heads)
        return then(
            Leaf("call(with its opening, in any spacing)", self._one_call(heads)), self._after_call(1)
        )

    def _after_call(self, written: int) -> Node:
        separator, close = self.description.separator, self.description.close
        more = NOTHING if separator is None else up_to(self._most - written, separator, self._call)
        if separator and more != NOTHING and not close:
            # A newline that was meant to end the turn must not commit the model to another call.
            return then(more, some_of(separator.removesuffix(separator.lstrip(WHITESPACE))))
        return then(more, maybe(close) if self.description.may_stay_open or close.isspace() else close)

    @cached_property
    def _call(self) -> Node:
        return Leaf("call", self._one_call(self.description.heads))

    def _one_call(self, heads: Iterable[str]) -> str:
        # What the heads share is written once, or the matcher would follow it once for every tool.
        rests: defaultdict[str, list[str]] = defaultdict(list)
        for head in heads:
            lead, rest = head.split("{name}", 1)
            rests[lead].append(rest)
        paths = [
            sequence(
                self._filled(lead),
                either(sequence(literal(name), self._after_name(name, after)) for name in self._arguments),
            )
            for lead, after in rests.items()
        ]
        return self._rules.add("call", sequence(either(paths), self._ending))

    @cached_property
    def _ending(self) -> str:
        calls = self.description
        return sequence(optional(self._filled(calls.trailer)), self._target.marker(calls.tail))

    def _after_name(self, name: str, rests: list[str]) -> str:
        """One tool's call, from past its name to the end of its arguments."""
        rest = either(self._filled(rest.replace("{name}", name)) for rest in rests)
        body = sequence(self._rules.add("head", rest), self._rules.use(self._arguments[name]))
        return self._rules.add("tool", body)

    def _filled(self, marker: str) -> str:
        """A marker whose only holes are for the call's id and index, and for whitespace."""
        parts = enumerate(_OPEN_HOLES.split(marker))
        return sequence(*(self._hole(part) if at % 2 else self._target.marker(part) for at, part in parts))

    def _hole(self, name: str) -> str:
        if name == "index":
            return _INDEX
        if name == "id":
            return self._rules.add("id", _ID)
        return self._rules.add(
            "spacing", f"{ebnf_class(Chars.of(WHITESPACE))}{{0,{self._target.caps.whitespace}}}"
        )
