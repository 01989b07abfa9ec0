"""Kimi K2 and Kimi-Linear, and K2.5, which adds reasoning. The line breaks are not on the wire.

<think>I need the gauge.</think>Checking.<|tool_calls_section_begin|>
<|tool_call_begin|>functions.tide:0<|tool_call_argument_begin|>{"port": "Oban"}<|tool_call_end|>
<|tool_calls_section_end|><|im_end|>
"""

from dataclasses import replace

from turnrail.parsers.description import Calls, Channel, ReplyFormat

KIMI_K2 = ReplyFormat(
    controls=(
        "<|im_middle|>",
        "<|tool_calls_section_begin|>",
        "<|tool_calls_section_end|>",
        "<|tool_call_begin|>",
        "<|tool_call_argument_begin|>",
        "<|tool_call_end|>",
    ),
    stops=("<|im_end|>",),
    turn="<|im_middle|>",
    calls=Calls(
        open="<|tool_calls_section_begin|>",
        heads=("<|tool_call_begin|>functions.{name}:{index}<|tool_call_argument_begin|>",),
        tail="<|tool_call_end|>",
        close="<|tool_calls_section_end|>",
        sorted_keys=True,
    ),
)

KIMI_K2_5 = replace(
    KIMI_K2,
    controls=(*KIMI_K2.controls, "<think>", "</think>"),
    think=Channel("<think>", "</think>", may_stay_open=True),
)
