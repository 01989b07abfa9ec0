"""DeepSeek V4's DSML. Within a tag only `｜DSML｜` is a control token.

<think>I need the gauge.</think>Checking.

<｜DSML｜tool_calls>
<｜DSML｜invoke name="tide">
<｜DSML｜parameter name="port" string="true">Oban</｜DSML｜parameter>
</｜DSML｜invoke>
</｜DSML｜tool_calls><｜end▁of▁sentence｜>
"""

from turnrail.parsers.description import KINDS, Calls, Channel, Keyed, ReplyFormat

DEEPSEEK_V4 = ReplyFormat(
    controls=("<｜Assistant｜>", "<think>", "</think>", "｜DSML｜"),
    stops=("<｜end▁of▁sentence｜>",),
    turn="<｜Assistant｜>",
    think=Channel("<think>", "</think>", may_stay_open=True),
    calls=Calls(
        open="\n\n<｜DSML｜tool_calls>",
        first="\n",
        heads=('<｜DSML｜invoke name="{name}">\n',),
        keyed=Keyed(
            head='<｜DSML｜parameter name="{key}" string="{type}">',
            tail="</｜DSML｜parameter>\n",
            type_marks=tuple((kind, "true" if kind == "string" else "false") for kind in KINDS),
            blank="\n",  # DeepSeek's two encoders disagree on this line.
            # A model that goes straight to the next parameter has written its `<` before the mask can object.
            # These let that tag close the value, and the model then opens the parameter again.
            other_tails=tuple(f"{lead}<｜DSML｜parameter>\n" for lead in ("</parameter>\n", "\n", "")),
        ),
        tail="</｜DSML｜invoke>\n",
        close="</｜DSML｜tool_calls>",
    ),
)
