"""Kimi K3's XTML. Tag names and attributes are ordinary text. The line breaks are not on the wire.

<|open|>think<|sep|>I need the gauge.<|close|>think<|sep|>
<|open|>response<|sep|>Checking.<|close|>response<|sep|>
<|open|>tools<|sep|><|open|>call tool="tide" index="1"<|sep|>
<|open|>argument key="port" type="string"<|sep|>Oban<|close|>argument<|sep|>
<|close|>call<|sep|><|close|>tools<|sep|><|close|>message<|sep|><|end_of_msg|>
"""

from turnrail.parsers.description import KINDS, Calls, Channel, Keyed, ReplyFormat

KIMI_K3 = ReplyFormat(
    controls=("<|open|>", "<|close|>", "<|sep|>"),
    stops=("<|end_of_msg|>",),
    turn='<|open|>message role="assistant"',
    think=Channel("<|open|>think<|sep|>", "<|close|>think<|sep|>", may_stay_open=True),
    response=Channel("<|open|>response<|sep|>", "<|close|>response<|sep|>"),
    calls=Calls(
        open="<|open|>tools<|sep|>",
        heads=('<|open|>call tool="{name}" index="{index}"<|sep|>',),
        keyed=Keyed(
            head='<|open|>argument key="{key}" type="{type}"<|sep|>',
            tail="<|close|>argument<|sep|>",
            type_marks=tuple((kind, kind) for kind in KINDS),
            escapes=(("&", "&amp;"), ('"', "&quot;")),
            whole=Channel('<|open|>json type="object"<|sep|>', "<|close|>json<|sep|>"),
        ),
        tail="<|close|>call<|sep|>",
        close="<|close|>tools<|sep|>",
        sorted_keys=True,
    ),
    end="<|close|>message<|sep|>",
)
