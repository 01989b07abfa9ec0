"""Keyed calls as makers write them whose formats are derived, on Qwen3's turns and control tokens."""

from dataclasses import replace

from turnrail.codecs.keyed import Keyed
from turnrail.codecs.nested_xml import NestedXml
from turnrail.formats.qwen import QWEN3
from turnrail.parsers.description import KINDS, Calls
from turnrail.parsers.syntax import Syntax
from turnrail.parsers.validation import validate


def served(model, format):
    """The model, with its prompts as they are and its replies in this format."""
    syntax = Syntax(format, model.vocabulary, model.end_ids)
    validate(syntax)
    return replace(model, chat=replace(model.chat, syntax=syntax))


def _shape(head, codec, tail, controls=()):
    calls = Calls(open="\n<tool_call>", heads=(head,), arguments=codec, tail=tail, separator="\n<tool_call>")
    return replace(QWEN3, calls=calls, controls=QWEN3.controls + controls)


_INVOKE = '<invoke name="{name}">\n'
_FUNCTION = '<function name="{name}">'
_SPARE = "<|box_start|>", "<|box_end|>"

SHAPES = {
    "minimax": _shape(_INVOKE, Keyed('<parameter name="{key}">', "</parameter>\n"), "</invoke>\n"),
    "seed": _shape(
        "<function={name}>\n",
        Keyed("<parameter={key}>", "</parameter>\n", python_scalars=True, python_literals=True),
        "</function>\n</tool_call>",
    ),
    "minicpm": _shape(
        _FUNCTION,
        Keyed('<param name="{key}">', "</param>", python_scalars=True, python_literals=True, cdata=True),
        "</function>",
    ),
    "minicpm_tokens": _shape(
        _FUNCTION, Keyed('<|box_start|> name="{key}">', "<|box_end|>", cdata=True), "</tool_call>", _SPARE
    ),
    "glm_text": _shape(
        "{name}\n", Keyed("<arg_key>{key}</arg_key>\n<arg_value>", "</arg_value>\n"), "</tool_call>"
    ),
    "glm_one_line": _shape(
        "{name}\n", Keyed("<arg_key>{key}</arg_key><arg_value>", "</arg_value>"), "</tool_call>"
    ),
    "glm_tokens": _shape(
        "{name}\n",
        Keyed("<|box_start|>{key}<|box_end|>\n<think>", "</think>\n"),
        "</tool_call>",
        _SPARE,
    ),
    "separated": _shape(_FUNCTION, Keyed("<arg {key}>", "</arg>", separator="\n"), "</function>"),
    "marked": _shape(
        _INVOKE,
        Keyed(
            '<arg key="{key}" type="{type}">', "</arg>", tuple(zip(KINDS, KINDS, strict=True)), separator=", "
        ),
        "\n</invoke>",
    ),
}

MARK = _SPARE[0]
NESTED_XML = _shape(MARK + '<invoke name="{name}">', NestedXml(MARK), MARK + "</invoke>\n", (MARK,))
