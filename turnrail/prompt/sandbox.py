"""The Jinja dialect that chat templates are written in, sandboxed."""

import json
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any, ClassVar, NoReturn

import jinja2
from jinja2 import meta, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from turnrail.prompt.conversation import Unwritable
from turnrail.prompt.escaping import MARKS


class TemplateFailed(Exception):
    """The template raised, on purpose or not."""


class Template:
    def __init__(self, source: str) -> None:
        environment = _Environment(
            trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, _GenerationTag]
        )
        environment.filters["tojson"] = _tojson
        environment.globals.update(raise_exception=_raise, strftime_now=_strftime_now)
        try:
            tree = environment.parse(source)
            self.variables = frozenset(meta.find_undeclared_variables(tree))
            """What the template reads from outside, besides the functions above."""
            self._template = environment.from_string(tree)
        except jinja2.TemplateSyntaxError as error:
            raise Unwritable(f"line {error.lineno} of the chat template is broken: {error.message}") from None

    def render(self, variables: Mapping[str, Any]) -> str:
        try:
            return self._template.render(variables)
        except Exception as error:  # A template is a program, and can fail in any way.
            raise TemplateFailed(str(error) or type(error).__name__) from error


compiled = lru_cache(maxsize=8)(Template)
"""Finding a model's format tries its template in many ways, and compiling takes longer than all of those."""


def either_template(default: str, for_tools: str) -> str:
    """One source for a model that ships a second template for tools."""
    if for_tools in ("", default):
        return default
    has_tools = "tools or messages | selectattr('tool_calls') | list"
    # The empty strings keep the tags from trimming the templates. Jinja drops a template's last newline.
    first, second = ("{{ '' }}" + text.removesuffix("\n") + "{{ '' }}" for text in (for_tools, default))
    return f"{{% if {has_tools} %}}{first}{{% else %}}{second}{{% endif %}}"


class _Environment(ImmutableSandboxedEnvironment):
    _DICT_ATTRIBUTES = frozenset(dir(dict))

    def getattr(self, obj: Any, attribute: str) -> Any:
        """`message.role` without first raising an AttributeError, which is most of a render's time."""
        if type(obj) is dict and attribute not in self._DICT_ATTRIBUTES:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        return super().getattr(obj, attribute)


class _GenerationTag(Extension):
    """`{% generation %}` marks the assistant's text for training. Here it only yields its body."""

    tags: ClassVar[set[str]] = {"generation"}  # type: ignore[misc]

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _tojson(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    if isinstance(value, Iterator):  # Jinja's `map` and `select` give one.
        value = list(value)
    text = json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )
    if ensure_ascii:
        for mark in MARKS:
            text = text.replace(json.dumps(mark)[1:-1], mark)
    return text


def _raise(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _strftime_now(pattern: str) -> str:
    return datetime.now().strftime(pattern)
