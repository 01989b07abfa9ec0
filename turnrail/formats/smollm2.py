"""SmolLM2 Instruct, as its model card shows. Only the stop is a control token.

    <tool_call>[{"name": "tide", "arguments": {"port": "Oban"}}]</tool_call><|im_end|>

Limit: while tools are declared, a plain response cannot hold `<tool_call>`.
"""

from turnrail.parsers.description import Calls, ReplyFormat

SMOLLM2 = ReplyFormat(
    stops=("<|im_end|>",),
    calls=Calls(
        open="<tool_call>",
        first="[",
        heads=('{"name": "{name}", "arguments": ',),
        tail="}",
        separator=", ",
        close="]</tool_call>",
        may_be_empty=True,
        bare=("[", ""),
    ),
)
