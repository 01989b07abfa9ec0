"""Arguments as the keywords of a Python call, whose parentheses belong to the call's head and tail.

    port='Oban', max-days=2, tides={"high": true}

is read as `{"port": "Oban", "max-days": 2, "tides": {"high": true}}`. Templates print any key bare, whether
or not it is an identifier. The few that cannot be read back so, such as `a=b`, are quoted: `'a=b'=1`.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from turnrail.codecs.literals import bare_free_keys, tail_problem
from turnrail.codecs.python_literals import MARKS, PYTHON, SINGLE, PythonReader, python_literal
from turnrail.grammar.codec import Codec
from turnrail.grammar.ebnf import EMPTY, either, literal, optional, sequence
from turnrail.grammar.scalars.conditions import StringLimits
from turnrail.grammar.schema.json_rules import JsonRules
from turnrail.grammar.values import Schema
from turnrail.parsers.alphabet import CONTROLS
from turnrail.parsers.arguments import OpenCall, Waiting
from turnrail.parsers.description import WHITESPACE
from turnrail.parsers.syntax import Syntax
from turnrail.vocabulary import Vocabulary

_COMMA = '"," " "?'
_BARE_KEY = re.compile(f"""[^{WHITESPACE},'")=][^=]*""")
_KEY_RUN = re.compile(f"[^={CONTROLS}]*")


@dataclass(frozen=True)
class Pythonic(Codec):
    openers = ("",)  # A bare key may begin with almost anything.
    layout = "{key}=", ", "
    closers = "}", "]", "'", "'''", '"""', "="

    def problem(self, syntax: Syntax) -> str | None:
        return tail_problem(syntax, ")")

    def key_spellings(self, key: str, vocabulary: Vocabulary) -> list[tuple[int, ...]]:
        inside = SINGLE.escape(key)
        keywords = [f"{key}="] if _BARE_KEY.fullmatch(key) else [f"'{inside}'=", f"{inside}'="]
        return [tuple(vocabulary.encode(text)) for text in (*keywords, f"{inside}':")]

    def rules(self, json: JsonRules, schema: Schema) -> list[str]:
        json.use(PYTHON)
        key, free_key = partial(_keyword, json), partial(_free_keyword, json)
        ways = []
        for form in schema.signatures:
            filled, may_be_empty = json.members(form, "arguments", key, free_key, _COMMA)
            ways += [sequence(way, optional('","')) for way in filled]
            if may_be_empty:
                ways.append(EMPTY)
        return ways

    def read(self, call: OpenCall) -> Waiting[bool]:
        return _KeywordReader(call).arguments()

    def write(self, arguments: Mapping[str, Any]) -> str:
        return ", ".join(
            f"{key if _BARE_KEY.fullmatch(key) else python_literal(key)}={python_literal(value)}"
            for key, value in arguments.items()
        )


def _keyword(json: JsonRules, key: str) -> str:
    if _BARE_KEY.fullmatch(key) and not json.target.forbids(key + "="):
        return literal(key + "=")
    return sequence(PYTHON.fixed_string(json, key), '"="')


def _free_keyword(json: JsonRules, limits: StringLimits) -> str:
    keys = [*bare_free_keys(json, limits, without="=)'\""), PYTHON.quoted_keys(json, limits)]
    return sequence(either(keys), '"="')


class _KeywordReader(PythonReader):
    def arguments(self) -> Waiting[bool]:
        return self._arguments(self._keyword)

    def _keyword(self) -> Waiting[bool]:
        if self._scanner.unread[0] not in MARKS:
            self._call.emit('"')
            yield from self._copy(_KEY_RUN)
            self._call.emit('"')
        elif not (yield from self._string()):
            return False
        return (yield from self._delimiter("="))
