"""GLM-4.7, 5.2 and 5.3. A turn has no terminator: the next role's token ends it.

    <think>I need the gauge.</think>Checking.
    <tool_call>tide<arg_key>port</arg_key><arg_value>Oban</arg_value></tool_call><|observation|>

The line break is not on the wire.
"""

from turnrail.parsers.description import Calls, Channel, Keyed, ReplyFormat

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
    turn="<|assistant|>",
    think=Channel("<think>", "</think>", may_stay_open=True),
    calls=Calls(
        open="<tool_call>",
        heads=("{name}",),
        keyed=Keyed(head="<arg_key>{key}</arg_key><arg_value>", tail="</arg_value>"),
        tail="</tool_call>",
        separator="<tool_call>",
        bare=("",),
    ),
)
