"""What a request asks of a model's reasoning, put in the terms that its format has."""

from dataclasses import dataclass
from typing import get_args

from turnrail.chat import Effort, Refusal, Thinking

EFFORTS: tuple[str, ...] = get_args(Effort)


@dataclass(frozen=True)
class Reasoning:
    efforts: tuple[str, ...] = ()
    optional: bool = True
    """Whether reasoning can be switched off."""

    def resolve(self, asked: Thinking, warnings: list[str]) -> tuple[bool | None, str | None]:
        """Whether to think and how hard. None leaves either to the format."""
        enabled = False if asked.effort == "none" else asked.enabled
        if enabled is False:
            if self.optional:
                return False, None
            warnings.append(f"{asked.param}: this model's reasoning cannot be switched off")
            enabled = None
        if asked.effort is None or asked.effort in self.efforts:
            return enabled, asked.effort
        if asked.effort not in EFFORTS:
            raise Refusal(f"Unknown reasoning effort '{asked.effort}'; use {', '.join(EFFORTS)}", asked.param)
        if not self.efforts:
            warnings.append(f"{asked.param}: this model has no effort levels, so '{asked.effort}' sets none")
            return enabled, None
        wanted = EFFORTS.index(asked.effort)
        # Of two efforts that are equally near, the higher is taken.
        nearest = min(reversed(self.efforts), key=lambda effort: abs(EFFORTS.index(effort) - wanted))
        warnings.append(f"{asked.param}: this model has no effort '{asked.effort}'; '{nearest}' was used")
        return enabled, nearest
