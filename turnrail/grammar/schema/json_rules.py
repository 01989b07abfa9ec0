"""Writing a plan's values as JSON, or in a notation that differs from it only in spelling."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import accumulate

from turnrail.grammar.ebnf import EMPTY, Fragment, Rules, either, literal, optional, sequence
from turnrail.grammar.scalars.conditions import StringLimits
from turnrail.grammar.scalars.numbers import NumberLimits, number_fragment
from turnrail.grammar.scalars.spelling import Quotes
from turnrail.grammar.scalars.strings import string_fragment
from turnrail.grammar.schema import limits
from turnrail.grammar.schema.forms import Form, Items, Members, Value, as_constants
from turnrail.grammar.schema.key_order import KeyOrderChooser, Setting
from turnrail.grammar.schema.notation import JSON, Notation
from turnrail.grammar.schema.scalar_budget import ScalarBudget, Unaffordable
from turnrail.grammar.schema.shapes import Constants, Number, Scalar, Text
from turnrail.grammar.schema.step_graph import CountBounds, Layout, StepGraph, contains_graph, member_graph
from turnrail.grammar.target import GrammarTarget

_INLINE_DEPTH = 16  # Deeper values are postponed, like recursive ones, to keep Python's stack short.
MOST_REPEATS = 1_000_000  # The largest count that is written into a rule. No reply holds that many items.
_PART_CHOICES = 400  # A choice with more alternatives than this, or more bytes, is split into several rules.
_PART_BYTES = 16_000


class JsonRules:
    """Collects the rules of one fragment. `stem` names the recursive ones, so each schema needs its own."""

    def __init__(self, target: GrammarTarget, stem: str, *, also_sorted: bool, in_call: bool = False) -> None:
        self.target = target
        self.rules = Rules()
        self.exact = True
        self._stem = stem
        self._also_sorted = also_sorted
        self._setting: Setting = "call" if in_call else "answer"
        self._key_orders = KeyOrderChooser()
        self._expressions: dict[Value, str] = {}
        self._forms: dict[Form, str] = {}
        self._being_written: set[Value] = set()
        self._postponed: dict[Value, str] = {}
        """The rule names of the values that were met inside themselves, or too deep down."""
        self.scalars = ScalarBudget()
        self._states = limits.Allowance(limits.STATES_BUDGET)
        self.use(JSON)

    def use(self, notation: Notation) -> None:
        """Choose the notation of all values, before the first is written."""
        assert not self._expressions and not self._forms, "a fragment has one notation"
        self._notation = notation
        self.space = notation.space(self)
        self.comma = f'"," {self.space}'

    def fragment(self, expression: str) -> Fragment:
        """Finish, by defining the rules that were postponed. Defining one may postpone more."""
        defined = 0
        while pending := list(self._postponed.items())[defined:]:
            defined += len(pending)
            for value, name in pending:
                self.rules.define(name, " | ".join(dict.fromkeys(map(self.form, value.forms))))
        return Fragment(expression, self.rules, self.exact)

    def value(self, value: Value) -> str:
        if value in self._expressions:
            return self._expressions[value]
        if value.shared:
            self._expressions[value] = self.adopt(_shared(self.target, self._notation, value))
            return self._expressions[value]
        if value in self._being_written or len(self._being_written) == _INLINE_DEPTH:
            return self._postponed.setdefault(value, f"{self._stem}_{len(self._postponed)}")
        self._being_written.add(value)
        forms = [self.form(form) for form in value.forms]
        self._being_written.remove(value)
        self._expressions[value] = self._postponed.get(value) or self.named(forms)
        return self._expressions[value]

    def form(self, form: Form) -> str:
        if form not in self._forms:
            self.exact &= not form.loose
            match form:
                case Constants():
                    self._forms[form] = self.named(self._notation.constants(self, form.values.values()))
                case Text():
                    self._forms[form] = self._notation.string(self, form.limits)
                case Number():
                    self._forms[form] = self._number(form.limits)
                case Items():
                    self._forms[form] = self.rules.add("array", self._array(form))
                case Members():
                    self._forms[form] = self.object(form, self._setting)
        return self._forms[form]

    def named(self, alternatives: Iterable[str]) -> str:
        """A choice, as the name of a rule. A single alternative is returned as it is."""
        distinct = list(dict.fromkeys(alternatives))
        if len(distinct) > _PART_CHOICES or (len(distinct) > 1 and sum(map(len, distinct)) > _PART_BYTES):
            # xgrammar stops merging the prefixes of a very large rule, and then follows every choice apart.
            distinct = [self.rules.apart("part", f"({' | '.join(part)})") for part in _parts(distinct)]
        return distinct[0] if len(distinct) == 1 else self.rules.add("one", " | ".join(distinct))

    def constant(self, value: Scalar) -> str:
        if isinstance(value, str):
            return self._notation.fixed_string(self, value)
        if value is None or isinstance(value, bool):
            return self._notation.word(value)
        if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:  # Both 2.0 and 2.
            return either([literal(repr(value)), literal(str(int(value)))])
        return literal(json.dumps(value))

    def text(self, wanted: StringLimits, *, quoted: Quotes | bool, forbidden: tuple[str, ...]) -> str:
        """A string within the limits. If those cost too much, within its lengths, or else any string."""
        lengths = StringLimits(wanted.min_length, wanted.max_length)
        for attempt in wanted, lengths:
            with suppress(Unaffordable):
                if fragment := self.scalars.string(attempt, quoted=quoted, forbidden=forbidden):
                    return self.adopt(fragment, exact=attempt is wanted)
        plain = StringLimits()
        return self.adopt(string_fragment(plain, quoted=quoted, forbidden=forbidden), exact=wanted == plain)

    def object(self, form: Members, setting: Setting) -> str:
        key, free_key = partial(self._notation.key, self), partial(self._notation.free_key, self)
        inside, empty = self.members(form, setting, key, free_key, self.comma)
        return self.rules.add("object", self._enclosed("{", inside, "}", empty=empty))

    def members(
        self,
        form: Members,
        setting: Setting,
        key: Callable[[str], str],
        free_key: Callable[[StringLimits], str],
        comma: str,
    ) -> tuple[list[str], bool]:
        """The ways to write one member or more, and whether there may be none. A key reaches to its value."""
        self.exact &= not form.loose
        members = {name: f"{key(name)} {self.value(value)}" for name, value in form.declared.items()}
        free = [f"{free_key(names)} {self.value(value)}" for names, value in form.free]
        graphs = self.member_orders(form, members, free, setting, separator=comma)
        ways = [found for graph, steps in graphs if (found := graph.write(self.rules, steps, comma))]
        return ways, graphs[0][0].may_be_empty

    def member_orders(
        self,
        form: Members,
        members: dict[str, str],
        free: Sequence[str],
        setting: Setting,
        *,
        lead: str = EMPTY,
        separator: str = EMPTY,
    ) -> list[tuple[StepGraph, list[str]]]:
        """The orders that an object's members may take, each as a graph and the expressions of its steps.

        The first keeps the schema's order, and a second may keep the sorted one. `lead` starts every member.
        """
        order = self._key_orders.choose(form, list(members), setting, free=bool(free))
        bounds = self._member_bounds(form, len(members), free=bool(free), pooled=bool(order.pooled))
        key_lists = [order.ordered]
        if self._also_sorted and (in_order := self._notation.sort(order.ordered)) != order.ordered:
            key_lists.append(in_order)
        single = {key: sequence(lead, members[key]) for key in [*order.ordered, *order.tracked]}
        if len(key_lists) > 1 or (order.tracked and len(members) > 1):
            # These stand in many rules, and a name is cheaper to compile than the text.
            single = {key: self.rules.add("member", member) for key, member in single.items()}
        self.rules.repeatable.update(order.pooled)
        pools = [[members[key] for key in keys] for keys in order.pools().values()]
        rest = [*(single[key] for key in order.tracked), *self._pool_steps(pools, lead, separator)]
        rest += [sequence(lead, self.named(free))] if free else []
        chains = [[single[key] for key in keys] for keys in key_lists]
        if pools and order.ordered and not (order.tracked or free or bounds.states > 1):
            # With nothing to track or count, the runs need no states of their own, which halves the rules.
            runs = dict(zip(order.pools(), rest[1::2], strict=True))  # Each pool's second step is its run.
            graph = member_graph(Layout(len(order.ordered)))
            return [(graph, self._with_runs(chain, runs, separator)) for chain in chains]
        graph = member_graph(order.layout(form.required, bounds))
        return [(graph, [*chain, *rest]) for chain in chains]

    def _with_runs(self, chain: list[str], runs: dict[int, str], separator: str) -> list[str]:
        """Each member with the run that may come ahead of it, and the last with the one after it too."""
        steps, run = [], None
        for place, member in enumerate(chain):
            run = runs.get(place, run)
            ahead = self.rules.add("ahead", f"{EMPTY} | {sequence(run, separator)}") if run else EMPTY
            steps.append(sequence(ahead, member))
        return [*steps[:-1], sequence(steps[-1], optional(sequence(separator, runs[max(runs)])))]

    def _pool_steps(self, pools: list[list[str]], lead: str, separator: str) -> Iterator[str]:
        """For each pool, one of the members that are writable by then, and a run of them.

        xgrammar merges the keys of one rule into a tree, unless a control token comes first. So `lead` stays
        outside, and the keys stand in few rules, grouped as in a Fenwick tree: the rule of pool 6 lists the
        keys of pools 5 and 6, and refers to that of pool 4, which lists those of pools 1 to 4.
        """
        choices = [EMPTY]
        for number, writable in enumerate(accumulate(map(len, pools)), 1):
            earlier = number - (number & -number)  # The number without its lowest bit.
            block = self.named(member for pool in pools[earlier:number] for member in pool)
            choices.append(self.named([choices[earlier], block]) if earlier else block)
            one = sequence(lead, choices[-1])
            more = self.rules.at_most(writable - 1, sequence(separator, one))
            yield one
            yield one if more == EMPTY else self.rules.add("run", sequence(one, more))

    def _member_bounds(self, form: Members, declared: int, *, free: bool, pooled: bool) -> CountBounds:
        """The bounds on the number of members, without those that the keys meet anyway."""
        least = form.least if form.least > len(form.required) else 0
        most = form.most if form.most is not None and (free or form.most < declared) else None
        bounds = CountBounds(least, most)
        # The grammar would count a repeated key twice, but the parsed object holds it once.
        self.exact &= not ((free or pooled) and least > len(form.required) + 1)
        if bounds.states > 1 and not self._states.take(bounds.states * (declared + 1)):
            self.exact = False
            return CountBounds(min(least, 1))
        return bounds

    def _number(self, wanted: NumberLimits) -> str:
        digits, plain = self.target.caps.digits, NumberLimits(wanted.integer)
        with suppress(Unaffordable):
            if fragment := self.scalars.number(wanted, digits):
                return self.adopt(fragment)
        return self.adopt(number_fragment(plain, digits), exact=wanted == plain)

    def adopt(self, fragment: Fragment | None, *, exact: bool = True) -> str:
        """Take over the rules of a fragment that was built apart, and return its expression."""
        assert fragment, "a scalar without limits has a grammar"
        self.rules.merge(fragment.rules)
        self.exact &= exact and fragment.exact
        return fragment.expression

    def _array(self, form: Items) -> str:
        if form.most == 0:
            return self._enclosed("[", [], "]", empty=True)
        inside = self._distinct_items(form) or self._counted_items(form)
        if inside is None:
            self.exact &= not form.counted and not (form.unique and form.most != 1)
            inside = self._listed_items(form)
        return self._enclosed("[", [inside], "]", empty=form.least == 0)

    def _distinct_items(self, form: Items) -> str | None:
        """Unique items from a few constants, each tracked like an optional key. None for any other array."""
        finite = as_constants(form.rest) if form.unique and form.rest and not form.prefix else None
        if not finite or len(finite.values) > limits.ANY_ORDER:
            return None
        if not self._states.take(2 ** len(finite.values)):
            return None
        self.exact &= not finite.loose and not form.counted
        steps = [self.constant(value) for value in finite.values.values()]
        layout = Layout(tracked=((0, False),) * len(steps), bounds=CountBounds(form.least, form.most))
        return member_graph(layout).write(self.rules, steps, self.comma)

    def _counted_items(self, form: Items) -> str | None:
        """Items under `contains`. None for any other array, or if counting takes too many states."""
        if (counted := form.counted) is None:
            return None
        length, matches = CountBounds(form.least, form.most), CountBounds(counted.least, counted.most)
        if not self._states.take(length.states * matches.states):
            return None
        self.exact &= not form.unique
        graph = contains_graph(length, matches, counted.matching.possible, counted.other.possible)
        steps = [self.value(item) if item.possible else "" for item in (counted.matching, counted.other)]
        return graph.write(self.rules, steps, self.comma)

    def _listed_items(self, form: Items) -> str:
        """One item or more: the prefix, then the rest repeated."""
        leading = [self.value(value) for value in form.prefix or filter(None, [form.rest])]
        tail = EMPTY
        if form.rest and form.most != len(leading):
            least = max(form.least - len(leading), 0)
            self.exact &= least <= MOST_REPEATS
            most = "" if form.most is None else min(form.most - len(leading), MOST_REPEATS)
            repeat = "*" if (least, most) == (0, "") else f"{{{min(least, MOST_REPEATS)},{most}}}"
            tail = f"({self.comma} {self.value(form.rest)}){repeat}"
        for index in range(len(leading) - 1, 0, -1):
            rest = sequence(self.comma, leading[index], tail)
            tail = self.rules.add("items", rest if index < form.least else f'"" | {rest}')
        return sequence(leading[0], tail)

    def _enclosed(self, opener: str, inside: list[str], closer: str, *, empty: bool) -> str:
        end = sequence(optional('","'), self.space) if self._notation.trailing_comma else self.space
        filled = f"{either(inside)} {end}" if inside else EMPTY
        return sequence(f'"{opener}"', self.space, optional(filled) if empty else filled, f'"{closer}"')


@lru_cache(maxsize=256)
def _shared(target: GrammarTarget, notation: Notation, value: Value) -> Fragment:
    writer = JsonRules(target, "", also_sorted=False)
    writer.use(notation)
    return writer.fragment(writer.form(value.forms[0]))


def _parts(choices: list[str]) -> Iterator[list[str]]:
    """Split a choice into parts. It is sorted first, so that few parts share any one prefix."""
    part: list[str] = []
    length = 0
    for choice in sorted(choices):
        if part and (len(part) == _PART_CHOICES or length + len(choice) > _PART_BYTES):
            yield part
            part, length = [], 0
        part.append(choice)
        length += len(choice)
    yield part
