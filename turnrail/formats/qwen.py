"""Qwen3 writes a call as JSON. Qwen3.5 and later write parameter tags, which are ordinary text.

    <think>
    I need the gauge.
    </think>

    <tool_call>                                          <tool_call>
    {"name": "tide", "arguments": {"port": "Oban"}}      <function=tide>
    </tool_call><|im_end|>                               <parameter=port>
                                                         Oban
                                                         </parameter>
                                                         </function>
                                                         </tool_call><|im_end|>

Limit: a raw value cannot hold a line that starts with `</parameter>`, nor what reads as the next parameter.
"""

from dataclasses import replace

from turnrail.codecs.json_object import JsonObject
from turnrail.codecs.keyed import Keyed
from turnrail.codecs.raw_values import LooseTail
from turnrail.formats.description import FormatDescription, Signs
from turnrail.parsers.description import Calls, Channel, ReplyFormat
from turnrail.prompt.reasoning import Reasoning
from turnrail.prompt.template import Jinja

QWEN3 = ReplyFormat(
    controls=("<|im_start|>", "<think>", "</think>", "<tool_call>", "</tool_call>"),
    stops=("<|im_end|>",),
    cues=("<|im_start|>assistant\n",),
    think=Channel("<think>\n", "\n</think>\n\n", may_stay_open=True),
    calls=Calls(
        open="\n<tool_call>",
        first="\n",
        heads=('{"name": "{name}", "arguments": ',),
        arguments=JsonObject(),
        tail="}\n</tool_call>",
        separator="\n<tool_call>\n",
        bare=("",),
    ),
)

QWEN3_5 = replace(
    QWEN3,
    calls=Calls(
        open="\n\n<tool_call>",
        first="\n",
        heads=("<function={name}>\n",),
        arguments=Keyed(
            head="<parameter={key}>\n",
            tail="\n</parameter>\n",
            python_scalars=True,
            loose_tail=LooseTail(r"</[Pp]ara?m[^<>\n]{0,64}>?|<parameter/?>", named="</{key}>"),
        ),
        tail="</function>\n</tool_call>",
        separator="\n<tool_call>\n",
        bare=("",),
    ),
)


_JSON_CALLS = ("<|im_start|>", "You may call one or more functions", "<args-json-object>")
_TAGGED_CALLS = ("<|im_start|>", "<function=example_function_name>")
_VERSION_3_5 = (*_TAGGED_CALLS, "<think>", "last_query_index")

_WRITER_3_5 = Jinja(
    one_system=True,
    late_tools=True,
    # A later system message is written as Qwen3 writes it. A user turn would erase a tool loop's reasoning.
    edits=(
        (
            "raise_exception('System message must be at the beginning.')",
            r"'<|im_start|>system\n' + content + '<|im_end|>\n'",
        ),
    ),
)


def _without_reasoning(reply: ReplyFormat) -> ReplyFormat:
    return replace(reply, think=None, controls=("<|im_start|>", "<tool_call>", "</tool_call>"))


FORMATS = (
    FormatDescription(
        "qwen3_8",
        Signs(template=(*_VERSION_3_5, "reasoning_effort")),
        _WRITER_3_5,
        QWEN3_5,
        Reasoning(("low", "medium", "xhigh")),
    ),
    FormatDescription(
        "qwen3_6", Signs(template=(*_VERSION_3_5, "preserve_thinking")), _WRITER_3_5, QWEN3_5, Reasoning()
    ),
    FormatDescription("qwen3_5", Signs(template=_VERSION_3_5), _WRITER_3_5, QWEN3_5, Reasoning()),
    FormatDescription(
        "qwen3_coder",
        Signs(template=_TAGGED_CALLS, without=("<think>",)),
        Jinja(),
        _without_reasoning(QWEN3_5),
    ),
    FormatDescription(
        "qwen3",
        Signs(template=(*_JSON_CALLS, "enable_thinking")),
        Jinja(raw_arguments=True),
        QWEN3,
        Reasoning(),
    ),
    FormatDescription(
        "qwen3_thinking",
        Signs(template=(*_JSON_CALLS, r"<|im_start|>assistant\n<think>\n")),
        Jinja(raw_arguments=True),
        QWEN3,
        Reasoning(optional=False),
    ),
    FormatDescription("qwen_instruct", Signs(template=_JSON_CALLS), Jinja(), _without_reasoning(QWEN3)),
)
