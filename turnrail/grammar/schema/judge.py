"""Applying a subschema's keywords to a value.

The keywords of `jsonschema` call back into a validator, and `Judge` stands in for it. The stock validator
would try a shared branch again on each path to it, and would switch to the stock keywords, which can fetch
and can hang, at any nested `$schema`.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from jsonschema import ValidationError

from turnrail.grammar.scalars.matching import Verdict
from turnrail.grammar.schema.document import STOCK, Document, DynamicScope, Keywords, Reference
from turnrail.grammar.schema.spec_drafts import Draft

Errors = Iterator[ValidationError]


@dataclass(slots=True)
class Check:
    """One check of one value."""

    document: Document
    functions: Mapping[str, Callable[["Judge", Any, Any, Keywords], Errors]]
    declared_only: bool = False
    """Whether to ignore the keywords that a subschema's draft does not have."""
    met_foreign: bool = False
    """Whether the check has come across such a keyword."""
    met_doubt: bool = False
    """Whether it has met a case *in doubt*: a format, pattern or multiple on which validators disagree."""
    results: dict[tuple[int, int, DynamicScope, bool], bool] = field(default_factory=dict)
    """Whether a subschema holds for a piece of the value. With it, no branch is tried twice."""


class Judge(NamedTuple):
    """A check at one place in the schema. `jsonschema` dictates the signatures of `descend` and `is_type`."""

    check: Check
    draft: Draft = Draft.UNDECLARED
    scope: DynamicScope = ()
    lenient: bool = False
    """Whether a case in doubt passes. It does when we ask if a value might match a schema under `not`."""

    def descend(
        self, instance: Any, schema: Any, path: str | int | None = None, schema_path: Any = None
    ) -> Errors:
        if isinstance(schema, bool):
            if not schema:
                yield ValidationError("no value is allowed here", path=() if path is None else [path])
            return
        judge, keywords = self.enter(schema, instance)
        for keyword, argument in keywords.items():
            function = self.check.functions.get(keyword)
            for error in function(judge, argument, instance, keywords) if function else ():
                if not isinstance(error.validator, str):
                    error.validator = keyword
                if path is not None:
                    error.path.appendleft(path)
                yield error

    def is_type(self, instance: Any, name: str) -> bool:
        return bool(STOCK[self.draft].TYPE_CHECKER.is_type(instance, name))

    def enter(self, schema: Keywords, instance: Any) -> tuple["Judge", Keywords]:
        """The judge inside a subschema, and the keywords that apply there."""
        check, judge = self.check, self
        found = check.document.subschema(schema, self.draft)
        if found.draft is not self.draft:
            judge = judge._replace(draft=found.draft)
        if found.has_id and schema is not check.document.root:
            judge = judge._replace(scope=check.document.entered(schema, self.scope))
        if instance is None and found.takes_null:
            return judge, {}
        check.met_foreign |= found.declared is not found.written
        return judge, found.declared if check.declared_only else found.written

    def follow(self, reference: Reference) -> tuple["Judge", Any]:
        """The target of a reference, and the judge there."""
        target, draft, scope = self.check.document.follow(reference, self.scope)
        return Judge(self.check, draft, scope, self.lenient), target

    def passes(self, instance: Any, schema: Any) -> bool:
        results, key = self.check.results, (id(schema), id(instance), self.scope, self.lenient)
        if key not in results:
            results[key] = next(self.descend(instance, schema), None) is None
        return results[key]

    def verdict(self, instance: Any, schema: Any) -> Verdict:
        """Whether a subschema holds, or None if that depends on a case in doubt."""
        passed = self.passes(instance, schema)
        if self.check.met_doubt and passed != self._replace(lenient=not self.lenient).passes(
            instance, schema
        ):
            return None
        return passed

    def accepts(self, verdict: Verdict) -> bool:
        self.check.met_doubt |= verdict is None
        return self.lenient if verdict is None else verdict

    def accepts_count(self, verdicts: list[Verdict], least: int, most: int) -> bool:
        """Whether the number of true verdicts is within bounds: surely so or, if lenient, possibly so."""
        surely, possibly = verdicts.count(True), len(verdicts) - verdicts.count(False)
        if self.lenient:
            return max(least, surely) <= min(most, possibly)
        return least <= surely and possibly <= most

    def descend_once(self, instance: Any, schema: Any) -> Errors:
        """Like `descend`, but a subschema that many references reach is not tried again once it passed."""
        results, key = self.check.results, (id(schema), id(instance), self.scope, self.lenient)
        if not results.get(key):
            error = next(self.descend(instance, schema), None)
            results[key] = error is None
            if error:
                yield error
