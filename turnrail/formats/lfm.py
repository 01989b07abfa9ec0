"""Liquid's LFM2 and LFM2.5, where their templates drop earlier calls or leave quotes in them unescaped.

    <think>I need the gauge.</think>Checking.<|tool_call_start|>[tide(port='Oban')]<|tool_call_end|><|im_end|>

Later revisions of the templates write calls rightly, and their format is derived.
"""

from dataclasses import replace

from turnrail.codecs.pythonic import Pythonic
from turnrail.formats.description import FormatDescription, Signs
from turnrail.parsers.description import Calls, Channel, ReplyFormat
from turnrail.prompt.reasoning import Reasoning
from turnrail.prompt.template import Jinja

LFM2 = ReplyFormat(
    stops=("<|im_end|>",),
    controls=("<|tool_call_start|>", "<|tool_call_end|>"),
    calls=Calls(
        open="<|tool_call_start|>",
        first="[",
        heads=("{name}(",),
        arguments=Pythonic(),
        tail=")",
        separator=", ",
        close="]<|tool_call_end|>",
    ),
)
# The models that think share their templates with those that do not, and no template has a switch.
LFM2_5 = replace(
    LFM2,
    controls=(*LFM2.controls, "<think>", "</think>"),
    cues=("<|im_start|>assistant\n",),
    think=Channel("<think>", "</think>", may_stay_open=True),
)

_LISTS_TOOLS = '"List of tools: '
_ESCAPES_QUOTES = r"""replace("'", "\\'")"""

FORMATS = (
    FormatDescription(
        "lfm2_5",
        Signs(template=(_LISTS_TOOLS, "</think>"), without=(_ESCAPES_QUOTES,)),
        Jinja(writes_calls=True),
        LFM2_5,
        Reasoning(optional=False),
    ),
    FormatDescription(
        "lfm2", Signs(template=(_LISTS_TOOLS,), without=("tool_calls",)), Jinja(writes_calls=True), LFM2
    ),
)
