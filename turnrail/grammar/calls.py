"""The rules of a turn's calls, from their opener to their closer."""

from collections import defaultdict
from collections.abc import Mapping

from turnrail.chat import Refusal
from turnrail.grammar.ebnf import Fragment, Rules, either, literal, optional, sequence
from turnrail.grammar.prose import Prose
from turnrail.grammar.scalars.characters import Chars
from turnrail.grammar.scalars.spelling import ebnf_class
from turnrail.grammar.target import GrammarTarget
from turnrail.grammar.tree import NOTHING, Leaf, Named, Node, maybe, then, up_to
from turnrail.lazy import cached_property
from turnrail.parsers.clashes import reserved_names
from turnrail.parsers.description import FILLINGS, HOLES, MAX_ID, WHITESPACE, Calls

_INDEX = "[0-9] [0-9]? [0-9]? [0-9]?"


class CallRules:
    """`arguments` has the rules of each tool that may be called, and `most` limits the calls of a turn."""

    def __init__(
        self, calls: Calls, target: GrammarTarget, rules: Rules, arguments: Mapping[str, Fragment], most: int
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
        self._most = most

    @cached_property
    def opened(self) -> Node:
        return Named("tools", then(self.opener, self._all))

    @cached_property
    def unopened(self) -> Node:
        return Named("unopened", self._all)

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

    def _after_call(self, written: int) -> Node:
        calls = self.description
        more = (
            NOTHING if calls.separator is None else up_to(self._most - written, calls.separator, self._call)
        )
        return then(more, maybe(calls.close) if calls.may_stay_open or calls.close.isspace() else calls.close)

    @cached_property
    def _call(self) -> Node:
        # What the heads share is written once, or the matcher would follow it once for every tool.
        rests: defaultdict[str, list[str]] = defaultdict(list)
        for head in self.description.heads:
            lead, rest = head.split("{name}", 1)
            rests[lead].append(rest)
        paths = [
            sequence(
                self._filled(lead),
                either(sequence(literal(name), self._after_name(name, heads)) for name in self._arguments),
            )
            for lead, heads in rests.items()
        ]
        return Leaf("call", self._rules.add("call", sequence(either(paths), self._ending)))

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
        """A marker whose only holes are for the call's id and index."""
        parts = enumerate(HOLES.split(marker))
        return sequence(*(self._hole(part) if at % 2 else self._target.marker(part) for at, part in parts))

    def _hole(self, name: str) -> str:
        return _INDEX if name == "index" else self._id

    @cached_property
    def _id(self) -> str:
        letter = ebnf_class(Chars.of(FILLINGS["id"]))
        return self._rules.add("id", f"{letter}{{1,{MAX_ID}}}")
