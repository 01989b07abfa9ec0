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

from turnrail.parsers.description import Calls, Channel, Keyed, LooseTail, ReplyFormat

QWEN3 = ReplyFormat(
    controls=("<|im_start|>", "<think>", "</think>", "<tool_call>", "</tool_call>"),
    stops=("<|im_end|>",),
    turn="<|im_start|>assistant\n",
    think=Channel("<think>\n", "\n</think>\n\n", may_stay_open=True),
    calls=Calls(
        open="\n<tool_call>",
        first="\n",
        heads=('{"name": "{name}", "arguments": ',),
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
        keyed=Keyed(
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
