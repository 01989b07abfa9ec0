"""gpt-oss's Harmony. A turn ends with its final message or with its one call.

    <|start|>assistant<|channel|>analysis<|message|>I need the gauge.<|end|>
    <|start|>assistant to=functions.tide<|channel|>commentary json<|message|>{"port": "Oban"}<|call|>

The line break is not on the wire.
"""

from turnrail.parsers.description import Calls, Channel, ReplyFormat

_ADDRESSES = (" to=functions.{name}<|channel|>commentary", "<|channel|>commentary to=functions.{name}")
_CONTENT_TYPES = (" json", " <|constrain|>json", "<|constrain|>json")

HARMONY = ReplyFormat(
    controls=("<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>"),
    stops=("<|return|>", "<|call|>"),
    turn="<|start|>assistant",
    between="<|start|>assistant",
    think=Channel("<|channel|>analysis<|message|>", "<|end|>"),
    response=Channel("<|channel|>final<|message|>"),
    calls=Calls(
        open="",
        heads=tuple(f"{address}{kind}<|message|>" for address in _ADDRESSES for kind in _CONTENT_TYPES),
        tail="",
        separator=None,
        after_response=False,
    ),
)
