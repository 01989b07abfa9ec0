"""Granite 3.3, whose template takes tools and drops earlier calls. Granite 4's format is derived.

    <|tool_call|>[{"name": "tide", "arguments": {"port": "Oban"}}]<|end_of_text|>

The template can ask for reasoning only where there are neither tools nor a system message, so it never does.
"""

from turnrail.codecs.json_object import JsonObject
from turnrail.formats.description import FormatDescription, Signs
from turnrail.parsers.description import Calls, ReplyFormat
from turnrail.prompt.template import Jinja

GRANITE3_3 = ReplyFormat(
    stops=("<|end_of_text|>",),
    controls=("<|tool_call|>",),
    calls=Calls(
        open="<|tool_call|>",
        first="[",
        heads=('{"name": "{name}", "arguments": ',),
        arguments=JsonObject(),
        tail="}",
        separator=", ",
        close="]",
        # Only the default system message names the opener, and Granite 3.1 spelled it in ordinary text.
        bare=("[", "<tool_call>["),
    ),
)

FORMATS = (
    FormatDescription(
        "granite3_3",
        Signs(template=("<|start_of_role|>available_tools", "<|tool_call|>"), without=("tool_calls",)),
        Jinja(writes_calls=True),
        GRANITE3_3,
    ),
)
