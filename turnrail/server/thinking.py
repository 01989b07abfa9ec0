"""The thinking switches of every protocol, brought to one form."""

from typing import Literal

from turnrail.chat import Thinking

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


def thinking_of(
    param: str,
    *,
    enabled: bool | None = None,
    effort: str | None = None,
    budget: int | None = None,
    optional: bool = False,
) -> Thinking:
    """Any switch that says off wins. Otherwise an effort or a budget turns thinking on."""
    if enabled is False or effort == "none" or budget == 0:
        return Thinking(False, param=param, optional=optional)
    if enabled is None and effort is None and budget is None:
        return Thinking()
    return Thinking(True, effort, budget, param, optional)
