"""vLLM's and SGLang's fields for a constraint on the response text. Every generating route reads them."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from pydantic import Field, model_validator

from turnrail.chat import Answer, Refusal, TextAnswer, TextGrammar
from turnrail.protocols.body import Json, parse_body
from turnrail.protocols.constraints import Advice, Kind
from turnrail.protocols.validation import BodyModel, SampledBody, invalid, unsupported

_KINDS = "`choice`, `regex`, `grammar`, `json` or `json_object`"
_SPACING = "the model spaces its JSON as it likes, within the server's --max-whitespace"
_EBNF_RULE = re.compile(r"^[ \t]*[\w-]+[ \t]*::=", re.MULTILINE)
_NAMED_SCHEMA = frozenset({"name", "description", "strict", "schema"})


class StructuredOutputs(BodyModel):
    HARMLESS = frozenset({"disable_fallback"})
    REFUSED: ClassVar[Mapping[str, str]] = {
        "structural_tag": f"a turn's structural tag is this server's own; state one of {_KINDS}",
        "disable_additional_properties": "state `additionalProperties: false` in the schema",
        "disable_any_whitespace": _SPACING,
        "whitespace_pattern": _SPACING,
    }
    INSTEAD: ClassVar[Advice] = {Kind.ANSWER: f"state one of {_KINDS}"}

    choice: list[str] | None = None
    regex: str | None = None
    grammar: str | None = None
    json_schema_body: str | Json | None = Field(None, alias="json")
    json_object: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _states_a_constraint(cls, stated: Any) -> Any:
        """A misspelt kind, such as `choices`, would otherwise leave the reply free."""
        if isinstance(stated, dict) and any(stated.values()):
            known = {"choice", "regex", "grammar", "json", "json_object", *cls.REFUSED}
            if all(stated.get(name) in (None, False) for name in known):
                raise ValueError(f"state one of {_KINDS}")
        return stated


class ConstrainedBody(SampledBody):
    structured_outputs: StructuredOutputs | None = None
    guided_choice: list[str] | None = None
    guided_regex: str | None = None
    guided_grammar: str | None = None
    guided_json: str | Json | None = None
    regex: str | None = None
    json_schema: str | Json | None = None
    confidence: bool | None = None

    def answer(self, routes_own: Answer | None) -> Answer | TextAnswer | None:
        """The body's one constraint. A client for several servers may state it in several ways."""
        stated = [answer for answer in (routes_own, *self._constraints()) if answer]
        if any(map(_is_object_schema, stated)):
            # Such a client may switch on JSON mode too, which the schema implies.
            stated = [answer for answer in stated if _demanded(answer) is not None]
        for other in stated[1:]:
            if _demanded(other) != _demanded(stated[0]):
                raise invalid(other.param, f"differs from {stated[0].param}; state only one constraint")
        return stated[0] if stated else None

    def _constraints(self) -> Iterator[Answer | TextAnswer | None]:
        if outputs := self.structured_outputs:
            yield _choice(outputs.choice, "structured_outputs.choice")
            yield _regex(outputs.regex, "structured_outputs.regex")
            yield _lark(outputs.grammar, "structured_outputs.grammar")
            yield _schema(outputs.json_schema_body, "structured_outputs.json")
            yield Answer(param="structured_outputs.json_object") if outputs.json_object else None
        yield _choice(self.guided_choice, "guided_choice")
        yield _regex(self.guided_regex, "guided_regex")
        yield _lark(self.guided_grammar, "guided_grammar")
        yield _schema(self.guided_json, "guided_json")
        yield _regex(self.regex, "regex")
        yield _schema(self.json_schema, "json_schema")


def _demanded(answer: Answer | TextAnswer) -> Any:
    return answer.schema if isinstance(answer, Answer) else answer.allowed


def _is_object_schema(answer: Answer | TextAnswer) -> bool:
    return isinstance(answer, Answer) and bool(answer.schema) and answer.schema.get("type") == "object"


def _choice(strings: list[str] | None, param: str) -> TextAnswer | None:
    if strings == []:
        raise invalid(param, "at least one string is required")
    return TextAnswer(tuple(dict.fromkeys(strings)), param) if strings else None


def _regex(source: str | None, param: str) -> TextAnswer | None:
    """Here and below, an empty string is what a form sends for a box that was left blank."""
    return TextAnswer(TextGrammar("regex", source), param) if source else None


def _lark(source: str | None, param: str) -> TextAnswer | None:
    if source and _EBNF_RULE.search(source):
        advice = "write `start: ...` for `root ::= ...`, and a class of characters as /[a-z]/"
        raise unsupported(
            param, f"a grammar in EBNF or GBNF cannot be enforced, but one in Lark can: {advice}"
        )
    return TextAnswer(TextGrammar("lark", source), param) if source else None


def _schema(stated: str | Json | None, param: str) -> Answer | None:
    if stated is None or stated == "":
        return None
    try:
        schema = parse_body(stated.encode()) if isinstance(stated, str) else stated
    except Refusal as refusal:
        problem = refusal.message.removeprefix("The request body ")
        raise invalid(param, f"the schema in this string {problem}") from None
    # Read as a schema, the wrapper of `response_format.json_schema` would admit any JSON at all.
    if isinstance(schema.get("schema"), dict) and schema.keys() <= _NAMED_SCHEMA:
        raise invalid(param, "send the schema itself, and not an object with a `schema` in it")
    return Answer(schema, param=param)
