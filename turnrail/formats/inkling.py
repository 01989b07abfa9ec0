"""Inkling: each channel and each call is a block of its own. The line breaks are not on the wire.

<|message_model|><|content_thinking|>I need the gauge.<|end_message|>
<|message_model|><|content_text|>Checking.<|end_message|>
<|message_model|>tide<|content_invoke_tool_json|>{"name":"tide","args":{"port":"Oban"}}<|end_message|>
<|content_model_end_sampling|>
"""

from turnrail.codecs.json_object import JsonObject
from turnrail.formats.description import FormatDescription, Signs
from turnrail.parsers.description import Calls, Channel, ReplyFormat
from turnrail.prompt.reasoning import Reasoning
from turnrail.prompt.template import Jinja

INKLING = ReplyFormat(
    controls=(
        "<|message_model|>",
        "<|content_thinking|>",
        "<|content_text|>",
        "<|content_invoke_tool_json|>",
        "<|end_message|>",
    ),
    stops=("<|content_model_end_sampling|>",),
    cues=("<|message_model|>",),
    between="<|message_model|>",
    think=Channel("<|content_thinking|>", "<|end_message|>"),
    response=Channel("<|content_text|>", "<|end_message|>"),
    calls=Calls(
        open="",
        heads=('{name}<|content_invoke_tool_json|>{"name":"{name}","args":',),
        arguments=JsonObject(),
        tail="}<|end_message|>",
        separator="<|message_model|>",
        sorted_keys=True,
    ),
)


FORMATS = (
    FormatDescription(
        "inkling",
        Signs(template=("<|content_model_end_sampling|>", "<|content_invoke_tool_json|>")),
        Jinja(blocks=True, off={"reasoning_effort": "none"}),
        INKLING,
        Reasoning(("minimal", "low", "medium", "high", "max")),
    ),
)
