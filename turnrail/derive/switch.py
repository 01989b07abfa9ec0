"""Finding how a template switches thinking, and which efforts it has. A switch is what changes the prompt."""

import re
from dataclasses import replace
from typing import Any

from turnrail.chat import Message
from turnrail.derive.turns import Turns
from turnrail.prompt.reasoning import EFFORTS, Reasoning
from turnrail.prompt.template import Jinja

_Variables = dict[str, str | int | bool]

_SWITCHES: tuple[tuple[_Variables, _Variables], ...] = (
    ({}, {}),  # `enable_thinking` or `thinking`, which every template is given.
    ({"thinking_mode": "thinking"}, {"thinking_mode": "chat"}),
    ({"thinking_mode": "enabled"}, {"thinking_mode": "disabled"}),
    ({"reasoning": True}, {"reasoning": False}),
)
_EFFORT_VARIABLES = ("reasoning_effort", "reasoning_strength", "thinking_effort")
_NO_EFFORT = ("none", "no_think", "off")
_USUAL_EFFORTS = ("low", "medium", "high")
_OFF_NOTES = ("/no_think", "/nothink")


def find_switch(turns: Turns, template: str, dialect: Jinja) -> tuple[Jinja, Reasoning]:
    """The dialect with the switch and the effort's variable set."""

    def prompt(thinking: bool, options: dict[str, Any]) -> str:
        return replace(turns, thinking=thinking, options=options).prompt()

    named = set(re.findall(r"""['"](\w+)['"]""", template))
    variable = next((name for name in _EFFORT_VARIABLES if name in turns.writer.traits.options), "")
    efforts: tuple[str, ...] = ()
    switches = list(_SWITCHES)
    if variable:
        dialect = replace(dialect, effort_variable=variable)
        # A template that prints whatever effort it is given need not name any.
        prints_any = "probe_effort" in prompt(True, {variable: "probe_effort"})
        offered = named.union(_USUAL_EFFORTS) if prints_any else named
        efforts = tuple(e for e in EFFORTS if e != "none" and e in offered and prompt(True, {variable: e}))
        usual: _Variables = {variable: "high"} if "high" in efforts else {}
        switches += [(on, {variable: off}) for off in _NO_EFFORT if off in named for on in ({}, usual)]

    for on, off in switches:
        with_thinking, without = prompt(True, on), prompt(False, off)
        if with_thinking and without and with_thinking != without:
            return replace(dialect, on=on, off=off), Reasoning(efforts)
    for note in (note for note in _OFF_NOTES if note in template):
        if replace(turns, before=(Message("system", (note,)), *turns.before)).cue() != turns.cue():
            return replace(dialect, off_note=note), Reasoning(efforts)
    return dialect, Reasoning(efforts, optional=False)
