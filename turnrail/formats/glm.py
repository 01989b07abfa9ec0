"""GLM-4.7, 5.2 and 5.3. A turn has no terminator: the next role's token ends it.

    <think>I need the gauge.</think>Checking.
    <tool_call>tide<arg_key>port</arg_key><arg_value>Oban</arg_value></tool_call><|observation|>

The line break is not on the wire.
"""

from turnrail.codecs.keyed import Keyed
from turnrail.formats.description import FormatDescription, Signs
from turnrail.parsers.description import Calls, Channel, ReplyFormat
from turnrail.prompt.reasoning import Reasoning
from turnrail.prompt.template import Jinja

GLM = ReplyFormat(
    controls=(
        "<|assistant|>",
        "<think>",
        "</think>",
        "<tool_call>",
        "</tool_call>",
        "<arg_key>",
        "</arg_key>",
        "<arg_value>",
        "</arg_value>",
    ),
    stops=("<|user|>", "<|observation|>", "<|endoftext|>"),
    cues=("<|assistant|>",),
    think=Channel("<think>", "</think>", may_stay_open=True),
    calls=Calls(
        open="<tool_call>",
        heads=("{name}",),
        arguments=Keyed(head="<arg_key>{key}</arg_key><arg_value>", tail="</arg_value>"),
        tail="</tool_call>",
        separator="<tool_call>",
        bare=("",),
    ),
)


_PHRASES = ("[gMASK]<sop>", "<tool_call>{function-name}<arg_key>")
_WITH_EFFORT = (*_PHRASES, "Reasoning Effort")
# GLM 5's templates expect tools to arrive in mid-conversation.
_WRITER_5 = Jinja(late_tools=True)

FORMATS = (
    FormatDescription(
        "glm5_3",
        Signs(template=_WITH_EFFORT, without=("enable_thinking",)),
        _WRITER_5,
        GLM,
        Reasoning(("low", "high", "max"), optional=False),
    ),
    FormatDescription("glm5_2", Signs(template=_WITH_EFFORT), _WRITER_5, GLM, Reasoning(("high", "max"))),
    FormatDescription("glm4_7", Signs(template=_PHRASES), Jinja(), GLM, Reasoning()),
)
