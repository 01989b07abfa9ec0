"""DeepSeek V4's DSML. Within a tag only `｜DSML｜` is a control token.

<think>I need the gauge.</think>Checking.

<｜DSML｜tool_calls>
<｜DSML｜invoke name="tide">
<｜DSML｜parameter name="port" string="true">Oban</｜DSML｜parameter>
</｜DSML｜invoke>
</｜DSML｜tool_calls><｜end▁of▁sentence｜>
"""

from turnrail.parsers.description import KINDS, Calls, Channel, Format, Keyed

DEEPSEEK_V4 = Format(
    controls=("<｜Assistant｜>", "<think>", "</think>", "｜DSML｜"),
    stops=("<｜end▁of▁sentence｜>",),
    turn="<｜Assistant｜>",
    think=Channel("<think>", "</think>"),
    calls=Calls(
        open="\n\n<｜DSML｜tool_calls>",
        first="\n",
        heads=('<｜DSML｜invoke name="{name}">\n',),
        keyed=Keyed(
            head='<｜DSML｜parameter name="{key}" string="{type}">',
            tail="</｜DSML｜parameter>\n",
            type_marks=tuple((kind, "true" if kind == "string" else "false") for kind in KINDS),
            blank="\n",  # DeepSeek's two encoders disagree on this line.
        ),
        tail="</｜DSML｜invoke>\n",
        close="</｜DSML｜tool_calls>",
    ),
)
