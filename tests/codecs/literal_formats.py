"""Formats whose arguments are literals, and a way to put text through both their grammar and their parser."""

import json
import re
from functools import cache

from jinja2.sandbox import SandboxedEnvironment

from tests.grammar.schema.grammars import arguments
from tests.support.folders import TEMPLATES
from turnrail.chat import CallEnd
from turnrail.codecs.fenced import Fenced
from turnrail.codecs.pythonic import Pythonic
from turnrail.parsers.description import Calls, ReplyFormat
from turnrail.parsers.parser import ReplyParser

FENCE = '<|"|>'
GEMMA = ReplyFormat(
    stops=("<turn|>",),
    controls=("<|tool_call>", "<tool_call|>", FENCE),
    calls=Calls(
        "<|tool_call>",
        ("call:{name}{",),
        Fenced(),
        "}<tool_call|>",
        separator="<|tool_call>",
        sorted_keys=True,
    ),
)
LFM = ReplyFormat(
    stops=("<|im_end|>",),
    controls=("<|tool_call_start|>", "<|tool_call_end|>"),
    calls=Calls(
        "<|tool_call_start|>",
        ("{name}(",),
        Pythonic(),
        ")",
        first="[",
        separator=", ",
        close="]<|tool_call_end|>",
    ),
)
FORMATS = {"fenced": GEMMA, "pythonic": LFM}
ANY_ARGUMENTS = {"type": "object", "additionalProperties": True}


class Tool:
    """A tool's arguments under a format, on a vocabulary of single bytes."""

    def __init__(self, format, parameters=ANY_ARGUMENTS, **options):
        self.grammar = arguments(parameters, format, **options)
        self.encode = self.grammar.vocabulary.encode_markup
        self._calls = format.calls

    def parser(self):
        """A parser that has read the call's head."""
        parser, calls = (
            ReplyParser(self.grammar.target.syntax, [], tools={"tide": self.grammar.schema}),
            self._calls,
        )
        parser.feed(self.encode(calls.open + calls.first + calls.heads[0].replace("{name}", "tide")))
        return parser

    def streamed(self, tokens):
        """The JSON text that a client has after these tokens."""
        return "".join(getattr(event, "text", "") for event in self.parser().feed(tokens))

    def read_tokens(self, tokens):
        parser = self.parser()
        *deltas, end = parser.feed([*tokens, *self.encode(self._calls.tail)])
        assert isinstance(end, CallEnd) and not parser.strays, self.grammar.vocabulary.decode(tokens)
        return "".join(delta.text for delta in deltas)

    def read(self, markup):
        """The arguments, or None if the grammar does not admit them."""
        tokens = self.encode(markup) if isinstance(markup, str) else markup
        return json.loads(self.read_tokens(tokens)) if self.grammar.admits_tokens(tokens) else None


def same(one, other):
    """Equal as JSON, where `==` would take true for 1."""
    return json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)


def rendered(template, values):
    """The arguments as a maker's template writes them."""
    call = {"id": "0", "type": "function", "function": {"name": "tide", "arguments": values}}
    messages = [
        {"role": "user", "content": "Ahoy"},
        {"role": "assistant", "content": "", "tool_calls": [call]},
    ]
    text = (
        _template(template)
        .render(messages=messages, tools=None, bos_token="", eos_token="")
        .partition("tide")[2]
    )
    return text[1 : text.rindex({"(": ")", "{": "}"}[text[0]])]


@cache
def _template(name):
    jinja = SandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
    jinja.filters["tojson"] = lambda value: json.dumps(value, ensure_ascii=False)
    source = (TEMPLATES / f"{name}.jinja").read_text(encoding="utf-8")
    return jinja.from_string(re.sub(r"({%-?\s*(?:end)?)generation\b", r"\1with", source))
